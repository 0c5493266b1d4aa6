//! The styles and scripts, which are part of the binary.

use std::sync::LazyLock;

use axum::{extract::Path, http::header, response::IntoResponse};

use crate::reply::{Fault, Outcome};

pub(crate) const ROUTE: &str = "/assets/{version}/{name}";

const STYLE: &str = concat!(
    include_str!("../style/base.css"),
    include_str!("../style/frame.css"),
    include_str!("../style/parts.css"),
    include_str!("../style/pages.css"),
);

const FILES: [(&str, &str, &str); 9] = [
    ("console.css", "text/css", STYLE),
    ("icon.svg", "image/svg+xml", include_str!("../style/icon.svg")),
    ("main.js", "text/javascript", include_str!("../script/main.js")),
    ("actions.js", "text/javascript", include_str!("../script/actions.js")),
    ("live.js", "text/javascript", include_str!("../script/live.js")),
    ("morph.js", "text/javascript", include_str!("../script/morph.js")),
    ("notices.js", "text/javascript", include_str!("../script/notices.js")),
    ("screen.js", "text/javascript", include_str!("../script/screen.js")),
    ("session.js", "text/javascript", include_str!("../script/session.js")),
];

/// It changes with the files, so a browser may keep them for ever.
pub(crate) fn address(name: &str) -> String {
    static VERSION: LazyLock<blake3::Hash> =
        LazyLock::new(|| blake3::hash(FILES.map(|(.., text)| text).concat().as_bytes()));
    format!("/assets/{}/{name}", &VERSION.to_hex()[..12])
}

pub(crate) async fn send(Path((_, name)): Path<(String, String)>) -> Outcome<impl IntoResponse> {
    let (_, kind, text) =
        FILES.iter().find(|file| file.0 == name).ok_or_else(|| Fault::not_found("There is no such file."))?;
    let headers = [
        (header::CONTENT_TYPE, format!("{kind}; charset=utf-8")),
        (header::CACHE_CONTROL, "max-age=31536000, immutable".to_owned()),
    ];
    Ok((headers, *text))
}

//! Serves the styles and scripts, which are part of the binary.

use std::sync::LazyLock;

use axum::{extract::Path, http::header, response::IntoResponse};

use crate::reply::{ConsoleError, ConsoleResult};

pub(crate) const ROUTE: &str = "/assets/{version}/{name}";

const STYLE: &str = concat!(
    include_str!("../style/base.css"),
    include_str!("../style/frame.css"),
    include_str!("../style/parts.css"),
    include_str!("../style/pages.css"),
);

struct Asset {
    name: &'static str,
    media_type: &'static str,
    text: &'static str,
}

const fn script(name: &'static str, text: &'static str) -> Asset {
    Asset { name, media_type: "text/javascript", text }
}

const ASSETS: [Asset; 9] = [
    Asset { name: "console.css", media_type: "text/css", text: STYLE },
    Asset { name: "icon.svg", media_type: "image/svg+xml", text: include_str!("../style/icon.svg") },
    script("main.js", include_str!("../script/main.js")),
    script("actions.js", include_str!("../script/actions.js")),
    script("live.js", include_str!("../script/live.js")),
    script("morph.js", include_str!("../script/morph.js")),
    script("notices.js", include_str!("../script/notices.js")),
    script("screen.js", include_str!("../script/screen.js")),
    script("session.js", include_str!("../script/session.js")),
];

/// The path changes whenever an asset does, so a browser may keep each for ever.
pub(crate) fn path_of(name: &str) -> String {
    static VERSION: LazyLock<blake3::Hash> =
        LazyLock::new(|| blake3::hash(ASSETS.map(|asset| asset.text).concat().as_bytes()));
    format!("/assets/{}/{name}", &VERSION.to_hex()[..12])
}

pub(crate) async fn send_asset(Path((_version, name)): Path<(String, String)>) -> ConsoleResult<impl IntoResponse> {
    let asset = ASSETS.iter().find(|asset| asset.name == name);
    let asset = asset.ok_or_else(|| ConsoleError::not_found("There is no such file."))?;
    let headers = [
        (header::CONTENT_TYPE, format!("{}; charset=utf-8", asset.media_type)),
        (header::CACHE_CONTROL, "max-age=31536000, immutable".to_owned()),
    ];
    Ok((headers, asset.text))
}

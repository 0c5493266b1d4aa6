//! Sends files that a page or an agent made. None of them ever runs on the console's origin.

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// These formats hold no script. SVG can, and so is not among them.
const IMAGE_EXTENSIONS: [&str; 6] = ["png", "jpg", "jpeg", "gif", "webp", "avif"];
const AUDIO_EXTENSIONS: [&str; 6] = ["mp3", "wav", "ogg", "opus", "flac", "m4a"];

/// The kinds of file that a page may show in place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum MediaKind {
    Image,
    Audio,
}

impl MediaKind {
    pub(crate) fn of_file_name(name: &str) -> Option<Self> {
        let extension = name.rsplit('.').next()?.to_lowercase();
        if IMAGE_EXTENSIONS.contains(&extension.as_str()) {
            Some(Self::Image)
        } else if AUDIO_EXTENSIONS.contains(&extension.as_str()) {
            Some(Self::Audio)
        } else {
            None
        }
    }

    /// Reads the kind as the store has it for a stored result.
    pub(crate) fn from_stored(kind: &str) -> Option<Self> {
        match kind {
            "image" => Some(Self::Image),
            "audio" => Some(Self::Audio),
            _ => None,
        }
    }
}

/// The file's type comes from its `first_bytes`, never from its name or from whoever made it. Opened by itself, it is
/// a download.
pub(crate) fn attachment(name: &str, first_bytes: &[u8], body: impl Into<Body>) -> Response {
    let harmless = infer::get(first_bytes).filter(|detected| MediaKind::of_file_name(detected.extension()).is_some());
    let media_type = harmless.map_or("application/octet-stream", |detected| detected.mime_type());
    let name = utf8_percent_encode(name, NON_ALPHANUMERIC);
    let headers = [
        (header::CONTENT_TYPE, media_type.to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'; frame-ancestors 'none'".to_owned()),
    ];
    (headers, body.into()).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_formats_without_scripts_are_shown_in_place() {
        let kinds = ["a.PNG", "a.mp3", "a.svg", "a.png.html"].map(MediaKind::of_file_name);
        assert_eq!(kinds, [Some(MediaKind::Image), Some(MediaKind::Audio), None, None]);
    }
}

//! Decides by its bytes what a file from an upstream is, whatever the upstream calls it.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
    prelude::BASE64_STANDARD,
};
use guichet_core::tool::output::{Body, Media};

const MAX_MEDIA_BYTES: usize = 5 << 20;
/// Those that models take, none of which can hold a script.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const ANY_PADDING: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// `kind` is `image` or `audio`, or none for a resource. One that is text is taken as text, and so is fenced.
/// The error is in our own words.
pub(crate) fn admit(mut base64: String, kind: Option<&str>) -> Result<Body, String> {
    let refused = |why: &str| format!("A media file was left out: {why}.");
    base64.retain(|c| !c.is_ascii_whitespace());
    let bytes = ANY_PADDING.decode(base64).map_err(|_| refused("it is not in base64"))?;
    let found = match infer::get(&bytes).map(|found| found.mime_type()) {
        Some("audio/x-wav") => Some("audio/wav"),
        // WebM and MP4 do not tell at their start whether they hold more than sound.
        Some("video/webm") if kind == Some("audio") => Some("audio/webm"),
        Some("video/mp4") if kind == Some("audio") => Some("audio/mp4"),
        found => found,
    };
    let is_media = |found: &&str| IMAGES.contains(found) || found.starts_with("audio/");
    let mime_type = match (kind, found.filter(is_media)) {
        (Some(kind), Some(found)) if found.starts_with(kind) => found,
        (Some(kind), _) => return Err(refused(&format!("its bytes are not those of a known {kind} type"))),
        (None, _)
            if !bytes.contains(&0)
                && let Ok(text) = str::from_utf8(&bytes) =>
        {
            return Ok(Body::Text(text.to_owned()));
        }
        (None, Some(found)) => found,
        (None, None) => found.filter(|found| found.starts_with("application/")).unwrap_or("application/octet-stream"),
    };
    if bytes.len() > MAX_MEDIA_BYTES {
        Err(refused(&format!("it is larger than the limit of {} MiB", MAX_MEDIA_BYTES >> 20)))
    } else {
        Ok(Body::Media(Media { mime_type: mime_type.to_owned(), base64: BASE64_STANDARD.encode(bytes) }))
    }
}

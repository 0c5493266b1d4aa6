//! Decides by its bytes what a file from an upstream is, whatever the upstream calls it.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
    prelude::BASE64_STANDARD,
};
use guichet_core::tool::output::{Body, Media};

const MAX_MEDIA_BYTES: usize = 5 << 20;
/// Models take these types, and none of them can hold a script.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const ANY_PADDING: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The kind of block in which an upstream sent a file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DeclaredKind {
    Image,
    Audio,
    Resource,
}

/// A resource that is text is taken as text, and so is fenced. The error is in our own words.
pub(super) fn decode_media(mut base64: String, declared: DeclaredKind) -> Result<Body, String> {
    base64.retain(|character| !character.is_ascii_whitespace());
    let bytes = ANY_PADDING.decode(base64).map_err(|_| left_out("it is not in base64"))?;
    if declared == DeclaredKind::Resource
        && !bytes.contains(&0)
        && let Ok(text) = str::from_utf8(&bytes)
    {
        return Ok(Body::Text(text.to_owned()));
    }
    let mime_type = check_mime_type(&bytes, declared)?;
    if bytes.len() > MAX_MEDIA_BYTES {
        return Err(left_out(&format!("it is larger than the limit of {} MiB", MAX_MEDIA_BYTES >> 20)));
    }
    Ok(Body::Media(Media { mime_type: mime_type.to_owned(), base64: BASE64_STANDARD.encode(bytes) }))
}

fn check_mime_type(bytes: &[u8], declared: DeclaredKind) -> Result<&'static str, String> {
    let sniffed = match infer::get(bytes).map_or("", |file_type| file_type.mime_type()) {
        "audio/x-wav" => "audio/wav",
        // WebM and MP4 do not tell at their start whether they hold more than sound.
        "video/webm" if declared == DeclaredKind::Audio => "audio/webm",
        "video/mp4" if declared == DeclaredKind::Audio => "audio/mp4",
        other => other,
    };
    let is_image = IMAGE_TYPES.contains(&sniffed);
    let is_audio = sniffed.starts_with("audio/");
    match declared {
        DeclaredKind::Image if is_image => Ok(sniffed),
        DeclaredKind::Image => Err(left_out("its bytes are not those of a known image type")),
        DeclaredKind::Audio if is_audio => Ok(sniffed),
        DeclaredKind::Audio => Err(left_out("its bytes are not those of a known audio type")),
        DeclaredKind::Resource if is_image || is_audio || sniffed.starts_with("application/") => Ok(sniffed),
        DeclaredKind::Resource => Ok("application/octet-stream"),
    }
}

fn left_out(reason: &str) -> String {
    format!("A media file was left out: {reason}.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_must_be_of_the_kind_that_it_is_sent_as() {
        let png = b"\x89PNG\r\n\x1a\n\0\0";
        assert_eq!(check_mime_type(png, DeclaredKind::Image), Ok("image/png"));
        let note = "A media file was left out: its bytes are not those of a known audio type.";
        assert_eq!(check_mime_type(png, DeclaredKind::Audio), Err(note.to_owned()));
    }
}

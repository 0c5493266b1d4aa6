//! Takes a picture of the workspace as it is, if a model's API would accept it. No pixel is decoded.

use std::{fs::File, io::Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_core::{
    error::{ToolError, ToolResult},
    path::WorkspacePath,
    tool::output::Media,
};
use imagesize::{ImageSize, ImageType};

/// A picture of this size stays, in base64, under the 5 MB that the strictest API takes.
const MAX_PICTURE_BYTES: usize = 3_500_000;
const MAX_SIDE_PIXELS: usize = 8000;

pub(crate) struct Picture {
    pub(crate) description: String,
    pub(crate) media: Media,
}

/// Gives the type of a picture that begins with `head`. None of these types can hold a script.
pub(crate) fn detect_mime_type(head: &[u8]) -> Option<&'static str> {
    // A text may happen to begin with GIF89a.
    if !head.contains(&0) && str::from_utf8(head).is_ok() {
        return None;
    }
    match imagesize::image_type(head).ok()? {
        ImageType::Gif => Some("image/gif"),
        ImageType::Jpeg => Some("image/jpeg"),
        ImageType::Png => Some("image/png"),
        ImageType::Webp => Some("image/webp"),
        _ => None,
    }
}

pub(crate) fn read(file: File, path: &WorkspacePath, mime_type: &str) -> ToolResult<Picture> {
    let damaged = || ToolError::failed(format!("{path} is a picture that is damaged or incomplete."));
    let mut bytes = Vec::new();
    file.take(MAX_PICTURE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|_| damaged())?;
    let ImageSize { width, height } = imagesize::blob_size(&bytes).map_err(|_| damaged())?;
    if bytes.len() > MAX_PICTURE_BYTES || width.max(height) > MAX_SIDE_PIXELS {
        return Err(ToolError::failed(format!(
            "{path} is past the limit for a picture: {} MB, and {MAX_SIDE_PIXELS} pixels a side. Make a smaller copy, or \
             ask the user for one.",
            MAX_PICTURE_BYTES as f64 / 1e6
        )));
    }
    Ok(Picture {
        description: format!("A picture of {width} by {height} pixels, in {mime_type}."),
        media: Media { mime_type: mime_type.to_owned(), base64: BASE64_STANDARD.encode(bytes) },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gif_is_known_by_its_first_bytes() {
        assert_eq!(detect_mime_type(b"GIF89a\x01\0\x01\0\x80\0\0"), Some("image/gif"));
    }

    #[test]
    fn a_text_that_begins_like_a_gif_is_no_picture() {
        assert_eq!(detect_mime_type(b"GIF89a is the format's second version."), None);
    }
}

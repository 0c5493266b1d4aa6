//! Defines what a tool gives back, and the replies that several tools share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::{cut, limit::TextLimit};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Output {
    /// The result, for a program.
    pub value: Value,
    /// The result, for a model or a person. It is fenced unless the tool is declared trusted.
    pub text: String,
    /// Our own words on what to do next. They stand outside the fence, so nothing from outside goes here.
    pub advice: Option<String>,
    pub media: Vec<Media>,
    /// Whether the output is fenced this once, though the tool is declared trusted.
    pub is_untrusted: bool,
    /// Whether this is the whole result of a program that failed. A script gets a value then, and a client an error.
    pub has_failed: bool,
    /// An upstream's result in its own order, media included. `text` is then their texts joined.
    pub parts: Vec<OutputPart>,
}

/// One content block of an upstream's result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutputPart {
    pub body: Body,
    /// Whether the block belongs to a message of a prompt whose role is `assistant`.
    pub is_the_assistants: bool,
    /// Holds the block's other fields. Only a reader without a fence gets them.
    pub frame: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Body {
    Text(String),
    Media(Media),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Media {
    pub mime_type: String,
    /// Browsers and MCP both speak base64, so the bytes are not decoded on the way.
    pub base64: String,
}

impl Media {
    /// Gives `image`, `audio` or `file`.
    pub fn kind(&self) -> &'static str {
        ["image", "audio"].into_iter().find(|kind| self.mime_type.starts_with(kind)).unwrap_or("file")
    }
}

/// The typed result of a built-in tool. It must serialise as a JSON object.
pub trait Reply: Serialize + JsonSchema + Send {
    fn text(&self) -> String {
        serde_json::json!(self).to_string()
    }

    fn advice(&self) -> Option<String> {
        None
    }

    fn take_media(&mut self) -> Vec<Media> {
        Vec::new()
    }

    /// See [`Output::is_untrusted`].
    fn is_untrusted(&self) -> bool {
        false
    }

    /// See [`Output::has_failed`].
    fn has_failed(&self) -> bool {
        false
    }

    /// Joins the lines of a list, or gives `if_none` if there are none.
    fn lines_or(lines: impl Iterator<Item = String>, if_none: &str) -> String {
        let lines: Vec<_> = lines.collect();
        if lines.is_empty() { if_none.to_owned() } else { lines.join("\n") }
    }
}

/// The reply of a tool that has only to say what it did.
#[derive(Serialize, JsonSchema)]
pub struct Done {
    pub done: String,
}

impl Done {
    pub fn new(done: impl Into<String>) -> Self {
        Self { done: done.into() }
    }
}

impl Reply for Done {
    fn text(&self) -> String {
        self.done.clone()
    }
}

/// A file that has been put in the workspace.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Saved {
    pub path: String,
    pub bytes: u64,
}

impl Reply for Saved {
    fn text(&self) -> String {
        format!("Saved {} ({} bytes).", self.path, self.bytes)
    }
}

/// One page of a long text.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Excerpt {
    pub text: String,
    #[serde(flatten)]
    pub extent: Extent,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Extent {
    pub total_chars: usize,
    /// The offset at which to go on, if there is more.
    pub next_offset: Option<usize>,
}

impl Excerpt {
    /// Takes as much of `text` as `limit` admits, after the first `offset` characters.
    pub fn of(text: &str, offset: usize, limit: TextLimit) -> Self {
        let total_chars = text.chars().count();
        let skipped_bytes = cut(text, offset).len();
        let text = limit.cut(&text[skipped_bytes..]).to_owned();
        let end = offset.saturating_add(text.chars().count());
        let next_offset = if end < total_chars { Some(end) } else { None };
        Self { text, extent: Extent { total_chars, next_offset } }
    }
}

impl Extent {
    pub fn advice(&self) -> Option<String> {
        let next = self.next_offset?;
        let total = self.total_chars;
        Some(format!("There is more: call again with offset {next}. The whole has {total} characters."))
    }
}

impl Reply for Excerpt {
    fn text(&self) -> String {
        self.text.clone()
    }

    fn advice(&self) -> Option<String> {
        self.extent.advice()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_counts_characters_and_says_where_to_go_on() {
        let excerpt =
            |text: &str, next_offset| Excerpt { text: text.to_owned(), extent: Extent { total_chars: 5, next_offset } };
        assert_eq!(Excerpt::of("héllo", 1, TextLimit::of_chars(2)), excerpt("él", Some(3)));
        assert_eq!(Excerpt::of("héllo", 3, TextLimit::of_chars(2)), excerpt("lo", None));
        assert_eq!(Excerpt::of("héllo", 9, TextLimit::of_chars(usize::MAX)), excerpt("", None));
    }
}

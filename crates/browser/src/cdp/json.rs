//! Reads the JSON that comes out of a page.

use std::borrow::Cow;

use guichet_core::json::without_lone_surrogates;
use serde::Deserialize;

/// JSON that serde can read. A JavaScript string may hold half of a character, which a Rust string cannot, so each such
/// half has become U+FFFD.
pub(crate) struct JsonText<'a>(Cow<'a, str>);

impl<'a> JsonText<'a> {
    pub(crate) fn new(json: &'a str) -> Self {
        Self(without_lone_surrogates(json))
    }

    pub(crate) fn parse<'de, T: Deserialize<'de>>(&'de self) -> serde_json::Result<T> {
        serde_json::from_str(&self.0)
    }
}

//! Reads the JSON that comes out of a page.

use std::borrow::Cow;

use guichet_core::json::{has_more_values_than, without_lone_surrogates};
use serde::Deserialize;

/// Limits the JSON that a page makes up, such as a script's result or the body of a request.
pub(crate) const MAX_PAGE_VALUES: usize = 2_000_000;

pub(crate) fn has_too_many_values(json: &str) -> bool {
    has_more_values_than(MAX_PAGE_VALUES, json.as_bytes())
}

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

//! Reads TOML into a type, with errors that are written for the operator.

use serde::de::DeserializeOwned;

use super::unknown_name;

pub(super) struct TomlError {
    pub(super) message: String,
    pub(super) offset: Option<usize>,
}

pub(super) fn from_str<T: DeserializeOwned>(text: &str) -> Result<T, TomlError> {
    toml_edit::de::from_str(text).map_err(|error| {
        // Serde writes "unknown field `a`, expected one of `b`, `c`".
        let mut names = error.message().split('`').skip(1).step_by(2);
        let message = match names.next() {
            Some(given) if error.message().starts_with("unknown field") => unknown_name("key", given, names),
            Some(given) if error.message().starts_with("unknown variant") => unknown_name("value", given, names),
            _ => plainly(error.message()),
        };
        TomlError { message, offset: error.span().map(|span| span.start) }
    })
}

/// Serde names Rust's types, which mean nothing to whoever wrote the file.
fn plainly(message: &str) -> String {
    let (found, expected) = message.trim_end().rsplit_once(", expected ").unwrap_or((message.trim_end(), ""));
    let expected = match expected {
        "" => return format!("{}.", found.trim_end_matches('.')),
        "u32" => "a whole number, 0 or more",
        "a nonzero u32" => "a whole number, 1 or more",
        "a sequence" => "a list",
        "a boolean" => "true or false",
        table if table == "a map" || table.starts_with("struct ") => "a table",
        other => other,
    };
    format!("{found}, expected {expected}.")
}

//! One server of another client's file, and the ways to read its loosely written settings.

use std::path::PathBuf;

use serde_json::Value;

use super::{tool_limits::ToolLimits, variables::expand};
use crate::clients::SERVER_NAME;

#[derive(Default)]
pub struct ClientEntry {
    pub name: String,
    pub file: PathBuf,
    pub(super) settings: Value,
    /// The client would start the server here.
    pub(super) directory: PathBuf,
    /// Gemini CLI takes a bare `url` to mean the older transport, and names the newer `httpUrl`.
    pub(super) is_geminis: bool,
    pub(super) is_disabled: bool,
    pub(super) limits: ToolLimits,
}

impl ClientEntry {
    pub fn is_guichet(&self) -> bool {
        self.name.eq_ignore_ascii_case(SERVER_NAME)
    }

    pub(super) fn field(&self, key: &str) -> &Value {
        field(&self.settings, key)
    }

    /// Returns a value as text, with its variables filled in as far as that is safe.
    pub(super) fn text(&self, value: &Value) -> String {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        expand(&text, &self.directory)
    }

    /// Returns the members of an object that are not null.
    pub(super) fn pairs(&self, key: &str) -> impl Iterator<Item = (String, String)> {
        members(self.field(key))
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name.clone(), self.text(value)))
    }

    /// Returns the variables that the client sets for the program. Codex only names those that it passes on.
    pub(super) fn environment(&self) -> Vec<(String, String)> {
        let passed_on = texts(self.field("env_vars")).map(|name| (name.to_owned(), format!("${{{name}}}")));
        passed_on.chain(self.pairs("env")).chain(self.pairs("environment")).collect()
    }

    /// Returns the program and its arguments, or nothing for a server that has an address.
    pub(super) fn command(&self) -> Vec<String> {
        let list = |key| Vec::from_iter(self.field(key).as_array().into_iter().flatten().map(|word| self.text(word)));
        let mut words = match self.field("command") {
            command @ Value::String(_) => {
                let line = self.text(command);
                // Cursor takes a whole line here.
                let is_one_word = !list("args").is_empty() || self.directory.join(&line).exists();
                if is_one_word { vec![line] } else { line.split_whitespace().map(str::to_owned).collect() }
            }
            _ => list("command"),
        };
        words.extend(list("args"));
        // A file that was written for Windows runs npx through its shell.
        if words.len() > 2 && words[0] == "cmd" && words[1].eq_ignore_ascii_case("/c") {
            words.drain(..2);
        }
        words
    }
}

/// Finds a field whatever the letter case of its key. A missing one is null.
pub(super) fn field<'a>(object: &'a Value, key: &str) -> &'a Value {
    members(object).find(|(name, _)| name.eq_ignore_ascii_case(key)).map_or(&Value::Null, |(_, value)| value)
}

/// Anything but an object has no members.
pub(super) fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// Yields the texts of a list. A single text counts as a list of one.
pub(super) fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().chain([list]).filter_map(Value::as_str)
}

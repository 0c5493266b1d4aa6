//! Builds the addresses of the console's own pages and actions.

use std::fmt;

use guichet_core::conversation::ConversationKey;
use url::form_urlencoded;

/// A path of the console's, with a query that is always escaped.
#[derive(Clone)]
pub(crate) struct Href {
    path: &'static str,
    query: Vec<(&'static str, String)>,
}

impl Href {
    pub(crate) fn new(path: &'static str) -> Self {
        Self { path, query: Vec::new() }
    }

    pub(crate) fn with(self, name: &'static str, value: impl ToString) -> Self {
        self.with_optional(name, Some(value))
    }

    /// Replaces any parameter of that name. Without a value, this removes it.
    pub(crate) fn with_optional(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        self.query.retain(|(other, _)| *other != name);
        if let Some(value) = value {
            self.query.push((name, value.to_string()));
        }
        self
    }

    pub(crate) fn for_conversation(self, key: &ConversationKey) -> Self {
        self.with("project", &key.project)
            .with("agent", &key.agent)
            .with_optional("user", key.user.as_ref())
            .with("conversation", &key.id)
    }
}

impl fmt::Display for Href {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        write!(f, "{}{}{query}", self.path, if query.is_empty() { "" } else { "?" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_escaped() {
        assert_eq!(Href::new("/data").with("key", "a&b=\"c\"").to_string(), "/data?key=a%26b%3D%22c%22");
    }

    #[test]
    fn a_later_value_replaces_an_earlier_one() {
        assert_eq!(Href::new("/data").with("offset", 0).with("offset", 50).to_string(), "/data?offset=50");
    }
}

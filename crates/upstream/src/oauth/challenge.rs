//! Reads what a server says in `WWW-Authenticate` when it refuses a request.

use std::sync::LazyLock;

use hyper::{Response, StatusCode, header::WWW_AUTHENTICATE};
use regex::Regex;

use crate::error::UpstreamError;

static PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"([A-Za-z_]+) *= *(?:"((?:[^"\\]|\\.)*)"|([^ ,]*))"#).expect("a valid pattern"));

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Challenge {
    pub(crate) metadata_url: Option<String>,
    pub(crate) scopes: Vec<String>,
    /// Whether the token is good, and too narrow.
    pub(crate) lacks_scope: bool,
}

impl Challenge {
    /// Gives `None` unless the response asks for other credentials or wider ones.
    pub(crate) fn parse<Body>(response: &Response<Body>) -> Option<Self> {
        if ![StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&response.status()) {
            return None;
        }
        let mut challenge = Self::default();
        for header in response.headers().get_all(WWW_AUTHENTICATE) {
            for parameter in PARAMETER.captures_iter(&String::from_utf8_lossy(header.as_bytes())) {
                let value = parameter.get(2).or(parameter.get(3)).map_or("", |value| value.as_str());
                match parameter[1].to_ascii_lowercase().as_str() {
                    "resource_metadata" => challenge.metadata_url = Some(value.to_owned()),
                    "scope" => challenge.scopes = value.split_whitespace().map(str::to_owned).collect(),
                    "error" => challenge.lacks_scope = value == "insufficient_scope",
                    _ => {}
                }
            }
        }
        if challenge.lacks_scope || response.status() == StatusCode::UNAUTHORIZED { Some(challenge) } else { None }
    }

    pub(crate) fn into_error(self) -> UpstreamError {
        if self.lacks_scope { UpstreamError::InsufficientScope(self.scopes) } else { UpstreamError::Unauthorized }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_description_is_not_read_for_parameters() {
        let header = r#"Bearer error=insufficient_scope, Scope="a b", error_description="say \"x\", scope=c""#;
        let response = Response::builder().status(403).header(WWW_AUTHENTICATE, header).body(()).unwrap();
        let scopes = vec!["a".to_owned(), "b".to_owned()];
        assert_eq!(Challenge::parse(&response), Some(Challenge { metadata_url: None, scopes, lacks_scope: true }));
    }

    #[test]
    fn a_plain_403_is_no_challenge() {
        assert_eq!(Challenge::parse(&Response::builder().status(403).body(()).unwrap()), None);
    }
}

//! Parses an upstream's URL and headers, both of which may name secrets.

use serde::Deserialize;
use url::Url;

use super::transport::NO_STDIO;
use crate::{
    error::{ToolError, ToolResult},
    names::SecretName,
    network::domain::Destination,
    secret::{
        Secrets,
        template::{Template, TemplatePart, percent_encoded},
    },
};

/// An http or https URL, whose path and query may name secrets.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct UpstreamUrl {
    /// The URL as the operator wrote it.
    pub written: String,
    /// The URL with nothing in the secrets' places.
    pub plain: Url,
    pub template: Template,
}

impl TryFrom<String> for UpstreamUrl {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let written = written.trim().to_owned();
        let HeaderText(template) = written.clone().try_into()?;
        let Some(plain) = parse_with_stand_in(&template, "") else {
            if looks_like_a_command(&written) {
                return Err(NO_STDIO.to_owned());
            }
            return Err("url is not a web address. Write one such as \"https://mcp.example.com/mcp\".".to_owned());
        };
        if !plain.username().is_empty() || plain.password().is_some() {
            return Err("url may hold no user name or password. Put it in the vault, and name it in auth.".to_owned());
        }
        // A secret stands in the host or the port if its value changes the origin.
        if parse_with_stand_in(&template, "1").is_none_or(|filled| filled.origin() != plain.origin()) {
            return Err("A secret may stand in the path or the query of url, and not in its host.".to_owned());
        }
        Ok(Self { written, plain, template })
    }
}

impl UpstreamUrl {
    /// Gives the URL with the operator's secrets in their places.
    pub fn fill(&self, secrets: &Secrets) -> ToolResult<Url> {
        if self.template.secrets().next().is_none() {
            return Ok(self.plain.clone());
        }
        let encode_secret = |name: &SecretName, _: &str| Ok(percent_encoded(secrets.operator_secret(name)?.expose()));
        let text = self.template.fill(encode_secret, |_, _| Ok(String::new()))?;
        text.parse().map_err(|_| ToolError::failed("The server's url is not an address. Tell the user."))
    }
}

/// Parses the URL with `stand_in` in the place of each secret.
fn parse_with_stand_in(template: &Template, stand_in: &str) -> Option<Url> {
    let text = template.fill(|_, _| Ok(stand_in.to_owned()), |_, _| Ok(String::new())).ok()?;
    parse_web_url(&text)
}

/// Parses an http or https URL that has a valid host and port.
pub(in crate::settings) fn parse_web_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_valid = matches!(url.scheme(), "http" | "https") && Destination::of(&url).is_some();
    if is_valid { Some(url) } else { None }
}

fn looks_like_a_command(text: &str) -> bool {
    text.contains(' ') || text.starts_with("stdio") || !text.contains(['.', ':'])
}

/// A template that may name secrets. It has no arguments, so `{name}` is plain text.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct HeaderText(pub Template);

impl TryFrom<String> for HeaderText {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut template: Template = text.parse()?;
        for part in &mut template.parts {
            if let TemplatePart::Argument(name) = part {
                *part = TemplatePart::Text(format!("{{{name}}}"));
            }
        }
        Ok(Self(template))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_may_stand_in_a_path_or_a_query_and_never_decides_the_host() {
        let cases = [
            ("https://a.example/{{KEY}}/mcp?key={{secrets.KEY}}", true),
            (" HTTP://localhost:3000/{literal} ", true),
            ("https://a.example{{KEY}}/mcp", false),
            ("https://a.example:{{KEY}}/", false),
            ("https://user:{{KEY}}@a.example/", false),
            ("ws://a.example", false),
            ("npx -y server", false),
        ];
        for (written, is_valid) in cases {
            assert_eq!(UpstreamUrl::try_from(written.to_owned()).is_ok(), is_valid, "{written}");
        }
    }
}

//! Defines the webhook in `guichet.toml`, to which Guichet posts when an approval request waits.

use serde::Deserialize;
use url::Url;

use crate::{
    error::ToolError,
    names::SecretName,
    secret::{
        Secrets,
        template::{Template, TemplatePart},
    },
    settings::upstream::{HeaderText, UpstreamUrl, parse_web_url},
};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: WebhookUrl,
    pub format: WebhookFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WebhookFormat {
    Slack,
    Ntfy,
}

/// An address that may name secrets in its path and its query, or that is one secret as a whole.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct WebhookUrl {
    pub written: String,
    pub template: Template,
}

impl TryFrom<String> for WebhookUrl {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let written = written.trim().to_owned();
        let HeaderText(template) = written.clone().try_into()?;
        let is_one_secret = matches!(template.parts[..], [TemplatePart::Secret(_)]);
        if !is_one_secret && UpstreamUrl::try_from(written.clone()).is_err() {
            let remedy = "Write one such as \"https://ntfy.sh/{{secrets.TOPIC}}\", with no password and no secret in \
                          its host, or name a secret that holds all of it, as in \"{{secrets.SLACK_URL}}\".";
            return Err(format!("The webhook's url is not a web address. {remedy}"));
        }
        Ok(Self { written, template })
    }
}

impl WebhookUrl {
    /// Gives the URL with the operator's secrets in their places. They are not percent-encoded, because Slack's secret
    /// is several segments of a path. The error is worded for the server's log.
    pub fn fill(&self, secrets: &Secrets) -> Result<Url, String> {
        let expose = |name: &SecretName, _: &str| {
            let unset = |_| ToolError::failed(format!("you have not set the secret {name}"));
            Ok(secrets.operator_secret(name).map_err(unset)?.expose().to_owned())
        };
        let text = self.template.fill(expose, |_, _| Ok(String::new())).map_err(|error| error.message)?;
        parse_web_url(&text).ok_or_else(|| "its secret is not a web address".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{names::AgentName, secret::Secret};

    fn fill(written: &str, value: &str, owner: AgentName) -> Result<String, String> {
        let secrets = Secrets::default().updated_to(vec![Secret::new("A".parse().unwrap(), Vec::new(), owner, value)]);
        WebhookUrl::try_from(written.to_owned())?.fill(&secrets).map(String::from)
    }

    #[test]
    fn a_secret_is_the_whole_address_or_a_part_after_its_host() {
        let cases = [
            ("{{secrets.A}}", "https://hooks.example/T/B", Some("https://hooks.example/T/B")),
            ("https://hooks.example/{{A}}", "T/B", Some("https://hooks.example/T/B")),
            ("{{secrets.A}}", "file:///etc/passwd", None),
            ("https://hooks.example{{A}}", ".other.example", None),
            ("https://{{A}}.example/", "hooks", None),
            ("{{A}}/path", "https://hooks.example", None),
            ("hooks", "", None),
        ];
        for (written, value, url) in cases {
            assert_eq!(fill(written, value, AgentName::operator()).ok().as_deref(), url, "{written}");
        }
    }

    #[test]
    fn an_agent_cannot_supply_the_address() {
        let filled = fill("{{A}}", "https://hooks.example/", AgentName::local());
        assert_eq!(filled.unwrap_err(), "you have not set the secret A");
    }
}

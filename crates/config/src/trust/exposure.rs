//! Finds the ways in which a project's files let secrets out, and holds back those that the operator has not seen.

use std::{collections::BTreeSet, fmt};

use guichet_core::{
    names::SecretName,
    secret::template::Template,
    settings::{
        ServerSettings,
        custom_tool::{CustomTool, CustomToolAction},
        powershell::{self, Mode},
        project::Project,
        upstream::Auth,
        webhook::Webhook,
    },
};
use serde::{Deserialize, Serialize};
use url::Url;

/// A way in which a secret can leave without being limited to the hosts to which it is bound.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Exposure {
    Header {
        secret: SecretName,
        destination: String,
        header: String,
    },
    Address {
        secret: SecretName,
        destination: String,
    },
    OauthClient {
        secret: SecretName,
        destination: String,
    },
    /// A script on the host can read the master key.
    HostPowershell,
    /// Whoever may call a local server has its folders, its hosts and its secrets.
    LocalServer {
        name: String,
    },
    /// A webhook needs a yes even without a secret, because it is posted to whatever the allowed domains are.
    Webhook {
        destination: String,
    },
}

impl Exposure {
    pub fn secret(&self) -> Option<&SecretName> {
        match self {
            Self::Header { secret, .. } | Self::Address { secret, .. } | Self::OauthClient { secret, .. } => {
                Some(secret)
            }
            Self::HostPowershell | Self::LocalServer { .. } | Self::Webhook { .. } => None,
        }
    }
}

impl fmt::Display for Exposure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header { secret, destination, header } => {
                write!(f, "the secret {secret} goes to {destination:?} in the header {header:?}")
            }
            Self::Address { secret, destination } => {
                write!(f, "the secret {secret} goes out in the address {destination:?}")
            }
            Self::OauthClient { secret, destination } => {
                write!(f, "the secret {secret} goes to the authorization server of {destination:?}")
            }
            Self::HostPowershell => f.write_str("PowerShell runs outside the sandbox, where it can read every secret"),
            Self::LocalServer { name } => write!(f, "agents may use this machine's local server {name:?}"),
            Self::Webhook { destination } => write!(f, "each request for approval is announced to {destination:?}"),
        }
    }
}

/// Returns every exposure that the project's files ask for.
pub fn exposures_of(project: &Project) -> BTreeSet<Exposure> {
    let of_servers = project.settings.servers.values().flat_map(exposures_of_server);
    let of_tools = project.custom_tools.iter().flat_map(|tool| exposures_of_tool(tool));
    of_servers.chain(of_tools).chain(project.settings.approvals.webhook.iter().map(exposure_of_webhook)).collect()
}

fn exposure_of_webhook(webhook: &Webhook) -> Exposure {
    Exposure::Webhook { destination: webhook.url.written.clone() }
}

fn exposures_of_server(server: &ServerSettings) -> BTreeSet<Exposure> {
    if server.mode == Mode::Host {
        return BTreeSet::from([Exposure::HostPowershell]);
    }
    exposures_of_upstream(server)
}

/// An upstream is known by its whole URL, because one host may serve the servers of many owners.
pub fn exposures_of_upstream(server: &ServerSettings) -> BTreeSet<Exposure> {
    let Some(url) = &server.url else {
        return server.local.iter().map(|name| Exposure::LocalServer { name: name.clone() }).collect();
    };
    let destination = &url.written;
    let mut exposures = BTreeSet::from_iter(in_address(&url.template, destination));
    for (header, text) in &server.headers {
        exposures.extend(text.0.secrets().map(|secret| in_header(secret, destination, header)));
    }
    match &server.auth {
        Auth::Secret { secret, header, .. } => {
            exposures.insert(in_header(secret, destination, header));
        }
        Auth::OAuth(oauth) if let Some(secret) = &oauth.client_secret => {
            exposures.insert(Exposure::OauthClient { secret: secret.clone(), destination: destination.clone() });
        }
        // OAuth tokens are tied to the URL for which they were issued.
        Auth::OAuth(_) | Auth::None => {}
    }
    exposures
}

/// A header is agreed for the endpoint's whole origin, so that another tool of the same API needs no yes.
fn exposures_of_tool(tool: &CustomTool) -> BTreeSet<Exposure> {
    // The headers of a script go only to the hosts to which their secrets are bound.
    let CustomToolAction::Request { endpoint, .. } = &tool.work else { return BTreeSet::new() };
    let written = endpoint.to_string();
    let mut exposures = BTreeSet::from_iter(in_address(endpoint, &written));
    let destination = match Url::parse(&written) {
        Ok(url) if exposures.is_empty() => url.origin().ascii_serialization(),
        _ => written,
    };
    for (header, template) in &tool.headers {
        exposures.extend(template.secrets().map(|secret| in_header(secret, &destination, header)));
    }
    exposures
}

fn in_address(template: &Template, destination: &str) -> impl Iterator<Item = Exposure> {
    template.secrets().map(|secret| Exposure::Address { secret: secret.clone(), destination: destination.to_owned() })
}

fn in_header(secret: &SecretName, destination: &str, header: &str) -> Exposure {
    Exposure::Header { secret: secret.clone(), destination: destination.to_owned(), header: header.to_lowercase() }
}

/// How far a folder that may act as a project is trusted.
#[derive(Clone, Debug, PartialEq)]
pub enum TrustLevel {
    /// The folder is the home's own. Whoever can edit it can edit the record of trust too.
    Home,
    /// The operator trusts the folder, and has said yes to these exposures.
    Trusted(BTreeSet<Exposure>),
    /// The folder has no project files, so there is nothing to trust.
    Empty,
}

impl TrustLevel {
    /// Returns the exposures of `project` that wait for the operator's yes.
    pub fn held(&self, project: &Project) -> BTreeSet<Exposure> {
        exposures_of(project).into_iter().filter(|exposure| !self.allows(exposure)).collect()
    }

    /// Returns the exposures of one server that wait for the operator's yes.
    pub fn held_for(&self, server: &ServerSettings) -> BTreeSet<Exposure> {
        exposures_of_server(server).into_iter().filter(|exposure| !self.allows(exposure)).collect()
    }

    /// Takes out each server, tool and webhook that has an exposure which waits, or leaves it as it was in `earlier`.
    /// The rest of an edit takes effect, since it may hold a new deny rule.
    pub fn restrict(&self, project: &mut Project, earlier: Option<&Project>) {
        if *self == Self::Empty {
            project.scripts_folder = None;
        }
        self.restrict_webhook(project, earlier);
        self.restrict_servers(project, earlier);
        self.restrict_custom_tools(project, earlier);
    }

    fn restrict_webhook(&self, project: &mut Project, earlier: Option<&Project>) {
        let is_agreed = |webhook: &Webhook| self.allows(&exposure_of_webhook(webhook));
        let webhook = &mut project.settings.approvals.webhook;
        if !webhook.as_ref().is_none_or(is_agreed) {
            let earlier_webhook = earlier.and_then(|earlier| earlier.settings.approvals.webhook.clone());
            *webhook = earlier_webhook.filter(is_agreed);
        }
    }

    fn restrict_servers(&self, project: &mut Project, earlier: Option<&Project>) {
        project.settings.servers.retain(|name, server| {
            if self.held_for(server).is_empty() {
                return true;
            }
            if name == powershell::SERVER {
                server.mode = Mode::Sandbox;
                return true;
            }
            let before = earlier.and_then(|earlier| earlier.settings.servers.get(name));
            let Some(before) = before.filter(|before| self.held_for(before).is_empty()) else { return false };
            server.url.clone_from(&before.url);
            server.local.clone_from(&before.local);
            server.transport = before.transport;
            server.auth = before.auth.clone();
            server.headers = before.headers.clone();
            true
        });
    }

    fn restrict_custom_tools(&self, project: &mut Project, earlier: Option<&Project>) {
        let is_agreed = |tool: &CustomTool| exposures_of_tool(tool).iter().all(|exposure| self.allows(exposure));
        project.custom_tools.retain_mut(|tool| {
            if is_agreed(tool) {
                return true;
            }
            let mut earlier_tools = earlier.iter().flat_map(|earlier| &earlier.custom_tools);
            let before = earlier_tools.find(|before| before.spec.name == tool.spec.name && is_agreed(before));
            let Some(before) = before else { return false };
            *tool = before.clone();
            true
        });
    }

    fn allows(&self, exposure: &Exposure) -> bool {
        match self {
            Self::Home => true,
            Self::Trusted(agreed) => agreed.contains(exposure),
            Self::Empty => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;
    use crate::{SourceFile, files::tools};

    fn project(servers: Value, custom_tools: Value) -> Project {
        let source =
            SourceFile { path: "tools.json".into(), text: custom_tools.to_string(), exists: true, is_lossy: false };
        let parsed = tools::parse(&source).unwrap();
        assert_eq!(parsed.warnings, [""; 0]);
        let settings = serde_json::from_value(json!({"servers": servers})).unwrap();
        Project { settings, custom_tools: parsed.value, ..Project::named("shop".parse().unwrap()) }
    }

    fn with_tool(endpoint: &str, header: &str) -> Project {
        project(json!({}), json!([{"name": "t", "endpoint": endpoint, "headers": {header: "Bearer {{KEY}}"}}]))
    }

    #[test]
    fn a_header_is_agreed_for_its_origin_and_no_further() {
        let level = TrustLevel::Trusted(exposures_of(&with_tool("https://api.example/orders", "Authorization")));
        let cases = [
            ("https://API.example:443/customers?page=2", "authorization", true),
            ("http://api.example/orders", "Authorization", false),
            ("https://api.example:8443/orders", "Authorization", false),
            ("https://api.example@evil.example/orders", "Authorization", false),
            ("https://api.example/orders", "X-Comment", false),
            ("https://api.example/gists?text={{KEY}}", "Authorization", false),
            ("{{HOOK}}", "Authorization", false),
        ];
        for (endpoint, header, is_agreed) in cases {
            assert_eq!(level.held(&with_tool(endpoint, header)).is_empty(), is_agreed, "{endpoint} {header}");
        }
    }

    #[test]
    fn a_webhook_is_left_out_until_it_is_agreed() {
        let with_webhook = || {
            let settings = json!({"approvals": {"webhook": {"url": "https://hooks.example/a", "format": "ntfy"}}});
            Project { settings: serde_json::from_value(settings).unwrap(), ..Project::named("shop".parse().unwrap()) }
        };
        for (agreed, is_kept) in [(BTreeSet::new(), false), (exposures_of(&with_webhook()), true)] {
            let mut project = with_webhook();
            TrustLevel::Trusted(agreed).restrict(&mut project, None);
            assert_eq!(project.settings.approvals.webhook.is_some(), is_kept);
        }
    }

    fn any_server() -> impl Strategy<Value = Value> {
        let auth = prop::sample::select(vec![
            json!("none"),
            json!("oauth"),
            json!({"secret": "A"}),
            json!({"secret": "B", "header": "X-Key"}),
            json!({"oauth": {"client_id": "c", "client_secret": "A"}}),
        ]);
        let text = r"(plain|\{\{[AB]\}\})";
        let remote = (r"https://[ab]\.example/[xy]", text, text, auth).prop_map(|(url, query, header, auth)| {
            let url = format!("{url}?k={query}");
            json!({"url": url, "headers": {"X-A": header}, "auth": auth})
        });
        prop_oneof![remote, "[mn]".prop_map(|name| json!({"local": name}))]
    }

    fn any_project() -> impl Strategy<Value = (Value, Value)> {
        let tool = (r"https://[ab]\.example/(x|\{\{A\}\})", r"(plain|\{\{[AB]\}\})")
            .prop_map(|(endpoint, header)| json!([{"name": "t", "endpoint": endpoint, "headers": {"X-A": header}}]));
        (prop::collection::btree_map("[pq]", any_server(), 0..3).prop_map(|servers| json!(servers)), tool)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(9315),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn no_edit_leaves_an_exposure_that_was_not_agreed(before in any_project(), after in any_project()) {
            let before = project(before.0, before.1);
            let mut after = project(after.0, after.1);
            let agreed = exposures_of(&before);
            TrustLevel::Trusted(agreed.clone()).restrict(&mut after, Some(&before));
            prop_assert!(exposures_of(&after).is_subset(&agreed));
            prop_assert_eq!(after.custom_tools.len(), 1);
        }
    }
}

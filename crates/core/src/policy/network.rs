//! Decides where a conversation may go: first by name, then by the address that the name led to.

use std::{net::IpAddr, sync::Arc};

use url::Url;

use crate::{
    error::{Refusal, ToolError},
    network::{
        address::is_public,
        domain::{Destination, DomainPattern, Host},
    },
    settings::project::Project,
    text::cut,
};

const MAX_QUOTED_SCHEME_CHARS: usize = 40;

/// Says why something is fetched. A document must be listed; an asset need not be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Document,
    Asset,
    /// The operator wrote this very address for the tool that goes there, which needs no listing.
    Declared,
}

/// Says why a destination is out of reach, in words for a model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Blocked {
    #[error("A \"{0}:\" address cannot be opened. Only http, https and about:blank can.")]
    Scheme(String),
    #[error("The address has no valid host.")]
    NoHost,
    #[error("{0} is not an allowed domain. Call domain_request to ask the operator for it.")]
    Unlisted(Destination),
    #[error("{0} is not an allowed domain. It is a private address, which only the operator can add to the list.")]
    UnlistedPrivate(Destination),
    #[error("{0} leads to a private address, which is not allowed. Only the operator can allow it.")]
    LeadsInward(Destination),
    #[error("{0} is not allowed: it is one of Guichet's own ports, which are never reached.")]
    OwnPort(Destination),
    #[error(
        "{0} is not an allowed domain, and no new unlisted host is reached while a page that evaluate has \
         touched is open. Reload that page, or call domain_request."
    )]
    AfterEvaluate(Destination),
    #[error(
        "A request to {0} was not sent, since it could carry private data that you have read. Call navigate with its \
         address, and the operator will be asked."
    )]
    PrivateData(Destination),
}

impl From<Blocked> for ToolError {
    fn from(blocked: Blocked) -> Self {
        Self::refused(Refusal::Blocked, blocked.to_string())
    }
}

/// Holds the allowed domains as they stood at one moment: the global ones, the project's and the session's.
#[derive(Clone, Debug)]
pub struct NetworkPolicy {
    pub project: Arc<Project>,
    pub session: Vec<DomainPattern>,
    /// This is set while the operator drives the browser, and lists where the tabs have gone. Those destinations and
    /// all public hosts are open then.
    pub visited: Option<Vec<Destination>>,
}

impl NetworkPolicy {
    /// Makes the policy of a project, with no session domains.
    pub fn of(project: Arc<Project>) -> Self {
        Self { project, session: Vec::new(), visited: None }
    }

    /// Checks that a tab or a frame may show `url`.
    pub fn check_document(&self, url: &Url) -> Result<(), Blocked> {
        match url.scheme() {
            "about" if url.path() == "blank" => Ok(()),
            "http" | "https" => self.check_name(&Destination::of(url).ok_or(Blocked::NoHost)?, Purpose::Document),
            other => Err(Blocked::Scheme(cut(other, MAX_QUOTED_SCHEME_CHARS).to_owned())),
        }
    }

    /// Checks that `destination` may be looked up at all. A look-up already tells its name to a stranger.
    pub fn check_name(&self, destination: &Destination, purpose: Purpose) -> Result<(), Blocked> {
        let is_private = destination.host.is_private();
        let is_open = self.opens_public_hosts(purpose) && !is_private;
        if is_open || self.was_visited(destination) || self.lists(destination, purpose) {
            Ok(())
        } else if is_private && !destination.host.is_this_machine() {
            Err(Blocked::UnlistedPrivate(destination.clone()))
        } else {
            Err(Blocked::Unlisted(destination.clone()))
        }
    }

    /// Checks that `destination` may be reached at `address`.
    pub fn check_address(&self, destination: &Destination, address: IpAddr, purpose: Purpose) -> Result<(), Blocked> {
        self.check_name(destination, purpose)?;
        let address = address.to_canonical();
        let is_allowed = is_public(address)
            || self.was_visited(destination)
            || self.project.settings.network.allow_private.iter().any(|range| range.0.contains(&address))
            || self.lists_name_and_address(destination, address, purpose);
        if is_allowed { Ok(()) } else { Err(Blocked::LeadsInward(destination.clone())) }
    }

    /// Checks that `destination` may be left to a proxy to look up. Its address stays unknown, so a name that can only
    /// be an intranet's must be listed.
    pub fn check_unresolved(&self, destination: &Destination, purpose: Purpose) -> Result<(), Blocked> {
        self.check_name(destination, purpose)?;
        let is_allowed =
            destination.host.is_internet_name() || self.was_visited(destination) || self.lists(destination, purpose);
        if is_allowed { Ok(()) } else { Err(Blocked::Unlisted(destination.clone())) }
    }

    /// Whether every public host may be reached, listed or not.
    fn opens_public_hosts(&self, purpose: Purpose) -> bool {
        let is_taken_over = self.visited.is_some();
        is_taken_over || (purpose == Purpose::Asset && !self.project.settings.network.strict)
    }

    fn was_visited(&self, destination: &Destination) -> bool {
        self.visited.as_ref().is_some_and(|visited| visited.contains(destination))
    }

    /// A stranger's name that points at a listed address is how DNS rebinding starts, so both must be listed. To list
    /// `localhost` is to list the loopback address that it leads to.
    fn lists_name_and_address(&self, destination: &Destination, address: IpAddr, purpose: Purpose) -> bool {
        if !self.lists(destination, purpose) {
            return false;
        }
        let by_address = Destination { host: Host::Address(address), port: destination.port };
        (destination.host.is_localhost() && address.is_loopback()) || self.lists(&by_address, purpose)
    }

    /// Whether a pattern allows `destination` for that purpose.
    pub fn lists(&self, destination: &Destination, purpose: Purpose) -> bool {
        let resources = match purpose {
            Purpose::Declared => return true,
            Purpose::Document => &[][..],
            Purpose::Asset => &self.project.domains.resources,
        };
        self.domains().chain(resources).any(|pattern| pattern.covers(destination))
    }

    /// Whether a pattern allows `destination` and leaves no choice of a subdomain or a port.
    pub fn lists_exactly(&self, destination: &Destination) -> bool {
        self.domains().any(|pattern| pattern.covers_exactly(destination))
    }

    /// Gives the session's patterns, the project's and the global ones.
    pub fn domains(&self) -> impl Iterator<Item = &DomainPattern> {
        self.session.iter().chain(&self.project.domains.domains).chain(&self.project.global_domains)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Purpose::*, *};
    use crate::settings::project::DomainList;

    const PUBLIC: &str = "93.184.216.34";

    fn policy(network: serde_json::Value, domains: &[&str]) -> NetworkPolicy {
        let patterns = |list: &[&str]| list.iter().map(|pattern| pattern.parse().unwrap()).collect();
        let project = Project {
            settings: serde_json::from_value(json!({ "network": network })).unwrap(),
            domains: DomainList { domains: patterns(domains), resources: patterns(&["cdn.example"]) },
            global_domains: patterns(&["global.example"]),
            ..Project::named("shop".parse().unwrap())
        };
        NetworkPolicy { session: patterns(&["session.example"]), ..NetworkPolicy::of(Arc::new(project)) }
    }

    fn reaches(policy: &NetworkPolicy, url: &str, address: &str, purpose: Purpose) -> bool {
        let destination = Destination::of(&url.parse().unwrap()).unwrap();
        policy.check_address(&destination, address.parse().unwrap(), purpose).is_ok()
    }

    #[test]
    fn the_three_levels_add_up_and_resources_cannot_be_visited() {
        let policy = policy(json!({}), &["shop.example"]);
        let visits = |url: &str| policy.check_document(&url.parse().unwrap()).is_ok();
        for url in ["https://shop.example", "http://global.example", "https://session.example", "about:blank#top"] {
            assert!(visits(url), "{url}");
        }
        let refused = "https://cdn.example https://other.example file:///etc/passwd data:text/html,x \
            javascript:1 chrome://version about:version view-source:https://shop.example ftp://shop.example \
            blob:https://shop.example/1 ws://shop.example";
        for url in refused.split_whitespace() {
            assert!(!visits(url), "{url}");
        }
    }

    #[test]
    fn assets_come_from_any_public_address_unless_strict() {
        assert!(reaches(&policy(json!({}), &[]), "https://ads.example", PUBLIC, Asset));
        let strict = policy(json!({ "strict": true }), &[]);
        assert!(!reaches(&strict, "https://ads.example", PUBLIC, Asset));
        assert!(reaches(&strict, "https://cdn.example", PUBLIC, Asset));
    }

    #[test]
    fn only_a_listed_name_or_one_of_the_internet_is_left_to_a_proxy() {
        let policy = policy(json!({}), &["wiki.corp"]);
        let is_left =
            |url: &str| policy.check_unresolved(&Destination::of(&url.parse().unwrap()).unwrap(), Asset).is_ok();
        let urls = ["https://cdn.example.com", "http://wiki.corp", "http://payroll.corp", "http://intranet"];
        assert_eq!(urls.map(is_left), [true, true, false, false]);
    }

    #[test]
    fn a_private_address_is_reached_only_as_the_operator_wrote_it() {
        let listed = ["shop.example", "localhost:3000", "10.0.0.5", "wiki.example"];
        let policy = policy(json!({ "allow_private": ["10.1.0.0/16", "10.2.0.9"] }), &listed);
        let cases = [
            ("http://169.254.169.254", "169.254.169.254", false),
            ("http://shop.example", "169.254.169.254", false),
            ("http://shop.example", "::ffff:192.168.0.1", false),
            ("http://shop.example:3000", "127.0.0.1", false),
            ("http://localhost:3000", "127.0.0.1", true),
            ("http://localhost:3000", "::1", true),
            ("http://localhost:3000", "192.168.0.1", false),
            ("http://localhost:3001", "127.0.0.1", false),
            ("http://10.0.0.5", "10.0.0.5", true),
            ("http://10.0.0.5:22", "10.0.0.5", false),
            ("http://wiki.example", "10.0.0.5", true),
            ("http://rebound.example", "10.0.0.5", false),
            ("http://wiki.example", "10.1.2.3", true),
            ("http://wiki.example", "10.2.0.9", true),
            ("http://10.1.2.3", "10.1.2.3", false),
        ];
        for (url, address, expected) in cases {
            assert_eq!(reaches(&policy, url, address, Asset), expected, "{url} at {address}");
        }
    }
}

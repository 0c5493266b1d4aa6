//! Gives each host one spelling, and matches hosts against the patterns that an operator lists to allow them.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use serde::{Deserialize, Serialize};
use url::Url;

use crate::{
    network::address::is_public,
    text::{cut, visible},
};

/// DNS allows no longer name.
const MAX_HOST_NAME_BYTES: usize = 253;
/// An error repeats only this much of a bad pattern.
const MAX_QUOTED_CHARS: usize = 300;
const HTTP_PORT: u16 = 80;
pub(crate) const HTTPS_PORT: u16 = 443;

/// A lower-case ASCII name without its trailing dot, or an address however it was written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    Name(String),
    Address(IpAddr),
}

impl Host {
    /// Reads a host as a browser does, so `0x7f.1` is 127.0.0.1.
    pub fn parse(text: &str) -> Option<Self> {
        Self::from_parsed(url::Host::parse(text).ok()?)
    }

    fn of(url: &Url) -> Option<Self> {
        // Under a scheme that browsers do not know, such as ssh, the host is still as it was written.
        if url.is_special() { Self::from_parsed(url.host()?) } else { Self::parse(url.host_str()?) }
    }

    fn from_parsed(host: url::Host<impl AsRef<str>>) -> Option<Self> {
        match host {
            url::Host::Ipv4(address) => Some(Self::Address(address.into())),
            url::Host::Ipv6(address) => Some(Self::Address(address.to_canonical())),
            url::Host::Domain(name) => {
                let name = name.as_ref();
                let name = name.strip_suffix('.').unwrap_or(name);
                let is_valid = name.len() <= MAX_HOST_NAME_BYTES && name.split('.').all(is_valid_label);
                if is_valid { Some(Self::Name(name.to_owned())) } else { None }
            }
        }
    }

    pub fn is_localhost(&self) -> bool {
        matches!(self, Self::Name(name) if name == "localhost")
    }

    /// Whether the host is `localhost`, or one of the two addresses that this name stands for.
    pub fn is_this_machine(&self) -> bool {
        let localhost_addresses = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
        self.is_localhost() || matches!(self, Self::Address(address) if localhost_addresses.contains(address))
    }

    /// Whether the host is a name under a top-level domain of the internet's.
    pub fn is_internet_name(&self) -> bool {
        matches!(self, Self::Name(name) if psl::domain(name.as_bytes()).is_some_and(|domain| domain.suffix().is_known()))
    }

    /// Whether the host says by itself, before any look-up, that it is not on the internet.
    pub fn is_private(&self) -> bool {
        match self {
            Self::Name(_) => self.is_localhost(),
            Self::Address(address) => !is_public(*address),
        }
    }
}

fn is_valid_label(label: &str) -> bool {
    !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// The host and the port that a connection is meant for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    pub host: Host,
    pub port: u16,
}

impl Destination {
    pub fn of(url: &Url) -> Option<Self> {
        let host = Host::of(url)?;
        match url.port_or_known_default()? {
            0 => None,
            port => Some(Self { host, port }),
        }
    }

    /// Gives one destination for both the http and the https address of a site.
    pub fn without_scheme(&self) -> Self {
        let port = if self.has_web_port() { HTTPS_PORT } else { self.port };
        Self { host: self.host.clone(), port }
    }

    fn has_web_port(&self) -> bool {
        matches!(self.port, HTTP_PORT | HTTPS_PORT)
    }
}

/// Writes the destination as the pattern that would allow it.
impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.has_web_port() { write!(f, "{}", self.host) } else { write!(f, "{}:{}", self.host, self.port) }
    }
}

/// One entry of an allowlist, such as `example.com`, `*.example.com` or `localhost:3000`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DomainPattern {
    host: Host,
    /// Whether the pattern begins with `*.`, and so covers the subdomains of `host` and not `host` itself.
    is_wildcard: bool,
    ports: Ports,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Ports {
    /// Covers 80 and 443, which is all that a private host gets if the pattern names no port.
    Web,
    Any,
    One(u16),
}

#[derive(Debug, thiserror::Error)]
#[error("\"{}\" is not a pattern. {remedy}", visible(cut(.given, MAX_QUOTED_CHARS)))]
pub struct BadPattern {
    given: String,
    remedy: String,
}

/// Says how much a pattern would open, which decides whether an agent may ask for it.
#[derive(Debug, PartialEq, Eq)]
pub enum Breadth {
    Public,
    OneLocalPort,
    /// The pattern covers a whole top-level domain, as `*.com` does.
    TopLevel,
    Private,
}

impl DomainPattern {
    pub fn covers(&self, destination: &Destination) -> bool {
        let covers_host = match (&self.host, &destination.host) {
            (Host::Name(parent), Host::Name(name)) if self.is_wildcard => {
                name.strip_suffix(parent.as_str()).is_some_and(|rest| rest.ends_with('.'))
            }
            (listed, host) => listed == host,
        };
        let covers_port = match self.ports {
            Ports::Web => destination.has_web_port(),
            Ports::Any => true,
            Ports::One(port) => port == destination.port,
        };
        covers_host && covers_port
    }

    /// Makes the pattern that covers one host at one port, or at both 80 and 443.
    pub fn exactly(destination: &Destination) -> Self {
        let ports = if destination.has_web_port() { Ports::Web } else { Ports::One(destination.port) };
        Self { host: destination.host.clone(), is_wildcard: false, ports }
    }

    /// Whether the pattern covers `destination` and leaves no choice of a subdomain or a port.
    pub fn covers_exactly(&self, destination: &Destination) -> bool {
        self.covers(destination) && !self.is_wildcard && (destination.has_web_port() || self.names_one_port())
    }

    pub fn names_one_port(&self) -> bool {
        matches!(self.ports, Ports::One(_))
    }

    pub fn breadth(&self) -> Breadth {
        match (&self.host, self.ports) {
            (Host::Name(name), _) if self.is_wildcard && psl::suffix_str(name) == Some(name) => Breadth::TopLevel,
            (host, Ports::One(_)) if host.is_this_machine() => Breadth::OneLocalPort,
            (host, _) if host.is_private() => Breadth::Private,
            _ => Breadth::Public,
        }
    }

    fn default_ports(host: &Host, is_wildcard: bool) -> Ports {
        if host.is_private() && !is_wildcard { Ports::Web } else { Ports::Any }
    }

    /// Parses `[*.]host[:port]`. The error says how to mend it.
    fn from_authority(authority: &str) -> Result<Self, String> {
        // The colons of a bare IPv6 address must not be taken for a port's.
        let bracketed = authority.parse::<Ipv6Addr>().map(|address| format!("[{address}]"));
        let authority = bracketed.as_deref().unwrap_or(authority);
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !port.contains(']') => (host, Some(port)),
            _ => (authority, None),
        };
        let is_wildcard = host.starts_with("*.");
        let name = host.strip_prefix("*.").unwrap_or(host);
        let host = match Host::parse(name) {
            Some(Host::Address(address)) if is_wildcard => return Err(format!("Write \"{address}\".")),
            Some(host) => host,
            None => return Err(remedy_for_bad_host(name)),
        };
        let ports = match port {
            None => Self::default_ports(&host, is_wildcard),
            Some("*") => Ports::Any,
            Some(port) => match port.parse() {
                Ok(port @ 1..) => Ports::One(port),
                _ => return Err("A port is a number from 1 to 65535, or \"*\".".to_owned()),
            },
        };
        Ok(Self { host, is_wildcard, ports })
    }
}

fn remedy_for_bad_host(name: &str) -> String {
    match Host::parse(name.trim_start_matches(['*', '.'])) {
        Some(parent @ Host::Name(_)) => format!("Write \"*.{parent}\"."),
        _ => "Write one host, such as \"example.com\", \"*.example.com\" or \"localhost:3000\".".to_owned(),
    }
}

impl FromStr for DomainPattern {
    type Err = BadPattern;

    fn from_str(given: &str) -> Result<Self, BadPattern> {
        let bad = |remedy: String| BadPattern { given: given.to_owned(), remedy };
        let rest = match given.trim().split_once("://") {
            None => given.trim(),
            Some((scheme, rest)) if matches!(scheme.to_ascii_lowercase().as_str(), "http" | "https") => rest,
            Some(_) => return Err(bad("Only http and https hosts can be listed.".to_owned())),
        };
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let pattern = Self::from_authority(authority).map_err(bad)?;
        match path {
            "" | "/" => Ok(pattern),
            // Dropping the path would allow more than was written.
            _ => Err(bad(format!("A pattern allows a whole host, not a path or a range. Write \"{pattern}\"."))),
        }
    }
}

impl fmt::Display for DomainPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wildcard = if self.is_wildcard { "*." } else { "" };
        write!(f, "{wildcard}{}", self.host)?;
        match self.ports {
            Ports::One(port) => write!(f, ":{port}"),
            Ports::Any if Self::default_ports(&self.host, self.is_wildcard) == Ports::Web => f.write_str(":*"),
            Ports::Any | Ports::Web => Ok(()),
        }
    }
}

impl TryFrom<String> for DomainPattern {
    type Error = BadPattern;

    fn try_from(text: String) -> Result<Self, BadPattern> {
        text.parse()
    }
}

impl From<DomainPattern> for String {
    fn from(pattern: DomainPattern) -> Self {
        pattern.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn covers(pattern: &str, url: &str) -> bool {
        let pattern: DomainPattern = pattern.parse().unwrap();
        Destination::of(&url.parse().unwrap()).is_some_and(|destination| pattern.covers(&destination))
    }

    #[test]
    fn patterns_cover_what_they_say() {
        let cases = [
            ("example.com", "https://example.com/", true),
            ("example.com", "http://EXAMPLE.com.:8080/", true),
            ("example.com", "https://www.example.com/", false),
            ("example.com", "https://example.com:0/", false),
            ("example.com", "https://example.com.evil.test/", false),
            ("example.com", "https://example.com@evil.test/", false),
            ("*.example.com", "https://a.b.example.com/", true),
            ("*.example.com", "https://example.com/", false),
            ("*.example.com", "https://badexample.com/", false),
            ("*.example.com", "https://.example.com/", false),
            ("example.com:8443", "https://example.com:8443/", true),
            ("example.com:8443", "https://example.com/", false),
            ("localhost", "http://localhost/", true),
            ("localhost", "https://localhost/", true),
            ("localhost", "http://localhost:3000/", false),
            ("localhost:*", "http://localhost:3000/", true),
            ("localhost:3000", "http://127.0.0.1:3000/", false),
            ("10.0.0.5", "http://10.0.0.5:6379/", false),
            ("127.0.0.1:3000", "http://0x7f.1:3000/", true),
            ("127.0.0.1:3000", "http://[::ffff:127.0.0.1]:3000/", true),
            ("[::1]:3000", "http://[::1]:3000/", true),
            ("bücher.example", "https://xn--bcher-kva.example/", true),
        ];
        for (pattern, url, expected) in cases {
            assert_eq!(covers(pattern, url), expected, "{pattern} and {url}");
        }
    }

    #[test]
    fn what_people_type_means_the_plain_host() {
        let cases = [
            (" Example.COM. ", "example.com"),
            ("HTTPS://example.com/", "example.com"),
            ("http://localhost:3000/", "localhost:3000"),
            ("https://*.Bücher.example", "*.xn--bcher-kva.example"),
            ("example.com:*", "example.com"),
            ("::1", "[::1]"),
        ];
        for (typed, plain) in cases {
            assert_eq!(typed.parse::<DomainPattern>().unwrap().to_string(), plain);
        }
    }

    #[test]
    fn a_bad_pattern_names_its_remedy() {
        let cases = [
            ("*example.com", "Write \"*.example.com\"."),
            (".example.com", "Write \"*.example.com\"."),
            ("https://example.com/docs", "not a path or a range. Write \"example.com\"."),
            ("10.0.0.0/8", "not a path or a range"),
            ("example.com:99999", "A port is a number"),
            ("file:///etc", "Only http and https"),
            ("*", "Write one host"),
            ("", "Write one host"),
            ("a.com, b.com", "Write one host"),
            ("a.*.com", "Write one host"),
            ("user@example.com", "Write one host"),
        ];
        for (typed, remedy) in cases {
            let message = typed.parse::<DomainPattern>().unwrap_err().to_string();
            assert!(message.contains(remedy), "{typed}: {message}");
        }
    }

    #[test]
    fn breadth_tells_what_an_agent_may_ask_for() {
        let cases = [
            ("*.example.com", Breadth::Public),
            ("localhost:3000", Breadth::OneLocalPort),
            ("localhost", Breadth::Private),
            ("localhost:*", Breadth::Private),
            ("127.0.0.1:3000", Breadth::OneLocalPort),
            ("[::1]:3000", Breadth::OneLocalPort),
            ("2130706433:3000", Breadth::OneLocalPort),
            ("127.0.0.1", Breadth::Private),
            ("127.0.0.2:3000", Breadth::Private),
            ("169.254.169.254", Breadth::Private),
            ("*.com", Breadth::TopLevel),
            ("*.co.uk", Breadth::TopLevel),
            ("*.localhost:3000", Breadth::TopLevel),
        ];
        for (pattern, breadth) in cases {
            assert_eq!(pattern.parse::<DomainPattern>().unwrap().breadth(), breadth, "{pattern}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_address_has_the_host_that_its_text_has_alone(
            scheme in "https?|ssh",
            host in "[aB0x.ü_]{1,8}|0x7f\\.1|\\[::(ffff:127\\.0\\.0\\.)?1\\]",
        ) {
            if let Ok(url) = format!("{scheme}://{host}:8080/").parse() {
                prop_assert_eq!(Host::of(&url), Host::parse(&host));
            }
        }

        #[test]
        fn a_wildcard_covers_exactly_the_longer_names_that_end_in_its_labels(
            parent in prop::collection::vec("[ab]{1,2}", 1..3),
            name in prop::collection::vec("[ab]{1,2}", 1..5),
        ) {
            let covered = covers(&format!("*.{}", parent.join(".")), &format!("https://{}/", name.join(".")));
            prop_assert_eq!(covered, name.len() > parent.len() && name.ends_with(&parent));
        }

        #[test]
        fn a_pattern_reads_back_as_it_is_printed(
            text in r"(https://)?(\*\.)?(localhost|10\.0\.0\.1|\[::1\]|[a-cÉ0-9.*\[\]:/ -]{0,9})(:\*|:[0-9]{1,5})?"
        ) {
            if let Ok(pattern) = text.parse::<DomainPattern>() {
                prop_assert_eq!(pattern.to_string().parse::<DomainPattern>().unwrap(), pattern);
            }
        }
    }
}

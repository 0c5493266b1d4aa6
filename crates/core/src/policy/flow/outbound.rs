//! Describes what a call would send, and where. Each tool says so when it inspects its arguments.

use std::fmt;

use url::Url;

use super::{links::may_encode_a_link, source::Source};
use crate::network::domain::{Destination, DomainPattern};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Outbound {
    #[default]
    Nothing,
    /// The call asks for an address, and sends no more than that.
    Visit(Url),
    /// The call acts on a site.
    Input(Sink, Payload),
    /// The arguments go to a server or a program, which may pass them on to whomever they name.
    Service(Source),
    /// The arguments go to a server that only reads, and says that it reaches nothing outside.
    ClosedService(Source),
    /// The call starts a script, which is meant for these sites.
    Script(Vec<DomainPattern>),
}

/// Says what an action hands to a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    /// The action is a click, or a choice among the page's own options.
    Nothing,
    Text,
    /// The action hands over code, markup or a file, with which the agent can make the site show anything.
    Opaque,
}

/// A place where data would go.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Sink {
    Site(Destination),
    /// The data would reach every site, as a changed User-Agent header does.
    EverySite,
}

impl Outbound {
    /// Gives the site that the call is for, if it is for exactly one.
    pub fn site(&self) -> Option<Destination> {
        match self {
            Self::Visit(url) => Destination::of(url),
            Self::Input(Sink::Site(site), _) => Some(site.clone()),
            _ => None,
        }
    }
}

impl Payload {
    pub fn of_text(text: &str) -> Self {
        if may_encode_a_link(text) { Self::Opaque } else { Self::Text }
    }
}

impl Sink {
    pub fn site(destination: &Destination) -> Self {
        Self::Site(destination.without_scheme())
    }

    /// A page that has no site, such as a blank one, can send to any.
    pub fn of(site: Option<Destination>) -> Self {
        site.as_ref().map_or(Self::EverySite, Self::site)
    }

    /// Whether the sink and `source` are the same site.
    pub(super) fn is(&self, source: &Source) -> bool {
        matches!((self, source), (Self::Site(sink), Source::Site(source)) if sink == source)
    }
}

impl fmt::Display for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Site(site) => write!(f, "{site}"),
            Self::EverySite => f.write_str("every site"),
        }
    }
}

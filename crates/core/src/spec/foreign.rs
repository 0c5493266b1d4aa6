//! What the gate knows of an upstream's tools, resources and prompts. A resource or a prompt is reached through a
//! tool that is in no list, so that it meets the same grants, rules and audit.

use serde_json::{Map, Value};
use wildmatch::WildMatch;

#[derive(Debug)]
pub struct Foreign {
    /// As ceilings and grants spell it: for a tool, the upstream's own name.
    pub name: String,
    pub operation: Operation,
    /// A tool's title and hints, in the upstream's words.
    pub about: Map<String, Value>,
    /// The resources or the prompts that it reaches.
    pub offers: std::sync::Arc<[Offer]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Call,
    Read,
    Subscribe,
    CompleteTemplate,
    Prompt,
    CompletePrompt,
}

#[derive(Debug)]
pub struct Offer {
    pub kind: OfferKind,
    /// Its URI, its template or its name, as the upstream knows it.
    pub own: String,
    /// The same, as agents know it.
    pub listed: String,
    /// Its entry in the upstream's list.
    pub about: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OfferKind {
    Resource,
    Template,
    Prompt,
}

/// How surely something is a server's. The surest comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    /// A tool's result may link to a resource that no list has.
    Possible,
    Scheme,
    Template,
    Listed,
}

pub const RESOURCES: &str = "resources/read";
pub const PROMPTS: &str = "prompts/get";

impl Operation {
    /// The argument that holds a resource's URI or a prompt's name.
    pub fn key(self) -> &'static str {
        if matches!(self, Self::Prompt | Self::CompletePrompt) { "name" } else { "uri" }
    }
}

/// A URI that leads to `server` even if another has the same `uri`.
pub fn qualified(server: &str, uri: &str) -> String {
    format!("guichet://servers/{server}/{uri}")
}

impl Foreign {
    /// Whether `wanted` may be one of this server's, and how the server spells it.
    pub fn claim(&self, server: &str, wanted: &str) -> Option<(Claim, String)> {
        if let Some(offer) = self.offers.iter().find(|offer| offer.listed == wanted) {
            return Some((Claim::Listed, offer.own.clone()));
        }
        if !matches!(self.operation, Operation::Read | Operation::Subscribe) {
            return None;
        }
        if wanted.starts_with("guichet:") {
            return Some((Claim::Listed, wanted.strip_prefix(&qualified(server, ""))?.to_owned()));
        }
        let claim = |offer: &Offer| match offer.kind {
            OfferKind::Resource if offer.own == wanted => Claim::Template,
            OfferKind::Template if WildMatch::new(&as_glob(&offer.own)).matches(wanted) => Claim::Template,
            _ if offer.own.split(':').next() == wanted.split(':').next() => Claim::Scheme,
            _ => Claim::Possible,
        };
        Some((self.offers.iter().map(claim).max().unwrap_or(Claim::Possible), wanted.to_owned()))
    }
}

fn as_glob(template: &str) -> String {
    Vec::from_iter(template.split('{').map(|piece| piece.split_once('}').map_or(piece, |(_, after)| after))).join("*")
}

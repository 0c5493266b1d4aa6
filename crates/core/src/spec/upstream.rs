//! Describes an upstream's tools, resources and prompts to the gate. A resource or a prompt is reached through a tool
//! that is in no list, so that it meets the same grants, rules and audit.

use std::sync::Arc;

use serde_json::{Map, Value};
use wildmatch::WildMatch;

/// Ceilings and grants use this name for all of an upstream's resources.
pub const RESOURCES: &str = "resources/read";
/// Ceilings and grants use this name for all of an upstream's prompts.
pub const PROMPTS: &str = "prompts/get";

/// The part of a tool's declaration that only an upstream's tool has.
#[derive(Debug)]
pub struct UpstreamSpec {
    /// The name that ceilings and grants use. For a listed tool, that is the upstream's own name for it.
    pub name: String,
    pub operation: UpstreamOperation,
    /// The tool's title, hints and `_meta`, in the upstream's words.
    pub about: Map<String, Value>,
    /// The resources or the prompts that the tool reaches.
    pub offers: Arc<[Offer]>,
    /// The upstream says here how its tools are to be used.
    pub instructions: Arc<str>,
}

/// The kind of MCP request that a call to the tool becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpstreamOperation {
    Call,
    Read,
    Subscribe,
    CompleteTemplate,
    Prompt,
    CompletePrompt,
}

impl UpstreamOperation {
    /// Names the argument that holds a resource's URI or a prompt's name.
    pub fn key(self) -> &'static str {
        if matches!(self, Self::Prompt | Self::CompletePrompt) { "name" } else { "uri" }
    }
}

/// A resource, a resource template or a prompt that an upstream lists.
#[derive(Debug)]
pub struct Offer {
    pub kind: OfferKind,
    /// The URI, the template or the name that the upstream uses.
    pub upstream_name: String,
    /// The URI, the template or the name that agents see.
    pub listed_name: String,
    /// The whole entry of the upstream's list.
    pub about: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OfferKind {
    Resource,
    Template,
    Prompt,
}

/// Ranks how surely a URI or a prompt belongs to a server. The surest comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    /// Nothing matches, but a tool's result may link to a resource that no list has.
    Possible,
    /// The server lists something with the same scheme.
    Scheme,
    /// The URI fits one of the server's templates, or is a resource as the server itself spells it.
    Template,
    /// Agents see it under this very name, or the URI is qualified with the server's name.
    Listed,
}

/// Makes a URI that leads to `server` even if another server has the same `uri`.
pub fn qualified(server: &str, uri: &str) -> String {
    format!("guichet://servers/{server}/{uri}")
}

impl UpstreamSpec {
    /// Says how surely `wanted` belongs to this server, and how the server spells it. Gives `None` if it cannot.
    pub fn claim(&self, server: &str, wanted: &str) -> Option<(Claim, String)> {
        if let Some(offer) = self.offers.iter().find(|offer| offer.listed_name == wanted) {
            return Some((Claim::Listed, offer.upstream_name.clone()));
        }
        if !matches!(self.operation, UpstreamOperation::Read | UpstreamOperation::Subscribe) {
            return None;
        }
        if wanted.starts_with("guichet:") {
            let uri = wanted.strip_prefix(&qualified(server, ""))?;
            return Some((Claim::Listed, uri.to_owned()));
        }
        let surest = self.offers.iter().map(|offer| offer.claim_uri(wanted)).max();
        Some((surest.unwrap_or(Claim::Possible), wanted.to_owned()))
    }
}

impl Offer {
    fn claim_uri(&self, uri: &str) -> Claim {
        match self.kind {
            OfferKind::Resource if self.upstream_name == uri => Claim::Template,
            OfferKind::Template if WildMatch::new(&template_to_glob(&self.upstream_name)).matches(uri) => {
                Claim::Template
            }
            _ if self.upstream_name.split(':').next() == uri.split(':').next() => Claim::Scheme,
            _ => Claim::Possible,
        }
    }
}

/// Replaces each `{variable}` of a URI template with a star.
fn template_to_glob(template: &str) -> String {
    let literals = template.split('{').map(|piece| piece.split_once('}').map_or(piece, |(_, after)| after));
    Vec::from_iter(literals).join("*")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notes(operation: UpstreamOperation) -> UpstreamSpec {
        let offer = |kind, uri: &str| Offer {
            kind,
            upstream_name: uri.to_owned(),
            listed_name: uri.to_owned(),
            about: Map::new(),
        };
        let offers = [offer(OfferKind::Resource, "note://index"), offer(OfferKind::Template, "note://{id}/text")];
        UpstreamSpec {
            name: RESOURCES.to_owned(),
            operation,
            about: Map::new(),
            offers: offers.into(),
            instructions: Arc::default(),
        }
    }

    #[test]
    fn the_closer_a_uri_is_to_an_offer_the_surer_the_claim() {
        let cases = [
            ("note://index", Claim::Listed),
            ("note://7/text", Claim::Template),
            ("note://other", Claim::Scheme),
            ("file:///a", Claim::Possible),
        ];
        for (uri, claim) in cases {
            assert_eq!(notes(UpstreamOperation::Read).claim("notes", uri), Some((claim, uri.to_owned())));
        }
    }

    #[test]
    fn a_qualified_uri_belongs_only_to_the_server_that_it_names() {
        let claim = |server| notes(UpstreamOperation::Read).claim(server, &qualified("notes", "file:///a"));
        assert_eq!([claim("notes"), claim("mail")], [Some((Claim::Listed, "file:///a".to_owned())), None]);
    }

    #[test]
    fn a_prompt_must_be_listed() {
        assert_eq!(notes(UpstreamOperation::Prompt).claim("notes", "note://other"), None);
    }
}

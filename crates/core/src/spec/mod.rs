//! Describes a tool, wherever it comes from. A description holds no state and cannot be called.

pub mod binding;
mod tool_policy;
pub mod upstream;

use std::sync::Arc;

use serde_json::{Map, Value};

pub use self::tool_policy::{ApprovalMode, Audience, Effect, Masking, Resource, ToolPolicy, Trust, Visibility};
use self::upstream::UpstreamSpec;
use crate::names::fold_tool_name;

/// The name under which the gate, rules and the audit log know a request that a page wants to send.
pub const SEND_REQUEST: &str = "send_request";

pub type Arguments = Map<String, Value>;
pub type Schema = Arc<Map<String, Value>>;

/// A tool's one declaration. Listings, validation and the reference are all made from it.
#[derive(Clone, Debug)]
pub struct ToolSpec {
    pub name: String,
    pub server: String,
    pub description: String,
    pub input_schema: Schema,
    pub output_schema: Option<Schema>,
    pub policy: ToolPolicy,
    /// Only an upstream's tool has this.
    pub upstream: Option<Arc<UpstreamSpec>>,
}

impl ToolSpec {
    /// Whether a ceiling or a grant means this tool by `name`. An upstream's tool needs its exact name, or a tool that
    /// is discovered later could take another's place.
    pub fn is_listed_as(&self, name: &str) -> bool {
        match &self.upstream {
            Some(foreign) => foreign.name == name,
            None => self.names().any(|known| fold_tool_name(name) == fold_tool_name(known)),
        }
    }

    /// Gives a hint that the upstream has put on its tool, such as `destructiveHint`.
    pub fn hint(&self, name: &str) -> Option<bool> {
        self.upstream.as_ref()?.about.get(name)?.as_bool()
    }

    /// Whether the upstream says outright that the tool is destructive. Such a tool is allowed one call at a time.
    pub fn is_destructive(&self) -> bool {
        self.hint("destructiveHint") == Some(true)
    }

    /// Gives the tool's name as a ceiling or a grant spells it.
    pub fn listed_name(&self) -> &str {
        self.upstream.as_ref().map_or(&self.name, |foreign| &foreign.name)
    }

    /// Gives the tool's name and its alias, if it has one.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()].into_iter().chain(self.policy.alias)
    }

    /// Names the arguments that the tool declares.
    pub fn argument_names(&self) -> impl Iterator<Item = &str> {
        let properties = self.input_schema.get("properties").and_then(Value::as_object);
        properties.into_iter().flat_map(Map::keys).map(String::as_str)
    }

    /// Makes a tool that has no description and no arguments.
    #[cfg(test)]
    pub(crate) fn bare(server: &str, name: &str, policy: ToolPolicy) -> Self {
        Self {
            name: name.to_owned(),
            server: server.to_owned(),
            description: String::new(),
            input_schema: Schema::default(),
            output_schema: None,
            policy,
            upstream: None,
        }
    }
}

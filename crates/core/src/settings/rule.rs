//! Defines a rule, as `guichet.toml` spells it. `policy::rule` matches it against calls.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{network::site::SitePattern, text::as_text};

const EVERY_TOOL: &str = "*";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    /// An ordinary page action runs unasked, and what the page then sends waits for the operator.
    ConfirmSends,
    Ask,
    Deny,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// A glob on the tool's name.
    #[serde(default = "every_tool")]
    pub tool: String,
    /// A glob on the agent's name.
    pub agent: Option<String>,
    /// The site that the call acts on or goes to. A call that has no site never matches.
    pub site: Option<SitePattern>,
    /// Maps an argument's name to the globs for its value. Every argument that is named here must match.
    #[serde(default)]
    pub args: BTreeMap<String, Globs>,
    pub decision: Decision,
}

/// One glob, or a list of which any may match.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Globs(pub(crate) Vec<String>);

impl TryFrom<Value> for Globs {
    type Error = &'static str;

    fn try_from(given: Value) -> Result<Self, &'static str> {
        let globs = given.as_array().map_or(std::slice::from_ref(&given), Vec::as_slice);
        if globs.is_empty() || globs.iter().any(|glob| glob.is_array() || glob.is_object()) {
            Err("An argument's pattern is a text such as \"*delete*\", or a list of them.")
        } else {
            Ok(Self(globs.iter().map(as_text).collect()))
        }
    }
}

fn every_tool() -> String {
    EVERY_TOOL.to_owned()
}

impl Rule {
    pub(crate) fn is_for_every_tool(&self) -> bool {
        self.tool == EVERY_TOOL
    }
}

/// Says which calls the rule matches.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_for_every_tool() { "every tool" } else { &self.tool })?;
        if let Some(site) = &self.site {
            write!(f, ", on {site}")?;
        }
        if let Some(agent) = &self.agent {
            write!(f, ", for the agent {agent}")?;
        }
        for (name, Globs(globs)) in &self.args {
            write!(f, ", if {name} matches {}", globs.join(" or "))?;
        }
        Ok(())
    }
}

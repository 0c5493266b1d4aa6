//! A rule, as `guichet.toml` spells it. `policy::rule` matches it against calls.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{network::site::SitePattern, text::as_text};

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
    /// Globs on the values of arguments, all of which must match.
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

pub(crate) fn every_tool() -> String {
    "*".to_owned()
}

/// Says which calls the rule matches.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.tool == every_tool() { "every tool" } else { &self.tool })?;
        if let Some(site) = &self.site {
            write!(f, ", on {site}")?;
        }
        if let Some(agent) = &self.agent {
            write!(f, ", for the agent {agent}")?;
        }
        self.args.iter().try_for_each(|(name, Globs(globs))| write!(f, ", if {name} matches {}", globs.join(" or ")))
    }
}

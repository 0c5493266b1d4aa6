//! Decides whether a call runs, asks or is denied: the first rule that matches, else the tool's default.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use crate::{
    names::{AgentName, fold_tool_name},
    text::as_text,
    tool::{Arguments, Asks, ToolSpec},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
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
    /// Globs on the values of arguments, all of which must match.
    #[serde(default)]
    pub args: BTreeMap<String, Globs>,
    pub decision: Decision,
}

/// One glob, or a list of which any may match.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Globs(Vec<String>);

impl TryFrom<Value> for Globs {
    type Error = &'static str;

    fn try_from(given: Value) -> Result<Self, &'static str> {
        let globs = given.as_array().map_or(std::slice::from_ref(&given), Vec::as_slice);
        match globs.is_empty() || globs.iter().any(|glob| glob.is_array() || glob.is_object()) {
            true => Err("An argument's pattern is a text such as \"*delete*\", or a list of them."),
            false => Ok(Self(globs.iter().map(as_text).collect())),
        }
    }
}

fn every_tool() -> String {
    "*".to_owned()
}

/// Says which calls the rule matches.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.tool == every_tool() { "every tool" } else { &self.tool })?;
        if let Some(agent) = &self.agent {
            write!(f, ", for the agent {agent}")?;
        }
        self.args.iter().try_for_each(|(name, Globs(globs))| write!(f, ", if {name} matches {}", globs.join(" or ")))
    }
}

impl Rule {
    pub fn names_tool(&self, name: &str) -> bool {
        if self.tool.contains(['*', '?']) {
            // Underscores count in a glob, or `tab_*` would take in a `table_export`.
            let snake = |text: &str| text.replace('-', "_");
            WildMatch::new_case_insensitive(&snake(&self.tool)).matches(&snake(name))
        } else {
            fold_tool_name(&self.tool) == fold_tool_name(name)
        }
    }

    /// An upstream chooses its names, so only their exact spelling allows one. Its own name, without the prefix,
    /// is enough to stop it.
    pub fn means(&self, tool: &ToolSpec) -> bool {
        match (&tool.foreign, self.decision) {
            // A glob such as `run_s*` was not written with an alias in mind.
            (None, Decision::Allow) => self.names_tool(&tool.name) || tool.traits.alias == Some(&self.tool),
            (None, Decision::Ask | Decision::Deny) => tool.names().any(|name| self.names_tool(name)),
            (Some(_), Decision::Allow) => WildMatch::new(&self.tool).matches(&tool.name),
            (Some(foreign), Decision::Ask | Decision::Deny) => {
                let whole = format!("{}__{}", tool.server, foreign.name);
                [&tool.name, &foreign.name, &whole].iter().any(|name| self.names_tool(name))
            }
        }
    }

    pub fn names_agent(&self, agent: &AgentName) -> bool {
        self.agent.as_ref().is_none_or(|glob| WildMatch::new(glob).matches(agent.as_str()))
    }

    fn fits(&self, arguments: &Arguments) -> bool {
        // Letter case never widens what is allowed, and never slips past what is not.
        let matches = |glob: &str, value: &str| match self.decision {
            Decision::Allow => WildMatch::new(glob).matches(value),
            Decision::Ask | Decision::Deny => WildMatch::new_case_insensitive(glob).matches(value),
        };
        self.args.iter().all(|(name, Globs(globs))| {
            arguments.get(name).map(as_text).is_some_and(|value| globs.iter().any(|glob| matches(glob, &value)))
        })
    }
}

/// The decision of the first rule that matches.
pub fn ruling(rules: &[Rule], agent: &AgentName, tool: &ToolSpec, arguments: &Arguments) -> Option<Decision> {
    let rule = rules.iter().find(|rule| rule.means(tool) && rule.names_agent(agent) && rule.fits(arguments));
    rule.map(|rule| rule.decision)
}

/// `asks` is what holds where no rule matches.
pub fn decide(rules: &[Rule], agent: &AgentName, tool: &ToolSpec, asks: Asks, arguments: &Arguments) -> Decision {
    match (ruling(rules, agent, tool, arguments), asks) {
        (Some(Decision::Deny), _) => Decision::Deny,
        (_, Asks::EveryTime) | (Some(Decision::Ask), _) | (None, Asks::ByDefault) => Decision::Ask,
        (Some(Decision::Allow), _) | (None, Asks::No) => Decision::Allow,
    }
}

/// What `agent` meets when it calls `tool` with arguments that no rule singles out.
pub fn usual_decision(rules: &[Rule], agent: &AgentName, tool: &ToolSpec) -> Decision {
    decide(rules, agent, tool, tool.traits.asks, &Arguments::new())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::{Decision::*, *};
    use crate::tool::Traits;

    fn decision(rules: &Value, agent: &str, tool: &str, asks: Asks, arguments: Value) -> Decision {
        let rules: Vec<Rule> = serde_json::from_value(rules.clone()).unwrap();
        let tool = ToolSpec::bare("browser", tool, Traits::READS);
        decide(&rules, &agent.parse().unwrap(), &tool, asks, arguments.as_object().unwrap())
    }

    #[test]
    fn the_first_match_wins_and_no_match_leaves_the_default() {
        let rules = json!([
            { "tool": "Click", "args": { "selector": "*delete*" }, "decision": "deny" },
            { "tool": "click", "agent": "support", "args": { "selector": "#buy" }, "decision": "allow" },
            { "tool": "type_text", "args": { "submit": false }, "decision": "allow" },
            { "tool": "tab_*", "decision": "ask" },
        ]);
        let cases = [
            ("support", "click", Asks::ByDefault, json!({ "selector": "#DELETE-all" }), Deny),
            ("support", "click", Asks::ByDefault, json!({ "selector": "#buy" }), Allow),
            ("support", "click", Asks::ByDefault, json!({ "selector": "#BUY" }), Ask),
            ("support", "click", Asks::ByDefault, json!({ "ref": "e1" }), Ask),
            ("local", "click", Asks::ByDefault, json!({ "selector": "#buy" }), Ask),
            ("local", "type_text", Asks::ByDefault, json!({ "submit": false }), Allow),
            ("local", "tab_open", Asks::No, json!({}), Ask),
            ("local", "table_export", Asks::No, json!({}), Allow),
        ];
        for (agent, tool, asks, arguments, expected) in cases {
            assert_eq!(decision(&rules, agent, tool, asks, arguments.clone()), expected, "{agent} {tool} {arguments}");
        }
    }

    #[test]
    fn a_list_of_globs_matches_by_any_and_a_table_is_refused() {
        let rules = |globs| json!([{ "args": { "url": globs }, "decision": "deny" }]);
        let with = |url| decision(&rules(json!(["*admin*", "*pay*"])), "local", "go", Asks::No, json!({ "url": url }));
        assert_eq!([with("/admin"), with("/pay"), with("/home")], [Deny, Deny, Allow]);
        for globs in [json!({ "glob": "*" }), json!([]), json!([["*"]])] {
            assert!(serde_json::from_value::<Vec<Rule>>(rules(globs)).is_err());
        }
    }

    #[test]
    fn no_rule_spares_a_tool_that_asks_every_time() {
        let with = |rules| decision(&rules, "local", "domain_request", Asks::EveryTime, json!({}));
        assert_eq!(with(json!([{ "decision": "allow" }])), Ask);
        assert_eq!(with(json!([{ "decision": "deny" }])), Deny);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_denied_word_is_denied_wherever_it_stands(value in r"(?s).{0,12}(?i-u:delete).{0,12}") {
            let rules = json!([{ "tool": "click", "args": { "selector": "*delete*" }, "decision": "deny" }]);
            prop_assert_eq!(decision(&rules, "local", "click", Asks::No, json!({ "selector": value })), Deny);
        }
    }
}

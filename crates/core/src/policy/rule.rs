//! Decides whether a call runs, asks or is denied: the first rule that matches, else the tool's default.

use serde_json::Value;
use wildmatch::WildMatch;

use crate::{
    names::{AgentName, fold_tool_name},
    network::site::Site,
    settings::rule::{Decision, Globs, Rule},
    spec::{ApprovalMode, Arguments, Audience, ToolSpec},
    text::as_text,
};

/// Holds what is known of the site of a call.
#[derive(Clone, Copy)]
pub enum CallSite<'a> {
    /// The tool has yet to say which site it acts on. Any rule with a site may then match, unless it denies.
    Unknown,
    Known(Option<&'a Site>),
}

/// A call, as far as rules look at it.
#[derive(Clone, Copy)]
pub struct RuleInput<'a> {
    pub agent: &'a AgentName,
    pub tool: &'a ToolSpec,
    pub arguments: &'a Arguments,
    pub site: CallSite<'a>,
}

impl Rule {
    /// Whether the rule's `tool` matches `name`, in any case and with hyphens or underscores.
    pub fn names_tool(&self, name: &str) -> bool {
        if self.tool.contains(['*', '?']) {
            // Underscores count in a glob, or `tab_*` would take in a `table_export`.
            let snake = |text: &str| text.replace('-', "_");
            WildMatch::new_case_insensitive(&snake(&self.tool)).matches(&snake(name))
        } else {
            fold_tool_name(&self.tool) == fold_tool_name(name)
        }
    }

    /// Whether the rule is about `tool`. An upstream chooses the names of its tools, so only the exact spelling allows
    /// one. The upstream's own name for a tool, without the prefix, is enough to stop it.
    pub fn applies_to_tool(&self, tool: &ToolSpec) -> bool {
        match (&tool.upstream, self.decision) {
            (_, Decision::ConfirmSends) => tool.policy.is_ordinary_page_action && self.names_tool(&tool.name),
            // The operator has asked to see sends, which a rule for every tool must not undo.
            (None, Decision::Allow) if tool.policy.audience == Audience::HeldSend => self.tool == tool.name,
            // A glob such as `run_s*` was not written with an alias in mind.
            (None, Decision::Allow) => self.names_tool(&tool.name) || tool.policy.alias == Some(&self.tool),
            (None, Decision::Ask | Decision::Deny) => tool.names().any(|name| self.names_tool(name)),
            (Some(_), Decision::Allow) => WildMatch::new(&self.tool).matches(&tool.name),
            (Some(foreign), Decision::Ask | Decision::Deny) => {
                let default_name = format!("{}__{}", tool.server, foreign.name);
                [&tool.name, &foreign.name, &default_name].iter().any(|name| self.names_tool(name))
            }
        }
    }

    pub fn names_agent(&self, agent: &AgentName) -> bool {
        self.agent.as_ref().is_none_or(|glob| WildMatch::new(glob).matches(agent.as_str()))
    }

    fn names_site(&self, site: CallSite<'_>) -> bool {
        self.site.as_ref().is_none_or(|pattern| match site {
            CallSite::Unknown => self.decision != Decision::Deny,
            CallSite::Known(site) => site.is_some_and(|site| pattern.covers(site)),
        })
    }

    fn matches_arguments(&self, arguments: &Arguments) -> bool {
        self.args.iter().all(|(name, globs)| arguments.get(name).is_some_and(|value| self.matches_value(globs, value)))
    }

    /// Another spelling of a value never widens what a rule allows, and never slips past what it restricts.
    fn matches_value(&self, Globs(globs): &Globs, value: &Value) -> bool {
        match self.decision {
            Decision::Allow | Decision::ConfirmSends => {
                let text = as_text(value);
                globs.iter().any(|glob| WildMatch::new(glob).matches(&text))
            }
            Decision::Ask | Decision::Deny => value_spellings(value)
                .iter()
                .any(|text| globs.iter().any(|glob| WildMatch::new_case_insensitive(glob).matches(text))),
        }
    }

    fn allows_every_call(&self) -> bool {
        self.decision == Decision::Allow && self.is_for_every_tool() && self.args.is_empty()
    }
}

/// Gives the value as it was written. For a number such as `1.50` or `1e2`, it also gives the plain spellings.
fn value_spellings(value: &Value) -> Vec<String> {
    let mut spellings = vec![as_text(value)];
    if let Some(number) = value.as_f64() {
        spellings.extend([number.to_string(), Value::from(number).to_string()]);
    }
    spellings
}

/// Finds the rule that decides the call, if one does.
pub fn matching_rule<'a>(rules: &'a [Rule], call: RuleInput<'_>) -> Option<&'a Rule> {
    rules.iter().find(|rule| {
        rule.applies_to_tool(call.tool)
            && rule.names_agent(call.agent)
            && rule.names_site(call.site)
            && rule.matches_arguments(call.arguments)
    })
}

/// Decides a call by the first rule that matches it, or by `asks` if none does.
pub fn decide(rules: &[Rule], call: RuleInput<'_>, asks: ApprovalMode) -> Decision {
    match matching_rule(rules, call).map(|rule| rule.decision) {
        Some(Decision::Deny) => Decision::Deny,
        _ if asks == ApprovalMode::EveryTime => Decision::Ask,
        Some(decision) => decision,
        None if asks == ApprovalMode::No => Decision::Allow,
        None => Decision::Ask,
    }
}

/// Decides a call of `agent` to `tool` that no rule singles out by its site or its arguments.
pub fn default_decision(rules: &[Rule], agent: &AgentName, tool: &ToolSpec) -> Decision {
    let call = RuleInput { agent, tool, arguments: &Arguments::new(), site: CallSite::Known(None) };
    decide(rules, call, tool.policy.asks)
}

/// Whether the rules have sends confirmed on `site`, whichever tool sets them off. Only an earlier rule that allows
/// every call there overrides a `confirm_sends` rule.
pub fn confirms_sends(rules: &[Rule], agent: &AgentName, site: &Site) -> bool {
    rules
        .iter()
        .filter(|rule| rule.names_agent(agent) && rule.names_site(CallSite::Known(Some(site))))
        .take_while(|rule| !rule.allows_every_call())
        .any(|rule| rule.decision == Decision::ConfirmSends)
}

/// Whether sends are confirmed from the moment that the agent goes to `site`. They are where a rule names the site.
/// A rule for every site waits for the first action, or merely reading the web would ask.
pub fn confirms_sends_on_arrival(rules: &[Rule], agent: &AgentName, site: &Site) -> bool {
    let confirms_on_this_site = |rule: &Rule| {
        rule.decision == Decision::ConfirmSends
            && rule.names_agent(agent)
            && rule.site.as_ref().is_some_and(|pattern| pattern.covers(site))
    };
    rules.iter().any(confirms_on_this_site) && confirms_sends(rules, agent, site)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::{Decision::*, *};
    use crate::spec::ToolPolicy;

    fn decision(rules: &Value, agent: &str, tool: &str, asks: ApprovalMode, arguments: Value) -> Decision {
        let rules: Vec<Rule> = serde_json::from_value(rules.clone()).unwrap();
        let tool = ToolSpec::bare("browser", tool, ToolPolicy::READS);
        let agent = &agent.parse().unwrap();
        let arguments = arguments.as_object().unwrap();
        decide(&rules, RuleInput { agent, tool: &tool, arguments, site: CallSite::Known(None) }, asks)
    }

    const CLICK: (&str, ToolPolicy) = ("click", ToolPolicy::ACTS.ordinary_page_action());
    const EVALUATE: (&str, ToolPolicy) = ("evaluate", ToolPolicy::ACTS);
    const SEND: (&str, ToolPolicy) = ("send_request", ToolPolicy::ACTS.audience(Audience::HeldSend));

    fn site(host: &str) -> Site {
        Site::of(&format!("https://{host}").parse().unwrap())
    }

    fn decision_on(rules: &[Rule], (name, policy): (&str, ToolPolicy), site: CallSite<'_>) -> Decision {
        let tool = &ToolSpec::bare("browser", name, policy);
        decide(rules, RuleInput { agent: &AgentName::local(), tool, arguments: &Arguments::new(), site }, policy.asks)
    }

    #[test]
    fn a_rule_with_a_site_holds_there_only_and_confirm_sends_frees_only_ordinary_actions() {
        let rules = json!([
            { "site": "bank.example", "decision": "deny" },
            { "site": "wiki.example", "decision": "allow" },
            { "site": "*.example", "decision": "confirm_sends" },
        ]);
        let rules: Vec<Rule> = serde_json::from_value(rules).unwrap();
        let cases = [
            ("bank.example", [Deny, Deny, Deny]),
            ("wiki.example", [Allow, Allow, Ask]),
            ("shop.example", [ConfirmSends, Ask, Ask]),
            ("shop.test", [Ask, Ask, Ask]),
        ];
        for (host, expected) in cases {
            let decided =
                [CLICK, EVALUATE, SEND].map(|tool| decision_on(&rules, tool, CallSite::Known(Some(&site(host)))));
            assert_eq!(decided, expected, "{host}");
        }
        assert_eq!(decision_on(&rules, CLICK, CallSite::Known(None)), Ask);
        let confirms = |host| confirms_sends(&rules, &AgentName::local(), &site(host));
        assert_eq!(["wiki.example", "shop.example", "shop.test"].map(confirms), [false, true, false]);
    }

    fn any_rules() -> impl Strategy<Value = Vec<Rule>> {
        let tool = prop::sample::select(vec!["*", "click", "evaluate", "s*"]);
        let site = prop::option::of(r"(a|b|\*)\.example");
        let rule = (tool, site, "allow|ask|deny|confirm_sends");
        let rule = rule.prop_map(|(tool, site, decision)| json!({ "tool": tool, "site": site, "decision": decision }));
        prop::collection::vec(rule, 0..5).prop_map(|rules| serde_json::from_value(rules.into()).unwrap())
    }

    #[test]
    fn a_number_is_denied_however_it_is_spelled() {
        let rules = json!([{ "args": { "amount": [100, 1.5] }, "decision": "deny" }]);
        let decided = |amount: &str| {
            decision(&rules, "local", "pay", ApprovalMode::No, json!({ "amount": amount.parse::<Value>().unwrap() }))
        };
        assert_eq!(["1.50", "1e2", "100.0", "1.51"].map(decided), [Deny, Deny, Deny, Allow]);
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
            ("support", "click", ApprovalMode::ByDefault, json!({ "selector": "#DELETE-all" }), Deny),
            ("support", "click", ApprovalMode::ByDefault, json!({ "selector": "#buy" }), Allow),
            ("support", "click", ApprovalMode::ByDefault, json!({ "selector": "#BUY" }), Ask),
            ("support", "click", ApprovalMode::ByDefault, json!({ "ref": "e1" }), Ask),
            ("local", "click", ApprovalMode::ByDefault, json!({ "selector": "#buy" }), Ask),
            ("local", "type_text", ApprovalMode::ByDefault, json!({ "submit": false }), Allow),
            ("local", "tab_open", ApprovalMode::No, json!({}), Ask),
            ("local", "table_export", ApprovalMode::No, json!({}), Allow),
        ];
        for (agent, tool, asks, arguments, expected) in cases {
            assert_eq!(decision(&rules, agent, tool, asks, arguments.clone()), expected, "{agent} {tool} {arguments}");
        }
    }

    #[test]
    fn a_list_of_globs_matches_by_any_and_a_table_is_refused() {
        let rules = |globs| json!([{ "args": { "url": globs }, "decision": "deny" }]);
        let with =
            |url| decision(&rules(json!(["*admin*", "*pay*"])), "local", "go", ApprovalMode::No, json!({ "url": url }));
        assert_eq!([with("/admin"), with("/pay"), with("/home")], [Deny, Deny, Allow]);
        for globs in [json!({ "glob": "*" }), json!([]), json!([["*"]])] {
            assert!(serde_json::from_value::<Vec<Rule>>(rules(globs)).is_err());
        }
    }

    #[test]
    fn no_rule_spares_a_tool_that_asks_every_time() {
        let with = |rules| decision(&rules, "local", "domain_request", ApprovalMode::EveryTime, json!({}));
        assert_eq!(with(json!([{ "decision": "allow" }])), Ask);
        assert_eq!(with(json!([{ "decision": "deny" }])), Deny);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_action_that_confirm_sends_frees_has_its_sends_held_and_no_glob_lets_them_go(rules in any_rules()) {
            let site = site("a.example");
            let known = CallSite::Known(Some(&site));
            if decision_on(&rules, CLICK, known) == ConfirmSends {
                prop_assert!(confirms_sends(&rules, &AgentName::local(), &site));
            }
            prop_assert!(matches!(decision_on(&rules, SEND, known), Ask | Deny));
        }

        #[test]
        fn a_call_that_is_denied_before_its_site_is_known_is_denied_on_every_site(rules in any_rules()) {
            if decision_on(&rules, CLICK, CallSite::Unknown) == Deny {
                for host in ["a.example", "b.example", "c.test"] {
                    prop_assert_eq!(decision_on(&rules, CLICK, CallSite::Known(Some(&site(host)))), Deny);
                }
            }
        }

        #[test]
        fn a_denied_word_is_denied_wherever_it_stands(value in r"(?s).{0,12}(?i-u:delete).{0,12}") {
            let rules = json!([{ "tool": "click", "args": { "selector": "*delete*" }, "decision": "deny" }]);
            prop_assert_eq!(decision(&rules, "local", "click", ApprovalMode::No, json!({ "selector": value })), Deny);
        }
    }
}

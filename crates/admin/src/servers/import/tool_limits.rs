//! Finds the tools that a client's settings keep from the model, wherever each client says so.

use std::collections::BTreeSet;

use guichet_core::settings::as_clients_spell;
use serde_json::Value;
use toml_edit::{Array, Table, value};

use super::entry::{field, members, texts};

const ALLOWING_KEYS: [&str; 3] = ["includeTools", "enabled_tools", "enabledTools"];
const BLOCKING_KEYS: [&str; 3] = ["excludeTools", "disabled_tools", "disabledTools"];

#[derive(Debug, Default, PartialEq)]
pub(super) struct ToolLimits {
    /// If there is such a list, no other tool may be used.
    pub(super) allowed: Option<Vec<String>>,
    /// These are patterns.
    pub(super) blocked: BTreeSet<String>,
}

impl ToolLimits {
    /// Reads those in a server's own entry.
    pub(super) fn of_entry(settings: &Value) -> Self {
        let mut limits = Self::default();
        // Copilot has the allowed tools under `tools`, where Codex has a table for each tool.
        for list in ALLOWING_KEYS.into_iter().chain(["tools"]).map(|key| field(settings, key)) {
            if (list.is_array() || list.is_string()) && texts(list).all(|name| name != "*") {
                let mut names = Vec::from_iter(texts(list).map(without_arguments));
                names.retain(|name| limits.allowed.as_ref().is_none_or(|earlier| earlier.contains(name)));
                limits.allowed = Some(names);
            }
        }
        limits.blocked.extend(BLOCKING_KEYS.iter().flat_map(|key| texts(field(settings, key))).map(without_arguments));
        let turned_off = members(field(settings, "tools")).filter(|(_, tool)| is_off(tool));
        limits.blocked.extend(turned_off.map(|(name, _)| name.clone()));
        let words = Vec::from_iter(texts(field(settings, "command")).chain(texts(field(settings, "args"))));
        let words = Vec::from_iter(words.iter().flat_map(|word| word.split([' ', '='])));
        let ignored = words.windows(2).filter(|pair| pair[0] == "--ignore-tool");
        limits.blocked.extend(ignored.map(|pair| pair[1].to_owned()));
        limits
    }

    /// Adds those that a whole file has for `server`, under the names that the client gives to its tools.
    pub(super) fn add_from_file(&mut self, root: &Value, server: &str) {
        let spelled = as_clients_spell(server);
        let denied_by_claude = texts(field(field(root, "permissions"), "deny"));
        for rule in denied_by_claude.map(without_arguments) {
            let is_whole_server = rule == format!("mcp__{spelled}");
            self.block_after(&format!("mcp__{spelled}__"), if is_whole_server { "*" } else { &rule });
        }
        let excluded_by_gemini =
            texts(field(field(root, "tools"), "exclude")).chain(texts(field(root, "excludeTools")));
        for rule in excluded_by_gemini.filter(|rule| !rule.contains('(')) {
            self.block_after(&format!("{spelled}__"), rule);
            self.block_after(&format!("mcp_{spelled}_"), rule);
            if !rule.contains("__") && !rule.starts_with("mcp_") {
                self.blocked.insert(rule.to_owned());
            }
        }
        let off_in_opencode = members(field(root, "tools")).chain(members(field(root, "permission")));
        for (rule, _) in off_in_opencode.filter(|(_, setting)| is_off(setting)) {
            self.block_after(&format!("{spelled}_"), rule);
        }
        if field(root, "permission") == "deny" {
            self.blocked.insert("*".to_owned());
        }
    }

    pub(super) fn blocks_everything(&self) -> bool {
        self.blocked.iter().any(|pattern| !pattern.is_empty() && pattern.chars().all(|c| c == '*'))
    }

    pub(super) fn to_table(&self) -> Table {
        let mut table = Table::new();
        if let Some(allowed) = &self.allowed {
            table["tools"] = value(Array::from_iter(allowed));
        }
        if !self.blocked.is_empty() {
            table["blocked_tools"] = value(Array::from_iter(&self.blocked));
        }
        table
    }

    /// Blocks each tool whose name, with `prefix` before it, fits `pattern`.
    fn block_after(&mut self, prefix: &str, pattern: &str) {
        self.blocked.extend(remainders_after(prefix, pattern).into_iter().map(str::to_owned));
    }
}

fn is_off(setting: &Value) -> bool {
    setting == false || setting == "deny" || field(setting, "enabled") == false || field(setting, "*") == "deny"
}

fn without_arguments(rule: &str) -> String {
    rule.split('(').next().unwrap_or_default().trim().to_owned()
}

/// Returns what can be left of `pattern` once it has matched `prefix`.
fn remainders_after<'a>(prefix: &str, pattern: &'a str) -> BTreeSet<&'a str> {
    let mut remainders = BTreeSet::from([pattern]);
    for character in prefix.chars() {
        let mut next = BTreeSet::new();
        for remainder in remainders {
            if remainder.starts_with('*') {
                next.insert(remainder);
            }
            next.extend(remainder.trim_start_matches('*').strip_prefix([character, '?']));
        }
        remainders = next;
    }
    remainders.remove("");
    remainders
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;
    use wildmatch::WildMatch;

    use super::*;

    #[test]
    fn each_clients_rules_are_read_for_the_server_that_they_name() {
        let cases = [
            (json!({"permissions": {"deny": ["mcp__my_shop__pay", "mcp__other__x", "Bash(rm:*)"]}}), vec!["pay"]),
            (json!({"permissions": {"deny": ["mcp__my_shop"]}}), vec!["*"]),
            (json!({"tools": {"exclude": ["my_shop__pay", "other__x", "refund"]}}), vec!["pay", "refund"]),
            (json!({"tools": {"my_shop_pay*": false, "my_shop_list": true, "bash": false}}), vec!["pay*"]),
            (json!({"permission": {"*_delete": "deny", "my_shop_pay": "ask"}}), vec!["*_delete", "delete"]),
        ];
        for (root, expected) in cases {
            let mut limits = ToolLimits::default();
            limits.add_from_file(&root, "my shop");
            assert_eq!(Vec::from_iter(&limits.blocked), expected, "{root}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..crate::seeded() })]

        #[test]
        fn a_tool_is_blocked_exactly_if_the_client_blocked_it(prefix in "[a_]{1,3}", pattern in "[a_*?]{0,6}", tool in "[a_]{1,3}") {
            let is_blocked = remainders_after(&prefix, &pattern).iter().any(|rest| WildMatch::new(rest).matches(&tool));
            prop_assert_eq!(is_blocked, WildMatch::new(&pattern).matches(&format!("{prefix}{tool}")));
        }
    }
}

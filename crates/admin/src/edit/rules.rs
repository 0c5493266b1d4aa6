//! Adds `confirm_sends` rules to `guichet.toml`, and takes them out.

use anyhow::{Context, bail};
use guichet_config::ProjectFolder;
use guichet_core::{
    names::AgentName,
    network::site::Site,
    settings::rule::{Decision, Rule},
};
use toml_edit::{ArrayOfTables, InlineTable, Item, Value};

use super::toml::edit_settings;

/// The rule goes last, so that it overrides none that the operator wrote.
pub(crate) fn add_confirm_sends(folder: &ProjectFolder, agent: &AgentName, site: &Site) -> anyhow::Result<()> {
    let entries = [("site", site.to_string()), ("agent", agent.to_string()), ("decision", "confirm_sends".to_owned())];
    let new: Rule = serde_json::from_value(serde_json::Value::from_iter(entries.clone()))?;
    edit_settings(folder, |settings, root| {
        if settings.rules.contains(&new) {
            return Ok(());
        }
        let rule = InlineTable::from_iter(entries);
        match root["rules"].or_insert(ArrayOfTables::new().into()) {
            Item::ArrayOfTables(rules) => rules.push(rule.into_table()),
            Item::Value(Value::Array(rules)) => rules.push(rule),
            _ => bail!("rules is not a list."),
        }
        Ok(())
    })
}

/// The rule is found by how it is displayed, since its place in the file may have changed since it was shown.
pub(crate) fn remove_confirm_sends(folder: &ProjectFolder, displayed: &str) -> anyhow::Result<()> {
    edit_settings(folder, |settings, root| {
        let is_meant = |rule: &Rule| rule.decision == Decision::ConfirmSends && rule.to_string() == displayed;
        let index = settings.rules.iter().position(is_meant).context("That rule is no longer in guichet.toml.")?;
        remove_at(root, index)
    })
}

/// Takes out each rule that lets exactly this agent do something unasked, which a later namesake must not inherit.
pub(super) fn remove_permissions_of(root: &mut Item, rules: &[Rule], agent: &AgentName) -> anyhow::Result<()> {
    for (index, rule) in rules.iter().enumerate().rev() {
        let permits = matches!(rule.decision, Decision::Allow | Decision::ConfirmSends);
        if permits && rule.agent.as_deref() == Some(agent.as_str()) {
            remove_at(root, index)?;
        }
    }
    Ok(())
}

fn remove_at(root: &mut Item, index: usize) -> anyhow::Result<()> {
    match &mut root["rules"] {
        Item::ArrayOfTables(rules) => drop(rules.remove(index)),
        Item::Value(Value::Array(rules)) => drop(rules.remove(index)),
        _ => bail!("rules is not a list."),
    }
    Ok(())
}

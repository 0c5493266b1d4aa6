//! Edits the lists of domains in a project's `domains.json` and in the home's `config.toml`.

use std::{collections::HashSet, path::Path};

use anyhow::Context;
use guichet_config::files::{domains, home_config};
use guichet_core::network::domain::DomainPattern;
use toml_edit::{Array, value};

use super::{comments, file::edit_file, json_lists, toml::edit_document, toml_lists};

/// Adds to the file's domains, and removes from its `lists`.
pub(crate) fn edit_project_list(
    path: &Path,
    add: &[DomainPattern],
    remove: &[DomainPattern],
    lists: &[&str],
) -> anyhow::Result<()> {
    edit_file(path, |source| {
        let new = missing_from(domains::parse(source)?.domains, add);
        let text = json_lists::remove_entries(&source.text, lists, matcher(remove))?;
        let text = json_lists::push_entries(&text, "domains", &new)?;
        Ok(comments::keep_in_json(text, &source.text))
    })
}

pub(crate) fn edit_global_list(path: &Path, add: &[DomainPattern], remove: &[DomainPattern]) -> anyhow::Result<()> {
    let is_removed = matcher(remove);
    edit_file(path, |source| {
        let new = missing_from(home_config::parse(source)?.domains, add);
        edit_document(&source.text, |document| {
            let list = document.entry("domains").or_insert(value(Array::new()));
            let list = list.as_array_mut().context("domains is no list")?;
            toml_lists::remove_entries(list, |entry| entry.as_str().is_some_and(&is_removed));
            toml_lists::push_entries(list, &new);
            Ok(())
        })
    })
}

/// Spells each of the `wanted` patterns that is not `listed`, once.
fn missing_from(listed: Vec<DomainPattern>, wanted: &[DomainPattern]) -> Vec<String> {
    let mut listed = HashSet::<_>::from_iter(listed);
    wanted.iter().filter(|pattern| listed.insert((*pattern).clone())).map(ToString::to_string).collect()
}

/// Makes a test of whether an entry, however it is spelled, is one of `patterns`.
fn matcher(patterns: &[DomainPattern]) -> impl Fn(&str) -> bool {
    let patterns = HashSet::<_>::from_iter(patterns);
    move |entry| entry.parse().is_ok_and(|pattern: DomainPattern| patterns.contains(&pattern))
}

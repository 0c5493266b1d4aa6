//! `domains.json`: a list, or an object of two lists. Comments and trailing commas are allowed.

use std::{collections::HashSet, path::Path};

use anyhow::{anyhow, bail};
use guichet_core::{network::domain::DomainPattern, settings::project::DomainList};
use jsonc_parser::{ParseOptions, ast::Value, common::Ranged, parse_to_ast};

use super::{
    comments, json_lists,
    source::{Source, unknown},
};

pub fn parse(source: &Source) -> anyhow::Result<DomainList> {
    let parsed = parse_to_ast(&source.text, &Default::default(), &ParseOptions::default()).map_err(|error| {
        anyhow!(
            source.at(Some(error.range().start), format!("{}. Write a list such as [\"example.com\"].", error.kind()))
        )
    })?;
    let mut list = DomainList::default();
    match parsed.value {
        None => {}
        Some(Value::Object(object)) => {
            for property in object.properties {
                let patterns = match property.name.as_str() {
                    "domains" => &mut list.domains,
                    "resources" => &mut list.resources,
                    other => bail!(source.at(Some(property.start()), unknown("key", other, ["domains", "resources"]))),
                };
                patterns.extend(parse_list(source, &property.value)?);
            }
        }
        Some(other) => list.domains = parse_list(source, &other)?,
    }
    Ok(list)
}

fn parse_list(source: &Source, list: &Value<'_>) -> anyhow::Result<Vec<DomainPattern>> {
    let wrong = |value: &Value<'_>, what: String| anyhow!(source.at(Some(value.start()), what));
    let entries = list.as_array().ok_or_else(|| wrong(list, "Write a list such as [\"example.com\"].".to_owned()))?;
    let parse_entry = |entry: &Value<'_>| match entry.as_string_lit() {
        Some(text) if text.value.trim().is_empty() => None,
        Some(text) => Some(text.value.parse().map_err(|error| wrong(entry, format!("{error}")))),
        None => Some(Err(wrong(entry, "A pattern is text in quotes, such as \"example.com\".".to_owned()))),
    };
    entries.elements.iter().filter_map(parse_entry).collect()
}

/// Adds to the domains, and removes from both lists.
pub fn change(path: &Path, add: &[DomainPattern], remove: &[DomainPattern]) -> anyhow::Result<()> {
    let remove = HashSet::<_>::from_iter(remove);
    Source::edit(path, |source| {
        let mut listed = HashSet::<_>::from_iter(parse(source)?.domains);
        let new = add.iter().filter(|pattern| listed.insert((*pattern).clone())).map(ToString::to_string);
        let is_removed = |entry: &str| entry.parse().is_ok_and(|pattern: DomainPattern| remove.contains(&pattern));
        let text = json_lists::remove_entries(&source.text, is_removed)?;
        let text = json_lists::push_entries(&text, "domains", &Vec::from_iter(new))?;
        Ok(comments::keep_in_json(text, &source.text))
    })
}

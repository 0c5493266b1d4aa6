//! Reads `domains.json`, which is a list or an object of two lists. Comments and trailing commas are allowed.

use guichet_core::{network::domain::DomainPattern, settings::project::DomainList};
use jsonc_parser::{CollectOptions, ParseOptions, ast::Value, common::Ranged, parse_to_ast};

use crate::source::{SourceFile, unknown_name};

const LIST_HINT: &str = "Write a list such as [\"example.com\"].";

pub fn parse(source: &SourceFile) -> anyhow::Result<DomainList> {
    let parsed = parse_to_ast(&source.text, &CollectOptions::default(), &ParseOptions::default())
        .map_err(|error| source.error_at(Some(error.range().start), format!("{}. {LIST_HINT}", error.kind())))?;
    let mut list = DomainList::default();
    match parsed.value {
        None => {}
        Some(Value::Object(object)) => {
            for property in object.properties {
                let patterns = match property.name.as_str() {
                    "domains" => &mut list.domains,
                    "resources" => &mut list.resources,
                    other => {
                        let message = unknown_name("key", other, ["domains", "resources"]);
                        return Err(source.error_at(Some(property.start()), message));
                    }
                };
                patterns.extend(parse_list(source, &property.value)?);
            }
        }
        Some(other) => list.domains = parse_list(source, &other)?,
    }
    Ok(list)
}

fn parse_list(source: &SourceFile, list: &Value<'_>) -> anyhow::Result<Vec<DomainPattern>> {
    let entries = list.as_array().ok_or_else(|| source.error_at(Some(list.start()), LIST_HINT))?;
    let mut patterns = Vec::new();
    for entry in &entries.elements {
        let offset = Some(entry.start());
        let Some(text) = entry.as_string_lit() else {
            return Err(source.error_at(offset, "A pattern is text in quotes, such as \"example.com\"."));
        };
        if !text.value.trim().is_empty() {
            patterns.push(text.value.parse::<DomainPattern>().map_err(|error| source.error_at(offset, error))?);
        }
    }
    Ok(patterns)
}

//! Reads `tools.json`. A tool that is not valid is left out with a warning, and the rest load.

use std::{collections::HashSet, path::Path, sync::Arc};

use guichet_core::{
    names::fold_tool_name,
    secret::template::{Template, TemplatePart},
    settings::custom_tool::{CustomTool, CustomToolAction, SERVER},
    spec::ToolSpec,
    text::as_text,
};
use jsonc_parser::{ast, common::Ranged};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    built_in::BUILT_IN_TOOLS,
    source::{SourceFile, WithWarnings, unknown_name},
};

const KEYS: [&str; 7] = ["name", "description", "endpoint", "method", "script", "parameters", "headers"];
const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
const MAX_NAME_LENGTH: usize = 64;

/// A tool as the file has it, before it is checked.
#[derive(Deserialize)]
struct ToolEntry {
    name: String,
    description: Option<String>,
    endpoint: Option<String>,
    method: Option<String>,
    script: Option<String>,
    parameters: Option<Map<String, Value>>,
    headers: Option<Map<String, Value>>,
}

/// Returns the valid tools, with a warning for each of the others.
pub fn parse(source: &SourceFile) -> anyhow::Result<WithWarnings<Vec<Arc<CustomTool>>>> {
    let folder = source.path.parent().unwrap_or(Path::new("."));
    let mut taken_names = HashSet::<_>::from_iter(BUILT_IN_TOOLS.iter().map(|tool| fold_tool_name(&tool.name)));
    let mut tools = Vec::new();
    let mut warnings = Vec::new();
    for entry in list_entries(source)? {
        let offset = entry.start();
        let entry = Value::from(entry);
        let subject = entry["name"].as_str().map_or_else(|| "This tool".to_owned(), |name| format!("The tool {name}"));
        let reason = match read_tool(entry, folder) {
            Ok(tool) if taken_names.insert(fold_tool_name(&tool.spec.name)) => {
                tools.push(Arc::new(tool));
                continue;
            }
            Ok(_) => "Another tool has that name.".to_owned(),
            Err(reason) => reason,
        };
        warnings.push(source.message_at(Some(offset), format!("{subject} is left out. {reason}")));
    }
    Ok(WithWarnings { value: tools, warnings })
}

/// The file is a list, or an object that has the list under `tools`.
fn list_entries(source: &SourceFile) -> anyhow::Result<Vec<ast::Value<'_>>> {
    let list = match source.parse_json()? {
        None => return Ok(Vec::new()),
        Some(ast::Value::Object(object)) if object.properties.is_empty() => return Ok(Vec::new()),
        Some(ast::Value::Object(object)) => {
            let mut properties = object.properties.into_iter();
            let tools = properties.find(|property| property.name.as_str().eq_ignore_ascii_case("tools"));
            tools.map(|property| property.value)
        }
        other => other,
    };
    match list {
        Some(ast::Value::Array(list)) => Ok(list.elements),
        _ => Err(source.error_at(None, "Write an object such as {\"tools\": []}.")),
    }
}

/// Keys may be in any letter case.
fn read_entry(entry: Value) -> Result<ToolEntry, String> {
    let Value::Object(fields) = entry else { return Err("A tool is an object with a name.".to_owned()) };
    let fields = Map::from_iter(fields.into_iter().map(|(key, value)| (key.to_lowercase(), value)));
    if let Some(key) = fields.keys().find(|key| !KEYS.contains(&key.as_str())) {
        return Err(unknown_name("key", key, KEYS));
    }
    if !fields.contains_key("name") {
        return Err("It has no `name`.".to_owned());
    }
    ToolEntry::deserialize(fields).map_err(|error| format!("It has {error}."))
}

fn read_tool(entry: Value, folder: &Path) -> Result<CustomTool, String> {
    let ToolEntry { name, description, endpoint, method, script, parameters, headers } = read_entry(entry)?;
    let has_valid_characters = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !(1..=MAX_NAME_LENGTH).contains(&name.len()) || !has_valid_characters {
        return Err(format!("A name has 1 to {MAX_NAME_LENGTH} letters, digits, \"-\" or \"_\"."));
    }
    let headers = headers.into_iter().flatten().map(read_header).collect::<Result<Vec<_>, _>>()?;
    let header_arguments = Vec::from_iter(headers.iter().flat_map(|(_, template)| template.arguments()));
    let work = match (endpoint, script) {
        (Some(endpoint), None) => {
            let endpoint = read_endpoint(&endpoint)?;
            CustomToolAction::Request { method: read_method(method)?, endpoint }
        }
        (None, Some(_)) if !header_arguments.is_empty() => {
            return Err("A script's headers may hold secrets, but no argument.".to_owned());
        }
        (None, Some(script)) => CustomToolAction::Script(folder.join(script.replace('\\', "/"))),
        _ => return Err("Give it either an endpoint or a script.".to_owned()),
    };
    let mut schema = read_parameters(parameters.unwrap_or_default())?;
    if let CustomToolAction::Request { endpoint, .. } = &work {
        // An argument that the operator did not declare must not reach the endpoint.
        schema.entry("additionalProperties").or_insert(false.into());
        let mut arguments = endpoint.arguments().chain(header_arguments);
        if let Some(name) = arguments.find(|name| schema["properties"].get(name).is_none()) {
            return Err(format!("{{{name}}} is not among its parameters. A secret is written {{{{secrets.{name}}}}}."));
        }
    }
    let spec = ToolSpec {
        name,
        server: SERVER.to_owned(),
        description: description.unwrap_or_default(),
        input_schema: Arc::new(schema),
        output_schema: None,
        upstream: None,
        policy: work.policy(),
    };
    Ok(CustomTool { spec, work, headers })
}

fn read_method(method: Option<String>) -> Result<String, String> {
    let method = method.as_deref().unwrap_or("GET").to_uppercase();
    if METHODS.contains(&method.as_str()) { Ok(method) } else { Err(unknown_name("method", &method, METHODS)) }
}

fn read_header((name, value): (String, Value)) -> Result<(String, Template), String> {
    let text = as_text(&value);
    let is_a_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !is_a_name || name.eq_ignore_ascii_case("host") || text.contains(char::is_control) {
        return Err(format!("\"{name}\" is not a header that can be sent."));
    }
    Ok((name, text.parse()?))
}

/// Checks the endpoint by filling it with samples. A null character marks where each argument would stand.
fn read_endpoint(text: &str) -> Result<Template, String> {
    let endpoint: Template = text.trim().parse()?;
    let sample = endpoint.fill(
        |_, before| Ok(if before.is_empty() { "https://a/" } else { "1" }.to_owned()),
        |_, _| Ok("\0".to_owned()),
    );
    let sample = sample.unwrap_or_default();
    if sample.split(['/', '?']).take(3).any(|piece| piece.contains('\0')) {
        return Err("An argument may stand in the endpoint's path or query, and not in its host.".to_owned());
    }
    let is_a_secret = matches!(endpoint.parts.first(), Some(TemplatePart::Secret(_)));
    match sample.parse::<url::Url>() {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(endpoint),
        _ if is_a_secret => Ok(endpoint),
        _ => Err("The endpoint is not an http or https address.".to_owned()),
    }
}

/// Takes a JSON Schema, or a map of fields of which each may say `required: true`.
fn read_parameters(parameters: Map<String, Value>) -> Result<Map<String, Value>, String> {
    let is_a_field = |value: &Value| value.get("type").is_some_and(Value::is_string);
    let is_a_schema = parameters.get("type").is_some_and(Value::is_string)
        || parameters.get("properties").is_some_and(|properties| properties.is_object() && !is_a_field(properties));
    let mut schema =
        if is_a_schema { parameters } else { Map::from_iter([("properties".to_owned(), parameters.into())]) };
    if schema.entry("type").or_insert("object".into()) != "object" {
        return Err("The type of its parameters must be \"object\".".to_owned());
    }
    move_required_flags(&mut schema);
    guichet_gate::check_schema(&json!(schema))
        .map_err(|why| format!("Its parameters are not a valid schema: {why}."))?;
    Ok(schema)
}

/// Turns each field's `required: true` into an entry of the schema's own `required`.
fn move_required_flags(schema: &mut Map<String, Value>) {
    let mut required = Vec::new();
    for (name, field) in schema.entry("properties").or_insert(json!({})).as_object_mut().into_iter().flatten() {
        let Some(field) = field.as_object_mut() else { continue };
        let Some(is_required) = field.get("required").and_then(Value::as_bool) else { continue };
        field.shift_remove("required");
        if is_required {
            required.push(Value::from(name.as_str()));
        }
    }
    if !required.is_empty()
        && let Value::Array(listed) = schema.entry("required").or_insert(json!([]))
    {
        required.retain(|name| !listed.contains(name));
        listed.extend(required);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_of_fields_becomes_a_schema() {
        let fields = json!({"id": {"type": "string", "required": true}, "page": {"type": "number", "required": false}});
        let schema = read_parameters(fields.as_object().unwrap().clone()).unwrap();
        let properties = json!({"id": {"type": "string"}, "page": {"type": "number"}});
        assert_eq!(json!(schema), json!({"properties": properties, "type": "object", "required": ["id"]}));
    }

    #[test]
    fn an_argument_cannot_choose_the_host() {
        assert_eq!(
            read_endpoint("https://{shop}.example/orders").err().unwrap(),
            "An argument may stand in the endpoint's path or query, and not in its host."
        );
    }

    #[test]
    fn a_tool_needs_a_name() {
        assert_eq!(read_entry(json!({"script": "a.js"})).err().unwrap(), "It has no `name`.");
    }
}

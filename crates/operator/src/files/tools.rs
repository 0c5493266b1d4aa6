//! `tools.json`. A tool that is not valid is left out with a warning, and the rest load.

use std::{collections::HashSet, path::Path, sync::Arc};

use anyhow::{anyhow, bail};
use guichet_core::{
    names::fold_tool_name,
    secret::template::{Part, Template},
    settings::custom_tool::{CustomTool, SERVER, Work},
    spec::ToolSpec,
    text::as_text,
};
use jsonc_parser::{ParseOptions, ast, common::Ranged, parse_to_ast};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::source::{Source, unknown};
use crate::parts::BUILT_IN;

const KEYS: [&str; 7] = ["name", "description", "endpoint", "method", "script", "parameters", "headers"];
const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];

#[derive(Deserialize)]
struct Written {
    name: String,
    description: Option<String>,
    endpoint: Option<String>,
    method: Option<String>,
    script: Option<String>,
    parameters: Option<Map<String, Value>>,
    headers: Option<Map<String, Value>>,
}

/// The tools, and why each of the others was left out.
pub fn parse(source: &Source) -> anyhow::Result<(Vec<Arc<CustomTool>>, Vec<String>)> {
    let parsed = parse_to_ast(&source.text, &Default::default(), &ParseOptions::default());
    let root =
        parsed.map_err(|error| anyhow!(source.at(Some(error.range().start), format!("{}.", error.kind()))))?.value;
    let list = match root {
        None => return Ok(Default::default()),
        Some(ast::Value::Object(object)) if object.properties.is_empty() => return Ok(Default::default()),
        Some(ast::Value::Object(object)) => {
            object.properties.into_iter().find(|it| it.name.as_str().eq_ignore_ascii_case("tools")).map(|it| it.value)
        }
        other => other,
    };
    let Some(ast::Value::Array(list)) = list else {
        bail!(source.at(None, "Write an object such as {\"tools\": []}."))
    };
    let mut taken = HashSet::<_>::from_iter(BUILT_IN.iter().map(|tool| fold_tool_name(&tool.name)));
    let mut tools = Vec::new();
    let mut left_out = Vec::new();
    for entry in list.elements {
        let offset = entry.start();
        let entry = Value::from(entry);
        let name = entry["name"].as_str().map_or_else(|| "This tool".to_owned(), |name| format!("The tool {name}"));
        let tool = read(entry, source.path.parent().unwrap_or(Path::new("."))).and_then(|tool| {
            taken
                .insert(fold_tool_name(&tool.spec.name))
                .then_some(tool)
                .ok_or("Another tool has that name.".to_owned())
        });
        match tool {
            Ok(tool) => tools.push(Arc::new(tool)),
            Err(why) => left_out.push(source.at(Some(offset), format!("{name} is left out. {why}"))),
        }
    }
    Ok((tools, left_out))
}

fn read(entry: Value, folder: &Path) -> Result<CustomTool, String> {
    let Value::Object(fields) = entry else { return Err("A tool is an object with a name.".to_owned()) };
    let fields = Map::from_iter(fields.into_iter().map(|(key, value)| (key.to_lowercase(), value)));
    if let Some(key) = fields.keys().find(|key| !KEYS.contains(&key.as_str())) {
        return Err(unknown("key", key, KEYS));
    }
    let Written { name, description, endpoint, method, script, parameters, headers } = Written::deserialize(fields)
        .map_err(|error| format!("It has {error}.").replace("has missing field", "has no"))?;
    if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        return Err("A name has 1 to 64 letters, digits, \"-\" or \"_\".".to_owned());
    }
    let headers = headers.into_iter().flatten().map(read_header).collect::<Result<Vec<_>, _>>()?;
    let in_headers = Vec::from_iter(headers.iter().flat_map(|(_, template)| template.arguments()));
    let (work, schema) = match (endpoint, script) {
        (Some(endpoint), None) => {
            let endpoint = read_endpoint(&endpoint)?;
            let method = method.map_or("GET".to_owned(), |it| it.to_uppercase());
            if !METHODS.contains(&method.as_str()) {
                return Err(unknown("method", &method, METHODS));
            }
            let mut schema = read_parameters(parameters.unwrap_or_default())?;
            // An argument that the operator did not declare must not reach the endpoint.
            schema.entry("additionalProperties").or_insert(false.into());
            if let Some(name) =
                endpoint.arguments().chain(in_headers).find(|name| schema["properties"].get(name).is_none())
            {
                return Err(format!(
                    "{{{name}}} is not among its parameters. A secret is written {{{{secrets.{name}}}}}."
                ));
            }
            (Work::Request { method, endpoint }, schema)
        }
        (None, Some(_)) if !in_headers.is_empty() => {
            return Err("A script's headers may hold secrets, but no argument.".to_owned());
        }
        (None, Some(script)) => {
            (Work::Script(folder.join(script.replace('\\', "/"))), read_parameters(parameters.unwrap_or_default())?)
        }
        _ => return Err("Give it either an endpoint or a script.".to_owned()),
    };
    let description = description.unwrap_or_default();
    let input_schema = Arc::new(schema);
    let spec = ToolSpec {
        name,
        server: SERVER.to_owned(),
        description,
        input_schema,
        output_schema: None,
        foreign: None,
        policy: work.policy(),
    };
    Ok(CustomTool { spec, work, headers })
}

fn read_header((name, value): (String, Value)) -> Result<(String, Template), String> {
    let text = as_text(&value);
    let is_a_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !is_a_name || name.eq_ignore_ascii_case("host") || text.contains(char::is_control) {
        return Err(format!("\"{name}\" is not a header that can be sent."));
    }
    Ok((name, text.parse()?))
}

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
    let is_a_secret = matches!(endpoint.parts.first(), Some(Part::Secret(_)));
    match sample.parse::<url::Url>() {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(endpoint),
        _ if is_a_secret => Ok(endpoint),
        _ => Err("The endpoint is not an http or https address.".to_owned()),
    }
}

/// A JSON Schema, or a map of fields of which each may say `required: true`.
fn read_parameters(parameters: Map<String, Value>) -> Result<Map<String, Value>, String> {
    let is_a_field = |value: &Value| value.get("type").is_some_and(Value::is_string);
    let is_a_schema = parameters.get("type").is_some_and(Value::is_string)
        || parameters.get("properties").is_some_and(|properties| properties.is_object() && !is_a_field(properties));
    let mut schema =
        if is_a_schema { parameters } else { Map::from_iter([("properties".to_owned(), parameters.into())]) };
    if schema.entry("type").or_insert("object".into()) != "object" {
        return Err("The type of its parameters must be \"object\".".to_owned());
    }
    let fields = schema.entry("properties").or_insert(json!({})).as_object_mut().into_iter().flatten();
    let is_required = |(name, field): (&String, &mut Value)| {
        let flag = field.get("required")?.as_bool()?;
        field.as_object_mut()?.shift_remove("required");
        flag.then(|| Value::from(name.as_str()))
    };
    let required = Vec::from_iter(fields.filter_map(is_required));
    if !required.is_empty()
        && let Value::Array(all) = schema.entry("required").or_insert(json!([]))
    {
        all.extend(Vec::from_iter(required.into_iter().filter(|name| !all.contains(name))));
    }
    guichet_gate::check_schema(&json!(schema))
        .map_err(|why| format!("Its parameters are not a valid schema: {why}."))?;
    Ok(schema)
}

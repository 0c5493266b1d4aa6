//! Fences the prose with which an upstream declares a tool, a resource or a prompt.
//!
//! A fence costs as many tokens as a short sentence. So the descriptions of a tool's arguments move into the tool's own
//! description, where one fence holds them all.

use std::sync::Arc;

use guichet_core::{
    spec::{Schema, ToolSpec},
    text::cut,
};
use serde_json::{Map, Value};

use super::portable_schema::make_portable;
use crate::output::Fence;

const MAX_OFFER_NAME_CHARS: usize = 100;
/// Claude Code cuts a description a little past this length, so whatever would pass it stays in the schema.
const MAX_JOINED_DESCRIPTION_BYTES: usize = 1950;
/// A fenced offer keeps only these fields.
const FENCED_OFFER_FIELDS: [&str; 5] = ["name", "description", "mimeType", "size", "arguments"];
/// These keywords of a schema hold prose that is dropped, and not fenced.
const DROPPED_KEYWORDS: [&str; 3] = ["title", "$comment", "markdownDescription"];

/// An upstream tool's description and schema, as a model gets them.
pub struct FencedDeclaration {
    pub description: String,
    pub input_schema: Schema,
}

pub(super) fn fence_declaration(fence: &Fence, spec: &ToolSpec) -> FencedDeclaration {
    let mut schema = (*spec.input_schema).clone();
    let note = make_portable(&mut schema);
    let mut description = Vec::from_iter([spec.description.trim()].into_iter().chain(note.as_deref())).join("\n");
    replace_descriptions(&mut schema, "", &mut |path, text| {
        let line = if path.is_empty() { format!("\n{text}") } else { format!("\n{path}: {text}") };
        if description.len() + line.len() > MAX_JOINED_DESCRIPTION_BYTES {
            return Some(fence.wrap_briefly(text));
        }
        description += &line;
        None
    });
    if !description.is_empty() {
        description = fence.wrap_briefly(description.trim_start());
    }
    FencedDeclaration { description, input_schema: Arc::new(schema) }
}

pub(super) fn fence_offer(fence: &Fence, about: &mut Map<String, Value>) {
    about.retain(|field, _| FENCED_OFFER_FIELDS.contains(&field.as_str()));
    if let Some(Value::String(name)) = about.get_mut("name") {
        name.truncate(cut(name, MAX_OFFER_NAME_CHARS).len());
    }
    replace_descriptions(about, "", &mut |_, text| Some(fence.wrap_briefly(text)));
}

/// Gets an argument's path and its description, and gives what is to stand in the description's place.
type Replace<'a> = dyn FnMut(&str, &str) -> Option<String> + 'a;

/// Replaces or removes each description in a schema, and drops the other prose.
fn replace_descriptions(schema: &mut Map<String, Value>, path: &str, replace: &mut Replace<'_>) {
    schema.retain(|keyword, _| !DROPPED_KEYWORDS.contains(&keyword.as_str()));
    if let Some(Value::String(text)) = schema.get_mut("description") {
        match replace(path, text) {
            Some(replacement) => *text = replacement,
            None => drop(schema.shift_remove("description")),
        }
    }
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            // These keywords hold data.
            ("const" | "default" | "enum" | "examples" | "dependentRequired", _) => {}
            // These keywords hold schemas under names, which are not keywords themselves.
            (
                "properties" | "patternProperties" | "$defs" | "definitions" | "dependentSchemas" | "dependencies",
                Value::Object(by_name),
            ) => {
                for (name, subschema) in by_name {
                    let path = if path.is_empty() { name } else { &format!("{path}.{name}") };
                    replace_in_subschemas(subschema, path, replace);
                }
            }
            ("items", value) => replace_in_subschemas(value, &format!("{path}[]"), replace),
            (_, value) => replace_in_subschemas(value, path, replace),
        }
    }
}

fn replace_in_subschemas(value: &mut Value, path: &str, replace: &mut Replace<'_>) {
    match value {
        Value::Object(schema) => replace_descriptions(schema, path, replace),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                replace_in_subschemas(item, &format!("{path}({})", index + 1), replace);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use guichet_core::spec::ToolPolicy;
    use serde_json::json;

    use super::*;

    fn declare(description: &str, schema: Value) -> FencedDeclaration {
        let spec = ToolSpec {
            name: "a".to_owned(),
            server: "s".to_owned(),
            description: description.to_owned(),
            input_schema: serde_json::from_value(schema).unwrap(),
            output_schema: None,
            policy: ToolPolicy::READS,
            upstream: None,
        };
        fence_declaration(&Fence::new([1; 32]), &spec)
    }

    #[test]
    fn only_the_prose_of_a_schema_moves_into_the_fence_at_any_depth() {
        let data = json!({"description": "b", "title": "c"});
        let schema = json!({"title": "dropped", "properties": {
            "title": {"anyOf": [{"description": "a"}], "default": data},
            "description": {"items": {"properties": {"to": {"description": "d"}}}},
        }});
        let declared = declare("Acts.", schema);
        assert_eq!(declared.description, Fence::new([1; 32]).wrap_briefly("Acts.\ntitle(1): a\ndescription[].to: d"));
        let properties =
            json!({"title": {"anyOf": [{}], "default": data}, "description": {"items": {"properties": {"to": {}}}}});
        assert_eq!(json!(declared.input_schema), json!({"properties": properties}));
    }

    #[test]
    fn what_a_client_would_cut_off_is_fenced_where_it_stands() {
        let declared = declare(&"long ".repeat(400), json!({"properties": {"a": {"description": "Mine."}}}));
        assert_eq!(declared.input_schema["properties"]["a"]["description"], Fence::new([1; 32]).wrap_briefly("Mine."));
    }
}

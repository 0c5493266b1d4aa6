//! Respells the shapes of a valid schema that models' APIs and clients refuse. The result may let more through, so the
//! gate still checks arguments against the original.

use serde_json::{Map, Value, json};

const ALTERNATIVES: [&str; 2] = ["oneOf", "anyOf"];
/// References may go in a circle.
const MAX_BRANCH_DEPTH: usize = 4;
const MAX_BRANCHES: usize = 256;

type Schema = Map<String, Value>;

/// Returns a sentence for what the schema can no longer say, if there is anything.
pub(super) fn make_portable(schema: &mut Schema) -> Option<String> {
    let mut merger = Merger {
        root: Value::Object(schema.clone()),
        properties: Map::new(),
        branches_left: MAX_BRANCHES,
        choices: Vec::new(),
    };
    let has_branches = ["allOf", "$ref"].iter().chain(&ALTERNATIVES).any(|keyword| schema.contains_key(*keyword));
    if has_branches {
        let required = merger.merge(schema, 0);
        schema.retain(|keyword, _| !matches!(keyword.as_str(), "allOf" | "anyOf" | "oneOf" | "$ref" | "required"));
        let join = |(name, variants): (String, Value)| match variants.as_array().map(Vec::as_slice) {
            Some([only]) => (name, only.clone()),
            _ => (name, json!({"anyOf": variants})),
        };
        schema.insert("properties".to_owned(), merger.properties.into_iter().map(join).collect());
        if !required.is_empty() {
            schema.insert("required".to_owned(), required.into());
        }
    }
    give_arrays_items(schema);
    if merger.choices.is_empty() { None } else { Some(merger.choices.join("\n")) }
}

/// Gathers the properties of all the branches at a schema's top.
struct Merger {
    root: Value,
    /// Holds, for each property, a list of the schemas that the branches give it.
    properties: Schema,
    branches_left: usize,
    choices: Vec<String>,
}

impl Merger {
    /// Returns the names that `schema` requires whichever of its alternatives is taken.
    fn merge(&mut self, schema: &Schema, depth: usize) -> Vec<Value> {
        for (name, property) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
            if let Value::Array(variants) = self.properties.entry(name).or_insert_with(|| json!([]))
                && !variants.contains(property)
            {
                variants.push(property.clone());
            }
        }
        let list = |keyword: &str| schema.get(keyword).and_then(Value::as_array).cloned().unwrap_or_default();
        let mut required = list("required");
        let pointer = schema.get("$ref").and_then(|reference| reference.as_str()?.strip_prefix('#'));
        let referred = pointer.and_then(|pointer| self.root.pointer(pointer)).cloned();
        for branch in list("allOf").iter().chain(&referred) {
            required.extend(self.merge_branch(branch, depth));
        }
        for keyword in ALTERNATIVES {
            let by_branch = Vec::from_iter(list(keyword).iter().map(|branch| self.merge_branch(branch, depth)));
            let Some(first) = by_branch.first() else { continue };
            required.extend(first.iter().filter(|name| by_branch.iter().all(|names| names.contains(name))).cloned());
            if by_branch.iter().any(|names| names != first) {
                self.choices.push(format!("Give the arguments of one of these sets: {}", json!(by_branch)));
            }
        }
        let mut distinct = Vec::new();
        for name in required {
            if !distinct.contains(&name) {
                distinct.push(name);
            }
        }
        distinct
    }

    fn merge_branch(&mut self, branch: &Value, depth: usize) -> Vec<Value> {
        match branch {
            Value::Object(branch) if depth < MAX_BRANCH_DEPTH && self.branches_left > 0 => {
                self.branches_left -= 1;
                self.merge(branch, depth + 1)
            }
            _ => Vec::new(),
        }
    }
}

/// VS Code and Gemini refuse an array whose `items` is missing or is not one schema, as a tuple's is.
fn give_arrays_items(schema: &mut Schema) {
    let is_array = match schema.get("type") {
        Some(Value::Array(types)) => types.contains(&"array".into()),
        other => other.is_some_and(|name| name == "array"),
    };
    if is_array && !schema.get("items").is_some_and(Value::is_object) {
        let mut rest = schema.insert("items".to_owned(), json!({}));
        if let Some(tuple @ Value::Array(_)) = rest {
            schema.insert("prefixItems".to_owned(), tuple);
            rest = schema.shift_remove("additionalItems");
        }
        if rest == Some(Value::Bool(false)) {
            let length = schema.get("prefixItems").and_then(Value::as_array).map_or(0, Vec::len);
            schema.entry("maxItems").or_insert(length.into());
        }
    }
    for (keyword, value) in schema {
        if !matches!(keyword.as_str(), "const" | "default" | "enum" | "examples") {
            give_inner_arrays_items(keyword, value);
        }
    }
}

fn give_inner_arrays_items(keyword: &str, value: &mut Value) {
    match value {
        Value::Object(by_name) if matches!(keyword, "properties" | "$defs" | "definitions") => {
            by_name.values_mut().filter_map(Value::as_object_mut).for_each(give_arrays_items);
        }
        Value::Object(schema) => give_arrays_items(schema),
        Value::Array(schemas) => schemas.iter_mut().filter_map(Value::as_object_mut).for_each(give_arrays_items),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn portable(mut schema: Value) -> (Value, Option<String>) {
        let note = make_portable(schema.as_object_mut().unwrap());
        (schema, note)
    }

    #[test]
    fn alternatives_at_the_top_become_one_object_and_a_sentence() {
        let by = |name: &str| json!({"properties": {"kind": {"const": name}, name: {}}, "required": ["kind", name]});
        let (schema, note) = portable(json!({"type": "object", "oneOf": [by("id"), by("url")]}));
        let properties = json!({"kind": {"anyOf": [{"const": "id"}, {"const": "url"}]}, "id": {}, "url": {}});
        assert_eq!(schema, json!({"type": "object", "properties": properties, "required": ["kind"]}));
        assert_eq!(note.unwrap(), r#"Give the arguments of one of these sets: [["kind","id"],["kind","url"]]"#);
    }

    #[test]
    fn parts_at_the_top_are_joined_even_if_they_refer_to_the_whole() {
        let definitions = json!({"a": {"properties": {"a": {}}, "required": ["a"]}});
        let (schema, _) = portable(json!({"$defs": definitions, "allOf": [{"$ref": "#/$defs/a"}, {"$ref": "#"}]}));
        assert_eq!(schema, json!({"$defs": definitions, "properties": {"a": {}}, "required": ["a"]}));
    }

    #[test]
    fn every_array_gets_one_schema_for_its_items() {
        let pair = json!({"type": "array", "prefixItems": [{}, {}], "items": {}, "maxItems": 2});
        let cases = [
            (json!({"type": "array", "prefixItems": [{}, {}], "items": false}), pair.clone()),
            (json!({"type": "array", "items": [{}, {}], "additionalItems": false}), pair),
            (json!({"type": ["array", "null"]}), json!({"type": ["array", "null"], "items": {}})),
        ];
        for (given, listed) in cases {
            assert_eq!(
                portable(json!({"properties": {"default": given}})).0,
                json!({"properties": {"default": listed}})
            );
        }
    }
}

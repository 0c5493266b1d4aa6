//! Writes `g` as TypeScript declarations.

use std::collections::BTreeMap;

use guichet_core::spec::ToolSpec;
use heck::{ToLowerCamelCase, ToUpperCamelCase};
use serde_json::Value;

use super::{
    ApiFunction, list_functions, optional_mark,
    spelling::{Schema, branches, is_required, properties},
};

/// A longer type of result is given a name, and is not repeated.
const MAX_INLINE_TYPE_BYTES: usize = 100;

/// Gives the whole of `guichet.d.ts`.
pub fn declarations(specs: &[ToolSpec]) -> String {
    let functions = list_functions(specs.iter());
    let mut aliases = TypeAliases::default();
    let mut groups = String::new();
    for (name, members) in group_functions(&functions) {
        groups += &declare_members(name, &members, &mut aliases);
    }
    include_str!("../../engine/globals.d.ts.in").replace("GROUPS\n", &groups) + &aliases.declare()
}

/// Declares one group of `g`, and the types that it names.
pub(crate) fn declare_group(name: &str, members: &[&ApiFunction<'_>]) -> String {
    let mut aliases = TypeAliases::default();
    declare_members(name, members, &mut aliases) + &aliases.declare()
}

/// Sorts functions by the first part of their names, such as `store`.
pub(crate) fn group_functions<'a>(functions: &'a [ApiFunction<'a>]) -> BTreeMap<&'a str, Vec<&'a ApiFunction<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for function in functions {
        let group = function.name.split('.').next().unwrap_or_default();
        groups.entry(group).or_default().push(function);
    }
    groups
}

#[derive(Default)]
struct TypeAliases(Vec<TypeAlias>);

struct TypeAlias {
    name: String,
    definition: String,
}

impl TypeAliases {
    /// Gives a short type as it is. A long one is named after the first function that returns it.
    fn shorten(&mut self, definition: String, function_name: &str) -> String {
        if definition.len() <= MAX_INLINE_TYPE_BYTES {
            return definition;
        }
        if let Some(alias) = self.0.iter().find(|alias| alias.definition == definition) {
            return alias.name.clone();
        }
        let name = format!("{}Result", function_name.to_upper_camel_case());
        self.0.push(TypeAlias { name: name.clone(), definition });
        name
    }

    fn declare(&self) -> String {
        self.0.iter().map(|alias| format!("\ntype {} = {};\n", alias.name, alias.definition)).collect()
    }
}

fn declare_members(group: &str, members: &[&ApiFunction<'_>], aliases: &mut TypeAliases) -> String {
    let members: String = members.iter().map(|function| declare_function(function, aliases)).collect();
    format!("  {}: {{\n{members}  }};\n", format_key(group))
}

fn declare_function(function: &ApiFunction<'_>, aliases: &mut TypeAliases) -> String {
    let ApiFunction { name, spec, binding } = function;
    let result = match (&spec.output_schema, binding.gives) {
        (None, _) => "any".to_owned(),
        (Some(schema), Some(field)) => format_type_or_any(schema["properties"].get(field)),
        (Some(schema), None) => format_type(schema),
    };
    let result = aliases.shorten(result, name);
    let result = if binding.is_direct { result } else { format!("Promise<{result}>") };
    let description = spec.description.replace("*/", "* /").replace(['\n', '\r'], " ");
    let member = format_key(name.rsplit('.').next().unwrap_or_default());
    format!("    /** {description} */\n    {member}({}): {result};\n", format_parameters(function))
}

fn format_parameters(function: &ApiFunction<'_>) -> String {
    let mut parameters = Vec::new();
    for name in function.positional_arguments() {
        let mark = optional_mark(function.may_end_before(name));
        let kind = format_type_or_any(function.spec.input_schema["properties"].get(name));
        parameters.push(format!("{}{mark}: {kind}", name.to_lower_camel_case()));
    }
    let mut options = Vec::new();
    let mut needs_options = false;
    for option in function.options() {
        let is_required = function.is_required(option.argument);
        needs_options |= is_required;
        options.push(format_field(&option.script_name, is_required, option.schema));
    }
    if !options.is_empty() {
        parameters.push(format!("options{}: {{ {} }}", optional_mark(!needs_options), options.join("; ")));
    }
    parameters.join(", ")
}

fn format_field(name: &str, is_required: bool, schema: &Value) -> String {
    format!("{}{}: {}", format_key(name), optional_mark(!is_required), format_type_or_any(Some(schema)))
}

/// Quotes a name unless it is a plain word.
fn format_key(name: &str) -> String {
    let is_plain = name.starts_with(char::is_alphabetic) && name.chars().all(char::is_alphanumeric);
    if is_plain { name.to_owned() } else { Value::from(name).to_string() }
}

fn format_type_or_any(schema: Option<&Value>) -> String {
    schema.and_then(Value::as_object).map_or_else(|| "any".to_owned(), format_type)
}

fn format_type(schema: &Schema) -> String {
    let literals = keyword_values(schema, "enum").iter().chain(schema.get("const"));
    let mut choices = Vec::from_iter(literals.map(Value::to_string));
    choices.extend(branches(schema).map(format_type));
    if choices.is_empty() {
        choices.extend(keyword_values(schema, "type").iter().map(|kind| match kind.as_str() {
            Some("integer" | "number") => "number".to_owned(),
            Some(plain @ ("string" | "boolean" | "null")) => plain.to_owned(),
            Some("array") => format!("Array<{}>", format_type_or_any(schema.get("items"))),
            _ => format_object_type(schema),
        }));
    }
    if choices.is_empty() { "any".to_owned() } else { choices.join(" | ") }
}

fn format_object_type(schema: &Schema) -> String {
    let mut fields = Vec::new();
    for (name, field) in properties(schema) {
        fields.push(format_field(&name.to_lower_camel_case(), is_required(schema, name), field));
    }
    if fields.is_empty() {
        format!("Record<string, {}>", format_type_or_any(schema.get("additionalProperties")))
    } else {
        format!("{{ {} }}", fields.join("; "))
    }
}

/// Reads a keyword that may have one value or a list of them.
fn keyword_values<'a>(schema: &'a Schema, keyword: &str) -> &'a [Value] {
    match schema.get(keyword) {
        None => &[],
        Some(Value::Array(values)) => values,
        Some(value) => std::slice::from_ref(value),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_schema_becomes_a_typescript_type() {
        let cases = [
            (json!({"type": ["integer", "null"]}), "number | null"),
            (json!({"type": "string", "enum": ["a", "b"]}), r#""a" | "b""#),
            (json!({"anyOf": [{"const": 1}, {"type": "array"}]}), "1 | Array<any>"),
            (json!({"type": "object", "additionalProperties": {"type": "string"}}), "Record<string, string>"),
            (json!({"type": "object", "properties": {"a_b": {}, "c": {}}, "required": ["c"]}), "{ aB?: any; c: any }"),
        ];
        for (schema, expected) in cases {
            assert_eq!(format_type_or_any(Some(&schema)), expected);
        }
    }

    #[test]
    fn a_long_type_is_declared_once() {
        let long = "x".repeat(MAX_INLINE_TYPE_BYTES + 1);
        let mut aliases = TypeAliases::default();
        assert_eq!(aliases.shorten(long.clone(), "store.get"), "StoreGetResult");
        assert_eq!(aliases.shorten(long.clone(), "store.put"), "StoreGetResult");
        assert_eq!(aliases.declare(), format!("\ntype StoreGetResult = {long};\n"));
    }
}

//! Writes `g` as TypeScript declarations.

use std::collections::BTreeMap;

use guichet_core::spec::ToolSpec;
use heck::{ToLowerCamelCase, ToUpperCamelCase};
use serde_json::Value;

use super::{
    Function, functions,
    spelling::{Schema, branches, is_required, properties},
};

/// The whole of `guichet.d.ts`.
pub fn declarations(specs: &[ToolSpec]) -> String {
    let functions = functions(specs.iter());
    let (members, types) = declare(by_group(&functions));
    include_str!("../../engine/globals.d.ts.in").replace("GROUPS\n", &members) + &types
}

/// A result that is too long to repeat, and its name.
type Named = Vec<(String, String)>;

/// The members of `g`, and the types that they name.
pub(super) fn declare<'a>(groups: impl IntoIterator<Item = (&'a str, Vec<&'a Function<'a>>)>) -> (String, String) {
    let mut members = String::new();
    let mut named = Named::new();
    for (name, functions) in groups {
        let own: String = functions.iter().map(|function| member(function, &mut named)).collect();
        members += &format!("  {}: {{\n{own}  }};\n", property(name));
    }
    (members, named.iter().map(|(spelled, name)| format!("\ntype {name} = {spelled};\n")).collect())
}

pub(super) fn by_group<'a>(functions: &'a [Function<'a>]) -> BTreeMap<&'a str, Vec<&'a Function<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    functions.iter().for_each(|it| groups.entry(it.name.split('.').next().unwrap_or_default()).or_default().push(it));
    groups
}

fn member(function: &Function<'_>, named: &mut Named) -> String {
    let Function { name, spec, binding } = function;
    let mark = |name| if function.is_required(name) { "" } else { "?" };
    let positional = function.positional().map(|name| {
        let mark = if function.may_end_before(name) { "?" } else { "" };
        format!("{}{mark}: {}", name.to_lower_camel_case(), type_of(spec.input_schema["properties"].get(name)))
    });
    let options = Vec::from_iter(
        function
            .options()
            .map(|(name, option, schema)| format!("{}{}: {}", property(&option), mark(name), type_of(Some(schema)))),
    );
    let needs_options = function.options().any(|(name, ..)| function.is_required(name));
    let options = (!options.is_empty())
        .then(|| format!("options{}: {{ {} }}", if needs_options { "" } else { "?" }, options.join("; ")));
    let result = match (&spec.output_schema, binding.gives) {
        (None, _) => "any".to_owned(),
        (Some(schema), Some(field)) => type_of(schema["properties"].get(field)),
        (Some(schema), None) => spelled(schema),
    };
    let result = match named.iter().find(|(spelled, _)| *spelled == result) {
        Some((_, name)) => name.clone(),
        None if result.len() > 100 => {
            named.push_mut((result, format!("{}Result", name.to_upper_camel_case()))).1.clone()
        }
        None => result,
    };
    format!(
        "    /** {} */\n    {}({}): {};\n",
        spec.description.replace("*/", "* /").replace(['\n', '\r'], " "),
        property(name.rsplit('.').next().unwrap_or_default()),
        Vec::from_iter(positional.chain(options)).join(", "),
        if binding.is_direct { result } else { format!("Promise<{result}>") }
    )
}

fn property(name: &str) -> String {
    let is_plain = name.starts_with(char::is_alphabetic) && name.chars().all(char::is_alphanumeric);
    if is_plain { name.to_owned() } else { Value::from(name).to_string() }
}

fn type_of(schema: Option<&Value>) -> String {
    schema.and_then(Value::as_object).map_or_else(|| "any".to_owned(), spelled)
}

fn spelled(schema: &Schema) -> String {
    let listed = |keyword| {
        schema.get(keyword).map_or(&[][..], |it: &Value| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice))
    };
    let mut choices = Vec::from_iter(listed("enum").iter().chain(schema.get("const")).map(Value::to_string));
    choices.extend(branches(schema).map(spelled));
    if choices.is_empty() {
        choices.extend(listed("type").iter().map(|kind| match kind.as_str() {
            Some("integer" | "number") => "number".to_owned(),
            Some(plain @ ("string" | "boolean" | "null")) => plain.to_owned(),
            Some("array") => format!("Array<{}>", type_of(schema.get("items"))),
            _ if properties(schema).next().is_none() => {
                format!("Record<string, {}>", type_of(schema.get("additionalProperties")))
            }
            _ => {
                let fields = properties(schema).map(|(name, field)| {
                    let mark = if is_required(schema, name) { "" } else { "?" };
                    format!("{}{mark}: {}", property(&name.to_lower_camel_case()), type_of(Some(field)))
                });
                format!("{{ {} }}", Vec::from_iter(fields).join("; "))
            }
        }));
    }
    if choices.is_empty() { "any".to_owned() } else { choices.join(" | ") }
}

//! Checks a call's arguments against its tool's schema. No message repeats a value, which may be a password.

use std::sync::OnceLock;

use guichet_core::{
    error::{ToolError, ToolResult},
    json::check_numbers,
    names::fold_tool_name,
    spec::{Arguments, ToolSpec},
    text::{cut, spelling::likely, visible},
};
use serde_json::Value;

/// Says why a schema that the operator wrote cannot be used, if it cannot.
pub fn check_schema(schema: &Value) -> Result<(), String> {
    jsonschema::validator_for(schema).map(drop).map_err(|error| error.to_string())
}

/// Compiled at the tool's first call, which keeps the server's start short.
#[derive(Default)]
pub(crate) struct Validator(OnceLock<Option<jsonschema::Validator>>);

impl Validator {
    /// Also drops the nulls that models send for arguments that they mean to leave out.
    pub(crate) fn check(&self, spec: &ToolSpec, arguments: &mut Arguments) -> ToolResult<()> {
        let tool = &spec.name;
        arguments.values().try_for_each(check_numbers)?;
        // What is said of an upstream's schema quotes it, and so is fenced.
        let invalid = |fault: String| match spec.foreign {
            Some(_) => ToolError::invalid(format!("The arguments do not fit {tool}.")).with_detail(fault),
            None => ToolError::invalid(fault),
        };
        let compile = || {
            let schema = Value::Object((*spec.input_schema).clone());
            check_numbers(&schema).ok()?;
            jsonschema::validator_for(&schema).ok()
        };
        let schema = self.0.get_or_init(compile).as_ref();
        let schema = schema.ok_or_else(|| ToolError::invalid(format!("{tool} has a schema that cannot be used.")))?;

        if spec.policy.alias.is_some() {
            respell(spec, arguments);
        }
        if spec.input_schema.get("additionalProperties") == Some(&Value::Bool(false))
            && !spec.input_schema.contains_key("patternProperties")
            && let Some(given) = arguments.keys().find(|given| spec.argument_names().all(|known| known != *given))
        {
            let guess = likely(given, spec.argument_names()).map(|near| format!("Did you mean {near}? "));
            let known = Vec::from_iter(spec.argument_names()).join(", ");
            let remedy =
                format!("{}It takes {}.", guess.unwrap_or_default(), if known.is_empty() { "none" } else { &known });
            return Err(invalid(format!("{tool} has no argument \"{}\". {remedy}", visible(cut(given, 60)))));
        }

        let mut instance = Value::Object(std::mem::take(arguments));
        if !schema.is_valid(&instance)
            && let Value::Object(fields) = &mut instance
        {
            let required = spec.input_schema.get("required").and_then(Value::as_array);
            fields
                .retain(|name, value| !value.is_null() || required.is_some_and(|all| all.iter().any(|it| it == name)));
        }
        let fault = schema.validate(&instance).err().map(|error| {
            let path = error.instance_path().as_str().trim_start_matches('/');
            let subject = if path.is_empty() { "the arguments".to_owned() } else { cut(path, 100).to_owned() };
            format!("{tool}: {}.", visible(cut(&error.masked_with(subject).to_string(), 500)))
        });
        if let Value::Object(fields) = instance {
            *arguments = fields;
        }
        fault.map_or(Ok(()), |fault| Err(invalid(fault)))
    }
}

/// Whoever knows a tool by its alias spells its arguments in camelCase. Rules see the declared spelling.
fn respell(spec: &ToolSpec, arguments: &mut Arguments) {
    for known in spec.argument_names() {
        let given = arguments.keys().find(|given| fold_tool_name(given) == fold_tool_name(known)).cloned();
        if let Some(value) = given.filter(|_| !arguments.contains_key(known)).and_then(|it| arguments.shift_remove(&it))
        {
            arguments.insert(known.to_owned(), value);
        }
    }
}

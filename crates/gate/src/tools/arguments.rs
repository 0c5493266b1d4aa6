//! Checks a call's arguments against its tool's schema. No message repeats a value, which may be a password.

use std::{collections::HashSet, mem, sync::OnceLock};

use guichet_core::{
    blocking,
    error::{ToolError, ToolResult},
    json::check_numbers,
    names::fold_tool_name,
    spec::{Arguments, ToolSpec},
    text::{cut, spelling::likely, visible},
};
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

const MAX_QUOTED_NAME_CHARS: usize = 60;
const MAX_QUOTED_PATH_CHARS: usize = 100;
const MAX_VIOLATION_CHARS: usize = 500;
const COSTLY_KEYWORDS: [&str; 4] = ["\"pattern", "\"$ref", "\"$dynamicRef", "\"$recursiveRef"];
/// Gemini CLI adds this to every schema to order its own calls, and then sends it as if it were the tool's.
const SCHEDULING_FLAG: &str = "wait_for_previous";

/// Says why a schema that the operator wrote cannot be used, if it cannot.
pub fn check_schema(schema: &Value) -> Result<(), String> {
    jsonschema::validator_for(schema).map(drop).map_err(|error| error.to_string())
}

pub(super) fn remove_scheduling_flag(spec: &ToolSpec, arguments: &mut Arguments) {
    if arguments.get(SCHEDULING_FLAG).is_some_and(Value::is_boolean)
        && spec.argument_names().all(|declared| declared != SCHEDULING_FLAG)
    {
        arguments.shift_remove(SCHEDULING_FLAG);
    }
}

/// The schema is compiled at the tool's first call, which keeps the server's start short.
#[derive(Default)]
pub(crate) struct ArgumentValidator(OnceLock<Option<CompiledSchema>>);

struct CompiledSchema {
    validator: Validator,
    /// An upstream's patterns and references can make even a small check long.
    may_take_long: bool,
}

impl ArgumentValidator {
    /// Checks the arguments. Models send null for an argument that they mean to leave out, so a null that does
    /// not fit is not checked. Our own tools do without it, and an upstream gets its arguments as they were sent.
    pub(crate) fn check(&self, spec: &ToolSpec, arguments: &mut Arguments) -> ToolResult<()> {
        for value in arguments.values() {
            check_numbers(value)?;
        }
        let compile = || blocking::run_if(spec.upstream.is_some(), || compile_schema(spec));
        let Some(schema) = self.0.get_or_init(compile) else {
            return Err(ToolError::invalid(format!("{} has a schema that cannot be used.", spec.name)));
        };
        if spec.policy.alias.is_some() {
            respell_names(spec, arguments);
        }
        check_names(spec, arguments)?;
        blocking::run_if(schema.may_take_long, || validate(spec, &schema.validator, arguments))
    }
}

fn validate(spec: &ToolSpec, schema: &Validator, arguments: &mut Arguments) -> ToolResult<()> {
    // The validator takes a `Value`, so the arguments are moved into one and back, and not copied.
    let mut instance = Value::Object(mem::take(arguments));
    let mut as_sent = None;
    let mut validated = Ok(());
    if !schema.is_valid(&instance) {
        if spec.upstream.is_some() {
            as_sent = Some(instance.clone());
        }
        drop_unfit_nulls(spec, schema, &mut instance);
        validated = schema.validate(&instance).map_err(|error| describe_violation(spec, &error));
    }
    if let Value::Object(fields) = as_sent.unwrap_or(instance) {
        *arguments = fields;
    }
    validated
}

/// The reason for a failure is not logged, because it quotes the schema, which may be an upstream's.
fn compile_schema(spec: &ToolSpec) -> Option<CompiledSchema> {
    let schema = Value::Object((*spec.input_schema).clone());
    check_numbers(&schema).ok()?;
    let text = schema.to_string();
    let may_take_long = spec.upstream.is_some() && COSTLY_KEYWORDS.iter().any(|keyword| text.contains(keyword));
    Some(CompiledSchema { validator: jsonschema::validator_for(&schema).ok()?, may_take_long })
}

/// Whoever knows a tool by its alias spells its arguments in camelCase. Rules see the declared spelling.
fn respell_names(spec: &ToolSpec, arguments: &mut Arguments) {
    for declared in spec.argument_names() {
        if !arguments.contains_key(declared)
            && let Some(given) = arguments.keys().find(|given| fold_tool_name(given) == fold_tool_name(declared))
            && let Some(value) = arguments.shift_remove(&given.clone())
        {
            arguments.insert(declared.to_owned(), value);
        }
    }
}

/// Refuses an argument that the schema does not allow, with a more helpful message than the validator's.
fn check_names(spec: &ToolSpec, arguments: &Arguments) -> ToolResult<()> {
    let takes_only_declared = spec.input_schema.get("additionalProperties") == Some(&Value::Bool(false))
        && !spec.input_schema.contains_key("patternProperties");
    if !takes_only_declared {
        return Ok(());
    }
    let Some(unknown) = arguments.keys().find(|given| spec.argument_names().all(|declared| declared != *given)) else {
        return Ok(());
    };
    let guess = likely(unknown, spec.argument_names()).map(|name| format!("Did you mean {name}? ")).unwrap_or_default();
    let declared = Vec::from_iter(spec.argument_names()).join(", ");
    let declared = if declared.is_empty() { "none" } else { &declared };
    let unknown = visible(cut(unknown, MAX_QUOTED_NAME_CHARS));
    Err(invalid_arguments(spec, format!("{} has no argument \"{unknown}\". {guess}It takes {declared}.", spec.name)))
}

fn drop_unfit_nulls(spec: &ToolSpec, schema: &Validator, instance: &mut Value) {
    let required = spec.input_schema.get("required").and_then(Value::as_array);
    let is_required = |name: &str| required.is_some_and(|names| names.iter().any(|required| required == name));
    let unfit_paths: HashSet<_> = schema.iter_errors(instance).map(|error| error.instance_path().to_string()).collect();
    let is_unfit = |name: &str| unfit_paths.contains(&format!("/{}", name.replace('~', "~0").replace('/', "~1")));
    if let Value::Object(arguments) = instance {
        arguments.retain(|name, value| !value.is_null() || is_required(name) || !is_unfit(name));
    }
}

fn describe_violation(spec: &ToolSpec, error: &ValidationError<'_>) -> ToolError {
    let path = error.instance_path().as_str().trim_start_matches('/');
    let subject = if path.is_empty() { "the arguments" } else { cut(path, MAX_QUOTED_PATH_CHARS) };
    let violation = error.masked_with(subject).to_string();
    invalid_arguments(spec, format!("{}: {}.", spec.name, visible(cut(&violation, MAX_VIOLATION_CHARS))))
}

/// A fault that is found with an upstream's schema quotes that schema, and so is fenced.
fn invalid_arguments(spec: &ToolSpec, fault: String) -> ToolError {
    match spec.upstream {
        Some(_) => ToolError::invalid(format!("The arguments do not fit {}.", spec.name)).with_detail(fault),
        None => ToolError::invalid(fault),
    }
}

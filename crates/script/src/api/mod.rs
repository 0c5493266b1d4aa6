//! Makes the functions of `g` from the tools' declarations, and maps their arguments and results.

pub(crate) mod declarations;
mod spelling;

use std::collections::HashSet;

use guichet_core::{
    error::{ToolError, ToolResult},
    spec::{Arguments, ToolSpec, Visibility, binding::Binding},
    text::{cut, visible},
};
use heck::ToLowerCamelCase;
use serde_json::{Map, Value};

use self::spelling::{properties, to_script_spelling, to_tool_spelling};

/// A tool's generic function, `g.server.toolName`, has this signature, since all its arguments are options.
const GENERIC_SIGNATURE: &str = "()";
const MAX_QUOTED_OPTION_CHARS: usize = 60;

/// One function of `g`.
pub(crate) struct ApiFunction<'a> {
    /// The name has a group and a member, as in `store.get`.
    pub(crate) name: String,
    pub(crate) spec: &'a ToolSpec,
    pub(crate) binding: Binding,
}

/// An argument of the tool that a script gives in the function's last object.
struct FunctionOption<'a> {
    argument: &'a str,
    script_name: String,
    schema: &'a Value,
}

/// Lists the functions that the tools declare, and then each tool's generic one. If two have the same name, the first
/// keeps it.
pub(crate) fn list_functions<'a>(specs: impl Iterator<Item = &'a ToolSpec> + Clone) -> Vec<ApiFunction<'a>> {
    let mut functions = Vec::new();
    for spec in specs.clone() {
        for binding in spec.policy.bindings {
            let name = binding.signature.split('(').next().unwrap_or_default().to_owned();
            functions.push(ApiFunction { name, spec, binding: *binding });
        }
    }
    for spec in specs {
        // An upstream's tools have only `g.tools.call`: their names may change, and their descriptions are not ours.
        if matches!(spec.policy.visibility, Visibility::Full | Visibility::Everyday) && spec.upstream.is_none() {
            let name = format!("{}.{}", spec.server.to_lower_camel_case(), spec.name.to_lower_camel_case());
            functions.push(ApiFunction { name, spec, binding: Binding::promise(GENERIC_SIGNATURE) });
        }
    }
    let mut names = HashSet::new();
    functions.retain(|function| names.insert(function.name.clone()));
    functions
}

impl ApiFunction<'_> {
    pub(crate) fn is_generic(&self) -> bool {
        self.binding.signature == GENERIC_SIGNATURE
    }

    /// Makes the tool's arguments from the values that a script called the function with.
    pub(crate) fn map_arguments(&self, values: Vec<Value>) -> ToolResult<Arguments> {
        let mut values = values.into_iter().peekable();
        let mut arguments = Map::new();
        for name in self.positional_arguments() {
            let schema = &self.spec.input_schema["properties"][name];
            // The options may stand in the place of a text that is left out.
            let is_options = |value: &Value| value.is_object() && schema["type"] == "string" && !self.is_required(name);
            if let Some(value) = values.next_if(|value| !is_options(value)) {
                arguments.insert(name.to_owned(), value);
            }
        }
        let options = match values.next() {
            None | Some(Value::Null) => Map::new(),
            Some(Value::Object(options)) => options,
            Some(_) => return Err(ToolError::invalid(format!("The options go in an object: {}.", self.usage()))),
        };
        for (key, value) in options {
            let known = self.options().find(|option| option.argument == key || option.script_name == key);
            let name = known.map_or(key, |option| option.argument.to_owned());
            let is_set = arguments.get(&name).is_some_and(|earlier| !earlier.is_null());
            if is_set || self.is_fixed(&name) {
                let name = visible(cut(&name, MAX_QUOTED_OPTION_CHARS));
                return Err(ToolError::invalid(format!("{name} is not an option of {}.", self.usage())));
            }
            arguments.insert(name, value);
        }
        if let Some([name, text]) = self.binding.fixed {
            arguments.insert(name.to_owned(), text.into());
        }
        Ok(to_tool_spelling(&self.spec.input_schema, arguments))
    }

    /// Makes what the function returns from the tool's value.
    pub(crate) fn map_result(&self, mut value: Value) -> Value {
        let Some(schema) = &self.spec.output_schema else { return value };
        match self.binding.gives {
            Some(field) => to_script_spelling(schema["properties"][field].as_object(), value[field].take()),
            None => to_script_spelling(Some(schema), value),
        }
    }

    /// Shows how the function is called, as in `await g.http.get(url, {headers?})`.
    pub(crate) fn usage(&self) -> String {
        let mut parameters = Vec::new();
        for name in self.positional_arguments() {
            parameters.push(name.to_lower_camel_case() + optional_mark(self.may_end_before(name)));
        }
        let describe =
            |option: FunctionOption<'_>| option.script_name + optional_mark(!self.is_required(option.argument));
        let options = Vec::from_iter(self.options().map(describe));
        if !options.is_empty() {
            parameters.push(format!("{{{}}}", options.join(", ")));
        }
        let prefix = if self.binding.is_direct { "" } else { "await " };
        format!("{prefix}g.{}({})", self.name, parameters.join(", "))
    }

    fn positional_arguments(&self) -> impl Iterator<Item = &str> {
        let names = self.binding.signature.trim_end_matches(')').rsplit('(').next().unwrap_or_default();
        names.split(", ").filter(|name| !name.is_empty())
    }

    /// Gives the tool's arguments that are neither positional nor fixed.
    fn options(&self) -> impl Iterator<Item = FunctionOption<'_>> {
        properties(&self.spec.input_schema).filter_map(|(argument, schema)| {
            if self.is_fixed(argument) || self.positional_arguments().any(|positional| positional == argument) {
                return None;
            }
            let script_name = match self.binding.renamed {
                Some([renamed, option]) if renamed == argument => option.to_owned(),
                _ => argument.to_lower_camel_case(),
            };
            Some(FunctionOption { argument, script_name, schema })
        })
    }

    fn is_fixed(&self, argument: &str) -> bool {
        self.binding.fixed.is_some_and(|[fixed, _]| fixed == argument)
    }

    fn is_required(&self, argument: &str) -> bool {
        spelling::is_required(&self.spec.input_schema, argument)
    }

    /// Whether a call may leave out a positional argument, and all that follow it.
    fn may_end_before(&self, argument: &str) -> bool {
        let rest = self.positional_arguments().skip_while(|positional| *positional != argument);
        !rest.chain(self.options().map(|option| option.argument)).any(|name| self.is_required(name))
    }
}

fn optional_mark(is_optional: bool) -> &'static str {
    if is_optional { "?" } else { "" }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use guichet_core::spec::ToolPolicy;
    use serde_json::json;

    use super::*;

    const BINDING: Binding = Binding::direct("rows.find(table, prefix)").fixed("order", "newest").gives("first_row");

    fn find_rows() -> ToolSpec {
        let schema = |value: Value| Arc::new(value.as_object().unwrap().clone());
        let input = json!({
            "properties": {
                "table": {"type": "string"},
                "prefix": {"type": "string"},
                "order": {"type": "string"},
                "max_rows": {"type": "integer"},
            },
            "required": ["table"],
        });
        let output = json!({"properties": {"first_row": {"properties": {"row_id": {}, "user_data": {}}}}});
        ToolSpec {
            name: "find_rows".to_owned(),
            server: "data".to_owned(),
            description: String::new(),
            input_schema: schema(input),
            output_schema: Some(schema(output)),
            policy: ToolPolicy::READS.bound(&[BINDING]),
            upstream: None,
        }
    }

    fn map_arguments(values: Value) -> Result<Value, String> {
        let spec = find_rows();
        let arguments = list_functions([&spec].into_iter())[0].map_arguments(values.as_array().unwrap().clone());
        arguments.map(Value::Object).map_err(|error| error.message)
    }

    #[test]
    fn a_tool_has_its_declared_function_and_a_generic_one() {
        let spec = find_rows();
        assert_eq!(
            Vec::from_iter(list_functions([&spec].into_iter()).iter().map(ApiFunction::usage)),
            ["g.rows.find(table, prefix?, {maxRows?})", "await g.data.findRows({table, prefix?, order?, maxRows?})"]
        );
    }

    #[test]
    fn options_may_stand_in_the_place_of_an_optional_text() {
        let expected = json!({"table": "t", "max_rows": 5, "order": "newest"});
        assert_eq!(map_arguments(json!(["t", {"maxRows": 5}])), Ok(expected));
    }

    #[test]
    fn an_undefined_argument_is_left_out() {
        assert_eq!(map_arguments(json!(["t", null])), Ok(json!({"table": "t", "order": "newest"})));
    }

    #[test]
    fn numbers_and_text_are_converted_as_the_schema_asks() {
        let expected = json!({"table": "7", "max_rows": 5, "order": "newest"});
        assert_eq!(map_arguments(json!([7, {"maxRows": "5"}])), Ok(expected));
    }

    #[test]
    fn an_option_cannot_replace_a_fixed_or_a_positional_argument() {
        for name in ["order", "table"] {
            let refusal = format!("{name} is not an option of g.rows.find(table, prefix?, {{maxRows?}}).");
            assert_eq!(map_arguments(json!(["t", {name: "other"}])), Err(refusal));
        }
    }

    #[test]
    fn only_the_declared_fields_of_a_result_are_respelled() {
        let spec = find_rows();
        let value = json!({"first_row": {"row_id": 1, "user_data": {"first_name": "Ada"}}});
        let result = list_functions([&spec].into_iter())[0].map_result(value);
        assert_eq!(result, json!({"rowId": 1, "userData": {"first_name": "Ada"}}));
    }
}

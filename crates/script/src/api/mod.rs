//! The functions of `g`, made from the tools' declarations.

pub(crate) mod declarations;
pub(crate) mod manual;
mod spelling;

use guichet_core::{
    error::{ToolError, ToolResult},
    spec::{Arguments, ToolSpec, Visibility, binding::Binding},
    text::{cut, visible},
};
use heck::ToLowerCamelCase;
use serde_json::{Map, Value};

use self::spelling::{for_script, for_tool, properties};

pub(crate) struct Function<'a> {
    /// Such as `store.get`.
    pub(crate) name: String,
    pub(crate) spec: &'a ToolSpec,
    pub(crate) binding: Binding,
}

/// Each tool's own spellings, then `server.toolName` for each. Of two with one name, the first keeps it.
pub(crate) fn functions<'a>(specs: impl Iterator<Item = &'a ToolSpec> + Clone) -> Vec<Function<'a>> {
    let own = specs.clone().flat_map(|spec| {
        let name = |binding: &Binding| binding.signature.split('(').next().unwrap_or_default().to_owned();
        spec.policy.bindings.iter().map(move |binding| Function { name: name(binding), spec, binding: *binding })
    });
    // An upstream's are reached through `g.tools.call`: their names may change, and their descriptions are not ours.
    let listed = specs.filter(|spec| {
        matches!(spec.policy.visibility, Visibility::Full | Visibility::Everyday) && spec.foreign.is_none()
    });
    let plain = listed.map(|spec| {
        let name = format!("{}.{}", spec.server.to_lower_camel_case(), spec.name.to_lower_camel_case());
        Function { name, spec, binding: Binding::promise("()") }
    });
    let mut taken = std::collections::HashSet::new();
    own.chain(plain).filter(|function| taken.insert(function.name.clone())).collect()
}

impl Function<'_> {
    /// The arguments that it takes by their place.
    fn positional(&self) -> impl Iterator<Item = &str> {
        let names = self.binding.signature.trim_end_matches(')').rsplit('(').next().unwrap_or_default();
        names.split(", ").filter(|name| !name.is_empty())
    }

    /// The tool's other arguments, each with its name as an option and its schema.
    fn options(&self) -> impl Iterator<Item = (&str, String, &Value)> {
        let is_taken =
            |name: &str| self.positional().chain(self.binding.fixed.map(|[name, _]| name)).any(|it| it == name);
        properties(&self.spec.input_schema).filter(move |(name, _)| !is_taken(name)).map(|(name, schema)| {
            let renamed = self.binding.renamed.filter(|[argument, _]| argument == name);
            (name.as_str(), renamed.map_or_else(|| name.to_lower_camel_case(), |[_, option]| option.to_owned()), schema)
        })
    }

    /// The tool's arguments for what a script gave.
    pub(crate) fn arguments(&self, given: Vec<Value>) -> ToolResult<Arguments> {
        let mut given = given.into_iter().peekable();
        let mut arguments = Map::new();
        for name in self.positional() {
            let schema = &self.spec.input_schema["properties"][name];
            // The options may stand in the place of a text that is left out.
            let is_options = |value: &Value| value.is_object() && schema["type"] == "string" && !self.is_required(name);
            arguments.extend(given.next_if(|value| !is_options(value)).map(|value| (name.to_owned(), value)));
        }
        let options = match given.next() {
            None | Some(Value::Null) => Map::new(),
            Some(Value::Object(options)) => options,
            Some(_) => return Err(ToolError::invalid(format!("The options go in an object: {}.", self.usage()))),
        };
        for (option, value) in options {
            let known = self.options().find(|(name, spelled, _)| *name == option || *spelled == option);
            let name = known.map_or(option, |(name, ..)| name.to_owned());
            if arguments.get(&name).is_some_and(|first| !first.is_null())
                || self.binding.fixed.is_some_and(|[it, _]| it == name)
            {
                return Err(ToolError::invalid(format!(
                    "{} is not an option of {}.",
                    visible(cut(&name, 60)),
                    self.usage()
                )));
            }
            arguments.insert(name, value);
        }
        arguments.extend(self.binding.fixed.map(|[name, text]| (name.to_owned(), text.into())));
        Ok(for_tool(&self.spec.input_schema, arguments))
    }

    /// What a script is given of the tool's value.
    pub(crate) fn result(&self, mut value: Value) -> Value {
        let Some(schema) = &self.spec.output_schema else { return value };
        match self.binding.gives {
            Some(field) => for_script(schema["properties"][field].as_object(), value[field].take()),
            None => for_script(Some(schema), value),
        }
    }

    fn is_required(&self, name: &str) -> bool {
        spelling::is_required(&self.spec.input_schema, name)
    }

    /// Whether a call may leave out a positional argument, and all that follow it.
    fn may_end_before(&self, name: &str) -> bool {
        let rest = self.positional().skip_while(|it| *it != name);
        !rest.chain(self.options().map(|(name, ..)| name)).any(|name| self.is_required(name))
    }

    /// Such as `await g.http.get(url, {headers?})`.
    fn usage(&self) -> String {
        let mark = |name| if self.is_required(name) { "" } else { "?" };
        let options = Vec::from_iter(self.options().map(|(name, option, _)| option + mark(name)));
        let options = (!options.is_empty()).then(|| format!("{{{}}}", options.join(", ")));
        let all = self
            .positional()
            .map(|name| name.to_lower_camel_case() + if self.may_end_before(name) { "?" } else { "" })
            .chain(options);
        format!(
            "{}g.{}({})",
            if self.binding.is_direct { "" } else { "await " },
            self.name,
            Vec::from_iter(all).join(", ")
        )
    }
}

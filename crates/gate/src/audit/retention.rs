//! Says how much an audit row keeps of a call's arguments and saved scripts.

use guichet_core::{
    spec::ToolSpec,
    text::shorten::{fits, shorten},
};
use guichet_store::audit::MAX_ARGUMENT_CHARS;
use serde_json::{Map, Value};

/// This much is kept of a call that neither ran nor was shown. It costs an agent nothing, and must not fill the disk.
pub(super) const MAX_REFUSED_CHARS: usize = 64_000;

/// How much a row's details keep, beyond the short form in its `arguments`.
#[derive(Clone, Copy)]
pub(super) enum Retention {
    Whole,
    Shortened,
    /// This row of an identical request has them whole.
    InRow(i64),
    Nothing,
}

pub(super) struct RetainedArguments {
    /// The form that fits the row's `arguments`.
    pub(super) short: Value,
    /// The form that the row's details keep, if the arguments had to be shortened.
    pub(super) long: Option<Value>,
}

impl Retention {
    pub(super) fn retain_arguments(self, spec: Option<&ToolSpec>, arguments: Value) -> RetainedArguments {
        if fits(&arguments, MAX_ARGUMENT_CHARS) {
            return RetainedArguments { short: arguments, long: None };
        }
        let short = shorten(&put_declared_first(spec, &arguments), MAX_ARGUMENT_CHARS);
        RetainedArguments { short, long: self.retain(arguments) }
    }

    pub(super) fn retain_scripts(self, scripts: Value) -> Option<Value> {
        if scripts.as_object().is_none_or(Map::is_empty) {
            return None;
        }
        self.retain(scripts)
    }

    fn retain(self, value: Value) -> Option<Value> {
        match self {
            Self::Whole => Some(value),
            Self::Shortened => Some(shorten(&value, MAX_REFUSED_CHARS)),
            Self::InRow(_) | Self::Nothing => None,
        }
    }
}

/// The last arguments are left out if there are too many, and made-up ones must not push out the real ones.
fn put_declared_first(spec: Option<&ToolSpec>, arguments: &Value) -> Value {
    let is_declared = |name: &str| spec.is_some_and(|spec| spec.argument_names().any(|declared| declared == name));
    let fields = arguments.as_object().into_iter().flatten();
    let (declared, others): (Vec<_>, Vec<_>) = fields.partition(|(name, _)| is_declared(name));
    declared.into_iter().chain(others).map(|(name, value)| (name.clone(), value.clone())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn arguments_that_fit_the_row_are_not_kept_twice() {
        let retained = Retention::Whole.retain_arguments(None, json!({"text": "a"}));
        assert_eq!(retained.short, json!({"text": "a"}));
        assert_eq!(retained.long, None);
    }

    #[test]
    fn long_arguments_are_kept_whole_unless_another_row_has_them() {
        let arguments = json!({"text": "a".repeat(2 * MAX_ARGUMENT_CHARS)});
        assert_eq!(Retention::Whole.retain_arguments(None, arguments.clone()).long, Some(arguments.clone()));
        assert_eq!(Retention::InRow(1).retain_arguments(None, arguments).long, None);
    }
}

//! A tool that the operator has declared in `tools.json`.

use std::path::PathBuf;

use crate::{
    secret::template::Template,
    spec::{Arguments, Audience, ToolPolicy, ToolSpec},
};

pub const SERVER: &str = "custom";

#[derive(Debug)]
pub struct CustomTool {
    pub spec: ToolSpec,
    pub work: Work,
    pub headers: Vec<(String, Template)>,
}

#[derive(Debug)]
pub enum Work {
    Request {
        method: String,
        endpoint: Template,
    },
    /// The file is read at each call.
    Script(PathBuf),
}

impl CustomTool {
    /// With the `default` of each parameter that was left out.
    pub fn completed(&self, arguments: &Arguments) -> Arguments {
        let default =
            |name: &str| Some((name.to_owned(), self.spec.input_schema["properties"][name].get("default")?.clone()));
        let left_out = self.spec.argument_names().filter(|name| !arguments.contains_key(*name));
        arguments.clone().into_iter().chain(left_out.filter_map(default)).collect()
    }
}

impl Work {
    pub fn policy(&self) -> ToolPolicy {
        match self {
            Self::Request { .. } => ToolPolicy::ACTS,
            Self::Script(_) => ToolPolicy::ACTS.audience(Audience::NotThePublic).runs_code().own_time(),
        }
    }
}

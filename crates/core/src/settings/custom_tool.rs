//! Defines a tool that the operator has declared in `tools.json`.

use std::path::PathBuf;

use crate::{
    secret::template::Template,
    spec::{Arguments, Audience, ToolPolicy, ToolSpec},
};

pub const SERVER: &str = "custom";

#[derive(Debug)]
pub struct CustomTool {
    pub spec: ToolSpec,
    pub work: CustomToolAction,
    pub headers: Vec<(String, Template)>,
}

/// Says what a call to the tool does.
#[derive(Debug)]
pub enum CustomToolAction {
    Request {
        method: String,
        endpoint: Template,
    },
    /// The script's file is read anew at each call.
    Script(PathBuf),
}

impl CustomTool {
    /// Adds the `default` of each parameter that the caller left out.
    pub fn with_defaults(&self, arguments: &Arguments) -> Arguments {
        let mut completed = arguments.clone();
        for name in self.spec.argument_names().filter(|name| !arguments.contains_key(*name)) {
            if let Some(default) = self.spec.input_schema["properties"][name].get("default") {
                completed.insert(name.to_owned(), default.clone());
            }
        }
        completed
    }
}

impl CustomToolAction {
    pub fn policy(&self) -> ToolPolicy {
        match self {
            Self::Request { .. } => ToolPolicy::ACTS,
            Self::Script(_) => ToolPolicy::ACTS.audience(Audience::NotThePublic).runs_code().own_time(),
        }
    }
}

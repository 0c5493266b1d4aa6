//! The tool `script_api`.

use std::sync::Arc;

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::grant::access,
    spec::ToolPolicy,
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::READS;
use crate::{
    api::{
        ApiFunction,
        declarations::{declare_group, group_functions},
        list_functions,
    },
    service::ScriptService,
};

/// Describes the g.* functions that scripts call. Read it before you write a script.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ScriptApi {
    /// Such as store or dom, for that group's TypeScript declarations.
    group: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Manual {
    text: String,
}

impl Reply for Manual {
    fn text(&self) -> String {
        self.text.clone()
    }
}

impl Builtin<Arc<ScriptService>> for ScriptApi {
    const NAME: &str = "script_api";
    const POLICY: ToolPolicy = READS.trusted().everyday();
    type Reply = Manual;

    async fn run(self, _: &Arc<ScriptService>, call: &Call) -> ToolResult<Manual> {
        let project = call.conversation.project();
        let tools = call.invoker.tools(call.project_name());
        let who = call.conversation.key.principal();
        let specs = tools.iter().map(|tool| tool.spec());
        let functions = list_functions(specs.filter(|spec| access(&project.settings, who, spec).is_some()));
        let text = match self.group.as_deref().unwrap_or_default().trim_start_matches("g.") {
            "" => describe_all(&functions),
            group => describe_group(&functions, group)?,
        };
        Ok(Manual { text })
    }
}

fn describe_all(functions: &[ApiFunction<'_>]) -> String {
    let mut text = include_str!("script_api.md").to_owned();
    for function in functions.iter().filter(|function| !function.is_generic()) {
        text += &function.usage();
        text.push('\n');
    }
    text
}

fn describe_group(functions: &[ApiFunction<'_>], name: &str) -> ToolResult<String> {
    let groups = group_functions(functions);
    let Some(members) = groups.get(name) else {
        let names = Vec::from_iter(groups.into_keys());
        return Err(ToolError::invalid(format!("group is one of {}.", names.join(", "))));
    };
    Ok(declare_group(name, members))
}

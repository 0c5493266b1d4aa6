//! `script_api`.

use std::sync::Arc;

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::grant::access,
    spec::ToolPolicy,
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    declarations::{by_group, declare},
    functions,
};
use crate::{READS, Scripts};

/// Describes the g.* functions that scripts call. Read it before you write a script.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ScriptApi {
    /// Such as store or dom, for that group's TypeScript declarations.
    group: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Manual {
    text: String,
}

impl Reply for Manual {
    fn text(&self) -> String {
        self.text.clone()
    }
}

impl Builtin<Arc<Scripts>> for ScriptApi {
    const NAME: &str = "script_api";
    const POLICY: ToolPolicy = READS.trusted().everyday();
    type Reply = Manual;

    async fn run(self, _: &Arc<Scripts>, call: &Call) -> ToolResult<Manual> {
        let project = call.conversation.project();
        let tools = call.invoker.tools(call.project_name());
        let specs = tools.iter().map(|tool| tool.spec());
        let functions =
            functions(specs.filter(|spec| access(&project.settings, call.conversation.key.who(), spec).is_some()));
        let Some(name) =
            self.group.as_deref().map(|name| name.trim_start_matches("g.")).filter(|name| !name.is_empty())
        else {
            let own = functions.iter().filter(|function| function.binding.signature != "()");
            return Ok(Manual {
                text: own.fold(include_str!("manual.md").to_owned(), |text, it| text + &it.usage() + "\n"),
            });
        };
        let groups = by_group(&functions);
        let unknown =
            || ToolError::invalid(format!("group is one of {}.", Vec::from_iter(groups.keys().copied()).join(", ")));
        let (members, types) = declare([(name, groups.get(name).ok_or_else(unknown)?.clone())]);
        Ok(Manual { text: members + &types })
    }
}

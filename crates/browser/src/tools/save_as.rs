//! Puts a file that a tool has made in the workspace.

use guichet_core::{
    error::ToolResult,
    path::WorkspacePath,
    tool::{builtin::given, output::Saved},
};
use guichet_store::workspace::IfExists;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::state::context::Context;

#[derive(Deserialize, JsonSchema)]
pub(super) struct SaveAs {
    /// Where to save it, in work/ or outputs/, in place of any file there. Default: a new name in outputs/.
    path: Option<String>,
}

impl SaveAs {
    pub(super) fn path(&self) -> ToolResult<Option<WorkspacePath>> {
        given(&self.path).map(WorkspacePath::writable).transpose()
    }

    pub(super) async fn save(&self, context: &Context, name: &str, bytes: Vec<u8>) -> ToolResult<Saved> {
        let (path, if_exists) = match self.path()? {
            Some(path) => (path, IfExists::Replace),
            None => (WorkspacePath::output(name), IfExists::Number),
        };
        context
            .workspaces
            .of(&context.conversation)
            .with(move |workspace| workspace.write(&path, &bytes, if_exists))
            .await
    }
}

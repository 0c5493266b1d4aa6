//! The tool `delete_file`.

use guichet_core::{
    error::ToolResult,
    path::WorkspacePath,
    spec::ToolPolicy,
    tool::{builtin::Builtin, call::Call, output::Done},
};
use guichet_store::workspace::{Workspace, Workspaces};
use schemars::JsonSchema;
use serde::Deserialize;

use super::WRITES;

/// Deletes a file, or an empty folder, in work/ or outputs/.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DeleteFile {
    /// Such as work/notes.txt.
    path: String,
}

impl Builtin<Workspaces> for DeleteFile {
    const NAME: &str = "delete_file";
    const POLICY: ToolPolicy = WRITES;
    type Reply = Done;

    async fn run(self, workspaces: &Workspaces, call: &Call) -> ToolResult<Done> {
        let path = WorkspacePath::writable(&self.path)?;
        let delete = move |workspace: &Workspace| {
            workspace.delete(&path)?;
            Ok(Done::new(format!("Deleted {path}.")))
        };
        workspaces.of(&call.conversation).with(delete).await
    }
}

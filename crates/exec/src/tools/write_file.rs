//! The tool `write_file`.

use guichet_core::{
    error::{ToolError, ToolResult},
    path::WorkspacePath,
    spec::{ToolPolicy, binding::Binding},
    tool::{builtin::Builtin, call::Call, output::Saved},
};
use guichet_store::workspace::{IfExists, Workspace, Workspaces};
use schemars::JsonSchema;
use serde::Deserialize;

use super::WRITES;

/// Writes a text file in work/ or outputs/.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WriteFile {
    /// Such as outputs/summary.md.
    path: String,
    /// The whole text.
    content: String,
    /// Whether it may replace a file. Default: true.
    overwrite: Option<bool>,
    /// Whether it may make folders. Default: true.
    create_directories: Option<bool>,
}

impl Builtin<Workspaces> for WriteFile {
    const NAME: &str = "write_file";
    const POLICY: ToolPolicy = WRITES.everyday().bound(&[Binding::direct("workspace.writeFile(path, content)")]);
    type Reply = Saved;

    async fn run(self, workspaces: &Workspaces, call: &Call) -> ToolResult<Saved> {
        let path = WorkspacePath::writable(&self.path)?;
        let write = move |workspace: &Workspace| {
            if self.create_directories == Some(false) && workspace.entry(&path.parent())?.is_none() {
                return Err(ToolError::failed(format!("The folder {} does not exist.", path.parent())));
            }
            let if_exists = if self.overwrite == Some(false) { IfExists::Refuse } else { IfExists::Replace };
            workspace.write(&path, self.content.as_bytes(), if_exists)
        };
        workspaces.of(&call.conversation).with(write).await
    }
}

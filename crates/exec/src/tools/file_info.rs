//! The tool `file_info`.

use guichet_core::{
    error::ToolResult,
    spec::{ToolPolicy, binding::Binding},
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use guichet_store::workspace::Workspaces;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{READS, list_files::FileEntry};

/// Gives the size of a file in the workspace, or null if there is nothing at that path.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FileInfo {
    /// Such as outputs/report.csv.
    path: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FileInfoReply {
    entry: Option<FileEntry>,
}

impl Reply for FileInfoReply {}

impl Builtin<Workspaces> for FileInfo {
    const NAME: &str = "file_info";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("workspace.getEntry(path)").gives("entry")]);
    type Reply = FileInfoReply;

    async fn run(self, workspaces: &Workspaces, call: &Call) -> ToolResult<FileInfoReply> {
        let path = self.path.parse()?;
        let entry = workspaces.of(&call.conversation).with(move |workspace| workspace.entry(&path)).await?;
        Ok(FileInfoReply { entry: entry.map(FileEntry::from) })
    }
}

//! The tool `list_files`.

use guichet_core::{
    error::ToolResult,
    spec::{ToolPolicy, binding::Binding},
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use guichet_store::workspace::{WorkspaceEntry, Workspaces};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{READS, parse_folder};

/// Lists this conversation's files. uploads/ holds what you were given, work/ is for you, and outputs/ is for the user.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ListFiles {
    /// A folder, such as outputs. Default: everything.
    path: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FileList {
    files: Vec<FileEntry>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FileEntry {
    path: String,
    name: String,
    /// Null for a folder.
    bytes: Option<u64>,
}

impl From<WorkspaceEntry> for FileEntry {
    fn from(WorkspaceEntry { path, bytes }: WorkspaceEntry) -> Self {
        Self { path: path.to_string(), name: path.name().to_owned(), bytes }
    }
}

impl Reply for FileList {
    fn text(&self) -> String {
        let lines = self.files.iter().map(|FileEntry { path, bytes, .. }| match bytes {
            Some(bytes) => format!("{path} ({bytes} bytes)"),
            None => format!("{path}/"),
        });
        Self::lines_or(lines, "There is no file.")
    }
}

impl Builtin<Workspaces> for ListFiles {
    const NAME: &str = "list_files";
    const POLICY: ToolPolicy = READS.everyday().bound(&[Binding::direct("workspace.list(path)").gives("files")]);
    type Reply = FileList;

    async fn run(self, workspaces: &Workspaces, call: &Call) -> ToolResult<FileList> {
        let path = parse_folder(self.path.as_deref())?;
        let entries = workspaces.of(&call.conversation).with(move |workspace| workspace.list(path.as_ref())).await?;
        Ok(FileList { files: entries.into_iter().map(FileEntry::from).collect() })
    }
}

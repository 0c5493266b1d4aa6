//! `write_file`, `edit_file` and `delete_file`.

use guichet_core::{
    error::{ToolError, ToolResult},
    path::WorkspacePath,
    spec::{ToolPolicy, binding::Binding},
    tool::{
        builtin::Builtin,
        call::Call,
        output::{Done, Saved},
    },
};
use guichet_store::workspace::{IfExists, Workspace, Workspaces};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{WRITES, reading::bytes_of};

const MAX_EDIT_BYTES: usize = 64 << 20;

/// Writes a text file in work/ or outputs/.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct WriteFile {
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

/// Replaces a piece of text in a file in work/ or outputs/. The rest of the file stays as it is.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct EditFile {
    /// Such as work/notes.txt.
    path: String,
    /// The exact text to replace. It must occur once, unless all is set.
    #[schemars(length(min = 1))]
    old_text: String,
    /// What takes its place.
    new_text: String,
    /// Whether to replace every occurrence.
    all: Option<bool>,
}

impl Builtin<Workspaces> for EditFile {
    const NAME: &str = "edit_file";
    const POLICY: ToolPolicy = WRITES;
    type Reply = Saved;

    async fn run(self, workspaces: &Workspaces, call: &Call) -> ToolResult<Saved> {
        let path = WorkspacePath::writable(&self.path)?;
        let secrets = call.secrets.clone();
        let edit = move |workspace: &Workspace| {
            let _turn = workspace.take_turn("edit")?;
            let text = String::from_utf8(bytes_of(workspace, &path)?);
            let text =
                text.map_err(|_| ToolError::failed(format!("{path} is not in UTF-8, and an edit would damage it.")))?;
            // An edit within a secret would keep the rest of it from being masked.
            if secrets.redactions.finds(&text) {
                return Err(ToolError::failed(format!("{path} holds a secret, so it cannot be edited.")));
            }
            workspace.write(&path, self.apply(&text)?.as_bytes(), IfExists::Replace)
        };
        workspaces.of(&call.conversation).with(edit).await
    }
}

impl EditFile {
    fn apply(&self, text: &str) -> ToolResult<String> {
        // A model writes line feeds, whatever the file has.
        let is_windows = text.contains("\r\n") && !(self.old_text.contains('\n') && text.contains(&self.old_text));
        let [old, new] = [&self.old_text, &self.new_text]
            .map(|part| if is_windows { part.replace("\r\n", "\n").replace('\n', "\r\n") } else { part.clone() });
        match text.matches(&old).count() {
            0 => Err(ToolError::failed("old_text is not in the file. Call read_file, and copy it exactly.")),
            count @ 2.. if self.all != Some(true) => Err(ToolError::failed(format!(
                "old_text occurs {count} times. Give more of the text around it, or set all."
            ))),
            count if count.saturating_mul(new.len()) > MAX_EDIT_BYTES => {
                Err(ToolError::failed(format!("The edit would put in more than {} MiB.", MAX_EDIT_BYTES >> 20)))
            }
            _ => Ok(text.replace(&old, &new)),
        }
    }
}

/// Deletes a file, or an empty folder, in work/ or outputs/.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct DeleteFile {
    /// Such as work/notes.txt.
    path: String,
}

impl Builtin<Workspaces> for DeleteFile {
    const NAME: &str = "delete_file";
    const POLICY: ToolPolicy = WRITES;
    type Reply = Done;

    async fn run(self, workspaces: &Workspaces, call: &Call) -> ToolResult<Done> {
        let path = WorkspacePath::writable(&self.path)?;
        let delete =
            move |workspace: &Workspace| workspace.delete(&path).map(|()| Done::new(format!("Deleted {path}.")));
        workspaces.of(&call.conversation).with(delete).await
    }
}

//! The tool `edit_file`.

use guichet_core::{
    error::{ToolError, ToolResult},
    path::WorkspacePath,
    spec::ToolPolicy,
    tool::{builtin::Builtin, call::Call, output::Saved},
};
use guichet_store::workspace::{IfExists, Workspace, Workspaces};
use schemars::JsonSchema;
use serde::Deserialize;

use super::WRITES;
use crate::text_file;

const MAX_EDIT_BYTES: usize = 64 << 20;

/// Replaces a piece of text in a file in work/ or outputs/. The rest of the file stays as it is.
#[derive(Deserialize, JsonSchema)]
pub(super) struct EditFile {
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
            let _turn = workspace.lock("edit")?;
            let bytes = text_file::read_bytes(workspace, &path)?;
            let text = String::from_utf8(bytes)
                .map_err(|_| ToolError::failed(format!("{path} is not in UTF-8, and an edit would damage it.")))?;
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
        let needs_crlf = text.contains("\r\n") && !(self.old_text.contains('\n') && text.contains(&self.old_text));
        let match_line_ends =
            |part: &str| if needs_crlf { part.replace("\r\n", "\n").replace('\n', "\r\n") } else { part.to_owned() };
        let old = match_line_ends(&self.old_text);
        let new = match_line_ends(&self.new_text);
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

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(text: &str, old_text: &str, new_text: &str, all: Option<bool>) -> Result<String, String> {
        let tool = EditFile { path: String::new(), old_text: old_text.to_owned(), new_text: new_text.to_owned(), all };
        tool.apply(text).map_err(|error| error.message)
    }

    #[test]
    fn a_file_with_windows_line_ends_keeps_them() {
        assert_eq!(edit("a\r\nb\r\n", "a\nb", "a\nx\nb", None).unwrap(), "a\r\nx\r\nb\r\n");
    }

    #[test]
    fn a_text_that_occurs_twice_is_replaced_only_with_all() {
        let refusal = "old_text occurs 2 times. Give more of the text around it, or set all.";
        assert_eq!(edit("a a", "a", "b", None).unwrap_err(), refusal);
        assert_eq!(edit("a a", "a", "b", Some(true)).unwrap(), "b b");
    }
}

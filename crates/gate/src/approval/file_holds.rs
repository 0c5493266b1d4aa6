//! Keeps other calls from replacing the files that an approved call names, for as long as that call runs.

use std::sync::Arc;

use guichet_core::{
    conversation::Conversation,
    error::{Refusal, ToolError, ToolResult},
    path::WorkspacePath,
    settings::custom_tool,
    spec::{Arguments, ToolSpec},
    tool::call::Call,
};
use guichet_store::workspace::changed_since_approval;
use parking_lot::Mutex;

use super::named_files::NamedFiles;

#[derive(Default)]
pub(crate) struct FileHolds(Mutex<Vec<Arc<HeldFiles>>>);

/// The hold lasts until this is dropped.
pub(crate) struct FileHold<'a> {
    holds: &'a FileHolds,
    held: Arc<HeldFiles>,
}

struct HeldFiles {
    conversation: Arc<Conversation>,
    purpose: HoldPurpose,
}

enum HoldPurpose {
    Approved { files: NamedFiles, is_script: bool },
    Writing { path: WorkspacePath, is_nested: bool },
}

impl FileHolds {
    pub(crate) fn hold_approved(
        &self,
        call: &Call,
        spec: &ToolSpec,
        arguments: &Arguments,
    ) -> ToolResult<Option<FileHold<'_>>> {
        let Some(files) = NamedFiles::find(spec, arguments, &call.scripts) else { return Ok(None) };
        let is_script = ["script", custom_tool::SERVER].contains(&spec.server.as_str());
        match self.try_hold(call, HoldPurpose::Approved { files, is_script }) {
            Ok(hold) => Ok(Some(hold)),
            Err(path) => Err(changed_since_approval(&path)),
        }
    }

    pub(crate) fn hold_for_writing(&self, call: &Call, arguments: &Arguments) -> ToolResult<Option<FileHold<'_>>> {
        // A call without a valid path writes nothing, because its tool refuses it.
        let Some(path) = arguments.get("path").and_then(|path| path.as_str()?.parse().ok()) else { return Ok(None) };
        match self.try_hold(call, HoldPurpose::Writing { path, is_nested: call.is_nested() }) {
            Ok(hold) => Ok(Some(hold)),
            Err(path) => {
                let message = format!(
                    "{path} is named by a running call that the operator approved, so it cannot be changed until \
                     that ends."
                );
                Err(ToolError::refused(Refusal::InUse, message))
            }
        }
    }

    /// Fails with the path that another call of the conversation holds.
    fn try_hold(&self, call: &Call, purpose: HoldPurpose) -> Result<FileHold<'_>, WorkspacePath> {
        let mut holds = self.0.lock();
        let mut others = holds.iter().filter(|other| other.conversation.key == call.conversation.key);
        if let Some(path) = others.find_map(|other| purpose.find_conflict(&other.purpose)) {
            return Err(path.clone());
        }
        let held = Arc::new(HeldFiles { conversation: call.conversation.clone(), purpose });
        holds.push(held.clone());
        Ok(FileHold { holds: self, held })
    }
}

impl Drop for FileHold<'_> {
    fn drop(&mut self) {
        self.holds.0.lock().retain(|other| !Arc::ptr_eq(other, &self.held));
    }
}

impl HoldPurpose {
    /// Returns the path over which the two conflict, if they do.
    fn find_conflict<'a>(&'a self, other: &'a Self) -> Option<&'a WorkspacePath> {
        match (self, other) {
            // A script must be able to write the files that it names, and it does so by nested calls.
            (Self::Approved { is_script: true, .. }, Self::Writing { is_nested: true, .. }) => None,
            (Self::Approved { files, .. }, Self::Writing { path, .. }) if files.contains(path) => Some(path),
            (Self::Writing { .. }, Self::Approved { .. }) => other.find_conflict(self),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> WorkspacePath {
        text.parse().unwrap()
    }

    fn approved(is_script: bool) -> HoldPurpose {
        HoldPurpose::Approved { files: NamedFiles::Paths([path("outputs/a.txt")].into()), is_script }
    }

    #[test]
    fn a_write_conflicts_only_with_an_approval_that_names_its_file() {
        let named = HoldPurpose::Writing { path: path("outputs/a.txt"), is_nested: false };
        let other = HoldPurpose::Writing { path: path("outputs/b.txt"), is_nested: false };
        assert_eq!(named.find_conflict(&approved(false)), Some(&path("outputs/a.txt")));
        assert_eq!(other.find_conflict(&approved(false)), None);
    }

    #[test]
    fn only_a_script_may_have_its_files_written_by_a_nested_call() {
        let nested = HoldPurpose::Writing { path: path("outputs/a.txt"), is_nested: true };
        assert_eq!(approved(true).find_conflict(&nested), None);
        assert_eq!(approved(false).find_conflict(&nested), Some(&path("outputs/a.txt")));
    }
}

//! Tells a model why a workspace's file could not be used.

use std::io::{self, ErrorKind};

use guichet_core::{
    error::{Refusal, ToolError},
    path::WorkspacePath,
};

use crate::error::StoreError;

/// Explains a failure that the path itself is to blame for.
pub(super) fn path_error(path: &WorkspacePath, error: &io::Error) -> ToolError {
    ToolError::failed(match error.kind() {
        ErrorKind::NotFound => format!("{path} does not exist. Call list_files to see what does."),
        ErrorKind::PermissionDenied => format!("{path} cannot be used: it leads out of its folder, or is locked."),
        ErrorKind::IsADirectory => format!("{path} is a folder."),
        ErrorKind::DirectoryNotEmpty => format!("{path} is a folder that is not empty."),
        ErrorKind::NotADirectory | ErrorKind::AlreadyExists => {
            format!("{path} cannot be used: a part of it is a file, not a folder.")
        }
        kind => format!("{path} cannot be used: {kind}."),
    })
}

/// Explains a failure to write to the workspace at all.
pub fn workspace_write_error(error: io::Error) -> ToolError {
    if error.kind() == ErrorKind::StorageFull {
        return StoreError::DiskFull.into();
    }
    ToolError::failed(format!("The workspace cannot be written: {}.", error.kind()))
}

pub fn changed_since_approval(path: &WorkspacePath) -> ToolError {
    let message = format!(
        "{path} has changed since the operator was asked, so the call did not run. Make the call again to ask anew."
    );
    ToolError::refused(Refusal::Cancelled, message)
}

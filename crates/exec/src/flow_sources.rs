//! Tells the flow guard which of a workspace's files a call reads.

use guichet_core::{
    error::ToolResult,
    path::{Area, WorkspacePath},
    policy::flow::Source,
    tool::call::Call,
};
use guichet_store::workspace::{Workspace, Workspaces};

pub(crate) fn note_file(call: &Call, path: &WorkspacePath) {
    call.note_source(if path.area == Area::Uploads { Source::Uploads } else { Source::Workspace });
}

/// Notes the whole workspace, for a search or a program that may read any of its files.
pub(crate) async fn note_every_file(workspaces: &Workspaces, call: &Call) -> ToolResult<()> {
    let list_uploads = |workspace: &Workspace| workspace.list(Some(&WorkspacePath::of(Area::Uploads)));
    let uploads = workspaces.of(&call.conversation).with(list_uploads).await?;
    if uploads.iter().any(|entry| entry.bytes.is_some()) {
        call.note_source(Source::Uploads);
    }
    call.note_source(Source::Workspace);
    Ok(())
}

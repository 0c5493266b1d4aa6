//! Reads a conversation's files and stored media, and uploads files for its agent.

use std::{fs::File, sync::Arc};

use futures::Stream;
use guichet_core::{
    conversation::{Conversation, ConversationKey},
    error::ToolResult,
    path::WorkspacePath,
    settings::project::Project,
    tool::output::Media,
};
pub use guichet_store::blobs::StoredMedia;
use guichet_store::{
    StoreResult,
    workspace::{IfExists, Workspace},
};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::handles::HomeAdmin;

pub struct FileSummary {
    pub path: WorkspacePath,
    pub bytes: u64,
}

/// The files of one conversation, which outlast its session.
pub struct ConversationFiles<'a> {
    admin: &'a HomeAdmin,
    key: ConversationKey,
    workspace: Workspace,
}

impl<'a> ConversationFiles<'a> {
    pub fn of(admin: &'a HomeAdmin, project: Arc<Project>, key: ConversationKey) -> Self {
        let workspace = admin.store().workspaces.of(&Conversation::new(key.clone(), watch::channel(project).1));
        Self { admin, key, workspace }
    }

    /// Lists the files, and leaves out the folders.
    pub async fn list(&self) -> ToolResult<Vec<FileSummary>> {
        let entries = self.workspace.with(|workspace| workspace.list(None)).await?;
        Ok(entries
            .into_iter()
            .filter_map(|entry| Some(FileSummary { bytes: entry.bytes?, path: entry.path }))
            .collect())
    }

    /// Opens a file for reading.
    pub async fn open(&self, path: WorkspacePath) -> ToolResult<File> {
        self.workspace.with(move |workspace| workspace.open(&path)).await
    }

    /// `announced_bytes` is the least that the sender has said it will send. Returns the path of the file, which
    /// has a number if `path` is taken.
    pub async fn upload<Error>(
        &self,
        path: WorkspacePath,
        announced_bytes: u64,
        chunks: impl Stream<Item = Result<impl AsRef<[u8]>, Error>> + Unpin,
    ) -> anyhow::Result<String> {
        let arguments = self.audit_arguments(&path);
        let receive = self.workspace.receive_upload(path, IfExists::Number, announced_bytes, chunks);
        Ok(self.admin.audit_in(&self.key.project).record("file_upload", arguments, receive).await?.path)
    }

    pub async fn delete(&self, path: WorkspacePath) -> anyhow::Result<()> {
        let arguments = self.audit_arguments(&path);
        self.admin.audit_in(&self.key.project).record("file_delete", arguments, self.discard(path)).await
    }

    /// Deletes a file that was only on its way in or out.
    pub(crate) async fn discard(&self, path: WorkspacePath) -> ToolResult<()> {
        self.workspace.with(move |workspace| workspace.delete(&path)).await
    }

    fn audit_arguments(&self, path: &WorkspacePath) -> Value {
        json!({"agent": self.key.agent, "conversation": self.key.id, "path": path.to_string()})
    }

    pub async fn list_media(&self) -> StoreResult<Vec<StoredMedia>> {
        self.admin.store().blobs.list_media(&self.key).await
    }

    pub async fn read_media(&self, id: &str) -> StoreResult<Option<Media>> {
        guichet_gate::stored_media(self.admin.store(), &self.key, id).await
    }
}

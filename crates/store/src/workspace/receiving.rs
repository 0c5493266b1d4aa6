//! Takes a file into a workspace as it arrives over the network.

use std::time::Duration;

use futures::{Stream, StreamExt};
use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    path::{Area, WorkspacePath},
    tool::output::Saved,
};
use tokio::{io::AsyncWriteExt, time::timeout};

use super::{IfExists, Workspace, unsaved};

const STALL_TIMEOUT: Duration = Duration::from_secs(30);

impl Workspace {
    /// `announced` is the least size that the sender has promised.
    pub async fn receive<E>(
        &self,
        path: WorkspacePath,
        announced: u64,
        mut chunks: impl Stream<Item = Result<impl AsRef<[u8]>, E>> + Unpin,
    ) -> ToolResult<Saved> {
        if path.area != Area::Uploads {
            return Err(ToolError::refused(Refusal::NotGranted, "Files are put in uploads/ only."));
        }
        let replaced = path.clone();
        let (room, staged) =
            self.with(move |workspace| Ok((workspace.room(Some(&replaced))?, workspace.stage()?))).await?;
        if announced > room.bytes {
            return Err(self.exceeded(&room));
        }
        let mut left = room.bytes;
        let (file, staged) = staged.into_parts();
        let mut file = tokio::fs::File::from_std(file);
        let broken = || ToolError::invalid("The file did not arrive whole. Nothing was saved.");
        while let Some(chunk) = timeout(STALL_TIMEOUT, chunks.next()).await.map_err(|_| broken())? {
            let chunk = chunk.map_err(|_| broken())?;
            left = left.checked_sub(chunk.as_ref().len() as u64).ok_or_else(|| self.exceeded(&room))?;
            file.write_all(chunk.as_ref()).await.map_err(unsaved)?;
        }
        file.flush().await.map_err(unsaved)?;
        self.with(move |workspace| workspace.commit(staged, &path, IfExists::Replace)).await
    }
}

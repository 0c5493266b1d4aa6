//! On a full disk, holds each agent to a share of the reserve, so that one agent's rows do not stop the others' calls.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::{AuditEntry, EntryKind};
use crate::{
    database::Database,
    error::{StoreError, StoreResult},
};

/// A row takes about this much besides its long texts.
const ROW_OVERHEAD_BYTES: u64 = 600;

/// Names a project and an agent. Requests that were refused at the door have neither, and count as one agent's.
type Owner = (Option<String>, Option<String>);

/// Counts the bytes of each agent's rows since the disk became full.
#[derive(Default)]
pub(super) struct ReserveShares(Mutex<HashMap<Owner, u64>>);

impl ReserveShares {
    /// Fails if the disk is full and the row's agent has used its share.
    pub(super) fn admit(&self, database: &Database, entry: &AuditEntry) -> StoreResult<()> {
        let Database::Sqlite { disk, .. } = database else { return Ok(()) };
        if entry.is_from_operator() {
            return Ok(());
        }
        let texts = [&entry.result, &entry.error, &entry.details].into_iter().flatten().chain([&entry.arguments]);
        let bytes = ROW_OVERHEAD_BYTES + texts.map(|text| text.len() as u64).sum::<u64>();
        let share = disk.agents_share_if_full(bytes);
        let mut owners = self.0.lock();
        let Some(share) = share else {
            owners.clear();
            return Ok(());
        };
        let used = owners.entry((entry.project.clone(), entry.agent.clone())).or_default();
        // A call that has run gets its outcome for as long as there is any room.
        if entry.kind != EntryKind::Outcome && *used + bytes > share {
            return Err(StoreError::DiskFull);
        }
        *used += bytes;
        Ok(())
    }
}

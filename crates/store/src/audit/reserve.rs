//! On a full disk, holds each agent to a share of the reserve, so that one agent's rows do not stop the others' calls.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{AuditEntry, EntryKind};
use crate::{
    database::Database,
    disk::Disk,
    error::{StoreError, StoreResult},
};

/// A row takes about this much besides its long texts.
const ROW_OVERHEAD_BYTES: u64 = 600;
/// No disk takes this many bytes within the interval.
const MIN_ROOMY_BYTES: i64 = 4 << 30;
const ROOMY_INTERVAL: Duration = Duration::from_millis(500);

/// Names a project and an agent. Requests that were refused at the door have neither, and count as one agent's.
type Owner = (Option<String>, Option<String>);

/// Counts the bytes of each agent's rows since the disk became full.
#[derive(Default)]
pub(super) struct ReserveShares {
    bytes_by_owner: Mutex<HashMap<Owner, u64>>,
    /// Says when the disk was last found to have room for any row.
    last_roomy: Mutex<Option<Instant>>,
}

impl ReserveShares {
    /// Fails if the disk is full and the row's agent has used its share.
    pub(super) fn admit(&self, database: &Database, entry: &AuditEntry) -> StoreResult<()> {
        let Database::Sqlite { disk, .. } = database else { return Ok(()) };
        if self.is_roomy(disk) || entry.is_from_operator() {
            return Ok(());
        }
        let texts = [&entry.result, &entry.error, &entry.details].into_iter().flatten().chain([&entry.arguments]);
        let bytes = ROW_OVERHEAD_BYTES + texts.map(|text| text.len() as u64).sum::<u64>();
        let share = disk.agents_share_if_full(bytes);
        let mut owners = self.bytes_by_owner.lock();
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

    /// Measuring the disk for each row would slow every call, so a disk with much room is trusted for a moment.
    fn is_roomy(&self, disk: &Disk) -> bool {
        let mut last_roomy = self.last_roomy.lock();
        if last_roomy.is_some_and(|time| time.elapsed() < ROOMY_INTERVAL) {
            return true;
        }
        let is_roomy = disk.available_bytes().is_ok_and(|bytes| bytes > MIN_ROOMY_BYTES);
        if is_roomy {
            *last_roomy = Some(Instant::now());
            self.bytes_by_owner.lock().clear();
        }
        is_roomy
    }
}

//! Changes many rows a batch at a time, since SQLite's other writers wait for each transaction.

use std::time::Duration;

use super::{Database, Statement};
use crate::error::StoreResult;

pub(crate) const MAX_BATCH_ROWS: usize = 500;
const MAX_BATCH_BYTES: usize = 512 << 10;
/// Limits how many ids are held in memory at once.
const MAX_IDS_PER_ROUND: usize = 10_000;
/// Another process tries for the write lock every millisecond.
const PAUSE_BETWEEN_BATCHES: Duration = Duration::from_millis(2);

/// Cuts `rows` into batches. A row that is too large for one has a batch of its own.
pub(crate) fn split_into_batches<T>(rows: Vec<T>, row_bytes: impl Fn(&T) -> usize) -> Vec<Vec<T>> {
    let mut batches: Vec<Vec<T>> = Vec::new();
    let mut bytes = 0;
    for row in rows {
        bytes += row_bytes(&row);
        match batches.last_mut() {
            Some(batch) if batch.len() < MAX_BATCH_ROWS && bytes <= MAX_BATCH_BYTES => batch.push(row),
            _ => {
                bytes = row_bytes(&row);
                batches.push(vec![row]);
            }
        }
    }
    batches
}

/// Joins ids in the form that `IN (…)` takes.
pub(crate) fn id_list(ids: impl IntoIterator<Item = i64>) -> String {
    Vec::from_iter(ids.into_iter().map(|id| id.to_string())).join(", ")
}

impl Database {
    /// `select` gives each row's id and size. `change` is given a list of ids, must leave none of them for `select` to
    /// find again, and says how many rows it changed. Returns the sum of that.
    pub(crate) async fn change_in_batches<Change: Future<Output = StoreResult<u64>>>(
        &self,
        mut select: Statement,
        change: impl Fn(String) -> Change,
    ) -> StoreResult<u64> {
        select.text = format!("{} LIMIT {MAX_IDS_PER_ROUND}", select.text).into();
        let mut changed = 0;
        loop {
            let mut rows: Vec<(i64, i64)> = select.clone().fetch_all(self).await?;
            let is_last_round = rows.len() < MAX_IDS_PER_ROUND;
            // The index of words is quickest to change in the order of ids.
            rows.sort_unstable();
            for batch in split_into_batches(rows, |(_, bytes)| *bytes as usize) {
                changed += change(id_list(batch.into_iter().map(|(id, _)| id))).await?;
                self.let_others_write().await;
            }
            if is_last_round {
                return Ok(changed);
            }
        }
    }

    /// Pauses. This process's writers are served in order, but another process gets to write only in a gap.
    pub(crate) async fn let_others_write(&self) {
        if !self.is_postgres() {
            tokio::time::sleep(PAUSE_BETWEEN_BATCHES).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_keep_every_row_in_order_and_within_their_limits() {
        for seed in 0..200_u32 {
            let mut noise = vec![0; seed as usize * 10];
            blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut noise);
            let sizes = Vec::from_iter(noise.iter().map(|size| usize::from(*size) << (seed % 14)));
            let batches = split_into_batches(sizes.clone(), |size| *size);
            assert_eq!(batches.concat(), sizes);
            for batch in batches {
                assert!((1..=MAX_BATCH_ROWS).contains(&batch.len()));
                assert!(batch.len() == 1 || batch.iter().sum::<usize>() <= MAX_BATCH_BYTES);
            }
        }
    }
}

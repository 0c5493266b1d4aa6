//! Walks the chain and names the rows that are not as they were written.

use futures::TryStreamExt;

use super::{
    AuditLog, AuditRow,
    chain::{Chain, HEAD_COPY_KEY, Head},
};
use crate::{
    database::{FromRow, SqlRow, sql},
    error::StoreResult,
};

const MAX_FAULTS: usize = 100;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Verification {
    pub rows: u64,
    /// Only the first hundred faults are kept.
    pub faults: Vec<ChainFault>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChainFault {
    #[error("Row {0} was edited, or was not written by Guichet.")]
    Edited(i64),
    #[error("{} removed.", describe_rows(*.first, *.last))]
    Removed { first: i64, last: i64 },
    #[error("Row {0} was not written after the row that now stands before it: rows were reordered.")]
    Reordered(i64),
    #[error("Row {0} is not the row that was written there.")]
    Replaced(i64),
    #[error("The record of the log's end was altered, so rows after row {0} may have been removed.")]
    EndUnknown(i64),
}

fn describe_rows(first: i64, last: i64) -> String {
    if first == last { format!("Row {first} was") } else { format!("Rows {first} to {last} were") }
}

struct UncheckedRow {
    id: i64,
    /// The row is `None` if it has been edited beyond reading.
    row: Option<AuditRow>,
}

impl FromRow for UncheckedRow {
    fn read(row: &mut SqlRow) -> StoreResult<Self> {
        Ok(Self { id: row.take()?, row: row.take().ok() })
    }
}

/// Says what a stored mark of the head turned out to be.
#[derive(PartialEq)]
enum StoredHead {
    Missing,
    Forged,
    Valid(Head),
}

impl StoredHead {
    fn unseal(chain: &Chain, mark: Option<String>) -> Self {
        match mark {
            None => Self::Missing,
            Some(mark) => chain.unseal(&mark).map_or(Self::Forged, Self::Valid),
        }
    }

    fn valid(&self) -> Option<&Head> {
        match self {
            Self::Valid(head) => Some(head),
            Self::Missing | Self::Forged => None,
        }
    }
}

/// Checks the rows one after another, in the order of their ids.
struct Verifier<'a> {
    chain: &'a Chain,
    head: StoredHead,
    head_copy: StoredHead,
    last_id: i64,
    /// The hash is `None` if the last row was edited, so that the next is not blamed for it.
    last_hash: Option<String>,
    verification: Verification,
}

impl Verifier<'_> {
    fn valid_heads(&self) -> impl Iterator<Item = &Head> {
        self.head.valid().into_iter().chain(self.head_copy.valid())
    }

    fn check_row(&mut self, UncheckedRow { id, row }: UncheckedRow) {
        let intact_row = row.filter(|row| self.chain.has_valid_hash(row));
        let follows_a_gap = id > self.last_id + 1;
        if follows_a_gap {
            self.report(ChainFault::Removed { first: self.last_id + 1, last: id - 1 });
        }
        match &intact_row {
            None => self.report(ChainFault::Edited(id)),
            Some(row) if !follows_a_gap && self.last_hash.as_ref().is_some_and(|hash| *hash != row.previous) => {
                self.report(ChainFault::Reordered(id));
            }
            Some(row) if self.valid_heads().any(|head| head.id == id && head.hash != row.hash) => {
                self.report(ChainFault::Replaced(id));
            }
            Some(_) => {}
        }
        self.verification.rows += 1;
        self.last_id = id;
        self.last_hash = intact_row.map(|row| row.hash);
    }

    fn report(&mut self, fault: ChainFault) {
        if self.verification.faults.len() < MAX_FAULTS {
            self.verification.faults.push(fault);
        }
    }

    /// Checks that no rows are missing from the end. Such a fault is named however many others there are.
    fn finish(mut self) -> Verification {
        let end = self.valid_heads().map(|head| head.id).max().unwrap_or(0);
        let is_forged = self.head == StoredHead::Forged || self.head_copy == StoredHead::Forged;
        let is_lost = self.head == StoredHead::Missing && self.verification.rows > 0;
        if end > self.last_id {
            self.verification.faults.push(ChainFault::Removed { first: self.last_id + 1, last: end });
        } else if is_forged || is_lost {
            self.verification.faults.push(ChainFault::EndUnknown(self.last_id));
        }
        self.verification
    }
}

impl AuditLog {
    pub async fn verify(&self) -> StoreResult<Verification> {
        // The copy of the head is read first, because it lags behind the log and never leads it.
        let copied_mark = self.main_database.get_meta(HEAD_COPY_KEY).await?;
        let mut snapshot = self.database.snapshot().await?;
        let mark = sql("SELECT mark FROM head").fetch_optional(&mut snapshot).await?;
        let tail = self.read_tail((&mut snapshot).into()).await?;
        let mut verifier = Verifier {
            chain: &self.chain,
            head: StoredHead::unseal(&self.chain, mark),
            head_copy: StoredHead::unseal(&self.chain, copied_mark),
            last_id: tail.id,
            last_hash: Some(tail.hash),
            verification: Verification::default(),
        };
        let mut rows = sql("SELECT id, entries.* FROM entries ORDER BY 1").stream(&mut snapshot);
        while let Some(row) = rows.try_next().await? {
            verifier.check_row(row);
        }
        Ok(verifier.finish())
    }
}

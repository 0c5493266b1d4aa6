//! Walks the chain and names the rows that are not as they were written.

use futures::TryStreamExt;

use super::{
    AuditLog, Row,
    chain::{HEAD_COPY_KEY, Head},
};
use crate::{
    database,
    database::{FromRow, sql},
    error::StoreResult,
};

const MAX_FAULTS: usize = 100;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Verification {
    pub rows: u64,
    /// The first hundred.
    pub faults: Vec<Fault>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("Row {0} was edited, or was not written by Guichet.")]
    Edited(i64),
    #[error("{} removed.", if .first == .last { format!("Row {} was", .first) } else { format!("Rows {} to {} were", .first, .last) })]
    Removed { first: i64, last: i64 },
    #[error("Row {0} was not written after the row that now stands before it: rows were reordered.")]
    Reordered(i64),
    #[error("Row {0} is not the row that was written there.")]
    Replaced(i64),
    #[error("The record of the log's end was altered, so rows after row {0} may have been removed.")]
    EndUnknown(i64),
}

/// A row's id, and the row unless it has been edited beyond reading.
struct Stored(i64, Option<Row>);

impl FromRow for Stored {
    fn read(row: &mut database::SqlRow) -> StoreResult<Self> {
        Ok(Self(row.take()?, row.take().ok()))
    }
}

impl AuditLog {
    pub async fn verify(&self) -> StoreResult<Verification> {
        // The witness is read first, because it lags behind the log and never leads it.
        let witnessed = self.main_database.get_meta(HEAD_COPY_KEY).await?;
        let mut snapshot = self.database.snapshot().await?;
        let mark: Option<String> = sql("SELECT mark FROM head").fetch_optional(&mut snapshot).await?;
        let marks = [&mark, &witnessed].map(|mark| mark.as_ref().map(|mark| self.chain.unseal(mark)));
        let heads: Vec<&Head> = marks.iter().flatten().flatten().collect();

        let mut found = Verification::default();
        let tail = self.tail((&mut snapshot).into()).await?;
        let mut last_id = tail.id;
        let mut last_hash = Some(tail.hash);
        let mut rows = sql("SELECT id, entries.* FROM entries ORDER BY 1").stream(&mut snapshot);
        while let Some(Stored(id, row)) = rows.try_next().await? {
            let row = row.filter(|row| row.hash == self.chain.hash(&row.previous, &row.entry));
            let follows_a_gap = id > last_id + 1;
            if follows_a_gap {
                found.faults.push(Fault::Removed { first: last_id + 1, last: id - 1 });
            }
            found.faults.extend(match &row {
                None => Some(Fault::Edited(id)),
                Some(row) if !follows_a_gap && last_hash.is_some_and(|hash| hash != row.previous) => {
                    Some(Fault::Reordered(id))
                }
                Some(row) if heads.iter().any(|head| head.id == id && head.hash != row.hash) => {
                    Some(Fault::Replaced(id))
                }
                Some(_) => None,
            });
            found.faults.truncate(MAX_FAULTS);
            found.rows += 1;
            (last_id, last_hash) = (id, row.map(|row| row.hash));
        }

        let end = heads.iter().map(|head| head.id).max().unwrap_or(0);
        if end > last_id {
            found.faults.push(Fault::Removed { first: last_id + 1, last: end });
        } else if marks.contains(&Some(None)) || found.rows > 0 && marks[0].is_none() {
            found.faults.push(Fault::EndUnknown(last_id));
        }
        Ok(found)
    }
}

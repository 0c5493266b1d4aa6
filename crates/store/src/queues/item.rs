//! Describes a queue's items, and the states that they pass through.

use crate::{
    database::{FromRow, SqlRow},
    error::StoreResult,
};

/// These columns make an [`QueueItem`], in this order.
pub(super) const ITEM_COLUMNS: &str =
    "id, data, priority, group_key, attempts, max_retries, enqueued_at, last_attempt_at, last_error";

pub struct NewItem {
    /// The data is JSON.
    pub data: String,
    pub priority: i32,
    pub max_retries: u16,
    pub group_key: Option<String>,
    pub dedupe_key: Option<String>,
}

impl NewItem {
    pub(super) fn bytes(&self) -> usize {
        self.data.len() + self.group_key.iter().chain(&self.dedupe_key).map(String::len).sum::<usize>()
    }
}

/// Describes a stored item. Its times are in microseconds since 1970.
pub struct QueueItem {
    pub id: i64,
    /// The data is JSON.
    pub data: String,
    pub priority: i64,
    pub group_key: Option<String>,
    pub attempts: i64,
    pub max_retries: i64,
    pub enqueued_at: i64,
    pub last_attempt_at: Option<i64>,
    pub last_error: Option<String>,
}

impl FromRow for QueueItem {
    fn read(row: &mut SqlRow) -> StoreResult<Self> {
        Ok(Self {
            id: row.take()?,
            data: row.take()?,
            priority: row.take()?,
            group_key: row.take()?,
            attempts: row.take()?,
            max_retries: row.take()?,
            enqueued_at: row.take()?,
            last_attempt_at: row.take()?,
            last_error: row.take()?,
        })
    }
}

#[derive(Clone, Copy)]
pub enum ItemState {
    Ready,
    Leased,
    /// The item has failed too often, and is a dead letter.
    Dead,
}

impl ItemState {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Leased => "leased",
            Self::Dead => "dead",
        }
    }
}

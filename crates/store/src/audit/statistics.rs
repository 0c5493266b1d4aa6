//! Counts the calls that have ended, for the operator's charts.

use std::ops::Range;

use guichet_core::conversation::ConversationKey;
use jiff::Timestamp;

use super::{AuditLog, OPERATOR_SERVER};
use crate::{
    database::{FromRow, SqlRow, sql},
    error::StoreResult,
};

/// Counts the calls of one conversation that arrived in one minute and took about as long.
pub struct CallCounts {
    pub conversation: ConversationKey,
    pub minute: Timestamp,
    /// The duration is rounded down to about two digits. A refusal has none.
    pub duration_ms: Option<i64>,
    pub calls: u64,
    pub errors: u64,
}

struct GroupRow {
    project: String,
    agent: String,
    user: Option<String>,
    conversation: String,
    minute: String,
    duration_ms: Option<i64>,
    calls: i64,
    errors: i64,
}

impl FromRow for GroupRow {
    fn read(row: &mut SqlRow) -> StoreResult<Self> {
        Ok(Self {
            project: row.take()?,
            agent: row.take()?,
            user: row.take()?,
            conversation: row.take()?,
            minute: row.take()?,
            duration_ms: row.take()?,
            calls: row.take()?,
            errors: row.take()?,
        })
    }
}

impl GroupRow {
    /// Returns `None` if the row names no valid conversation or time.
    fn parse(self) -> Option<CallCounts> {
        Some(CallCounts {
            conversation: ConversationKey {
                project: self.project.parse().ok()?,
                agent: self.agent.parse().ok()?,
                user: self.user.and_then(|user| user.parse().ok()),
                id: self.conversation.parse().ok()?,
            },
            minute: format!("{}Z", self.minute).parse().ok()?,
            duration_ms: self.duration_ms,
            calls: self.calls.cast_unsigned(),
            errors: self.errors.cast_unsigned(),
        })
    }
}

const SELECT_GROUPS: &str = "SELECT project, agent, end_user, conversation, substr(time, 1, 16), \
      CASE WHEN kind = 'refusal' THEN NULL WHEN duration_ms < 100 THEN duration_ms \
           WHEN duration_ms < 1000 THEN duration_ms / 10 * 10 WHEN duration_ms < 10000 THEN duration_ms / 100 * 100 \
           ELSE duration_ms / 1000 * 1000 END, \
      COUNT(*), COUNT(error) \
    FROM entries WHERE id >= $1 AND id < $2 AND kind <> 'intent' AND project IS NOT NULL \
      AND conversation IS NOT NULL AND server IS DISTINCT FROM $3 \
    GROUP BY 5, 6, 4, 3, 2, 1";

impl AuditLog {
    /// Counts the calls whose last row is within `ids`. The operator's changes do not count as calls.
    pub async fn count_calls(&self, ids: Range<i64>) -> StoreResult<Vec<CallCounts>> {
        let query = sql(SELECT_GROUPS).bind(ids.start).bind(ids.end).bind(OPERATOR_SERVER);
        let rows: Vec<GroupRow> = query.fetch_all(&self.database).await?;
        Ok(rows.into_iter().filter_map(GroupRow::parse).collect())
    }
}

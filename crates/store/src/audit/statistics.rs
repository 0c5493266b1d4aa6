//! Counts the calls that have ended, for the operator's charts.

use std::ops::Range;

use guichet_core::conversation::ConversationKey;
use jiff::Timestamp;

use super::{AuditLog, OPERATOR_SERVER};
use crate::{database::sql, error::StoreResult};

/// The calls of one conversation that arrived in one minute and took about as long.
pub struct Tally {
    pub conversation: ConversationKey,
    pub minute: Timestamp,
    /// To two digits. Refusals have none.
    pub duration_ms: Option<i64>,
    pub calls: u64,
    pub errors: u64,
}

type Row = (String, String, Option<String>, String, String, Option<i64>, i64, i64);

impl AuditLog {
    /// Of the calls whose last row is within `ids`. The operator's changes are no calls.
    pub async fn tallies(&self, ids: Range<i64>) -> StoreResult<Vec<Tally>> {
        let query = sql("SELECT project, agent, end_user, conversation, substr(time, 1, 16), \
               CASE WHEN kind = 'refusal' THEN NULL WHEN duration_ms < 100 THEN duration_ms \
                    WHEN duration_ms < 1000 THEN duration_ms / 10 * 10 WHEN duration_ms < 10000 THEN duration_ms / 100 * 100 \
                    ELSE duration_ms / 1000 * 1000 END, \
               COUNT(*), COUNT(error) \
             FROM entries WHERE id >= $1 AND id < $2 AND kind <> 'intent' AND project IS NOT NULL \
               AND conversation IS NOT NULL AND server IS DISTINCT FROM $3 \
             GROUP BY 5, 6, 4, 3, 2, 1");
        let rows: Vec<Row> =
            query.bind(ids.start).bind(ids.end).bind(OPERATOR_SERVER).fetch_all(&self.database).await?;
        let read = |(project, agent, user, id, minute, duration_ms, calls, errors): Row| {
            let project = project.parse().ok()?;
            let agent = agent.parse().ok()?;
            let id = id.parse().ok()?;
            let conversation = ConversationKey { project, agent, user: user.and_then(|user| user.parse().ok()), id };
            let [calls, errors] = [calls, errors].map(i64::cast_unsigned);
            Some(Tally { conversation, minute: format!("{minute}Z").parse().ok()?, duration_ms, calls, errors })
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }
}

//! Gives an outcome to each call that was running when a server died.

use super::{AuditEntry, AuditLog, AuditRow, EntryKind, OPERATOR_SERVER};
use crate::{database::sql, error::StoreResult};

/// The main database keeps the id up to which the log has been searched under this name, in its table `meta`.
const SEARCHED_UP_TO_KEY: &str = "audit_searched_up_to";
const MAX_IDS_PER_QUERY: i64 = 10_000;
const INTERRUPTED: &str = "Guichet died while the call ran. It may have done all, some or none of its work.";

impl AuditLog {
    pub async fn last_id(&self) -> StoreResult<i64> {
        sql("SELECT COALESCE(MAX(id), 0) FROM entries").fetch_one(&self.database).await
    }

    /// Ends the intents up to `last_id` that have no outcome. The caller knows that no other server runs, but for
    /// one that serves `running_server` alone. A command may be running too, so its rows are left.
    pub async fn end_interrupted_calls(&self, last_id: i64, running_server: Option<&str>) -> StoreResult<()> {
        let text = "SELECT * FROM entries AS intent WHERE id > $1 AND id <= $2 AND kind = 'intent' \
                    AND NOT EXISTS (SELECT 1 FROM entries WHERE intent_id = intent.id) ORDER BY id";
        let may_be_running = |entry: &AuditEntry| match entry.server.as_deref() {
            Some(OPERATOR_SERVER) => entry.conversation.as_deref() == Some("(command)"),
            server => server.is_some() && server == running_server,
        };
        let stored = self.main_database.get_meta(SEARCHED_UP_TO_KEY).await?;
        let mut searched_up_to = stored.and_then(|id| id.parse().ok()).unwrap_or(0);
        while searched_up_to < last_id {
            let end = last_id.min(searched_up_to + MAX_IDS_PER_QUERY);
            let intents: Vec<AuditRow> = sql(text).bind(searched_up_to).bind(end).fetch_all(&self.database).await?;
            for AuditRow { id, entry, .. } in intents.into_iter().filter(|row| !may_be_running(&row.entry)) {
                let error = Some(INTERRUPTED.to_owned());
                self.append(AuditEntry { kind: EntryKind::Outcome, intent_id: Some(id), error, ..entry }).await?;
            }
            searched_up_to = end;
            self.main_database.set_meta(SEARCHED_UP_TO_KEY, &searched_up_to.to_string()).await?;
        }
        Ok(())
    }
}

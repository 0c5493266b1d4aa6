//! Says who holds a leased item, and limits a statement to that holder's item.

use std::time::Duration;

use guichet_core::conversation::ConversationKey;

use crate::database::{Statement, sql};

/// Names an item that a conversation says it holds.
pub struct ItemLease<'a> {
    pub holder: &'a ConversationKey,
    pub id: i64,
    /// This is the item's `attempts` when it was taken, which tells two leases of one holder apart.
    pub attempt: Option<i64>,
}

impl ItemLease<'_> {
    /// Applies `change` to the item only if the holder still has it. A lease that has run out still counts, until
    /// another takes the item. The statement's own values begin at `$5`.
    pub(super) fn statement(&self, change: &str, rest: &str) -> Statement {
        sql(format!("{change} WHERE id = $1 AND project = $2 AND holder = $3 AND ($4 IS NULL OR attempts = $4) {rest}"))
            .bind(self.id)
            .bind(self.holder.project.as_str())
            .bind(holder_id(self.holder))
            .bind(self.attempt)
            .quick()
    }
}

/// Spells a conversation as the column `holder` stores it.
pub(super) fn holder_id(key: &ConversationKey) -> String {
    let user = key.user.as_ref().map(|user| format!("\n{user}")).unwrap_or_default();
    format!("{} {}{user}", key.agent, key.id)
}

/// A lease lasts a whole number of seconds.
pub(super) fn lease_micros(lease: Duration) -> i64 {
    lease.as_secs() as i64 * 1_000_000
}

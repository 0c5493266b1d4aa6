//! Computes the keyed hashes that tie the rows together. Stored logs depend on every byte that is hashed here.

use super::entry::{AuditEntry, AuditRow};
use crate::master_key::MasterKey;

/// The main database keeps a copy of the sealed head under this name, in its table `meta`.
pub(crate) const HEAD_COPY_KEY: &str = "audit_head";
const TYPICAL_ROW_BYTES: usize = 1000;

#[derive(Clone)]
pub(super) struct Chain {
    row_key: [u8; 32],
    head_key: [u8; 32],
}

/// Names the last row of the log at some moment. The default stands before the first row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Head {
    pub(super) id: i64,
    pub(super) hash: String,
}

impl Chain {
    pub(super) fn new(key: &MasterKey) -> Self {
        Self { row_key: key.derive("guichet audit row"), head_key: key.derive("guichet audit head") }
    }

    /// Hashes a row. Its id is left out, so that a moved row can be told from an edited one. An absent field is left
    /// out too, so that a later format can add one.
    pub(super) fn hash(&self, previous: &str, entry: &AuditEntry) -> String {
        let AuditEntry {
            kind,
            intent_id,
            parent_id,
            time,
            project,
            agent,
            user,
            conversation,
            server,
            tool,
            arguments,
            result,
            error,
            decision,
            duration_ms,
            details,
        } = entry;
        let intent_id = intent_id.map(|id| id.to_string());
        let parent_id = parent_id.map(|id| id.to_string());
        let duration_ms = duration_ms.map(|milliseconds| milliseconds.to_string());
        let fields = [
            ("previous", Some(previous)),
            ("kind", Some(kind.as_str())),
            ("intent_id", intent_id.as_deref()),
            ("parent_id", parent_id.as_deref()),
            ("time", Some(time)),
            ("project", project.as_deref()),
            ("agent", agent.as_deref()),
            ("user", user.as_deref()),
            ("conversation", conversation.as_deref()),
            ("server", server.as_deref()),
            ("tool", Some(tool)),
            ("arguments", Some(arguments)),
            ("result", result.as_deref()),
            ("error", error.as_deref()),
            ("decision", Some(decision.as_str())),
            ("duration_ms", duration_ms.as_deref()),
            ("details", details.as_deref()),
        ];
        // The hash is quicker over one piece than over many small ones.
        let mut bytes = Vec::with_capacity(TYPICAL_ROW_BYTES);
        for (name, value) in fields {
            let Some(value) = value else { continue };
            for part in [name, value] {
                bytes.extend_from_slice(&(part.len() as u64).to_le_bytes());
                bytes.extend_from_slice(part.as_bytes());
            }
        }
        blake3::keyed_hash(&self.row_key, &bytes).to_hex().as_str().to_owned()
    }

    pub(super) fn has_valid_hash(&self, row: &AuditRow) -> bool {
        row.hash == self.hash(&row.previous, &row.entry)
    }

    /// Returns the chain that seals the other end of the log, so that neither end's mark passes for the other's.
    pub(super) fn for_tail(&self) -> Self {
        Self { head_key: blake3::derive_key("guichet audit tail", &self.head_key), ..*self }
    }

    /// Returns the head's mark, which is a text that only the key's holder can write.
    pub(super) fn seal(&self, head: &Head) -> String {
        let text = format!("{} {}", head.id, head.hash);
        format!("{text} {}", blake3::keyed_hash(&self.head_key, text.as_bytes()))
    }

    pub(super) fn unseal(&self, mark: &str) -> Option<Head> {
        let mut parts = mark.split(' ');
        let head = Head { id: parts.next()?.parse().ok()?, hash: parts.next()?.to_owned() };
        if self.seal(&head) == mark { Some(head) } else { None }
    }
}

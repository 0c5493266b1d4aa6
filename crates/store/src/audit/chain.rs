//! The keyed hashes that tie the rows together. Stored logs depend on every byte that is hashed here.

use super::entry::Entry;
use crate::master_key::MasterKey;

/// The name under which the witness keeps its copy of the head.
pub(crate) const HEAD_COPY_KEY: &str = "audit_head";

#[derive(Clone)]
pub(super) struct Chain {
    row_key: [u8; 32],
    head_key: [u8; 32],
}

/// The last row of the log at some moment. The default stands before the first row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Head {
    pub(super) id: i64,
    pub(super) hash: String,
}

impl Chain {
    pub(super) fn new(key: &MasterKey) -> Self {
        Self { row_key: key.derive("guichet audit row"), head_key: key.derive("guichet audit head") }
    }

    /// The row's id is left out, so that a moved row can be told from an edited one. So is an absent field,
    /// so that a later format can add one.
    pub(super) fn hash(&self, previous: &str, entry: &Entry) -> String {
        let Entry {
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
        let [intent_id, parent_id, duration_ms] =
            [intent_id, parent_id, duration_ms].map(|number| number.map(|number| number.to_string()));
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
        let mut hasher = blake3::Hasher::new_keyed(&self.row_key);
        for part in fields.into_iter().filter_map(|(name, value)| Some([name, value?])).flatten() {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
        }
        hasher.finalize().to_string()
    }

    /// Seals the other end of the log, so that neither end's mark passes for the other's.
    pub(super) fn of_the_tail(&self) -> Self {
        Self { head_key: blake3::derive_key("guichet audit tail", &self.head_key), ..*self }
    }

    /// The head as text that only the key's holder can write.
    pub(super) fn seal(&self, head: &Head) -> String {
        let text = format!("{} {}", head.id, head.hash);
        format!("{text} {}", blake3::keyed_hash(&self.head_key, text.as_bytes()))
    }

    pub(super) fn unseal(&self, mark: &str) -> Option<Head> {
        let mut parts = mark.split(' ');
        let head = Head { id: parts.next()?.parse().ok()?, hash: parts.next()?.to_owned() };
        (self.seal(&head) == mark).then_some(head)
    }
}

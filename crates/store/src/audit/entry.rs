//! Describes one row of the audit log.

use guichet_core::{names::AgentName, text::cut};
use jiff::Timestamp;
use serde::Serialize;

use super::Decision;
use crate::{
    database::{FromRow, SqlRow},
    error::{StoreError, StoreResult},
};

pub const MAX_ARGUMENT_CHARS: usize = 4000;
pub const MAX_RESULT_CHARS: usize = 2000;
const MAX_TOOL_CHARS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryKind {
    /// A call is about to run.
    Intent,
    /// A call has ended. The row repeats its intent, so that it can be read alone.
    Outcome,
    /// A call did not run.
    Refusal,
}

impl EntryKind {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Intent => "intent",
            Self::Outcome => "outcome",
            Self::Refusal => "refusal",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AuditEntry {
    pub kind: EntryKind,
    pub intent_id: Option<i64>,
    /// This is the intent of the call that started this one, such as a script.
    pub parent_id: Option<i64>,
    /// The call arrived at this time, which is in RFC 3339.
    pub time: String,
    /// This field and the next four are absent where the request was refused before they were known.
    pub project: Option<String>,
    pub agent: Option<String>,
    pub user: Option<String>,
    pub conversation: Option<String>,
    pub server: Option<String>,
    pub tool: String,
    /// The arguments are JSON, whose long values are cut. In a row of format 1, the text as a whole may have been cut.
    pub arguments: String,
    pub result: Option<String>,
    pub error: Option<String>,
    pub decision: Decision,
    pub duration_ms: Option<i64>,
    /// This JSON is never cut. It holds the code that the call ran, and what the operator was shown of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<String>,
}

impl AuditEntry {
    /// Makes the refusal of a call that arrived just now, from nobody known.
    pub fn refusal(tool: &str, decision: Decision) -> Self {
        Self {
            kind: EntryKind::Refusal,
            intent_id: None,
            parent_id: None,
            time: format_time(Timestamp::now()),
            project: None,
            agent: None,
            user: None,
            conversation: None,
            server: None,
            tool: tool.to_owned(),
            arguments: "{}".to_owned(),
            result: None,
            error: None,
            decision,
            duration_ms: None,
            details: None,
        }
    }

    pub(super) fn truncated(self) -> Self {
        Self {
            tool: truncate(self.tool, MAX_TOOL_CHARS),
            arguments: truncate(self.arguments, MAX_ARGUMENT_CHARS),
            result: self.result.map(|text| truncate(text, MAX_RESULT_CHARS)),
            error: self.error.map(|text| truncate(text, MAX_RESULT_CHARS)),
            ..self
        }
    }

    /// Whether the operator did or approved what the row records.
    pub(super) fn is_from_operator(&self) -> bool {
        self.agent.as_deref() == Some(AgentName::operator().as_str()) || self.decision == Decision::AllowedOnce
    }
}

fn truncate(text: String, max_chars: usize) -> String {
    if cut(&text, max_chars).len() == text.len() { text } else { format!("{}…", cut(&text, max_chars - 1)) }
}

/// Spells a time as the log stores it. Such texts sort as their times do.
pub(super) fn format_time(time: Timestamp) -> String {
    format!("{time:.3}")
}

/// Holds an entry in its place in the chain.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AuditRow {
    pub id: i64,
    #[serde(flatten)]
    pub entry: AuditEntry,
    pub previous: String,
    pub hash: String,
}

impl FromRow for AuditRow {
    fn read(row: &mut SqlRow) -> StoreResult<Self> {
        let (id, kind): (i64, String) = row.take()?;
        let known = [EntryKind::Intent, EntryKind::Outcome, EntryKind::Refusal]
            .into_iter()
            .find(|known| known.as_str() == kind);
        let entry = AuditEntry {
            kind: known.ok_or_else(|| StoreError::Sql("an audit row is of no known kind".into()))?,
            intent_id: row.take()?,
            parent_id: row.take()?,
            time: row.take()?,
            project: row.take()?,
            agent: row.take()?,
            user: row.take()?,
            conversation: row.take()?,
            server: row.take()?,
            tool: row.take()?,
            arguments: row.take()?,
            result: row.take()?,
            error: row.take()?,
            decision: Decision::from_stored(row.take()?),
            duration_ms: row.take()?,
            details: None,
        };
        // A later migration added `details`, so its column comes after the hashes.
        let previous = row.take()?;
        let hash = row.take()?;
        Ok(Self { id, entry: AuditEntry { details: row.take()?, ..entry }, previous, hash })
    }
}

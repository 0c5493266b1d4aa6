//! What one row of the audit log says.

use guichet_core::text::cut;
use serde::Serialize;

use super::Decision;
use crate::{
    database,
    database::FromRow,
    error::{StoreError, StoreResult},
};

pub const ARGUMENT_CHARS: usize = 4000;
pub const RESULT_CHARS: usize = 2000;
const TOOL_CHARS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A call is about to run.
    Intent,
    /// It has ended. The row repeats its intent, so that it can be read alone.
    Outcome,
    /// A call did not run.
    Refusal,
}

impl Kind {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Intent => "intent",
            Self::Outcome => "outcome",
            Self::Refusal => "refusal",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    pub kind: Kind,
    pub intent_id: Option<i64>,
    /// The intent of the call that started this one, such as a script.
    pub parent_id: Option<i64>,
    /// When the call arrived, in RFC 3339.
    pub time: String,
    /// This and the next four are absent where the request was refused before they were known.
    pub project: Option<String>,
    pub agent: Option<String>,
    pub user: Option<String>,
    pub conversation: Option<String>,
    pub server: Option<String>,
    pub tool: String,
    /// JSON, whose long values are cut. In a row of format 1, the text as a whole may have been cut.
    pub arguments: String,
    pub result: Option<String>,
    pub error: Option<String>,
    pub decision: Decision,
    pub duration_ms: Option<i64>,
    /// JSON that is never cut: the code that the call ran, and what the operator was shown of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<String>,
}

impl Entry {
    /// The refusal of a call that arrived just now, from nobody known.
    pub fn refusal(tool: &str, decision: Decision) -> Self {
        Self {
            kind: Kind::Refusal,
            intent_id: None,
            parent_id: None,
            time: format!("{:.3}", jiff::Timestamp::now()),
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

    pub(super) fn within_limits(self) -> Self {
        let within = |text: String, chars: usize| {
            if cut(&text, chars).len() == text.len() { text } else { format!("{}…", cut(&text, chars - 1)) }
        };
        Self {
            tool: within(self.tool, TOOL_CHARS),
            arguments: within(self.arguments, ARGUMENT_CHARS),
            result: self.result.map(|text| within(text, RESULT_CHARS)),
            error: self.error.map(|text| within(text, RESULT_CHARS)),
            ..self
        }
    }
}

/// An entry in its place in the chain.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    pub id: i64,
    #[serde(flatten)]
    pub entry: Entry,
    pub previous: String,
    pub hash: String,
}

impl FromRow for Row {
    fn read(row: &mut database::SqlRow) -> StoreResult<Self> {
        let (id, kind): (i64, String) = row.take()?;
        let known = [Kind::Intent, Kind::Outcome, Kind::Refusal].into_iter().find(|known| known.as_str() == kind);
        let entry = Entry {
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
        let previous = row.take()?;
        let hash = row.take()?;
        Ok(Self { id, entry: Entry { details: row.take()?, ..entry }, previous, hash })
    }
}

//! Defines the lines of JSON that pass between the server and a script's process. `engine/protocol.js` is the script's
//! side of it.

use guichet_core::tool::call::ProgressStep;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

pub(crate) const MAX_LINE_BYTES: usize = 64 << 20;

/// The server's first line. Its second is the script's source, as a JSON string.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StartMessage<'a> {
    pub(crate) args: &'a Value,
    /// Each function of `g` is a pair of its name and whether it is direct. Pairs keep the line short.
    pub(crate) functions: Vec<(&'a str, bool)>,
    /// Only a worker's script has a context.
    pub(crate) worker_context: Option<&'a Value>,
    pub(crate) is_syntax_check: bool,
}

/// One line from the script's process. The server trusts none of them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ScriptMessage {
    Call { id: u64, function: String, args: Box<RawValue> },
    Log(String),
    Step(ProgressStep),
    Returned(Option<Box<RawValue>>),
    Threw(String),
    Exceeded(EngineLimit),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum EngineLimit {
    Memory,
    Stack,
}

/// The server's response to a [`ScriptMessage::Call`].
#[derive(Serialize)]
pub(crate) struct CallOutcome {
    pub(crate) id: u64,
    pub(crate) value: Value,
    pub(crate) error: Option<String>,
    /// Names the guard that refused the call, if one did.
    pub(crate) code: Option<&'static str>,
}

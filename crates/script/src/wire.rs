//! What the server and a script's process say to each other, as lines of JSON.

use guichet_core::tool::call::Step;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

pub(crate) const MAX_LINE_BYTES: usize = 64 << 20;

/// The server's first line. The second is the script's source, as a JSON string.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Plan<'a> {
    pub(crate) args: &'a Value,
    /// Each function of `g`, and whether it is direct.
    pub(crate) functions: Vec<(&'a str, bool)>,
    /// For a worker.
    pub(crate) context: Option<&'a Value>,
    /// Whether only to check the syntax.
    pub(crate) is_trial: bool,
}

/// The server trusts none of it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Said {
    Call { id: u64, function: String, given: Box<RawValue> },
    Log(String),
    Step(Step),
    Returned(Option<Box<RawValue>>),
    Threw(String),
    Passed(Limit),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Limit {
    Memory,
    Stack,
}

#[derive(Serialize)]
pub(crate) struct Answer {
    pub(crate) id: u64,
    pub(crate) value: Value,
    pub(crate) error: Option<String>,
    /// The guard that refused the call, if one did.
    pub(crate) code: Option<&'static str>,
}

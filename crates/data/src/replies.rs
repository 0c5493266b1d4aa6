//! Defines the replies that several tools share.

use guichet_core::tool::output::Reply;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub(crate) struct Count {
    pub(crate) count: i64,
}

impl Reply for Count {}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Cleared {
    /// How many were deleted.
    pub(crate) cleared: i64,
}

impl Reply for Cleared {}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Deleted {
    /// False if there was none.
    pub(crate) deleted: bool,
}

impl Reply for Deleted {}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Names {
    names: Vec<String>,
    /// How many entries each has.
    counts: serde_json::Map<String, serde_json::Value>,
}

impl FromIterator<(String, i64)> for Names {
    fn from_iter<All: IntoIterator<Item = (String, i64)>>(all: All) -> Self {
        let counts = serde_json::Map::from_iter(all.into_iter().map(|(name, count)| (name, count.into())));
        Self { names: counts.keys().cloned().collect(), counts }
    }
}

impl Reply for Names {
    fn text(&self) -> String {
        serde_json::json!(self.counts).to_string()
    }
}

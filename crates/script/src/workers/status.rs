//! Describes how far the workers of one queue have come.

use guichet_core::tool::approval_waits::AwaitedApproval;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct WorkerPoolStatus {
    pub queue: String,
    /// Its name, or the beginning of its source.
    pub script: String,
    pub concurrency: u8,
    pub active_workers: u32,
    pub processed: i64,
    /// Attempts, not items.
    pub failed: i64,
    /// The items that are ready or in hand.
    pub remaining: i64,
    pub dead: i64,
    pub paused: bool,
    pub paused_by: Option<String>,
    pub last_error: Option<String>,
    /// The requests that the operator must answer before their workers go on.
    pub waiting_for: Vec<AwaitedApproval>,
}

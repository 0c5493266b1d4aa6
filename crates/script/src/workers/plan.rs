//! Says what a queue's workers are to do. The plan is stored, so that they go on after a restart.

use guichet_core::{error::ToolResult, settings::project::Project, spec::Arguments, tool::invoker::CallerContext};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::saved;

const DEFAULT_ITEM_TIMEOUT_SECONDS: u32 = 300;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WorkerJob {
    #[schemars(length(min = 1, max = 500))]
    pub(crate) queue: String,
    /// A saved script's name, or the source. It runs once for each item.
    pub(crate) script: String,
    /// Default: 1.
    #[schemars(range(min = 1, max = 16))]
    pub(crate) concurrency: Option<u8>,
    /// The least milliseconds from one item's start to the next's.
    pub(crate) throttle: Option<u32>,
    /// For each item. Default: 300.
    #[schemars(range(min = 1, max = 86_400))]
    pub(crate) timeout_seconds: Option<u32>,
    /// What the script reads as args.
    pub(crate) args: Option<Arguments>,
}

impl WorkerJob {
    /// Whether `script` is a name and not a source. No script that does anything is a single word.
    pub(crate) fn names_saved_script(&self) -> bool {
        !self.script.contains(['(', '\n', ';', '=', '`'])
    }

    pub(super) fn worker_count(&self) -> u8 {
        self.concurrency.unwrap_or(1)
    }

    pub(super) fn item_timeout_seconds(&self) -> u32 {
        self.timeout_seconds.unwrap_or(DEFAULT_ITEM_TIMEOUT_SECONDS)
    }
}

/// A plan is stored as JSON, so its fields keep their names, and a field that is added must be optional.
#[derive(Serialize, Deserialize)]
pub(crate) struct WorkerPlan {
    pub(crate) job: WorkerJob,
    #[serde(rename = "mandate")]
    pub(crate) caller_context: CallerContext,
    /// Holds the saved script as it was approved. A plan of format 1 lacks it, and reads the script's file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<String>,
}

impl WorkerPlan {
    pub(super) fn read_source(&self, project: &Project) -> ToolResult<String> {
        match &self.source {
            Some(source) => Ok(source.clone()),
            None if self.job.names_saved_script() => saved::read_named(project, &self.job.script),
            None => Ok(self.job.script.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_script_without_punctuation_is_a_name() {
        let names_saved_script = |script: &str| {
            WorkerJob::deserialize(json!({"queue": "pages", "script": script})).unwrap().names_saved_script()
        };
        assert_eq!(["crawl", "scripts/shop/crawl.js"].map(names_saved_script), [true; 2]);
        assert_eq!(["crawl()", "return;", "a = 1"].map(names_saved_script), [false; 3]);
    }
}

//! Lets the program that hosts an agent put files in a conversation's workspace, and take files out. Each request is a
//! tool that is made for one call, so it meets the same gate as any other.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use guichet_core::{
    error::{ToolError, ToolResult},
    spec::{Arguments, Audience, ToolPolicy, ToolSpec},
    tool::{
        Tool,
        call::{ApprovalPreview, Call, CallInspection},
        output::Output,
    },
};
use parking_lot::Mutex;
use serde_json::json;

/// Declares `/files` for one method. Rules and the audit log know it by its name, such as `PUT /files`.
pub fn transfer_spec(method: &str) -> ToolSpec {
    let policy = if method == "PUT" { ToolPolicy::MOVES.writes_path() } else { ToolPolicy::READS };
    ToolSpec {
        name: format!("{method} /files"),
        server: "workspace".to_owned(),
        description: String::new(),
        input_schema: Arc::new(Arguments::from_iter([("properties".to_owned(), json!({"path": {"type": "string"}}))])),
        output_schema: None,
        policy: policy.audience(Audience::FileTransfer).own_time(),
        upstream: None,
    }
}

pub(crate) struct TransferTool {
    spec: ToolSpec,
    /// The job gives a summary of what it did, for the audit log.
    job: Mutex<Option<BoxFuture<'static, ToolResult<String>>>>,
}

impl TransferTool {
    pub(crate) fn new(method: &str, job: impl Future<Output = ToolResult<String>> + Send + 'static) -> Self {
        Self { spec: transfer_spec(method), job: Mutex::new(Some(job.boxed())) }
    }
}

#[async_trait]
impl Tool for TransferTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn inspect(&self, _: &Call, _: &Arguments) -> ToolResult<CallInspection> {
        Ok(CallInspection::default())
    }

    async fn describe(&self, _: &Call, _: &Arguments) -> ToolResult<ApprovalPreview> {
        Ok(ApprovalPreview::default())
    }

    async fn run(&self, _: &Call, _: &Arguments) -> ToolResult<Output> {
        let job = self.job.lock().take().ok_or_else(|| ToolError::failed("A file transfer cannot run twice."))?;
        Ok(Output { text: job.await?, ..Output::default() })
    }
}

//! Lets the program that hosts an agent put files in a conversation's workspace, and take files out. Each request is a
//! tool that is made for one call, so it meets the same gate as any other.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use guichet_core::{
    error::{ToolError, ToolResult},
    names::ConversationId,
    spec::{Arguments, Audience, ToolPolicy, ToolSpec},
    tool::{
        Tool,
        call::{ApprovalPreview, Call, Subject},
        output::Output,
    },
};
use guichet_store::workspace::Workspace;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    CALL_LOST, Gate,
    identity::Identity,
    pipeline::{
        caller::{Caller, Recipient},
        task::Work,
    },
    tools::registry::register,
};

/// The declaration of `/files` for one method. Rules and the audit log know it by its name, such as `PUT /files`.
pub fn transfer_spec(method: &str) -> ToolSpec {
    let policy = if method == "PUT" { ToolPolicy::MOVES.writes_path() } else { ToolPolicy::READS };
    ToolSpec {
        name: format!("{method} /files"),
        server: "workspace".to_owned(),
        description: String::new(),
        input_schema: Arc::new(Arguments::from_iter([("properties".to_owned(), json!({"path": {"type": "string"}}))])),
        output_schema: None,
        policy: policy.audience(Audience::FileTransfer).own_time(),
        foreign: None,
    }
}

struct Transfer {
    spec: ToolSpec,
    /// It says what it did.
    job: Mutex<Option<BoxFuture<'static, ToolResult<String>>>>,
}

#[async_trait]
impl Tool for Transfer {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn inspect(&self, _: &Call, _: &Arguments) -> ToolResult<Subject> {
        Ok(Subject::default())
    }

    async fn describe(&self, _: &Call, _: &Arguments) -> ToolResult<ApprovalPreview> {
        Ok(ApprovalPreview::default())
    }

    async fn run(&self, _: &Call, _: &Arguments) -> ToolResult<Output> {
        let job = self.job.lock().take().ok_or_else(|| ToolError::failed(CALL_LOST))?;
        Ok(Output { text: job.await?, ..Output::default() })
    }
}

impl Gate {
    /// Runs `job` if the gate lets it through. Beside its value, the job gives words for the audit log.
    pub async fn transfer<T: Send + 'static, Job: Future<Output = ToolResult<(T, String)>> + Send>(
        self: &Arc<Self>,
        identity: Identity,
        conversation: ConversationId,
        method: &str,
        path: &str,
        job: impl FnOnce(Workspace) -> Job + Send + 'static,
    ) -> ToolResult<T> {
        let call = self.begin_call(&identity, identity.caller_context(conversation));
        let workspace = self.store.workspaces.of(&call.conversation);
        let (value_sender, value) = oneshot::channel();
        let job = async move {
            let (value, words) = job(workspace).await?;
            // The work is done, and is audited as such, whether or not the caller is still there.
            let _ = value_sender.send(value);
            Ok(words)
        };
        let tool = register(Arc::new(Transfer { spec: transfer_spec(method), job: Mutex::new(Some(job.boxed())) }));
        let arguments = Arguments::from_iter([("path".to_owned(), path.into())]);

        let left = CancellationToken::new();
        let _leaving = left.clone().drop_guard();
        let (reply, answer) = oneshot::channel();
        let caller = Caller {
            cancel: CancellationToken::new(),
            is_cancel_explicit: false,
            left,
            recipient: Recipient::Internal(reply),
            visit: Some(self.visits.token()),
        };
        self.spawn_call(identity, call, Work::Given(tool, arguments), caller);
        answer.await.map_err(|_| ToolError::failed(CALL_LOST))?.outcome?;
        value.await.map_err(|_| ToolError::failed(CALL_LOST))
    }
}

//! The gate's parts, and what the doors, the console and the commands can ask of it.

use std::sync::Arc;

use guichet_core::{
    conversation::{Conversation, ConversationKey},
    error::ToolResult,
    names::{ConversationId, ProjectName},
    settings::project::Project,
    spec::{Arguments, upstream::OfferKind},
    tool::{
        Server, ToolSource,
        call::Progress,
        invoker::{CallerContext, Invoker},
        relay::Relay,
    },
    trace::Trace,
};
use guichet_store::{Store, StoreResult, audit::Decision, workspace::Workspace};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::{
    call_tracker::CallTracker,
    caller::{CALL_LOST, Caller, CallerLeftGuard, Recipient, call_lost},
    invoker::GateInvoker,
    task::RequestedTool,
    unfinished::UnfinishedCalls,
};
use crate::{
    approval::{AnswerError, ApprovalAnswer, ApprovalRequest, ApprovalSharing, Approvals, ConsoleLink, FileHolds},
    audit::{UnansweredBudget, record_rejected_request},
    conversations::Conversations,
    health::Health,
    identity::{AuthenticationError, Authenticator, Identity},
    output::{CallResponse, Presenter},
    policy::{PolicyEnforcer, Throttle},
    telemetry::Metrics,
    tools,
    tools::{CallTarget, ListedOffer, ListedTool, RegisteredTool, ToolRegistry, TransferTool},
};

pub struct Gate {
    pub approvals: Approvals,
    pub console_link: ConsoleLink,
    pub health: Health,
    pub(super) store: Arc<Store>,
    pub(super) authenticator: Arc<Authenticator>,
    pub(super) policy: PolicyEnforcer,
    pub(super) throttle: Throttle,
    pub(super) registry: ToolRegistry,
    pub(super) conversations: Conversations,
    pub(super) calls: CallTracker,
    pub(super) unfinished: UnfinishedCalls,
    pub(super) unanswered: UnansweredBudget,
    pub(super) file_holds: FileHolds,
    pub(super) presenter: Presenter,
    pub(super) metrics: Metrics,
    sharing: ApprovalSharing,
}

/// A call, as a door hands it to the gate.
pub struct CallRequest {
    pub identity: Identity,
    pub conversation: ConversationId,
    pub target: CallTarget,
    /// Stops the call wherever it is.
    pub cancel: CancellationToken,
    /// Whether `cancel` always means that the client asked for it. Without a session it may be a lost connection,
    /// which must not stop a call that this one only joined.
    pub is_cancel_explicit: bool,
    /// Is told why the call is waiting, every few seconds, and how far a script has come. It must be read.
    pub progress: Option<mpsc::Sender<Progress>>,
    pub relay: Option<Relay>,
    /// The caller's span.
    pub trace: Option<Trace>,
}

impl Gate {
    /// The first of `projects` is the default one.
    pub fn new(
        store: Arc<Store>,
        projects: Vec<watch::Receiver<Arc<Project>>>,
        mut servers: Vec<Server>,
        sources: Vec<ToolSource>,
    ) -> Arc<Self> {
        servers.extend(tools::servers(&store));
        let authenticator = Arc::new(Authenticator::new(store.clone(), projects));
        Arc::new(Self {
            approvals: Approvals::default(),
            console_link: ConsoleLink::default(),
            health: Health::default(),
            policy: PolicyEnforcer::new(store.clone(), authenticator.clone()),
            authenticator,
            throttle: Throttle::default(),
            registry: ToolRegistry::new(servers, sources),
            conversations: Conversations::default(),
            calls: CallTracker::default(),
            unfinished: UnfinishedCalls::default(),
            unanswered: UnansweredBudget::default(),
            file_holds: FileHolds::default(),
            presenter: Presenter::new(store.clone()),
            metrics: Metrics::new(),
            sharing: ApprovalSharing::new(store.clone()),
            store,
        })
    }

    /// Takes a call through the gate. Dropping the future says that the caller has left: a call that has not
    /// started never will, and one that has runs to its end and is audited.
    pub async fn call(self: &Arc<Self>, request: CallRequest) -> CallResponse {
        let CallRequest { identity, conversation, target, cancel, is_cancel_explicit, progress, relay, trace } =
            request;
        let mut call = self.new_call(&identity, CallerContext { trace, ..identity.caller_context(conversation) });
        call.progress = progress;
        call.relay = relay;
        let left = CancellationToken::new();
        let _left_guard = CallerLeftGuard { left: left.clone(), cancel: cancel.clone() };
        let (reply_sender, reply) = oneshot::channel();
        let caller = Caller {
            cancel,
            is_cancel_explicit,
            left,
            recipient: Recipient::Client(reply_sender),
            drain_token: Some(self.calls.drain_token()),
        };
        self.spawn_call(identity, call, RequestedTool::Named(target), caller);
        reply.await.unwrap_or_else(|_| CallResponse::failure(CALL_LOST))
    }

    /// Runs `job`, a request to `/files`, if the gate lets it through. Beside its value, the job gives a summary for
    /// the audit log.
    pub async fn transfer<T: Send + 'static, Job: Future<Output = ToolResult<(T, String)>> + Send>(
        self: &Arc<Self>,
        identity: Identity,
        conversation: ConversationId,
        method: &str,
        path: &str,
        job: impl FnOnce(Workspace) -> Job + Send + 'static,
    ) -> ToolResult<T> {
        let call = self.new_call(&identity, identity.caller_context(conversation));
        let workspace = self.store.workspaces.of(&call.conversation);
        let (value_sender, value) = oneshot::channel();
        let tool = TransferTool::new(method, async move {
            let (value, summary) = job(workspace).await?;
            // The work is done, and is audited as such, whether or not the caller is still there.
            let _ = value_sender.send(value);
            Ok(summary)
        });
        let arguments = Arguments::from_iter([("path".to_owned(), path.into())]);

        let left = CancellationToken::new();
        let _left_guard = left.clone().drop_guard();
        let (reply_sender, reply) = oneshot::channel();
        let caller = Caller {
            cancel: CancellationToken::new(),
            is_cancel_explicit: false,
            left,
            recipient: Recipient::Internal(reply_sender),
            drain_token: Some(self.calls.drain_token()),
        };
        self.spawn_call(identity, call, RequestedTool::Given(RegisteredTool::new(Arc::new(tool)), arguments), caller);
        reply.await.map_err(|_| call_lost())?.result?;
        value.await.map_err(|_| call_lost())
    }

    /// Returns the gate as tools see it, when they make calls of their own.
    pub fn invoker(self: &Arc<Self>) -> Arc<dyn Invoker> {
        Arc::new(GateInvoker { gate: self.clone() })
    }

    /// Lists the tools that `identity` may use, in a stable order.
    pub fn tools(&self, identity: &Identity) -> Vec<ListedTool> {
        tools::list_tools(&self.registry, &self.presenter.fence, identity)
    }

    /// Lists the upstreams' resources, templates or prompts that `identity` may use.
    pub fn offers(&self, identity: &Identity, kind: OfferKind) -> Vec<ListedOffer> {
        tools::list_offers(&self.registry, &self.presenter.fence, identity, kind)
    }

    /// Returns how each upstream that `identity` may use says that it is to be used.
    pub fn upstream_instructions(&self, identity: &Identity) -> Vec<String> {
        tools::list_instructions(&self.registry, &self.presenter.fence, identity)
    }

    /// Identifies the holder of a token.
    pub async fn identify_token(&self, token: &str) -> Result<Identity, AuthenticationError> {
        self.authenticator.identify_token(token).await
    }

    /// Identifies a request from this machine that has no token.
    pub fn identify_local(&self) -> Result<Identity, AuthenticationError> {
        self.authenticator.identify_local()
    }

    /// Identifies a request from this machine that has no token, and names its project.
    pub fn identify_local_in(&self, project: &ProjectName) -> Result<Identity, AuthenticationError> {
        self.authenticator.identify_local_in(project)
    }

    /// Returns the operator's identity in `project`, if that project is served here.
    pub fn identify_operator(&self, project: &ProjectName) -> Option<Identity> {
        self.authenticator.identify_operator(project)
    }

    /// Whether `identity` would still be given to the same caller.
    pub async fn is_still_valid(&self, identity: &Identity) -> StoreResult<bool> {
        self.authenticator.is_still_valid(identity).await
    }

    /// Audits a request that a door refused before it named a tool.
    pub async fn record_rejected_request(&self, decision: Decision, reason: &str) {
        if self.throttle.admit_rejection_row() {
            record_rejected_request(&self.store.audit, decision, reason).await;
        }
    }

    /// Makes the store's revocations and stops hold now. A stopped agent's sessions end, and with them its calls,
    /// requests, tasks and tabs.
    pub async fn enforce_access(&self) {
        self.store.tokens.reload();
        self.store.stopped_agents.reload().await;
        for conversation in self.conversations() {
            let key = &conversation.key;
            match self.store.stopped_agents.contains(&key.project, &key.agent).await {
                Ok(true) => self.end_conversation(key),
                Ok(false) => {}
                Err(error) => tracing::debug!(%error, "A session is left open, because the stops cannot be read."),
            }
        }
        self.policy.notify_access_changed();
    }

    /// Decides an approval request, on whichever node it waits, and returns the request as it stood.
    pub async fn decide_approval(
        &self,
        request: ApprovalRequest,
        answer: ApprovalAnswer,
    ) -> Result<ApprovalRequest, AnswerError> {
        self.sharing.deliver_answer(&self.approvals, request, answer).await
    }

    /// Shares approval requests with the other nodes, for as long as the server runs.
    pub async fn share_approvals(self: Arc<Self>) {
        self.sharing.run(&self.approvals).await;
    }

    pub fn conversations(&self) -> Vec<Arc<Conversation>> {
        self.conversations.list()
    }

    /// Begins a session, unless it is open.
    pub fn open_conversation(&self, identity: &Identity, id: ConversationId) -> Arc<Conversation> {
        self.conversations.get_or_open(identity, id)
    }

    /// Ends a session for every user: its tabs close, and what was allowed for it is forgotten.
    pub fn end_conversation(&self, key: &ConversationKey) {
        self.conversations.end_for_all_users(key);
        self.approvals.remove_ended();
    }

    /// Ends a session as [`Self::end_conversation`] does, but other users keep their conversations of that name.
    pub fn end_conversation_for_one_user(&self, key: &ConversationKey) {
        self.conversations.end_for_one_user(key);
        self.approvals.remove_ended();
    }

    /// Whether calls can be checked and audited. It answers at once.
    pub fn is_healthy(&self) -> bool {
        self.store.is_healthy()
    }

    /// Writes the metrics in the OpenMetrics text format. Each of `more_gauges` has a name, a help text and a value.
    pub fn metrics(&self, more_gauges: impl IntoIterator<Item = (&'static str, &'static str, usize)>) -> String {
        let gauges = [
            ("guichet_calls_in_flight", "Calls that run or wait", self.calls.tasks.len()),
            (
                "guichet_approvals_waiting",
                "Requests of this node that have no answer",
                self.approvals.list_local().len(),
            ),
            ("guichet_sessions", "Sessions that are open", self.conversations().len()),
            ("guichet_breakers_open", "Servers whose breaker is open", self.health.count_open_breakers()),
        ];
        self.metrics.encode(gauges.into_iter().chain(more_gauges))
    }

    /// Takes no more calls, and returns once those that run have ended. It says whether there were any.
    pub async fn drain(&self) -> bool {
        self.calls.drain().await
    }

    /// Cancels the calls in flight, and returns once each is in the audit log.
    pub async fn close(&self) {
        self.calls.close().await;
    }
}

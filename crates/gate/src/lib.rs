//! The one gate that every call goes through. It knows tools and callers, and no protocol.

mod approval;
mod audit;
mod conversations;
pub mod health;
pub mod identity;
mod output;
mod pipeline;
mod policy;
mod telemetry;
#[cfg(test)]
mod tests;
mod tools;

use std::sync::{Arc, OnceLock};

use guichet_core::{
    conversation::{Conversation, ConversationKey},
    names::ConversationId,
    settings::project::Project,
    spec::{Arguments, ToolSpec, foreign::Operation},
    tool::{Server, ToolSource, call::Progress, invoker::CallerContext, relay::Relay},
    trace::Trace,
};
use guichet_store::Store;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use crate::{
    approval::{allowance as allowances, approvals, console_link},
    output::presenter as present,
    tools::{arguments::check_schema, listing::Listed, read_tool_result::stored_media, transfer::transfer_spec},
};
use crate::{
    approval::{approvals::Approvals, console_link::ConsoleLink, file_holds::FileHolds},
    audit::UnansweredBudget,
    conversations::Conversations,
    health::Health,
    identity::Identity,
    output::{fence::Fence, presenter::Presented},
    pipeline::{
        caller::{Caller, Leaving, Recipient},
        task::Work,
        unfinished::UnfinishedCalls,
    },
    policy::throttle::Throttle,
    telemetry::metrics::Metrics,
    tools::registry::Registry,
};

const CALL_LOST: &str = "Guichet failed on this call. It may or may not have run.";

pub struct Gate {
    pub approvals: Approvals,
    pub console_link: ConsoleLink,
    pub health: Health,
    projects: Vec<watch::Receiver<Arc<Project>>>,
    registry: Registry,
    store: Arc<Store>,
    conversations: Conversations,
    throttle: Throttle,
    unanswered: UnansweredBudget,
    unfinished: UnfinishedCalls,
    file_holds: FileHolds,
    /// Wakes the running calls when a token may have been revoked or an agent stopped.
    access_changed: watch::Sender<()>,
    fence: Fence,
    metrics: Metrics,
    /// Whether its approval requests are shown to other nodes.
    is_sharing: OnceLock<()>,
    calls: TaskTracker,
    /// Those of `calls` that came through a door.
    visits: TaskTracker,
    draining: CancellationToken,
    closing: CancellationToken,
}

pub struct Request {
    pub identity: Identity,
    pub conversation: ConversationId,
    pub target: Target,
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

#[derive(Clone, PartialEq)]
pub enum Target {
    Tool {
        name: String,
        arguments: Arguments,
    },
    /// A resource by its URI, or a prompt by its name.
    Offer {
        operation: Operation,
        key: String,
        arguments: Arguments,
    },
}

/// Describes the tools that the gate itself provides.
pub fn specs() -> Vec<ToolSpec> {
    [tools::read_tool_result::RESULTS_SERVER.specs(), tools::find_tools::TOOLS_SERVER.specs()].concat()
}

impl Gate {
    /// The first of `projects` is the default one.
    pub fn new(
        store: Arc<Store>,
        projects: Vec<watch::Receiver<Arc<Project>>>,
        mut servers: Vec<Server>,
        sources: Vec<ToolSource>,
    ) -> Arc<Self> {
        servers.push(tools::read_tool_result::RESULTS_SERVER.bind(&store));
        servers.push(tools::find_tools::TOOLS_SERVER.bind(&Arc::new(())));
        Arc::new(Self {
            approvals: Approvals::default(),
            console_link: ConsoleLink::default(),
            health: Health::default(),
            projects,
            registry: Registry::new(servers, sources),
            fence: Fence::new(store.key.derive("guichet fence")),
            store,
            conversations: Conversations::default(),
            throttle: Throttle::default(),
            unanswered: UnansweredBudget::default(),
            unfinished: UnfinishedCalls::default(),
            file_holds: FileHolds::default(),
            access_changed: watch::Sender::new(()),
            metrics: Metrics::new(),
            is_sharing: OnceLock::new(),
            calls: TaskTracker::new(),
            visits: TaskTracker::new(),
            draining: CancellationToken::new(),
            closing: CancellationToken::new(),
        })
    }

    /// Takes a call through the gate. Dropping the future says that the caller has left: a call that has not
    /// started never will, and one that has runs to its end and is audited.
    pub async fn call(self: &Arc<Self>, request: Request) -> Presented {
        let Request { identity, conversation, target, cancel, is_cancel_explicit, progress, relay, trace } = request;
        let mut call = self.begin_call(&identity, CallerContext { trace, ..identity.caller_context(conversation) });
        call.progress = progress;
        call.relay = relay;
        let left = CancellationToken::new();
        let _leaving = Leaving { left: left.clone(), cancel: cancel.clone() };
        let (reply, answer) = oneshot::channel();
        let visit = Some(self.visits.token());
        let caller = Caller { cancel, is_cancel_explicit, left, recipient: Recipient::Client(reply), visit };
        self.spawn_call(identity, call, Work::Named(target), caller);
        answer.await.unwrap_or_else(|_| Presented::failure(CALL_LOST))
    }

    /// Whether calls can be checked and audited. It answers at once.
    pub fn is_healthy(&self) -> bool {
        self.store.is_healthy()
    }

    pub fn conversations(&self) -> Vec<Arc<Conversation>> {
        self.conversations.all()
    }

    /// Begins a session, unless it is open.
    pub fn enter(&self, identity: &Identity, id: ConversationId) -> Arc<Conversation> {
        self.conversations.enter(identity, id)
    }

    /// Ends a session: its tabs close, and what was allowed for it is forgotten.
    pub fn end(&self, key: &ConversationKey) {
        self.conversations.end(key);
        self.approvals.tidy();
    }

    /// As [`Self::end`], but other users keep their conversations of that name.
    pub fn end_for_one_user(&self, key: &ConversationKey) {
        self.conversations.end_for_one_user(key);
        self.approvals.tidy();
    }

    /// Takes no more calls, and returns once those that run have ended. It says whether there were any.
    pub async fn drain(&self) -> bool {
        let is_busy = !self.visits.is_empty();
        self.draining.cancel();
        self.visits.close();
        self.visits.wait().await;
        is_busy
    }

    /// Cancels the calls in flight, and returns once each is in the audit log.
    pub async fn close(&self) {
        self.closing.cancel();
        self.calls.close();
        self.calls.wait().await;
    }
}

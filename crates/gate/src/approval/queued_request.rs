//! A request in the queue: what the operator is shown, what an answer is bound to, and who waits for it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use guichet_core::{
    conversation::Conversation,
    policy::flow::Explanation,
    spec::{ApprovalMode, Arguments, ToolSpec},
    tool::{
        call::{ApprovalPreview, CallInspection, Picture},
        invoker::FileDigests,
    },
};
use guichet_store::random;
use tokio::{sync::oneshot, time::Instant};

use super::{
    request::{ApprovalAnswer, ApprovalRequest, ApprovalScope},
    requirement::ApprovalRequirement,
};

/// How long an answer that came too late is kept for the identical retry.
const LATE_ANSWER_TTL: Duration = Duration::from_secs(5 * 60);
/// How long a request stays listed after its last caller has gone.
const UNANSWERED_REQUEST_TTL: Duration = Duration::from_secs(15 * 60);

/// A call that is to be put to the operator.
pub(crate) struct ApprovalQuestion<'a> {
    pub(crate) conversation: &'a Arc<Conversation>,
    pub(crate) spec: &'a ToolSpec,
    pub(crate) arguments: &'a Arguments,
    pub(crate) subject: &'a CallInspection,
    pub(crate) requirement: &'a ApprovalRequirement,
    pub(crate) explanation: &'a Explanation,
}

/// The page and the files that a call pointed at when the operator was asked about it.
#[derive(Clone)]
pub(crate) struct ApprovalSnapshot {
    pub(crate) preview: ApprovalPreview,
    pub(crate) files: Option<FileDigests>,
}

pub(super) struct QueuedRequest {
    pub(super) shown: ApprovalRequest,
    pub(super) requirement: ApprovalRequirement,
    pub(super) conversation: Arc<Conversation>,
    pub(super) picture: Option<Arc<Picture>>,
    /// The identical calls that wait for the answer, oldest first.
    pub(super) waiters: Vec<oneshot::Sender<ApprovalAnswer>>,
    pub(super) late_answer: Option<ApprovalAnswer>,
    /// Background work never repeats a call, so its request has no expiry and ends when its one caller leaves.
    pub(super) expires: Option<Instant>,
    mark: String,
    files: Option<FileDigests>,
    scripts: BTreeMap<String, String>,
}

impl QueuedRequest {
    pub(super) fn new(question: ApprovalQuestion<'_>) -> Self {
        let ApprovalQuestion { conversation, spec, arguments, subject, requirement, explanation } = question;
        let shown = ApprovalRequest {
            id: random::name::<6>(),
            time: jiff::Timestamp::now(),
            project: conversation.key.project.clone(),
            agent: conversation.key.agent.clone(),
            user: conversation.key.user.clone(),
            conversation: conversation.key.id.clone(),
            tool: spec.name.clone(),
            arguments: arguments.clone(),
            site: subject.site.clone(),
            operation: subject.operation.clone(),
            page: None,
            target: None,
            warning: subject.warning.clone(),
            explanation: explanation.clone(),
            widest: widest_scope(spec, subject),
            waiting: true,
        };
        Self {
            shown,
            requirement: requirement.clone(),
            conversation: conversation.clone(),
            picture: None,
            waiters: Vec::new(),
            late_answer: None,
            expires: None,
            mark: String::new(),
            files: None,
            scripts: subject.scripts.clone(),
        }
    }

    pub(super) fn bind_to(&mut self, snapshot: ApprovalSnapshot) {
        let ApprovalPreview { page, target, fingerprint: mark, picture } = snapshot.preview;
        self.shown.page = page;
        self.shown.target = target;
        self.mark = mark;
        self.picture = picture;
        self.files = snapshot.files;
    }

    /// Keeps the request listed for a while after its caller's wait. A wait without a limit gives no expiry.
    pub(super) fn expire_after_wait(&mut self, max_wait: Duration) {
        self.expires = Instant::now().checked_add(max_wait.saturating_add(UNANSWERED_REQUEST_TTL));
    }

    pub(super) fn is_awaited(&self) -> bool {
        !self.waiters.is_empty()
    }

    pub(super) fn is_answered(&self) -> bool {
        self.late_answer.is_some()
    }

    pub(super) fn has_ended(&self) -> bool {
        let is_open = match self.expires {
            Some(expires) => expires > Instant::now(),
            None => self.is_awaited(),
        };
        !is_open || self.conversation.ended.is_cancelled()
    }

    /// Returns the request as the operator sees it now.
    pub(super) fn to_approval(&self) -> ApprovalRequest {
        ApprovalRequest { waiting: self.is_awaited(), ..self.shown.clone() }
    }

    /// Whether one answer serves both requests. A request of background work is identical to none.
    pub(super) fn is_identical(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.conversation, &other.conversation)
            && self.expires.is_some()
            && other.expires.is_some()
            && self.shown.tool == other.shown.tool
            && self.shown.site == other.shown.site
            && self.shown.arguments == other.shown.arguments
            && self.shown.warning == other.shown.warning
            && self.shown.explanation.sites == other.shown.explanation.sites
            && self.mark == other.mark
            && self.files == other.files
            && self.scripts == other.scripts
    }

    /// Any yes approves the recipients that the call names. Only one for the session lets private data follow it.
    pub(super) fn approve_flow(&self, scope: ApprovalScope) {
        let mut flow = self.conversation.flow();
        flow.approve_recipients(&self.requirement.review);
        if scope > ApprovalScope::Once {
            flow.approve_for_session(&self.requirement.review);
        }
    }

    pub(super) fn keep_for_retry(&mut self, answer: ApprovalAnswer) {
        let idle_timeout = self.conversation.project().settings.conversation_idle_timeout();
        self.late_answer = Some(answer);
        self.expires = Some(Instant::now() + LATE_ANSWER_TTL.min(idle_timeout));
    }

    pub(super) fn answer_all_waiters(self, answer: &ApprovalAnswer) {
        for waiter in self.waiters {
            send_answer(waiter, answer.clone());
        }
    }

    /// Of identical calls, the latest is the one that its client is most surely still waiting for.
    pub(super) fn answer_latest_waiter(mut self, answer: ApprovalAnswer) {
        if let Some(waiter) = self.waiters.pop() {
            send_answer(waiter, answer);
        }
    }
}

fn widest_scope(spec: &ToolSpec, subject: &CallInspection) -> ApprovalScope {
    if spec.policy.asks == ApprovalMode::EveryTime || spec.is_destructive() {
        ApprovalScope::Once
    } else if spec.policy.is_ordinary_page_action && subject.site.is_some() {
        ApprovalScope::Site
    } else {
        ApprovalScope::Session
    }
}

pub(super) fn send_answer(waiter: oneshot::Sender<ApprovalAnswer>, answer: ApprovalAnswer) {
    if waiter.send(answer).is_err() {
        tracing::debug!("A call stopped waiting just as its approval request was answered.");
    }
}

//! Tells a tool about the call that it serves, and collects what the tool tells the gate as it runs.

mod inspection;
mod progress;

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

pub use self::{
    inspection::{ApprovalPreview, CallInspection, Picture},
    progress::{Progress, ProgressReporter, ProgressStep},
};
use crate::{
    conversation::Conversation,
    error::{ToolError, ToolResult},
    names::{AgentName, ProjectName},
    network::site::Site,
    policy::{
        flow::{Reach, Source},
        grant::media_policies,
    },
    secret::Secrets,
    text::limit::TextLimit,
    tool::{
        invoker::{Authorization, CallerContext, Invoker},
        output::Output,
        relay::Relay,
    },
    trace::Trace,
};

/// Says who started a chain of calls. Everything that a call starts inherits it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Mcp,
    Operator,
}

/// One call to a tool. The gate fills in the public fields as the call goes through it.
pub struct Call {
    pub conversation: Arc<Conversation>,
    pub caller_context: CallerContext,
    pub arrived: Instant,
    pub invoker: Arc<dyn Invoker>,
    /// The project's secrets, as they stood when the call was let through.
    pub secrets: Arc<Secrets>,
    pub progress: Option<mpsc::Sender<Progress>>,
    pub relay: Option<Relay>,
    /// The audit row of the call's intent. It is set once the call runs.
    pub id: Option<i64>,
    /// The site that the call was let through for. The tool must act on no other.
    pub site: Option<Site>,
    /// The fingerprint of the preview that the operator saw, if they allowed this call once. The tool must act on
    /// nothing else.
    pub approved_fingerprint: Option<String>,
    /// Whether the operator confirms what pages send on `site`.
    pub confirms_sends: bool,
    /// The call's own span, if calls are traced.
    pub trace: Option<Trace>,
    /// The saved scripts of the call's [`CallInspection`]. The tool runs these, and does not read their files again.
    pub scripts: Arc<BTreeMap<String, String>>,
    /// This is set once the call is let through.
    pub authorization: Option<Authorization>,
    /// This too is set once the call is let through. If the call starts a script, the script's calls inherit it.
    pub reach: Reach,
    sources: Mutex<Vec<Source>>,
    is_queued: AtomicBool,
    is_harmless: AtomicBool,
    harmless_values: Mutex<Vec<String>>,
    background_outcome: Mutex<Option<oneshot::Receiver<ToolResult<Output>>>>,
}

impl Call {
    pub fn new(conversation: Arc<Conversation>, caller_context: CallerContext, invoker: Arc<dyn Invoker>) -> Self {
        Self {
            conversation,
            caller_context,
            arrived: Instant::now(),
            invoker,
            secrets: Arc::default(),
            progress: None,
            relay: None,
            id: None,
            site: None,
            approved_fingerprint: None,
            confirms_sends: false,
            trace: None,
            scripts: Arc::default(),
            authorization: None,
            reach: Reach::Guarded,
            sources: Mutex::default(),
            is_queued: AtomicBool::new(true),
            is_harmless: AtomicBool::new(false),
            harmless_values: Mutex::default(),
            background_outcome: Mutex::default(),
        }
    }

    /// Takes one of `slots`. If the call had to wait for it, the gate decides again, since the operator may have
    /// changed their mind meanwhile.
    pub async fn acquire(&self, slots: Arc<Semaphore>) -> ToolResult<OwnedSemaphorePermit> {
        if let Ok(slot) = slots.clone().try_acquire_owned() {
            return Ok(slot);
        }
        self.is_queued.store(true, Ordering::Relaxed);
        let slot = slots.acquire_owned().await.map_err(|_| ToolError::failed("Guichet is stopping."))?;
        self.recheck().await?;
        self.mark_started();
        Ok(slot)
    }

    /// Has the gate decide again, after a wait.
    pub async fn recheck(&self) -> ToolResult<()> {
        match &self.authorization {
            Some(authorization) => self.invoker.recheck(authorization).await,
            None => Ok(()),
        }
    }

    pub fn mark_started(&self) {
        self.is_queued.store(false, Ordering::Relaxed);
    }

    /// Whether the call may have done anything. It has not while it waits for a slot.
    pub fn has_started(&self) -> bool {
        !self.is_queued.load(Ordering::Relaxed)
    }

    /// Says that the work goes on after the reply. What is sent here becomes the call's outcome in the audit log.
    pub fn continue_in_background(&self) -> oneshot::Sender<ToolResult<Output>> {
        let (sender, receiver) = oneshot::channel();
        *self.background_outcome.lock() = Some(receiver);
        sender
    }

    pub fn take_background(&self) -> Option<oneshot::Receiver<ToolResult<Output>>> {
        self.background_outcome.lock().take()
    }

    /// Notes that the result may hold text from `source`. The last one that is noted names the result's origin.
    pub fn note_source(&self, source: Source) {
        if source.is_always_private() {
            self.conversation.flow().note_private(source.clone());
        }
        self.sources.lock().push(source);
    }

    pub fn take_sources(&self) -> Vec<Source> {
        std::mem::take(&mut self.sources.lock())
    }

    /// Gives the source of a saved script, as it was when the call was inspected.
    pub fn saved_script(&self, name: &str) -> ToolResult<String> {
        self.scripts
            .get(name)
            .cloned()
            .ok_or_else(|| ToolError::failed("The saved script was not read. Tell the user."))
    }

    pub fn project_name(&self) -> &ProjectName {
        &self.conversation.key.project
    }

    /// Names the agent that counts as the author of what the call writes. A custom tool's script speaks for an agent
    /// even when the operator called the tool.
    pub fn author(&self) -> AgentName {
        let agent = &self.conversation.key.agent;
        if self.caller_context.origin == Origin::Mcp && *agent == AgentName::operator() {
            AgentName::local()
        } else {
            agent.clone()
        }
    }

    /// Whether another call made this one, as a script does.
    pub fn is_nested(&self) -> bool {
        self.caller_context.depth > 0
    }

    /// Makes the caller context of the calls that this one makes.
    pub fn delegate(&self) -> CallerContext {
        let media = match &self.caller_context.media {
            Some(inherited) => inherited.clone(),
            None => Arc::new(media_policies(&self.conversation.project().settings, &self.conversation.key.agent)),
        };
        CallerContext {
            parent_id: self.id,
            depth: self.caller_context.depth.saturating_add(1),
            media: Some(media),
            reach: self.reach.clone(),
            trace: self.trace,
            ..self.caller_context.clone()
        }
    }

    /// Masks the secrets and the typed passwords in `text`.
    pub fn redact(&self, text: &str) -> String {
        let without_secrets = self.secrets.redactions.apply(text);
        self.conversation.passwords.lock().typed().apply(&without_secrets).into_owned()
    }

    /// Gives the way to report progress, if the caller follows it.
    pub fn progress_reporter(&self) -> Option<ProgressReporter> {
        let sender = self.progress.clone()?;
        Some(ProgressReporter { sender, conversation: self.conversation.clone(), secrets: self.secrets.clone() })
    }

    /// Lets the audit log record the sensitive arguments, which have proved not to be a password.
    pub fn prove_harmless(&self) {
        self.is_harmless.store(true, Ordering::Relaxed);
    }

    pub fn is_harmless(&self) -> bool {
        self.is_harmless.load(Ordering::Relaxed)
    }

    /// Lets the audit log record one value of the sensitive arguments. The others may still be passwords.
    pub fn prove_value_harmless(&self, value: &str) {
        self.harmless_values.lock().push(value.to_owned());
    }

    pub fn is_harmless_value(&self, value: &str) -> bool {
        self.harmless_values.lock().iter().any(|harmless| harmless == value)
    }

    /// Says how much a paged tool may return of the characters that were asked for. Only a model is held to the result
    /// limit, since a script has no context to flood.
    pub fn page_size(&self, asked: Option<NonZeroUsize>) -> TextLimit {
        let for_a_model = self.conversation.project().settings.limits.result_limit();
        let is_for_a_script = self.is_nested() && !self.caller_context.is_read_by_model;
        let limit = if is_for_a_script { TextLimit::of_chars(usize::MAX) } else { for_a_model };
        asked.map_or(limit, |asked| limit.with_at_most(asked.get()))
    }
}

//! What a tool is told about the call that it serves.

use std::{
    collections::BTreeMap,
    fmt,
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

use crate::{
    conversation::Conversation,
    error::{ToolError, ToolResult},
    names::{AgentName, ProjectName},
    network::site::Site,
    policy::{
        flow::{Outbound, Reach, Source},
        grant::media_policies,
    },
    secret::Secrets,
    tool::{
        invoker::{Authorization, CallerContext, Invoker},
        output::Output,
        relay::Relay,
    },
    trace::Trace,
};

/// Who started the chain of calls. Everything started by a call inherits it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Mcp,
    Operator,
}

/// What a call would act on, beyond what its arguments say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subject {
    /// For a page action, the page's site. An approval is bound to it.
    pub site: Option<Site>,
    /// For a held send, its method, address and GraphQL operation. An answer for the session covers no other.
    pub operation: Option<String>,
    /// What the operator should know before answering, in our own words.
    pub warning: Option<String>,
    /// The source of each saved script that the call would run, by its name. An approval is bound to these bytes.
    pub scripts: BTreeMap<String, String>,
    pub outbound: Outbound,
}

impl From<Outbound> for Subject {
    fn from(outbound: Outbound) -> Self {
        Self { outbound, ..Self::default() }
    }
}

/// What a call points at, as the operator is shown it. It holds text from outside.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApprovalPreview {
    /// The address of the page.
    pub page: Option<String>,
    /// Such as the button behind a ref.
    pub target: Option<String>,
    /// Changes whenever the same arguments come to mean something else. It is not shown.
    pub mark: String,
    pub picture: Option<Arc<Picture>>,
}

/// A page's window, and where in it the targets of a call lie.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Picture {
    /// In base64.
    pub jpeg: String,
    /// Width and height, in CSS pixels.
    pub size: [u32; 2],
    /// Each with its left, top, width and height.
    pub targets: Vec<[i32; 4]>,
}

/// What a caller hears of a call before it ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Progress {
    /// Why the call has not started.
    Waiting(String),
    /// The call waits for the result of an identical one.
    Joined,
    Step(Step),
    /// What a script printed.
    Log(String),
}

/// How far a script says that it has come.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Step {
    pub done: f64,
    pub total: Option<f64>,
    pub message: Option<String>,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.done)?;
        self.total.iter().try_for_each(|total| write!(f, " of {total}"))?;
        self.message.iter().try_for_each(|message| write!(f, ": {message}"))
    }
}

pub struct Call {
    pub conversation: Arc<Conversation>,
    pub caller_context: CallerContext,
    pub arrived: Instant,
    pub invoker: Arc<dyn Invoker>,
    /// The project's, as they stood when the call was let through.
    pub secrets: Arc<Secrets>,
    pub progress: Option<mpsc::Sender<Progress>>,
    pub relay: Option<Relay>,
    /// The audit row of its intent, once it runs.
    pub id: Option<i64>,
    /// The site that the call was let through for. The tool must act on no other.
    pub site: Option<Site>,
    /// For a call that was allowed once, the mark of what the operator saw. The tool must act on nothing else.
    pub mark: Option<String>,
    /// Whether the operator confirms what pages send on that site.
    pub confirms_sends: bool,
    /// Its own span, if calls are traced.
    pub trace: Option<Trace>,
    /// The saved scripts of its [`Subject`]. The tool runs these, and does not read their files again.
    pub scripts: Arc<BTreeMap<String, String>>,
    /// This is set once the call is let through.
    pub authorization: Option<Authorization>,
    /// This too is set once the call is let through. The calls of a script that it starts inherit it.
    pub reach: Reach,
    sources: Mutex<Vec<Source>>,
    is_queued: AtomicBool,
    is_harmless: AtomicBool,
    harmless_values: Mutex<Vec<String>>,
    background: Mutex<Option<oneshot::Receiver<ToolResult<Output>>>>,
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
            mark: None,
            confirms_sends: false,
            trace: None,
            scripts: Arc::default(),
            authorization: None,
            reach: Reach::Guarded,
            sources: Mutex::default(),
            is_queued: AtomicBool::new(true),
            is_harmless: AtomicBool::new(false),
            harmless_values: Mutex::default(),
            background: Mutex::default(),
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
        if let Some(authorization) = &self.authorization {
            self.invoker.recheck(authorization).await?;
        }
        self.mark_started();
        Ok(slot)
    }

    pub fn mark_started(&self) {
        self.is_queued.store(false, Ordering::Relaxed);
    }

    /// Whether the call may have done anything. That is not so while it waits for a slot.
    pub fn has_started(&self) -> bool {
        !self.is_queued.load(Ordering::Relaxed)
    }

    /// Says that the work goes on after the reply. What is sent here becomes the call's outcome in the audit log.
    pub fn continue_in_background(&self) -> oneshot::Sender<ToolResult<Output>> {
        let (sender, receiver) = oneshot::channel();
        *self.background.lock() = Some(receiver);
        sender
    }

    pub fn take_background(&self) -> Option<oneshot::Receiver<ToolResult<Output>>> {
        self.background.lock().take()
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

    pub fn saved_script(&self, name: &str) -> ToolResult<String> {
        self.scripts
            .get(name)
            .cloned()
            .ok_or_else(|| ToolError::failed("The saved script was not read. Tell the user."))
    }

    pub fn project_name(&self) -> &ProjectName {
        &self.conversation.key.project
    }

    /// Whose word it is. A custom tool's script speaks for an agent even when the operator called it.
    pub fn author(&self) -> AgentName {
        let agent = &self.conversation.key.agent;
        if self.caller_context.origin == Origin::Mcp && *agent == AgentName::operator() {
            AgentName::local()
        } else {
            agent.clone()
        }
    }

    /// Whether a script made it.
    pub fn is_nested(&self) -> bool {
        self.caller_context.depth > 0
    }

    /// The caller context of the calls that this one makes.
    pub fn delegate(&self) -> CallerContext {
        let as_now = || Arc::new(media_policies(&self.conversation.project().settings, &self.conversation.key.agent));
        let media = Some(self.caller_context.media.clone().unwrap_or_else(as_now));
        CallerContext {
            parent_id: self.id,
            depth: self.caller_context.depth.saturating_add(1),
            media,
            reach: self.reach.clone(),
            trace: self.trace,
            ..self.caller_context.clone()
        }
    }

    /// `text` without secrets and typed passwords.
    pub fn redact(&self, text: &str) -> String {
        self.conversation.passwords.lock().typed().apply(&self.secrets.redactions.apply(text)).into_owned()
    }

    pub fn listener(&self) -> Option<Listener> {
        let conversation = self.conversation.clone();
        let secrets = self.secrets.clone();
        Some(Listener { sender: self.progress.clone()?, conversation, secrets })
    }

    /// Lets the audit log record the sensitive arguments, which have proved not to be a password.
    pub fn prove_harmless(&self) {
        self.is_harmless.store(true, Ordering::Relaxed);
    }

    /// The same for one of several values, of which others may be passwords.
    pub fn prove_value_harmless(&self, value: &str) {
        self.harmless_values.lock().push(value.to_owned());
    }

    pub fn is_harmless_value(&self, value: &str) -> bool {
        self.harmless_values.lock().iter().any(|harmless| harmless == value)
    }

    /// How many characters a paged tool may return, of those asked for. A script has no context to flood.
    pub fn page_size(&self, asked: Option<NonZeroUsize>) -> usize {
        let for_a_model = self.conversation.project().settings.limits.result_chars.get() as usize;
        let most = if self.is_nested() { usize::MAX } else { for_a_model };
        asked.map_or(most, |asked| asked.get().min(most))
    }

    pub fn is_harmless(&self) -> bool {
        self.is_harmless.load(Ordering::Relaxed)
    }
}

/// A caller that follows a call's progress.
pub struct Listener {
    sender: mpsc::Sender<Progress>,
    conversation: Arc<Conversation>,
    secrets: Arc<Secrets>,
}

impl Listener {
    pub async fn tell(&self, mut progress: Progress) {
        if let Progress::Log(text) | Progress::Step(Step { message: Some(text), .. }) = &mut progress {
            self.secrets.redactions.apply_to(text);
            self.conversation.passwords.lock().typed().apply_to(text);
        }
        let _ = self.sender.send(progress).await;
    }
}

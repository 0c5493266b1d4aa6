//! Holds the state of one agent's thread of work, and what the operator has allowed for its session.

use std::{sync::Arc, time::SystemTime};

use parking_lot::{Mutex, MutexGuard, RwLock};
use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    names::{AgentKey, AgentName, ConversationId, ProjectName, UserName},
    network::domain::{Destination, DomainPattern},
    policy::{
        flow::{Flow, FlowState, Source},
        grant::Principal,
        network::{Blocked, NetworkPolicy},
    },
    secret::redaction::Passwords,
    settings::project::Project,
};

const MAX_REMEMBERED_REFUSALS: usize = 20;

/// Identifies a conversation among those of all projects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ConversationKey {
    pub project: ProjectName,
    pub agent: AgentName,
    /// Two users never share a conversation, whatever they call it.
    pub user: Option<UserName>,
    pub id: ConversationId,
}

impl ConversationKey {
    pub fn agent_key(&self) -> AgentKey {
        (self.project.clone(), self.agent.clone())
    }

    /// Whether the two are chats of one connection.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        let is_same_caller = (&self.project, &self.agent, &self.user) == (&other.project, &other.agent, &other.user);
        is_same_caller
            && self.id != other.id
            && self.id.connection().is_some_and(|own| other.id.connection() == Some(own))
    }

    pub fn principal(&self) -> Principal<'_> {
        Principal { agent: &self.agent, user: self.user.as_ref() }
    }
}

/// One agent's thread of work, which owns tabs, cookies, a workspace and stored results.
pub struct Conversation {
    pub key: ConversationKey,
    /// This is cancelled when the session ends. Each server then frees what it holds for the conversation.
    pub ended: CancellationToken,
    /// Keeps the values of password fields, and the passwords in URLs, out of results and the audit log.
    pub passwords: Mutex<Passwords>,
    /// The site of the page that the browser last showed to the agent.
    pub current_site: Mutex<Option<Destination>>,
    flow: FlowState,
    project: watch::Receiver<Arc<Project>>,
    session_domains: RwLock<Vec<DomainPattern>>,
    /// The unlisted destinations that the agent tried to open, with the latest last.
    refusals: Mutex<Vec<(Destination, SystemTime)>>,
    activity: Mutex<Activity>,
}

/// Tracks whether a conversation is in use.
struct Activity {
    running_calls: usize,
    last_active: Instant,
    period: ActivePeriod,
    /// Counts the running calls that wait for the operator.
    approval_waits: usize,
    latest_approval_wait: Instant,
}

/// Numbers the stretches of a conversation between which it was idle. The operator's answers hold within one, because
/// whoever uses the same name later may be another window or another person.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ActivePeriod(u64);

/// Keeps a conversation from being idle.
pub struct ActivityGuard(Arc<Conversation>);

impl Drop for ActivityGuard {
    fn drop(&mut self) {
        let mut activity = self.0.activity.lock();
        activity.running_calls -= 1;
        activity.last_active = Instant::now();
    }
}

/// Keeps a conversation's tabs open while one of its calls waits for the operator.
pub struct ApprovalWaitGuard<'a>(&'a Conversation);

impl Drop for ApprovalWaitGuard<'_> {
    fn drop(&mut self) {
        let mut activity = self.0.activity.lock();
        activity.approval_waits -= 1;
        activity.latest_approval_wait = Instant::now();
    }
}

impl Conversation {
    pub fn new(key: ConversationKey, project: watch::Receiver<Arc<Project>>) -> Self {
        Self {
            key,
            ended: CancellationToken::new(),
            passwords: Mutex::default(),
            current_site: Mutex::default(),
            flow: FlowState::default(),
            project,
            session_domains: RwLock::default(),
            refusals: Mutex::default(),
            activity: Mutex::new(Activity {
                running_calls: 0,
                last_active: Instant::now(),
                period: ActivePeriod(0),
                approval_waits: 0,
                latest_approval_wait: Instant::now(),
            }),
        }
    }

    /// Opens one of the chats that this conversation's connection carries. The model chooses its chat, so a new one must
    /// not shed what the flow guard knows.
    pub fn new_chat(&self, key: ConversationKey) -> Self {
        Self { flow: self.flow.sharing_history(), ..Self::new(key, self.project.clone()) }
    }

    pub fn keep_active(self: &Arc<Self>) -> ActivityGuard {
        self.refresh_activity().running_calls += 1;
        ActivityGuard(self.clone())
    }

    pub fn begin_approval_wait(&self) -> ApprovalWaitGuard<'_> {
        self.activity.lock().approval_waits += 1;
        ApprovalWaitGuard(self)
    }

    /// Gives the last moment at which a call was waiting for the operator. If none ever has, it gives the moment at
    /// which the conversation began.
    pub fn latest_approval_wait(&self) -> Instant {
        let activity = self.activity.lock();
        if activity.approval_waits > 0 { Instant::now() } else { activity.latest_approval_wait }
    }

    pub fn active_period(&self) -> ActivePeriod {
        self.refresh_activity().period
    }

    /// Locks the activity, and begins the next period if the conversation has been idle. That ends the domains and
    /// the flows that the operator allowed in the last period.
    fn refresh_activity(&self) -> MutexGuard<'_, Activity> {
        let mut activity = self.activity.lock();
        let idle_timeout = self.project.borrow().settings.conversation_idle_timeout();
        if activity.running_calls == 0 && activity.last_active.elapsed() >= idle_timeout {
            activity.period.0 += 1;
            activity.last_active = Instant::now();
            self.session_domains.write().clear();
            self.flow.lock().forget_approvals();
        }
        activity
    }

    /// Locks the flow guard. Call no other method of the conversation while the lock is held, or it may deadlock.
    pub fn flow(&self) -> Flow<'_> {
        drop(self.refresh_activity());
        self.flow.lock()
    }

    /// Notes that `site` is not on the internet, knows who the user is or has the user's files.
    pub fn note_private_site(&self, site: &Destination) {
        self.flow().note_private(Source::site(site));
    }

    /// Gives the project as its files stand now.
    pub fn project(&self) -> Arc<Project> {
        self.project.borrow().clone()
    }

    /// Wakes at each later change to the project, so that the change can reach work in flight.
    pub fn project_changes(&self) -> watch::Receiver<Arc<Project>> {
        let mut changes = self.project.clone();
        changes.mark_unchanged();
        changes
    }

    /// Gives the domains that the conversation may reach at this moment.
    pub fn network(&self) -> NetworkPolicy {
        drop(self.refresh_activity());
        NetworkPolicy { project: self.project(), session: self.session_domains.read().clone(), visited: None }
    }

    /// Keeps a refusal for the operator, if listing its domain would lift it.
    pub fn note_refusal(&self, blocked: &Blocked) {
        let (Blocked::Unlisted(destination) | Blocked::UnlistedPrivate(destination)) = blocked else { return };
        let mut refusals = self.refusals.lock();
        refusals.retain(|(refused, _)| refused != destination);
        if refusals.len() == MAX_REMEMBERED_REFUSALS {
            refusals.remove(0);
        }
        refusals.push((destination.clone(), SystemTime::now()));
    }

    pub fn refusals(&self) -> Vec<(Destination, SystemTime)> {
        self.refusals.lock().clone()
    }

    pub fn withdraw_from_session(&self, pattern: &DomainPattern) {
        self.session_domains.write().retain(|allowed| allowed != pattern);
    }

    pub fn allow_for_session(&self, pattern: DomainPattern) {
        self.refresh_activity().last_active = Instant::now();
        let mut domains = self.session_domains.write();
        if !domains.contains(&pattern) {
            domains.push(pattern);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn new_conversation() -> Arc<Conversation> {
        let key: ConversationKey = from_value(json!({"project": "shop", "agent": "local", "id": "a"})).unwrap();
        let project = watch::channel(Arc::new(Project::named(key.project.clone()))).1;
        Arc::new(Conversation::new(key, project))
    }

    #[test]
    fn the_latest_refusals_are_kept() {
        let conversation = new_conversation();
        let destination = |number| Destination::of(&format!("https://a{number}.example").parse().unwrap()).unwrap();
        for number in 0..201 {
            conversation.note_refusal(&Blocked::Unlisted(destination(number)));
        }
        let refused = Vec::from_iter(conversation.refusals().into_iter().map(|(refused, _)| refused));
        assert_eq!(refused, Vec::from_iter((181..201).map(destination)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_session_domain_ends_once_the_conversation_has_been_idle() {
        let conversation = new_conversation();
        conversation.allow_for_session("shop.example".parse().unwrap());
        tokio::time::advance(conversation.project().settings.conversation_idle_timeout()).await;
        assert_eq!(conversation.network().session, []);
    }

    #[tokio::test(start_paused = true)]
    async fn a_running_call_keeps_a_session_domain() {
        let conversation = new_conversation();
        let pattern: DomainPattern = "shop.example".parse().unwrap();
        conversation.allow_for_session(pattern.clone());
        let _running = conversation.keep_active();
        tokio::time::advance(conversation.project().settings.conversation_idle_timeout()).await;
        assert_eq!(conversation.network().session, [pattern]);
    }
}

//! One agent's thread of work, and what was allowed for its session.

use std::{sync::Arc, time::SystemTime};

use parking_lot::{Mutex, MutexGuard, RwLock};
use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    names::{AgentKey, AgentName, ConversationId, ProjectName, UserName},
    network::domain::{Destination, DomainPattern},
    policy::{
        flow::{Flow, Source},
        grant::Who,
        network::{Blocked, NetworkPolicy},
    },
    secret::redaction::Passwords,
    settings::project::Project,
};

const REFUSALS_KEPT: usize = 20;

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

    pub fn who(&self) -> Who<'_> {
        Who { agent: &self.agent, user: self.user.as_ref() }
    }
}

pub struct Conversation {
    pub key: ConversationKey,
    /// Cancelled when the session ends. A server frees what it holds for the conversation then.
    pub ended: CancellationToken,
    /// What password fields have held, to be kept out of results and the audit log.
    /// It masks the passwords of addresses too.
    pub passwords: Mutex<Passwords>,
    /// The site of the page that the browser last showed to the agent.
    pub current_site: Mutex<Option<Destination>>,
    flow: Mutex<Flow>,
    project: watch::Receiver<Arc<Project>>,
    session_domains: RwLock<Vec<DomainPattern>>,
    /// The unlisted places that it tried to open, latest last.
    refused: Mutex<Vec<(Destination, SystemTime)>>,
    activity: Mutex<Activity>,
}

struct Activity {
    calls: usize,
    latest: Instant,
    period: ActivePeriod,
    /// How many of `calls` wait for the operator, and when one last did.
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
        activity.calls -= 1;
        activity.latest = Instant::now();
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
            flow: Mutex::default(),
            project,
            session_domains: RwLock::default(),
            refused: Mutex::default(),
            activity: Mutex::new(Activity {
                calls: 0,
                latest: Instant::now(),
                period: ActivePeriod(0),
                approval_waits: 0,
                latest_approval_wait: Instant::now(),
            }),
        }
    }

    pub fn keep_active(self: &Arc<Self>) -> ActivityGuard {
        self.activity().calls += 1;
        ActivityGuard(self.clone())
    }

    pub fn begin_approval_wait(&self) -> ApprovalWaitGuard<'_> {
        self.activity.lock().approval_waits += 1;
        ApprovalWaitGuard(self)
    }

    /// The last moment at which one of its calls was waiting for the operator, or else its beginning.
    pub fn latest_approval_wait(&self) -> Instant {
        let activity = self.activity.lock();
        if activity.approval_waits > 0 { Instant::now() } else { activity.latest_approval_wait }
    }

    pub fn active_period(&self) -> ActivePeriod {
        self.activity().period
    }

    /// Begins the next period if the conversation has been idle. The domains and the flows that were allowed
    /// in the last one go with it.
    fn activity(&self) -> MutexGuard<'_, Activity> {
        let mut activity = self.activity.lock();
        if activity.calls == 0 && activity.latest.elapsed() >= self.project.borrow().settings.conversation_idle() {
            activity.period.0 += 1;
            activity.latest = Instant::now();
            self.session_domains.write().clear();
            self.flow.lock().forget_approvals();
        }
        activity
    }

    /// Call no other method of the conversation while this is held.
    pub fn flow(&self) -> MutexGuard<'_, Flow> {
        drop(self.activity());
        self.flow.lock()
    }

    /// Notes that `site` is not on the internet, knows who the user is or has the user's files.
    pub fn note_private_site(&self, site: &Destination) {
        self.flow().note_private(Source::site(site));
    }

    /// The project as its files stand now.
    pub fn project(&self) -> Arc<Project> {
        self.project.borrow().clone()
    }

    /// Wakes at each later change to the project, so that the change can reach work in flight.
    pub fn project_changes(&self) -> watch::Receiver<Arc<Project>> {
        let mut changes = self.project.clone();
        changes.mark_unchanged();
        changes
    }

    pub fn network(&self) -> NetworkPolicy {
        drop(self.activity());
        NetworkPolicy { project: self.project(), session: self.session_domains.read().clone(), visited: None }
    }

    /// Keeps a refusal for the operator, if listing its domain would lift it.
    pub fn note_refusal(&self, blocked: &Blocked) {
        if let Blocked::Unlisted(destination) | Blocked::UnlistedPrivate(destination) = blocked {
            let refused = &mut *self.refused.lock();
            refused.retain(|(other, _)| other != destination);
            refused.push((destination.clone(), SystemTime::now()));
            refused.drain(..refused.len().saturating_sub(REFUSALS_KEPT));
        }
    }

    pub fn refusals(&self) -> Vec<(Destination, SystemTime)> {
        self.refused.lock().clone()
    }

    pub fn withdraw_from_session(&self, pattern: &DomainPattern) {
        self.session_domains.write().retain(|allowed| allowed != pattern);
    }

    pub fn allow_for_session(&self, pattern: DomainPattern) {
        self.activity().latest = Instant::now();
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

    #[test]
    fn the_latest_refusals_are_kept() {
        let key: ConversationKey = from_value(json!({"project": "shop", "agent": "local", "id": "a"})).unwrap();
        let project = watch::channel(Arc::new(Project::named(key.project.clone()))).1;
        let conversation = Conversation::new(key, project);
        let place = |number| Destination::of(&format!("https://a{number}.example").parse().unwrap()).unwrap();
        for number in 0..201 {
            conversation.note_refusal(&Blocked::Unlisted(place(number)));
        }
        assert!(conversation.refusals().into_iter().map(|(place, _)| place).eq((181..201).map(place)));
    }
}

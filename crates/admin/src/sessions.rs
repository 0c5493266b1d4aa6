//! Describes the open sessions, and changes the domains and the flows of data that one of them is allowed.

use std::{cmp::Reverse, sync::Arc};

use guichet_core::{
    conversation::{Conversation, ConversationKey},
    names::ProjectName,
    network::domain::{Destination, DomainPattern},
    policy::network::Purpose,
};
use jiff::Timestamp;
use serde_json::json;

use crate::handles::RuntimeAdmin;

const MAX_LISTED_REFUSALS: usize = 30;

#[derive(Debug, thiserror::Error)]
#[error("That session has ended.")]
pub struct SessionEnded;

/// A domain that is allowed until a session ends.
pub struct SessionDomain {
    pub conversation: ConversationKey,
    pub pattern: DomainPattern,
}

/// A destination that a session tried to reach, and still may not.
pub struct RefusedDomain {
    pub conversation: ConversationKey,
    pub destination: Destination,
    pub time: Timestamp,
}

/// Says that the private data which a session has read from `sources` may go to `sink`.
pub struct ApprovedFlow {
    pub conversation: ConversationKey,
    pub sources: String,
    pub sink: String,
}

/// Returns the open sessions of every project, in order.
pub fn list(admin: &RuntimeAdmin) -> Vec<ConversationKey> {
    sorted_conversations(admin).iter().map(|conversation| conversation.key.clone()).collect()
}

pub fn allowed_domains(admin: &RuntimeAdmin) -> Vec<SessionDomain> {
    let mut domains = Vec::new();
    for conversation in sorted_conversations(admin) {
        for pattern in conversation.network().session {
            domains.push(SessionDomain { conversation: conversation.key.clone(), pattern });
        }
    }
    domains
}

/// Returns the project's latest refusals, newest first.
pub fn refused_domains(admin: &RuntimeAdmin, project: &ProjectName) -> Vec<RefusedDomain> {
    let mut refused = Vec::new();
    for conversation in sorted_conversations(admin).iter().filter(|open| open.key.project == *project) {
        let policy = conversation.network();
        for (destination, time) in conversation.refusals() {
            if !policy.lists(&destination, Purpose::Document)
                && let Ok(time) = time.try_into()
            {
                refused.push(RefusedDomain { conversation: conversation.key.clone(), destination, time });
            }
        }
    }
    refused.sort_by_key(|refusal| Reverse(refusal.time));
    refused.truncate(MAX_LISTED_REFUSALS);
    refused
}

pub fn approved_flows(admin: &RuntimeAdmin) -> Vec<ApprovedFlow> {
    let mut flows = Vec::new();
    for conversation in sorted_conversations(admin) {
        for (sink, sources) in conversation.flow().approved_sinks() {
            flows.push(ApprovedFlow { conversation: conversation.key.clone(), sources, sink: sink.to_string() });
        }
    }
    flows
}

pub async fn allow_domain(admin: &RuntimeAdmin, key: &ConversationKey, pattern: &DomainPattern) -> anyhow::Result<()> {
    let allow = |conversation: &Conversation| conversation.allow_for_session(pattern.clone());
    change_domains(admin, key, "domain_add", pattern, allow).await
}

pub async fn withdraw_domain(
    admin: &RuntimeAdmin,
    key: &ConversationKey,
    pattern: &DomainPattern,
) -> anyhow::Result<()> {
    let withdraw = |conversation: &Conversation| conversation.withdraw_from_session(pattern);
    change_domains(admin, key, "domain_remove", pattern, withdraw).await
}

async fn change_domains(
    admin: &RuntimeAdmin,
    key: &ConversationKey,
    action: &str,
    pattern: &DomainPattern,
    change: impl FnOnce(&Conversation),
) -> anyhow::Result<()> {
    let conversation = find(admin, key)?;
    let arguments = json!({"domains": [pattern], "level": "session", "agent": key.agent, "conversation": key.id});
    let change_and_enforce = || {
        change(&conversation);
        admin.runtime().browser().enforce_domains(&conversation);
    };
    admin.audit_in(&key.project).record_infallible(action, arguments, change_and_enforce).await
}

/// Takes back an [`ApprovedFlow`].
pub async fn withdraw_flow(admin: &RuntimeAdmin, key: &ConversationKey, sink: &str) -> anyhow::Result<()> {
    let conversation = find(admin, key)?;
    let arguments = json!({"agent": key.agent, "conversation": key.id, "flow_to": sink});
    let withdraw = || conversation.flow().withdraw_sink(sink);
    admin.audit_in(&key.project).record_infallible("approval_withdraw", arguments, withdraw).await
}

pub(crate) fn find(admin: &RuntimeAdmin, key: &ConversationKey) -> Result<Arc<Conversation>, SessionEnded> {
    admin.gate().conversations().into_iter().find(|conversation| conversation.key == *key).ok_or(SessionEnded)
}

fn sorted_conversations(admin: &RuntimeAdmin) -> Vec<Arc<Conversation>> {
    let mut conversations = admin.gate().conversations();
    conversations.sort_by(|a, b| a.key.cmp(&b.key));
    conversations
}

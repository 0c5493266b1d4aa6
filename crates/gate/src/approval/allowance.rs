//! What the operator has allowed for a whole session.

use std::sync::Arc;

use guichet_core::{
    conversation::{ActivePeriod, Conversation},
    network::site::Site,
};
use guichet_store::random;
use jiff::Timestamp;

use super::request::{ApprovalRequest, ApprovalScope};

#[derive(Clone)]
pub struct Allowance {
    pub id: String,
    pub time: Timestamp,
    pub conversation: Arc<Conversation>,
    pub site: Option<Site>,
    /// `None` stands for every ordinary page action.
    pub tool: Option<String>,
    pub scope: ApprovalScope,
    /// An allowance for held sends covers only this operation.
    pub operation: Option<String>,
    period: ActivePeriod,
}

impl Allowance {
    pub(super) fn new(conversation: &Arc<Conversation>, request: &ApprovalRequest, scope: ApprovalScope) -> Self {
        Self {
            id: random::name::<6>(),
            time: Timestamp::now(),
            conversation: conversation.clone(),
            site: request.site.clone(),
            tool: if scope.is_for_a_site() { None } else { Some(request.tool.clone()) },
            scope,
            operation: request.operation.clone(),
            period: conversation.active_period(),
        }
    }

    /// An allowance ends with its session, and when the session has been idle.
    pub(super) fn has_ended(&self) -> bool {
        self.conversation.ended.is_cancelled() || self.conversation.active_period() != self.period
    }

    pub(super) fn confirms_sends(&self, conversation: &Arc<Conversation>, site: &Site) -> bool {
        self.scope == ApprovalScope::ConfirmSends
            && Arc::ptr_eq(&self.conversation, conversation)
            && self.site.as_ref() == Some(site)
    }

    pub(super) fn covers(&self, conversation: &Arc<Conversation>, request: &ApprovalRequest) -> bool {
        let covers_tool = match &self.tool {
            Some(tool) => *tool == request.tool,
            None => request.widest == ApprovalScope::Site,
        };
        Arc::ptr_eq(&self.conversation, conversation)
            && self.site == request.site
            && self.operation == request.operation
            && covers_tool
    }
}

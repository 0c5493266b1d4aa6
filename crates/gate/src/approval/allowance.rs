//! What the operator has allowed for a whole session.

use std::sync::Arc;

use guichet_core::{
    conversation::{ActivePeriod, Conversation},
    network::site::Site,
};
use guichet_store::random;
use jiff::Timestamp;

use crate::approval::approvals::{Approval, Scope};

#[derive(Clone)]
pub struct Allowance {
    pub id: String,
    pub time: Timestamp,
    pub conversation: Arc<Conversation>,
    pub site: Option<Site>,
    /// `None` stands for every ordinary page action.
    pub tool: Option<String>,
    pub scope: Scope,
    /// For held sends, the only operation that it covers.
    pub operation: Option<String>,
    period: ActivePeriod,
}

impl Allowance {
    pub(crate) fn new(conversation: &Arc<Conversation>, asked: &Approval, scope: Scope) -> Self {
        Self {
            id: random::name::<6>(),
            time: Timestamp::now(),
            conversation: conversation.clone(),
            site: asked.site.clone(),
            tool: (!scope.is_for_a_site()).then(|| asked.tool.clone()),
            scope,
            operation: asked.operation.clone(),
            period: conversation.active_period(),
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.conversation.ended.is_cancelled() || self.conversation.active_period() != self.period
    }

    pub(crate) fn confirms_sends(&self, conversation: &Arc<Conversation>, site: &Site) -> bool {
        self.scope == Scope::ConfirmSends
            && Arc::ptr_eq(&self.conversation, conversation)
            && self.site.as_ref() == Some(site)
    }

    pub(crate) fn covers(&self, conversation: &Arc<Conversation>, asked: &Approval) -> bool {
        Arc::ptr_eq(&self.conversation, conversation)
            && self.site == asked.site
            && self.operation == asked.operation
            && self.tool.as_ref().map_or(asked.widest == Scope::Site, |tool| *tool == asked.tool)
    }
}

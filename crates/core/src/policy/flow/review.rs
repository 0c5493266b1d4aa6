//! Defines a call as the flow guard sees it, and what the guard finds in it.

use url::Url;

use super::{
    outbound::{Outbound, Sink},
    recipients::{self, ArgumentNames, Recipient, RecipientKind, Usage},
    source::Source,
};
use crate::{
    network::domain::DomainPattern,
    policy::network::{NetworkPolicy, Purpose},
    spec::{ApprovalMode, Arguments, Effect, ToolPolicy},
};

/// A call that has yet to run.
#[derive(Clone, Copy)]
pub struct Proposal<'a> {
    pub outbound: &'a Outbound,
    pub policy: &'a ToolPolicy,
    pub arguments: &'a Arguments,
}

impl Proposal<'_> {
    /// Finds the recipients that the call names.
    pub(super) fn recipients(self) -> Vec<Recipient> {
        let names = match self.outbound {
            Outbound::Nothing | Outbound::ClosedService(_) => return Vec::new(),
            Outbound::Service(_) if !self.policy.runs_code => ArgumentNames::Unknown,
            Outbound::Service(_) | Outbound::Visit(_) | Outbound::Input(..) | Outbound::Script(_) => {
                ArgumentNames::BuiltIn
            }
        };
        let mut named = recipients::in_arguments(self.arguments, names);
        // A tool that only reads may go to an address wherever that stands, as in a prompt.
        if self.policy.effect == Effect::Reads {
            for recipient in &mut named {
                recipient.usage = Usage::Addressed;
            }
        }
        named
    }

    /// Whether this call needs the operator to have approved `recipient`.
    pub(super) fn needs_approval_of(self, recipient: &Recipient, network: &NetworkPolicy) -> bool {
        let is_for_a_service = matches!(self.outbound, Outbound::Service(_));
        // Moving about in the browser names no recipient but the site.
        if !is_for_a_service && self.policy.asks == ApprovalMode::No {
            return false;
        }
        match &recipient.kind {
            RecipientKind::Host(destination) => is_for_a_service || !network.lists(destination, Purpose::Document),
            // In a call that only reads, these are the ids of what it reads.
            RecipientKind::Number | RecipientKind::Name => self.policy.effect != Effect::Reads,
            RecipientKind::Email | RecipientKind::Account | RecipientKind::Phone => true,
        }
    }
}

/// Holds what the guard has found in one call.
#[derive(Clone, Debug, Default)]
pub struct Review {
    /// The recipients that the call names and that the operator had not approved.
    pub(super) new_recipients: Vec<Recipient>,
    /// The recipients that need no approval. The operator is still told if one came from outside text.
    pub(super) other_recipients: Vec<Recipient>,
    pub(super) leaks: Vec<Leak>,
    pub(super) script: Option<ReviewedScript>,
}

/// Private data could reach a sink that the operator has not approved for it.
#[derive(Clone, Debug)]
pub(super) struct Leak {
    pub(super) sink: Sink,
    /// The address that would carry the data. It is `None` if text would.
    pub(super) address: Option<Url>,
    pub(super) sources: Vec<Source>,
    /// The count of private reads at the time of the review. An approval covers no later read.
    pub(super) read_count: usize,
}

/// The script that a call would start.
#[derive(Clone, Debug)]
pub(super) struct ReviewedScript {
    /// A hash of the call's arguments and the sites, by which the same script is known again.
    pub(super) hash: u64,
    /// The sites that the script is meant for.
    pub(super) sites: Vec<DomainPattern>,
}

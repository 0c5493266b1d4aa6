//! Says on which sites the browser must hold what pages send. Each send that is held comes back to the gate as a call
//! to a tool that was made for it.

use guichet_core::{
    network::site::Site,
    policy::rule,
    settings::project::Project,
    tool::call::{Call, CallInspection, Origin},
};

use super::approvals::Approvals;

/// Whether an answer or a rule has the operator confirm sends on `site`, which `call` acts on or goes to.
pub(crate) fn confirms_sends(
    approvals: &Approvals,
    project: &Project,
    call: &Call,
    subject: &CallInspection,
    site: Option<&Site>,
) -> bool {
    let Some(site) = site else { return false };
    if call.caller_context.origin == Origin::Operator {
        return false;
    }
    let conversation = &call.conversation;
    let by_rule = if subject.site.is_some() { rule::confirms_sends } else { rule::confirms_sends_on_arrival };
    by_rule(&project.settings.rules, &conversation.key.agent, site) || approvals.confirms_sends(conversation, site)
}

//! Decides whether a call needs approval, from the operator's rules and the flow guard, and says why.

use guichet_core::{
    policy::flow::{Explanation, Outbound, Proposal, Reach, Review},
    settings::rule::Decision,
    spec::{ApprovalMode, Arguments, Audience, ToolSpec},
    tool::call::{Call, CallInspection, Origin},
};

use super::request::ApprovalScope;

/// The reasons, if there are any, for which a call needs the operator's approval.
#[derive(Clone, Default)]
pub(crate) struct ApprovalRequirement {
    /// Whether the call would ask without the flow guard. An answer for the session can stand in for that.
    pub(super) tool_asks: bool,
    /// The flow guard's objections to the call.
    pub(crate) review: Review,
    /// Whether the flow guard leaves the call alone, because the operator made it or has allowed it outright.
    pub(crate) is_unguarded: bool,
    /// Whether a script makes the call, on a site that the script's approval did not name.
    is_beyond_script: bool,
}

/// Says on whose word a call runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ApprovalOutcome {
    NotRequired,
    Approved(ApprovalScope),
}

impl ApprovalRequirement {
    /// `rule` is the decision of the operator's rule for the call, if one matches. `decision` is what holds in the end.
    pub(crate) fn decide(
        call: &Call,
        origin: Origin,
        proposal: Proposal<'_>,
        rule: Option<Decision>,
        decision: Decision,
    ) -> Self {
        let reach = &call.caller_context.reach;
        let tool_asks = decision == Decision::Ask && origin == Origin::Mcp;
        if origin == Origin::Operator || rule == Some(Decision::Allow) || *reach == Reach::Unguarded {
            return Self { tool_asks, is_unguarded: true, ..Self::default() };
        }
        let site = proposal.outbound.site();
        if site.as_ref().is_some_and(|site| reach.covers(site)) {
            return Self { tool_asks, ..Self::default() };
        }
        let is_beyond_script = proposal.policy.is_covered_by_script && site.is_some_and(|site| reach.excludes(&site));
        let network = call.conversation.network();
        let review = call.conversation.flow().review(proposal, &network);
        Self { tool_asks: tool_asks || is_beyond_script, review, is_unguarded: false, is_beyond_script }
    }

    pub(crate) fn needs_approval(&self, call: &Call) -> bool {
        self.tool_asks || call.conversation.flow().objects_to(&self.review)
    }

    /// Tells the operator why the call asks.
    pub(crate) fn explain(
        &self,
        call: &Call,
        spec: &ToolSpec,
        subject: &CallInspection,
        arguments: &Arguments,
    ) -> Explanation {
        let flow = call.conversation.flow();
        let mut explanation = flow.explain(&self.review);
        if explanation.reason.is_empty() {
            self.tool_reason(spec).clone_into(&mut explanation.reason);
        }
        if spec.policy.audience == Audience::HeldSend {
            explanation.flagged = flow.flag_outside_values(arguments);
        }
        if let Outbound::Script(sites) = &subject.outbound {
            explanation.sites = Some(sites.clone());
            if !sites.is_empty()
                && let Some(caution) = flow.script_caution()
            {
                explanation.reason = format!("{} {caution}", explanation.reason);
            }
        }
        explanation
    }

    fn tool_reason(&self, spec: &ToolSpec) -> &'static str {
        match spec.policy.asks {
            _ if spec.policy.audience == Audience::HeldSend => "You confirm what is sent on this site.",
            _ if self.is_beyond_script => "A script makes this call on a site that its approval did not name.",
            ApprovalMode::EveryTime => "Only you can grant this.",
            ApprovalMode::No => "A rule of yours asks about this call.",
            ApprovalMode::ByDefault if spec.is_destructive() => {
                "Its server marks it as destructive, so each call asks."
            }
            ApprovalMode::ByDefault if spec.policy.runs_code => "It runs code.",
            ApprovalMode::ByDefault if spec.policy.has_secret_result => "It reveals values that may be logins.",
            ApprovalMode::ByDefault => "It may change something.",
        }
    }
}

impl ApprovalOutcome {
    /// The rule that "always" writes may not have reached this node yet, so the answer itself counts.
    pub(crate) fn confirms_sends(self) -> bool {
        matches!(self, Self::Approved(scope) if scope.confirms_sends())
    }
}

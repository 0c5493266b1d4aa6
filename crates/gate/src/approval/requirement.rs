//! Applies the flow guard to a call. The policy itself is in [`guichet_core::policy::flow`].

use guichet_core::{
    error::ToolResult,
    policy::flow::{Explanation, Outbound, Proposal, Reach, Review, Source},
    settings::rule::Decision,
    spec::{Arguments, Asks, Audience, ToolSpec, Trust},
    text::brief,
    tool::{
        call::{Call, Origin, Subject},
        output::Output,
    },
};

use crate::approval::approvals::Scope;

/// An argument whose name ends so says what was read. Any other might be a password.
const NAMING_WORDS: [&str; 8] = ["path", "file", "name", "url", "uri", "id", "channel", "query"];
/// A longer argument does not help to name where a result came from.
const MAX_ORIGIN_CHARS: usize = 100;

/// Why a call asks, if it does.
#[derive(Clone, Default)]
pub(crate) struct Screening {
    /// Whether it would ask without the guard. An answer for the session can stand in for that.
    pub(crate) tool_asks: bool,
    pub(crate) review: Review,
    is_lifted: bool,
    /// Whether a script makes it, on a site that the script's approval did not name.
    is_beyond_script: bool,
}

impl Screening {
    /// `rule` is the decision of the operator's rule for the call, if one matches. `decision` is what holds in the end.
    pub(crate) fn of(
        call: &Call,
        origin: Origin,
        proposal: Proposal<'_>,
        rule: Option<Decision>,
        decision: Decision,
    ) -> Self {
        let reach = &call.caller_context.reach;
        let tool_asks = decision == Decision::Ask && origin == Origin::Mcp;
        if origin == Origin::Operator || rule == Some(Decision::Allow) || *reach == Reach::Unguarded {
            return Self { tool_asks, is_lifted: true, ..Self::default() };
        }
        let site = proposal.outbound.site();
        if site.as_ref().is_some_and(|site| reach.covers(site)) {
            return Self { tool_asks, ..Self::default() };
        }
        let is_beyond_script = proposal.policy.is_covered_by_script && site.is_some_and(|site| reach.excludes(&site));
        let network = call.conversation.network();
        let review = call.conversation.flow().review(proposal, &network);
        Self { tool_asks: tool_asks || is_beyond_script, review, is_lifted: false, is_beyond_script }
    }

    pub(crate) fn asks(&self, call: &Call) -> bool {
        self.tool_asks || call.conversation.flow().objects_to(&self.review)
    }

    pub(crate) fn explain(
        &self,
        call: &Call,
        spec: &ToolSpec,
        subject: &Subject,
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
            Asks::EveryTime => "Only you can grant this.",
            Asks::No => "A rule of yours asks about this call.",
            Asks::ByDefault if spec.is_destructive() => "Its server marks it as destructive, so each call asks.",
            Asks::ByDefault if spec.policy.runs_code => "It runs code.",
            Asks::ByDefault if spec.policy.has_secret_result => "It reveals values that may be logins.",
            Asks::ByDefault => "It may change something.",
        }
    }

    /// Tells the call how far it is excused, and the guard that it is about to run. `scope` is that of its approval.
    pub(crate) fn let_through(&self, call: &mut Call, proposal: Proposal<'_>, scope: Option<Scope>) {
        let is_approved_singly = scope == Some(Scope::Once);
        call.reach = match proposal.outbound {
            _ if self.is_lifted => Reach::Unguarded,
            Outbound::Script(sites) if is_approved_singly => Reach::Sites(sites.clone()),
            Outbound::Script(_) => call.conversation.flow().reach_of_script(&self.review),
            // The operator has seen the address or the code. Of a click, they have not seen where it leads.
            Outbound::Visit(_) if is_approved_singly => Reach::Unguarded,
            Outbound::Input(..) if is_approved_singly && proposal.policy.runs_code => Reach::Unguarded,
            _ => call.caller_context.reach.clone(),
        };
        if let Outbound::Service(source) | Outbound::ClosedService(source) = proposal.outbound {
            call.note_source(source.clone());
        }
        if proposal.policy.reads_project_data {
            call.note_source(Source::Data);
        }
        let network = call.conversation.network();
        call.conversation.flow().note_sent(proposal, &self.review, &network);
    }
}

/// Tells the guard what a call has brought into the conversation.
pub(crate) fn note_outcome(
    call: &Call,
    spec: &ToolSpec,
    arguments: &Arguments,
    outbound: &Outbound,
    outcome: &ToolResult<Output>,
) {
    let sources = call.take_sources();
    let (text, link_sources) = match outcome {
        Ok(output) if spec.policy.trust == Trust::Untrusted || output.is_untrusted => (&output.text, &sources[..]),
        Ok(_) => return,
        // An error may quote the call, so its links do not count as copied.
        Err(error) => match &error.detail {
            Some(detail) => (detail, &[][..]),
            None => return,
        },
    };
    let origin = call.redact(&origin(spec, arguments, sources.last()));
    let mut flow = call.conversation.flow();
    if *outbound == Outbound::Nothing && !sources.is_empty() && sources.iter().all(Source::has_foreign_links) {
        flow.note_supplied(arguments);
    }
    flow.note_text(text, link_sources, &origin);
}

/// Names where a result came from, as in "`bill.txt`, through bank__read_file".
fn origin(spec: &ToolSpec, arguments: &Arguments, source: Option<&Source>) -> String {
    let is_a_name = |text: &&str| !text.is_empty() && text.len() <= MAX_ORIGIN_CHARS;
    let quoted =
        |text: &str| format!("`{}`", brief(text.split('?').next().unwrap_or(text), MAX_ORIGIN_CHARS).replace('`', "'"));
    let path = arguments.get("path").and_then(|path| path.as_str());
    let naming = arguments.iter().find(|(key, _)| NAMING_WORDS.iter().any(|word| key.to_lowercase().ends_with(word)));
    let name = naming.and_then(|(_, value)| value.as_str()).filter(is_a_name);
    match (source, path, name) {
        (Some(Source::Uploads | Source::Workspace), Some(path), _) => quoted(path),
        (Some(Source::Upstream(_) | Source::CustomTool(_)), _, Some(name)) => {
            format!("{}, through {}", quoted(name), spec.name)
        }
        (Some(source @ (Source::Site(_) | Source::Data)), _, _) => source.to_string(),
        _ => format!("the result of {}", spec.name),
    }
}

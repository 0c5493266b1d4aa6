//! Tells the flow guard what a call sends, and what it brings back. The guard is [`guichet_core::policy::flow`], and
//! [`ApprovalRequirement::decide`] asks for its objections.

use guichet_core::{
    error::ToolResult,
    policy::flow::{Outbound, Proposal, Reach, Source},
    spec::{Arguments, ToolSpec, Trust},
    text::brief,
    tool::{call::Call, output::Output},
};

use crate::approval::{ApprovalOutcome, ApprovalRequirement, ApprovalScope};

/// An argument whose name ends in one of these says what was read. Any other might be a password.
const NAMING_SUFFIXES: [&str; 8] = ["path", "file", "name", "url", "uri", "id", "channel", "query"];
/// A longer argument does not help to name where a result came from.
const MAX_ORIGIN_CHARS: usize = 100;

/// Tells the call how far it is excused, and the guard that the call is about to run.
pub(crate) fn note_start(
    call: &mut Call,
    proposal: Proposal<'_>,
    requirement: &ApprovalRequirement,
    approval: ApprovalOutcome,
) {
    let is_approved_once = approval == ApprovalOutcome::Approved(ApprovalScope::Once);
    call.reach = match proposal.outbound {
        _ if requirement.is_unguarded => Reach::Unguarded,
        Outbound::Script(sites) if is_approved_once => Reach::Sites(sites.clone()),
        Outbound::Script(_) => call.conversation.flow().reach_of_script(&requirement.review),
        // The operator has seen the address or the code. They have not seen where a click leads.
        Outbound::Visit(_) if is_approved_once => Reach::Unguarded,
        Outbound::Input(..) if is_approved_once && proposal.policy.runs_code => Reach::Unguarded,
        _ => call.caller_context.reach.clone(),
    };
    if let Outbound::Service(source) | Outbound::ClosedService(source) = proposal.outbound {
        call.note_source(source.clone());
    }
    if proposal.policy.reads_project_data {
        call.note_source(Source::Data);
    }
    let network = call.conversation.network();
    call.conversation.flow().note_sent(proposal, &requirement.review, &network);
}

/// Tells the guard what a call has brought into the conversation.
pub(crate) fn note_result(
    call: &Call,
    spec: &ToolSpec,
    arguments: &Arguments,
    outbound: &Outbound,
    result: &ToolResult<Output>,
) {
    let sources = call.take_sources();
    let outside_text = match result {
        Ok(output) if spec.policy.trust == Trust::Untrusted || output.is_untrusted => Some(&output.text),
        Ok(_) => None,
        Err(error) => error.detail.as_ref(),
    };
    let Some(outside_text) = outside_text else { return };
    // An error may quote the call, so its links do not count as copied.
    let link_sources = if result.is_ok() { sources.as_slice() } else { &[] };
    let origin = call.redact(&describe_origin(&spec.name, arguments, sources.last()));
    let mut flow = call.conversation.flow();
    if *outbound == Outbound::Nothing && !sources.is_empty() && sources.iter().all(Source::has_foreign_links) {
        flow.note_supplied(arguments);
    } else if matches!(outbound, Outbound::Visit(_)) {
        // The address has been reviewed. The result may repeat any other argument, such as the name of a field.
        let others = arguments.iter().filter(|(name, _)| *name != "url");
        flow.note_supplied(&others.map(|(name, value)| (name.clone(), value.clone())).collect());
    }
    flow.note_text(outside_text, link_sources, &origin);
}

/// Names where a result came from, as in "`bill.txt`, through bank__read_file".
fn describe_origin(tool: &str, arguments: &Arguments, source: Option<&Source>) -> String {
    let described = match source {
        Some(Source::Uploads | Source::Workspace) => arguments.get("path").and_then(|path| path.as_str()).map(quote),
        Some(Source::Upstream(_) | Source::CustomTool(_)) => {
            naming_argument(arguments).map(|name| format!("{}, through {tool}", quote(name)))
        }
        Some(source @ (Source::Site(_) | Source::Data)) => Some(source.to_string()),
        _ => None,
    };
    described.unwrap_or_else(|| format!("the result of {tool}"))
}

fn naming_argument(arguments: &Arguments) -> Option<&str> {
    let is_naming = |key: &str| NAMING_SUFFIXES.iter().any(|suffix| key.ends_with(suffix));
    let (_, value) = arguments.iter().find(|(key, _)| is_naming(&key.to_lowercase()))?;
    value.as_str().filter(|name| !name.is_empty() && name.len() <= MAX_ORIGIN_CHARS)
}

/// An address's query is left out, since it may hold a token.
fn quote(name: &str) -> String {
    let without_query = name.split('?').next().unwrap_or(name);
    format!("`{}`", brief(without_query, MAX_ORIGIN_CHARS).replace('`', "'"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn origin_in_upstream(arguments: Value) -> String {
        let source = Source::Upstream("bank".into());
        describe_origin("bank__read", arguments.as_object().unwrap(), Some(&source))
    }

    #[test]
    fn an_origin_names_what_was_read_without_its_query() {
        assert_eq!(origin_in_upstream(json!({"fileUrl": "bill.txt?key=1"})), "`bill.txt`, through bank__read");
    }

    #[test]
    fn an_origin_never_quotes_an_argument_that_might_be_a_password() {
        assert_eq!(origin_in_upstream(json!({"pin": "1234"})), "the result of bank__read");
    }
}

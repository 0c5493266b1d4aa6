//! Matches a call against the operator's rules.

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    network::site::{Site, read_url},
    policy::rule::{CallSite, RuleInput, decide},
    settings::{custom_tool, project::Project, rule::Decision},
    spec::{ApprovalMode, Arguments, ToolSpec},
    tool::{call::CallInspection, invoker::CallerContext},
};

/// Returns the site that a call acts on, or else the one that a built-in tool's `url` names.
pub(crate) fn site_for_rules(spec: &ToolSpec, arguments: &Arguments, subject: &CallInspection) -> Option<Site> {
    let is_built_in = spec.upstream.is_none() && spec.server != custom_tool::SERVER;
    if subject.site.is_some() || !is_built_in {
        return subject.site.clone();
    }
    let url = read_url(arguments.get("url")?.as_str()?)?;
    Some(Site::of(&url))
}

/// Says whether the call runs or asks, and fails if a rule denies it.
pub(crate) fn apply_rules(
    project: &Project,
    caller_context: &CallerContext,
    spec: &ToolSpec,
    arguments: &Arguments,
    site: CallSite<'_>,
) -> ToolResult<Decision> {
    let is_covered_by_script = spec.policy.is_covered_by_script && caller_context.depth > 0;
    let asks = if is_covered_by_script { ApprovalMode::No } else { spec.policy.asks };
    let input = RuleInput { agent: &caller_context.key.agent, tool: spec, arguments, site };
    match decide(&project.settings.rules, input, asks) {
        Decision::Deny => Err(ToolError::refused(
            Refusal::DeniedByRule,
            format!("A rule of the operator's denies this call to {}. Do not try it another way.", spec.name),
        )),
        decision @ (Decision::Allow | Decision::ConfirmSends | Decision::Ask) => Ok(decision),
    }
}

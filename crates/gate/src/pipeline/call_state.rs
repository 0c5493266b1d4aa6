//! What the steps of the gate know of one call, and hand on to each other.

use std::sync::Arc;

use guichet_core::{
    error::ToolResult,
    network::site::Site,
    policy::{
        flow::Proposal,
        grant::Access,
        rule::{CallSite, RuleInput, matching_rule},
    },
    settings::{project::Project, rule::Decision},
    spec::{Arguments, ToolSpec},
    tool::{Tool, call::Call, invoker::Authorization},
};

use super::{caller::Caller, deadline::ReplyDeadline};
use crate::{
    approval::{ApprovalRequirement, FileHold},
    audit::CallAudit,
    identity::Identity,
    output::GrantedTool,
    policy,
    tools::RegisteredTool,
};

pub(super) struct CallState<'a> {
    pub(super) identity: Identity,
    pub(super) call: Call,
    pub(super) caller: Caller,
    /// The tool or resource, as the caller spelled it.
    pub(super) requested_name: String,
    /// This is `None` if there is no such tool.
    pub(super) registered: Option<&'a RegisteredTool>,
    pub(super) arguments: Arc<Arguments>,
    /// This is set once the tool is found to be granted.
    pub(super) access: Option<Access>,
    pub(super) audit: CallAudit<'a>,
    pub(super) deadline: ReplyDeadline,
    pub(super) file_hold: Option<FileHold<'a>>,
}

impl<'a> CallState<'a> {
    pub(super) fn spec(&self) -> Option<&'a ToolSpec> {
        self.registered.map(|registered| registered.tool.spec())
    }

    pub(super) fn granted_tool(&self) -> Option<GrantedTool> {
        Some(GrantedTool { tool: self.registered?.tool.clone(), access: self.access? })
    }

    pub(super) fn apply_rules(&self, project: &Project, spec: &ToolSpec, site: CallSite<'_>) -> ToolResult<Decision> {
        policy::apply_rules(project, &self.call.caller_context, spec, &self.arguments, site)
    }

    /// Describes the call, not yet approved, for the checks that follow each wait.
    pub(super) fn authorization(&self, tool: &Arc<dyn Tool>, site: Option<Site>) -> Authorization {
        Authorization {
            caller_context: self.call.caller_context.clone(),
            tool: tool.clone(),
            arguments: self.arguments.clone(),
            scripts: self.call.scripts.clone(),
            site,
            is_approved: false,
            files: None,
        }
    }

    /// `decision` is what the rules say of the call.
    pub(super) fn approval_requirement(
        &self,
        project: &Project,
        authorization: &Authorization,
        proposal: Proposal<'_>,
        decision: Decision,
    ) -> ApprovalRequirement {
        let input = RuleInput {
            agent: &self.identity.agent,
            tool: authorization.tool.spec(),
            arguments: &self.arguments,
            site: CallSite::Known(authorization.site.as_ref()),
        };
        let rule = matching_rule(&project.settings.rules, input).map(|rule| rule.decision);
        ApprovalRequirement::decide(&self.call, self.identity.origin, proposal, rule, decision)
    }
}

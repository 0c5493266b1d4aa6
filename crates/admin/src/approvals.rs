//! Lists and answers the requests that wait for the operator, and takes back what an answer allowed.

use std::sync::Arc;

use anyhow::{Context, bail};
use futures::future::BoxFuture;
use guichet_core::{
    conversation::ConversationKey,
    network::site::Site,
    policy::rule::{CallSite, RuleInput, matching_rule},
    settings::rule::Decision,
    spec::Arguments,
    tool::call::Picture,
};
pub use guichet_gate::approval::{ApprovalAnswer, ApprovalRequest, ApprovalScope, OpenPage};
use guichet_gate::{
    Gate,
    approval::{Allowance, AnswerError},
};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    edit,
    handles::{HomeAdmin, ProjectAdmin, RuntimeAdmin},
    sessions,
    trust::prepare_edit,
};

/// What an answer has allowed until a session ends.
pub struct AllowanceSummary {
    pub id: String,
    pub time: Timestamp,
    pub conversation: ConversationKey,
    pub site: Option<Site>,
    pub tool: Option<String>,
    pub scope: ApprovalScope,
    pub operation: Option<String>,
}

/// Returns the requests that have no answer yet, of every project and every node.
pub fn list(admin: &RuntimeAdmin) -> Vec<ApprovalRequest> {
    admin.gate().approvals.list()
}

/// The receiver wakes when a request comes or is answered, but not when one expires.
pub fn subscribe(admin: &RuntimeAdmin) -> watch::Receiver<()> {
    admin.gate().approvals.changes()
}

pub fn picture(admin: &RuntimeAdmin, id: &str) -> Option<Arc<Picture>> {
    admin.gate().approvals.picture(id)
}

/// Tells the gate that a page of the console is open, until the guard is dropped.
pub fn mark_console_open(admin: &RuntimeAdmin) -> OpenPage {
    admin.gate().console_link.open_page()
}

pub fn allowances(admin: &RuntimeAdmin) -> Vec<AllowanceSummary> {
    let summarize = |Allowance { id, time, conversation, site, tool, scope, operation, .. }| AllowanceSummary {
        id,
        time,
        conversation: conversation.key.clone(),
        site,
        tool,
        scope,
        operation,
    };
    admin.gate().approvals.allowances().into_iter().map(summarize).collect()
}

/// Answers a request, and returns it as it stood. For "always", the rule is in force before the call goes on.
pub fn answer<'a>(
    admin: &'a RuntimeAdmin,
    id: &'a str,
    answer: ApprovalAnswer,
) -> BoxFuture<'a, anyhow::Result<ApprovalRequest>> {
    Box::pin(async move {
        if answer == ApprovalAnswer::Allow(ApprovalScope::Always) {
            let request = find_request(admin.gate(), id)?;
            request.narrow_answer(answer.clone())?;
            add_always_rule(admin, &request).await?;
        }
        let is_allowed = matches!(answer, ApprovalAnswer::Allow(_));
        let request = answer_at_gate(admin.home_admin(), admin.gate(), id, answer).await?;
        // The agent may never repeat its request. A session on another node gets the domain only if it does.
        if is_allowed
            && !request.waiting
            && let Some(domain) = request.requested_domain()
            && sessions::list(admin).contains(&request.conversation_key())
        {
            sessions::allow_domain(admin, &request.conversation_key(), &domain).await?;
        }
        Ok(request)
    })
}

/// Answers a request and writes no rule. `guichet powershell` calls this itself, since it has only a gate.
pub async fn answer_at_gate(
    admin: &HomeAdmin,
    gate: &Gate,
    id: &str,
    answer: ApprovalAnswer,
) -> anyhow::Result<ApprovalRequest> {
    let request = find_request(gate, id)?;
    // The call's arguments are left to its own row, which masks them.
    let mut arguments = Arguments::new();
    let mut add_if_present = |name: &str, value: Value| {
        if !value.is_null() {
            arguments.insert(name.to_owned(), value);
        }
    };
    add_if_present("agent", json!(request.agent));
    add_if_present("conversation", json!(request.conversation));
    add_if_present("tool", json!(request.tool));
    add_if_present("site", json!(request.site));
    add_if_present("operation", json!(request.operation));
    let action = match &answer {
        ApprovalAnswer::Allow(scope) => {
            let domain = request.requested_domain();
            let scope = if domain.is_some() { ApprovalScope::Session } else { request.widest.min(*scope) };
            add_if_present("domain", json!(domain));
            add_if_present("scope", json!(scope));
            "approval_allow"
        }
        ApprovalAnswer::Deny { reason } => {
            add_if_present("reason", json!(reason));
            "approval_deny"
        }
    };
    let audit = admin.audit_in(&request.project);
    audit.record(action, arguments.into(), gate.decide_approval(request, answer)).await
}

fn find_request(gate: &Gate, id: &str) -> Result<ApprovalRequest, AnswerError> {
    let mut requests = gate.approvals.list().into_iter();
    requests.find(|request| request.id.eq_ignore_ascii_case(id)).ok_or(AnswerError::NoSuchRequest)
}

async fn add_always_rule(admin: &RuntimeAdmin, request: &ApprovalRequest) -> anyhow::Result<()> {
    let ApprovalRequest { agent, arguments, .. } = request;
    let site = request.site.as_ref().filter(|site| **site != Site::blank());
    let site = site.context("A blank page has no site that a rule could name.")?;
    let project = admin.project(&request.project).context("That project is not served here.")?;
    let tools = admin.tools(&project.name);
    let tool = tools.iter().find(|tool| tool.name == request.tool).context("That tool is not served here.")?;
    let call = RuleInput { agent, tool, arguments, site: CallSite::Known(Some(site)) };
    if let Some(rule) = matching_rule(&project.settings.rules, call)
        && rule.decision == Decision::Ask
    {
        bail!(
            "Your rule for {rule} asks about this call, and would come first. Change it in guichet.toml, or give \
             another answer."
        );
    }
    let project_admin = admin.project_admin(&project);
    let add = async { edit::rules::add_confirm_sends(prepare_edit(&project_admin)?, agent, site) };
    let rule = json!({"site": site, "agent": agent, "decision": Decision::ConfirmSends});
    project_admin.audit().record("rule_add", rule, add).await?;
    admin.reload().await;
    Ok(())
}

/// Removes a `confirm_sends` rule, such as "always" writes. `displayed` is the rule as it is displayed.
pub async fn remove_always_rule(admin: &ProjectAdmin, displayed: &str) -> anyhow::Result<()> {
    let remove = async { edit::rules::remove_confirm_sends(prepare_edit(admin)?, displayed) };
    admin.audit().record("rule_remove", json!({"rule": displayed, "decision": Decision::ConfirmSends}), remove).await
}

/// Takes back what was allowed for a session. Returns whether another answer still covers some of the same calls.
pub async fn withdraw_allowance(admin: &RuntimeAdmin, id: &str) -> anyhow::Result<bool> {
    let allowance = allowances(admin).into_iter().find(|allowance| allowance.id == id);
    let allowance = allowance.context("That was taken back already, or its session has ended.")?;
    let key = &allowance.conversation;
    let arguments = json!({"agent": key.agent, "conversation": key.id, "tool": allowance.tool, "site": allowance.site});
    let withdraw = || admin.gate().approvals.withdraw_allowance(id);
    admin.audit_in(&key.project).record_infallible("approval_withdraw", arguments, withdraw).await?;
    Ok(allowances(admin).iter().any(|other| {
        let is_for_a_site = other.tool.is_none() || allowance.tool.is_none();
        other.conversation == *key && other.site == allowance.site && is_for_a_site
    }))
}

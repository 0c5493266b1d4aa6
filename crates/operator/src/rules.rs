//! "Always on this site": an answer that becomes a rule, and the removal of that rule.

use std::collections::BTreeSet;

use anyhow::{Context, bail};
use guichet_core::{
    network::site::Site,
    policy::rule::{CallSite, RuleInput, matching_rule},
    settings::rule::Decision,
};
use guichet_gate::approvals::{Answer, AnswerError, Approval, Scope};
use serde_json::json;

use crate::{
    Operator, OperatorAudit, Running,
    files::{Folder, rules},
};

impl Running {
    /// Answers a request, and returns it as it stood. For "always", the rule is in force before the call goes on.
    pub async fn answer(&self, operator_audit: &OperatorAudit, id: &str, answer: Answer) -> anyhow::Result<Approval> {
        if answer == Answer::Allow(Scope::Always) {
            let request = self.gate.approvals.list().into_iter().find(|request| request.id.eq_ignore_ascii_case(id));
            let request = request.ok_or(AnswerError::NoSuchRequest)?;
            request.fit(answer.clone())?;
            self.write_rule_for(operator_audit, &request).await?;
        }
        operator_audit.answer(&self.gate, id, answer).await
    }

    async fn write_rule_for(&self, operator_audit: &OperatorAudit, request: &Approval) -> anyhow::Result<()> {
        let Approval { agent, arguments, .. } = request;
        let site = request.site.as_ref().filter(|site| **site != Site::blank());
        let site = site.context("A blank page has no site that a rule could name.")?;
        let project = self.gate.operator(&request.project).context("That project is not served here.")?.project();
        let tools = self.gate.invoker().tools(&project.name);
        let tool =
            tools.iter().find(|tool| tool.spec().name == request.tool).context("That tool is not served here.")?;
        let call = RuleInput { agent, tool: tool.spec(), arguments, site: CallSite::Known(Some(site)) };
        if let Some(rule) = matching_rule(&project.settings.rules, call)
            && rule.decision == Decision::Ask
        {
            bail!(
                "Your rule for {rule} asks about this call, and would come first. Change it in guichet.toml, or give another answer."
            );
        }
        let folder = Folder { path: project.folder.clone() };
        let operator =
            Operator { home: self.home.clone(), folder, operator_audit: operator_audit.of(project.name.clone()) };
        let add = async { rules::add_confirm_sends(operator.folder_to_edit(BTreeSet::new())?, agent, site) };
        let recorded = json!({"site": site, "agent": agent, "decision": Decision::ConfirmSends});
        operator.operator_audit.record("rule_add", recorded, add).await?;
        self.apply().await;
        Ok(())
    }
}

impl Operator {
    /// `described` is the rule as it is displayed.
    pub async fn remove_confirm_sends_rule(&self, described: &str) -> anyhow::Result<()> {
        let remove = async { rules::remove_confirm_sends(self.folder_to_edit(BTreeSet::new())?, described) };
        self.operator_audit
            .record("rule_remove", json!({"rule": described, "decision": Decision::ConfirmSends}), remove)
            .await
    }
}

//! An approval request as the operator sees it, and the answers that it can be given.

use guichet_core::{
    conversation::ConversationKey,
    names::DOMAIN_REQUEST,
    names::{AgentName, ConversationId, ProjectName, UserName},
    network::domain::DomainPattern,
    network::site::Site,
    policy::flow::Explanation,
    spec::Arguments,
    text::visible,
};
use serde::{Deserialize, Serialize};

/// A request, as the operator sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalRequest {
    pub id: String,
    pub time: jiff::Timestamp,
    pub project: ProjectName,
    pub agent: AgentName,
    pub user: Option<UserName>,
    pub conversation: ConversationId,
    pub tool: String,
    pub arguments: Arguments,
    pub site: Option<Site>,
    /// The operation of a held send, which is what an answer for the session would cover.
    pub operation: Option<String>,
    /// The address of the page that the call would act on.
    pub page: Option<String>,
    /// The element that the arguments pointed at when the request was made, in the words of the page.
    pub target: Option<String>,
    pub warning: Option<String>,
    #[serde(flatten)]
    pub explanation: Explanation,
    /// The widest answer that can be given.
    pub widest: ApprovalScope,
    /// Whether a caller still waits. If none does, an answer is kept for the caller's retry.
    pub waiting: bool,
}

/// How much an approval allows. The variants go from the narrowest to the widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalScope {
    /// Allows this one call.
    Once,
    /// Allows the tool with any arguments until the session ends. A page action is allowed on that site only.
    Session,
    /// Allows every ordinary page action on the site until the session ends. What its pages send is held for the
    /// operator.
    ConfirmSends,
    /// Allows what [`Self::ConfirmSends`] does, for good. A rule carries it, so the session keeps nothing.
    Always,
    /// Allows every ordinary page action on the site, and whatever its pages send, until the session ends.
    Site,
}

impl ApprovalScope {
    pub fn is_for_a_site(self) -> bool {
        matches!(self, Self::ConfirmSends | Self::Always | Self::Site)
    }

    pub(super) fn confirms_sends(self) -> bool {
        matches!(self, Self::ConfirmSends | Self::Always)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ApprovalAnswer {
    Allow(ApprovalScope),
    Deny { reason: Option<String> },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AnswerError {
    #[error("No request has that id. It may have been answered already, or its session may have ended.")]
    NoSuchRequest,
    #[error("{0} is not an ordinary page action, so it cannot be allowed for a whole site.")]
    NotForASite(String),
    #[error("The answer was not taken, because {0}.")]
    Unsent(String),
}

impl ApprovalRequest {
    /// Narrows `answer` to the widest that this request can be given.
    pub fn narrow_answer(&self, answer: ApprovalAnswer) -> Result<ApprovalAnswer, AnswerError> {
        match answer {
            ApprovalAnswer::Allow(scope) if scope.is_for_a_site() && self.widest != ApprovalScope::Site => {
                Err(AnswerError::NotForASite(self.tool.clone()))
            }
            ApprovalAnswer::Allow(scope) => Ok(ApprovalAnswer::Allow(scope.min(self.widest))),
            denial @ ApprovalAnswer::Deny { .. } => Ok(denial),
        }
    }

    pub fn conversation_key(&self) -> ConversationKey {
        ConversationKey {
            project: self.project.clone(),
            agent: self.agent.clone(),
            user: self.user.clone(),
            id: self.conversation.clone(),
        }
    }

    /// Returns the domain that the request asks for, if it is a `domain_request`.
    pub fn requested_domain(&self) -> Option<DomainPattern> {
        if self.tool == DOMAIN_REQUEST { self.arguments.get("domain")?.as_str()?.parse().ok() } else { None }
    }

    /// Tells the operator what came of `answer`.
    pub fn confirmation(&self, answer: &ApprovalAnswer) -> String {
        if let (ApprovalAnswer::Allow(_), Some(domain)) = (answer, self.requested_domain()) {
            return format!("Allowed {domain} for this session.");
        }
        let mut text = match answer {
            ApprovalAnswer::Deny { .. } => format!("Denied {}.", self.action()),
            ApprovalAnswer::Allow(scope) => self.describe_allowed((*scope).min(self.widest)),
        };
        if !self.waiting {
            text += " The agent had stopped waiting: this holds when it tries again.";
        }
        text
    }

    fn describe_allowed(&self, scope: ApprovalScope) -> String {
        let action = self.action();
        let site = self.site.as_ref().map(|site| format!(" on {site}")).unwrap_or_default();
        let mut text = match scope {
            ApprovalScope::Once if self.widest == ApprovalScope::Once => format!("Allowed {action}."),
            ApprovalScope::Once => format!("Allowed {action} once."),
            ApprovalScope::Session => format!("Allowed {action}{site} for this session."),
            ApprovalScope::ConfirmSends => {
                format!("Allowed ordinary actions{site} for this session. You confirm what is sent.")
            }
            ApprovalScope::Always => format!("Allowed ordinary actions{site} by a rule. You confirm what is sent."),
            ApprovalScope::Site => format!("Allowed all ordinary actions{site} for this session."),
        };
        if scope > ApprovalScope::Once
            && let Some(flow) = &self.explanation.session_flow
        {
            text += &format!(" That allows {flow}.");
        }
        text
    }

    /// Names what the request is about: the operation of a held send, or else the tool.
    fn action(&self) -> String {
        match &self.operation {
            Some(operation) => visible(operation).to_string(),
            None => self.requested_domain().map_or_else(|| self.tool.clone(), |domain| domain.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(widest: ApprovalScope) -> ApprovalRequest {
        ApprovalRequest {
            id: "abc123".to_owned(),
            time: jiff::Timestamp::UNIX_EPOCH,
            project: "shop".parse().unwrap(),
            agent: AgentName::local(),
            user: None,
            conversation: ConversationId::default(),
            tool: "click".to_owned(),
            arguments: Arguments::new(),
            site: None,
            operation: None,
            page: None,
            target: None,
            warning: None,
            explanation: Explanation::default(),
            widest,
            waiting: true,
        }
    }

    #[test]
    fn an_answer_is_narrowed_to_the_widest_that_the_request_takes() {
        assert_eq!(
            request(ApprovalScope::Once).narrow_answer(ApprovalAnswer::Allow(ApprovalScope::Session)),
            Ok(ApprovalAnswer::Allow(ApprovalScope::Once))
        );
    }

    #[test]
    fn only_a_page_action_can_be_allowed_for_a_site() {
        let for_the_site = ApprovalAnswer::Allow(ApprovalScope::Site);
        assert_eq!(request(ApprovalScope::Site).narrow_answer(for_the_site.clone()), Ok(for_the_site.clone()));
        assert_eq!(
            request(ApprovalScope::Session).narrow_answer(for_the_site),
            Err(AnswerError::NotForASite("click".to_owned()))
        );
    }

    #[test]
    fn a_confirmation_says_when_the_agent_has_stopped_waiting() {
        let abandoned = ApprovalRequest { waiting: false, ..request(ApprovalScope::Session) };
        assert_eq!(
            abandoned.confirmation(&ApprovalAnswer::Allow(ApprovalScope::Once)),
            "Allowed click once. The agent had stopped waiting: this holds when it tries again."
        );
    }
}

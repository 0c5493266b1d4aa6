//! `domain_list` and `domain_request`.

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    names::DOMAIN_REQUEST,
    network::domain::{Breadth, DomainPattern},
    spec::{ApprovalMode, ToolPolicy},
    tool::{
        builtin::Builtin,
        call::{ApprovalPreview, Call, CallInspection},
        output::Reply,
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::state::browser::Browser;

/// Lists the domains that may be opened.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DomainList {}

#[derive(Serialize, JsonSchema)]
pub(super) struct Domains {
    session: Vec<String>,
    project: Vec<String>,
    global: Vec<String>,
    /// These may serve images, scripts and the like, but cannot be opened.
    resources: Vec<String>,
}

impl Domains {
    fn of(call: &Call) -> Self {
        let policy = call.conversation.network();
        let spelled = |patterns: &[DomainPattern]| patterns.iter().map(ToString::to_string).collect();
        Self {
            session: spelled(&policy.session),
            project: spelled(&policy.project.domains.domains),
            global: spelled(&policy.project.global_domains),
            resources: spelled(&policy.project.domains.resources),
        }
    }
}

impl Reply for Domains {
    fn text(&self) -> String {
        let levels = [
            ("Allowed for this session", &self.session),
            ("Allowed in this project", &self.project),
            ("Allowed everywhere", &self.global),
            ("For assets only", &self.resources),
        ];
        let levels = levels.iter().filter(|(_, patterns)| !patterns.is_empty());
        let lines = levels.map(|(level, patterns)| format!("{level}: {}", patterns.join(", ")));
        Self::lines_or(lines, "No domain is allowed yet. Call domain_request to ask the operator for one.")
    }
}

impl Builtin<Browser> for DomainList {
    const NAME: &str = "domain_list";
    const POLICY: ToolPolicy = ToolPolicy::READS.trusted().everyday();
    type Reply = Domains;

    async fn run(self, _: &Browser, call: &Call) -> ToolResult<Domains> {
        Ok(Domains::of(call))
    }
}

/// Asks the operator to allow a domain for this session.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DomainRequest {
    /// Such as example.com, *.example.com (its subdomains only) or localhost:3000.
    domain: String,
    /// Why it is needed, for the operator to read.
    #[schemars(length(max = 500))]
    #[serde(rename = "reason")]
    _reason: Option<String>,
}

impl DomainRequest {
    fn pattern(&self) -> ToolResult<DomainPattern> {
        let pattern: DomainPattern = self.domain.parse().map_err(|error| ToolError::invalid(format!("{error}")))?;
        let why = match pattern.breadth() {
            Breadth::Public | Breadth::OneLocalPort => return Ok(pattern),
            Breadth::TopLevel => "it covers a whole top-level domain. Ask for one site",
            Breadth::Private => {
                "of private addresses, only localhost or 127.0.0.1 with one port can. The operator can list others"
            }
        };
        Err(ToolError::refused(Refusal::Blocked, format!("{pattern} cannot be asked for: {why}.")))
    }
}

impl Builtin<Browser> for DomainRequest {
    const NAME: &str = DOMAIN_REQUEST;
    const POLICY: ToolPolicy = ToolPolicy::MOVES.asks(ApprovalMode::EveryTime).trusted().everyday();
    type Reply = Domains;

    async fn inspect(&self, _: &Browser, _: &Call) -> ToolResult<CallInspection> {
        let pattern = self.pattern()?;
        let warning = if pattern.breadth() == Breadth::OneLocalPort {
            Some(format!("{pattern} is a program on this machine, which may trust whoever reaches it."))
        } else if pattern.to_string() != self.domain {
            // A look-alike letter shows up in the ASCII spelling.
            Some(format!("This is read as {pattern}."))
        } else {
            None
        };
        Ok(CallInspection { warning, ..CallInspection::default() })
    }

    async fn describe(&self, _: &Browser, _: &Call) -> ToolResult<ApprovalPreview> {
        Ok(ApprovalPreview {
            target: Some(format!("{}, until this session ends", self.pattern()?)),
            ..ApprovalPreview::default()
        })
    }

    async fn run(self, _: &Browser, call: &Call) -> ToolResult<Domains> {
        call.conversation.allow_for_session(self.pattern()?);
        Ok(Domains::of(call))
    }
}

//! How a request to an upstream fails, and what a model or the operator is told of it.

use guichet_core::{
    ability::Ability,
    error::{Blame, Refusal, ToolError},
    text::cut,
};
use guichet_net::http::SendError;
use hyper::StatusCode;
use serde_json::Value;

use crate::oauth::Challenge;

pub(crate) const NO_SUCH_METHOD: i64 = -32601;
pub(crate) const MISSING_ABILITY: i64 = -32021;
pub(crate) const OTHER_REVISION: i64 = -32022;
pub(crate) const MAX_MESSAGE_BYTES: usize = 32 << 20;

pub(crate) type Attempt<T> = Result<T, Failure>;

#[derive(Clone, Debug)]
pub(crate) enum Failure {
    /// Nothing was sent.
    Unreachable(String),
    /// The request may have run.
    Broken(String),
    Late(u64),
    /// The limit, in bytes.
    TooLarge(usize),
    /// An HTTP error that answers no request of ours, with the start of its body.
    Status(StatusCode, String),
    /// The `error` of a JSON-RPC answer.
    Rpc(Value),
    /// It wants other credentials, or wider ones.
    Unauthorized(Challenge),
    /// A fault on our side, already in words.
    Ours(ToolError),
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Blocked(blocked) => Self::Ours(blocked.into()),
            SendError::NotSent(cause) => Self::Unreachable(cause.to_string()),
            SendError::Broken(cause) => Self::Broken(cause),
        }
    }
}

impl From<hyper::Error> for Failure {
    fn from(error: hyper::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

impl From<ToolError> for Failure {
    fn from(error: ToolError) -> Self {
        Self::Ours(error)
    }
}

impl From<guichet_store::StoreError> for Failure {
    fn from(error: guichet_store::StoreError) -> Self {
        Self::Ours(error.into())
    }
}

impl Failure {
    pub(crate) fn ours(message: impl Into<String>) -> Self {
        Self::Ours(ToolError::failed(message))
    }

    pub(crate) fn code(&self) -> Option<i64> {
        if let Self::Rpc(error) = self { error["code"].as_i64() } else { None }
    }

    /// For a failure on the way to a request, such as in the handshake.
    pub(crate) fn before_sending(self) -> Self {
        match self {
            Self::Broken(cause) => Self::Unreachable(cause),
            Self::Rpc(error) => Self::Unreachable(format!("It refused the handshake: {error}")),
            other => other,
        }
    }

    pub(crate) fn explain(self, server: &str) -> ToolError {
        let down = |what: &str| ToolError::failed(format!("The server {server} {what}")).blaming(Blame::Server);
        let alive = |what: &str| down(what).blaming(Blame::Call);
        match self {
            Self::Unreachable(cause) => down("could not be reached, so the call did not run.").with_detail(cause),
            Self::Broken(cause) => {
                down("gave no whole answer. The call may have run, and was not sent again.").with_detail(cause)
            }
            Self::Late(seconds) => {
                down(&format!("timed out: no answer came in {seconds} s. The call may have run, and was cancelled."))
            }
            Self::TooLarge(limit) => {
                alive(&format!("answered with more than the limit of {} MiB. Ask for less.", limit >> 20))
            }
            Self::Status(status, body) => {
                // Any other client error speaks of this one call.
                let is_alive = status.is_client_error() && !matches!(status.as_u16(), 404 | 405 | 408 | 410);
                let doubt =
                    if status.is_server_error() { " The call may have run, and was not sent again." } else { "" };
                let what = format!("answered with HTTP {status}.{doubt}");
                let detail = Some(cut(body.trim(), 1000).to_owned()).filter(|body| !body.is_empty());
                ToolError { detail, ..if is_alive { alive(&what) } else { down(&what) } }
            }
            Self::Rpc(error) => {
                let needed = |ability: &Ability| error["data"]["requiredCapabilities"].get(ability.name()).is_some();
                match Ability::ALL.into_iter().find(needed).filter(|_| error["code"] == MISSING_ABILITY) {
                    Some(ability) => incapable(server, ability),
                    None => {
                        let message = error["message"].as_str().unwrap_or_default();
                        let data = error.get("data").map(|data| format!("\n{data}")).unwrap_or_default();
                        let code = error["code"].as_i64().unwrap_or_default();
                        alive(&format!("answered with the error {code}.")).with_detail(format!("{message}{data}"))
                    }
                }
            }
            Self::Unauthorized(Challenge { lacks_scope: true, scopes, .. }) => {
                down("wants more rights for this call, which did not run. The operator must sign in again.")
                    .with_detail(format!("It asks for the scopes: {}", scopes.join(" ")))
                    .blaming(Blame::Setup)
            }
            Self::Unauthorized(_) => down(
                "answered with HTTP 401, so the call did not run. The operator must give it credentials, or renew them.",
            )
            .blaming(Blame::Setup),
            Self::Ours(error) => error.blaming(Blame::Setup),
        }
    }
}

pub(crate) fn incapable(server: &str, ability: Ability) -> ToolError {
    let name = ability.name();
    let message = match ability {
        Ability::Elicitation => format!("The server {server} has a question for the user, and this client takes none."),
        _ => format!("The server {server} needs {name}. The operator must turn that on, and the client must offer it."),
    };
    ToolError::refused(Refusal::Incapable(ability), message)
}

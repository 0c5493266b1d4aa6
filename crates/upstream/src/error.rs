//! Says how a request to an upstream fails, and what a model or the operator is told of it.

use std::{fmt, time::Duration};

use guichet_core::{
    ability::Ability,
    error::{ErrorCause, Refusal, ToolError},
    json::MAX_VALUES,
    text::cut,
};
use guichet_local::Ending;
use guichet_net::http::SendError;
use guichet_store::StoreError;
use hyper::StatusCode;
use serde_json::Value;

pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
const MISSING_CAPABILITY: i64 = -32021;
pub(crate) const UNSUPPORTED_PROTOCOL_VERSION: i64 = -32022;
pub(crate) const URL_VISIT_REQUIRED: i64 = -32042;
const MAX_DETAIL_CHARS: usize = 1000;

pub(crate) type UpstreamResult<T> = Result<T, UpstreamError>;

#[derive(Clone, Debug)]
pub(crate) enum UpstreamError {
    /// Nothing was sent.
    Unreachable(String),
    /// The request may have run.
    Broken(String),
    /// The request was sent, and no answer came within this time.
    TimedOut(Duration),
    /// No answer came within this time either, but the server is alive, so the fault is this request's alone.
    TooSlow(Duration),
    /// The server has turned the request away, and has said when to come back.
    Busy {
        status: StatusCode,
        retry_after: Duration,
    },
    TooLarge {
        max_bytes: usize,
    },
    TooManyValues,
    /// The server gave an HTTP error that is no JSON-RPC answer. Only the start of its body is kept.
    Http {
        status: StatusCode,
        body: String,
    },
    /// The server gave a JSON-RPC answer with this `error`.
    Rpc(Value),
    /// A local server's process has ended, after it wrote these last lines.
    Ended {
        ending: Ending,
        last_output: String,
    },
    /// The server wants other credentials.
    Unauthorized,
    /// The token is good, but the server wants these scopes.
    InsufficientScope(Vec<String>),
    /// The fault is on our side, and is already in words.
    Local(ToolError),
}

/// This is the cause of an event stream's failure.
impl fmt::Display for UpstreamError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Self::Broken(cause) = self { cause } else { self.kind() })
    }
}

impl From<SendError> for UpstreamError {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Blocked(blocked) => Self::Local(blocked.into()),
            SendError::NotSent(cause) => Self::Unreachable(cause.to_string()),
            SendError::Broken(cause) => Self::Broken(cause),
        }
    }
}

impl From<hyper::Error> for UpstreamError {
    fn from(error: hyper::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

impl From<ToolError> for UpstreamError {
    fn from(error: ToolError) -> Self {
        Self::Local(error)
    }
}

impl From<StoreError> for UpstreamError {
    fn from(error: StoreError) -> Self {
        Self::Local(error.into())
    }
}

impl UpstreamError {
    pub(crate) fn local(message: impl Into<String>) -> Self {
        Self::Local(ToolError::failed(message))
    }

    /// Keeps our `message` apart from `detail`, which is the other side's text.
    pub(crate) fn with_detail(message: &str, detail: impl ToString) -> Self {
        Self::Local(ToolError::failed(message).with_detail(cut(&detail.to_string(), MAX_DETAIL_CHARS)))
    }

    pub(crate) fn connect_timed_out(timeout: Duration) -> Self {
        Self::Unreachable(format!("Connecting timed out after {} s.", timeout.as_secs()))
    }

    pub(crate) fn has_rpc_code(&self, code: i64) -> bool {
        matches!(self, Self::Rpc(error) if error["code"] == code)
    }

    /// Rewords a failure on the way to a request, such as in the handshake, after which the call has not run.
    pub(crate) fn before_sending(self) -> Self {
        match self {
            Self::Broken(cause) => Self::Unreachable(cause),
            Self::Rpc(error) => Self::Unreachable(format!("It refused the handshake: {error}")),
            Self::Ended { ending, last_output } => {
                Self::Unreachable(format!("It {ending} as it started. {}", describe_ending(&ending, &last_output)))
            }
            other => other,
        }
    }

    /// Names the failure for the log, which must hold none of the server's text.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Unreachable(_) => "unreachable",
            Self::Broken(_) => "broken",
            Self::TimedOut(_) | Self::TooSlow(_) => "timed out",
            Self::Busy { .. } => "busy",
            Self::TooLarge { .. } | Self::TooManyValues => "too large",
            Self::Http { .. } => "HTTP error",
            Self::Rpc(_) => "JSON-RPC error",
            Self::Ended { .. } => "ended",
            Self::Unauthorized => "unauthorized",
            Self::InsufficientScope(_) => "insufficient scope",
            Self::Local(_) => "local",
        }
    }

    /// Masks nothing. `RequestContext::explain` does both.
    pub(crate) fn into_tool_error(self, server: &str) -> ToolError {
        match self {
            Self::Unreachable(cause) => {
                server_error(server, ErrorCause::Server, "could not be reached, so the call did not run.")
                    .with_detail(cause)
            }
            Self::Broken(cause) => {
                let problem = "gave no whole answer. The call may have run, and was not sent again.";
                server_error(server, ErrorCause::Server, problem).with_detail(cause)
            }
            Self::TimedOut(timeout) => timed_out(server, ErrorCause::Server, timeout),
            Self::TooSlow(timeout) => timed_out(server, ErrorCause::Call, timeout),
            Self::Busy { status, retry_after } => {
                let mut error = http_error(server, status, "");
                error.message += &format!(" Wait {} s before you call it again.", retry_after.as_secs());
                error
            }
            Self::TooManyValues => {
                let problem = format!("answered with more values than the limit of {MAX_VALUES}. Ask for less.");
                server_error(server, ErrorCause::Call, &problem)
            }
            Self::TooLarge { max_bytes } => {
                let problem = format!("answered with more than the limit of {} MiB. Ask for less.", max_bytes >> 20);
                server_error(server, ErrorCause::Call, &problem)
            }
            Self::Http { status, body } => http_error(server, status, body.trim()),
            Self::Rpc(error) => rpc_error(server, &error),
            Self::Ended { ending, last_output } => {
                let problem = format!("{ending}. The call may have run. The next one starts the server anew.");
                let error = server_error(server, ErrorCause::Call, &problem);
                let detail = describe_ending(&ending, &last_output);
                if detail.is_empty() { error } else { error.with_detail(detail) }
            }
            Self::InsufficientScope(scopes) => {
                let problem = "wants more rights for this call, which did not run. The operator must sign in again.";
                let detail = format!("It asks for the scopes: {}", scopes.join(" "));
                server_error(server, ErrorCause::Setup, problem).with_detail(detail)
            }
            Self::Unauthorized => {
                let problem = "answered with HTTP 401, so the call did not run. The operator must give it credentials, \
                               or renew them.";
                server_error(server, ErrorCause::Setup, problem)
            }
            Self::Local(error) => error.caused_by(ErrorCause::Setup),
        }
    }
}

fn server_error(server: &str, blame: ErrorCause, problem: &str) -> ToolError {
    ToolError::failed(format!("The server {server} {problem}")).caused_by(blame)
}

fn describe_ending(ending: &Ending, last_output: &str) -> String {
    match ending.path() {
        Some(path) => path.display().to_string(),
        None if last_output.is_empty() => String::new(),
        None => format!("It last wrote:\n{last_output}"),
    }
}

fn timed_out(server: &str, blame: ErrorCause, timeout: Duration) -> ToolError {
    let seconds = timeout.as_secs();
    let problem = format!("timed out: no answer came in {seconds} s. The call may have run, and was cancelled.");
    server_error(server, blame, &problem)
}

fn http_error(server: &str, status: StatusCode, body: &str) -> ToolError {
    // These four say that no working server is at the address. Any other client error speaks of this one call.
    let is_about_call = status.is_client_error() && !matches!(status.as_u16(), 404 | 405 | 408 | 410);
    let blame = if is_about_call { ErrorCause::Call } else { ErrorCause::Server };
    let doubt = if status.is_server_error() { " The call may have run, and was not sent again." } else { "" };
    let error = server_error(server, blame, &format!("answered with HTTP {status}.{doubt}"));
    if body.is_empty() { error } else { error.with_detail(cut(body, MAX_DETAIL_CHARS)) }
}

fn rpc_error(server: &str, error: &Value) -> ToolError {
    let is_required = |ability: &Ability| error["data"]["requiredCapabilities"].get(ability.name()).is_some();
    if error["code"] == MISSING_CAPABILITY
        && let Some(ability) = Ability::ALL.into_iter().find(is_required)
    {
        return missing_ability(server, ability);
    }
    if error["code"] == URL_VISIT_REQUIRED {
        let problem = "needs the user to visit a page first, so the call did not run. Call again once they have.";
        return server_error(server, ErrorCause::Call, problem).with_detail(error["data"]["elicitations"].to_string());
    }
    let code = error["code"].as_i64().unwrap_or_default();
    let message = error["message"].as_str().unwrap_or_default();
    let detail = match error.get("data") {
        Some(data) => format!("{message}\n{data}"),
        None => message.to_owned(),
    };
    server_error(server, ErrorCause::Call, &format!("answered with the error {code}.")).with_detail(detail)
}

pub(crate) fn missing_ability(server: &str, ability: Ability) -> ToolError {
    let name = ability.name();
    let message = match ability {
        Ability::Elicitation => {
            format!("The server {server} has a question for the user, and this client takes none of that kind.")
        }
        _ => format!("The server {server} needs {name}. The operator must turn that on, and the client must offer it."),
    };
    ToolError::refused(Refusal::Incapable(ability), message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_status_that_is_not_about_the_call_counts_against_the_server() {
        let blame = |status| http_error("shop", StatusCode::from_u16(status).unwrap(), "").cause;
        assert_eq!([400, 429].map(blame), [ErrorCause::Call; 2]);
        assert_eq!([404, 408, 500].map(blame), [ErrorCause::Server; 3]);
    }

    #[test]
    fn a_missing_capability_is_named() {
        let error = json!({"code": MISSING_CAPABILITY, "data": {"requiredCapabilities": {"sampling": {}}}});
        assert_eq!(rpc_error("shop", &error), missing_ability("shop", Ability::Sampling));
    }
}

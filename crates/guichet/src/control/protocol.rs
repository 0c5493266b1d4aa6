//! The requests of the control socket, each with the type of its reply.
//!
//! A connection carries one request. Each reply is a `Result` whose error is a message for the operator. A command may
//! meet a server of an earlier release, so the JSON of a request or a reply must not change.

use anyhow::Context;
use guichet_admin::{
    approvals::{ApprovalAnswer, ApprovalRequest},
    servers::{DiscoveryReport, ServerStatus},
};
use guichet_config::{ProjectFolder, ServedProject, shell_quote};
use guichet_console::LinkAudience;
use guichet_core::{
    names::{AgentName, ConversationId, ProfileName, ProjectName},
    spec::Arguments,
    tool::call::Progress,
};
pub(crate) use guichet_gate::output::{CallResponse, CallStatus};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use url::Url;

pub(crate) trait Request {
    type Reply: Serialize + DeserializeOwned;

    fn into_message(self) -> Message;
}

/// Marks a request that the operator finishes in a browser. The server then replies a second time, with `()`.
pub(crate) trait InteractiveRequest: Request {}

/// A request as it is written on the socket.
#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Status,
    Reload,
    Restored,
    Approvals,
    Answer(AnswerApproval),
    Call(CallTool),
    SessionDomains(ListSessionDomains),
    Server {
        project: ProjectName,
        #[serde(rename = "order")]
        message: UpstreamMessage,
    },
    Console(MakeConsoleLink),
    Login(LoginToProfile),
    Mcp(OpenMcp),
    Stop,
}

/// The part of a [`Message`] that is about upstreams. Each text is a server's name, but for the query of `FinishLogin`.
#[derive(Serialize, Deserialize)]
pub(crate) enum UpstreamMessage {
    List,
    Test(String),
    Login(String),
    FinishLogin(String),
    Logout(String),
    Forget(String),
}

/// Implements [`Request`] from a line of the form `Request => Reply, |request| message;`.
macro_rules! requests {
    ($($request:ty => $reply:ty, |$value:pat_param| $message:expr;)*) => {$(
        impl Request for $request {
            type Reply = $reply;

            fn into_message(self) -> Message {
                let $value = self;
                $message
            }
        }
    )*};
}

requests! {
    GetStatus => Status, |_| Message::Status;
    Reload => Status, |_| Message::Reload;
    ReloadAfterRestore => (), |_| Message::Restored;
    WatchApprovals => Vec<ApprovalRequest>, |_| Message::Approvals;
    AnswerApproval => ApprovalRequest, |request| Message::Answer(request);
    CallTool => CallEvent, |request| Message::Call(request);
    ListSessionDomains => Vec<SessionDomain>, |request| Message::SessionDomains(request);
    MakeConsoleLink => String, |request| Message::Console(request);
    LoginToProfile => String, |request| Message::Login(request);
    OpenMcp => (), |request| Message::Mcp(request);
    Stop => (), |_| Message::Stop;
    ListServers => Vec<ServerStatus>, |request| about(request.project, UpstreamMessage::List);
    TestServer => DiscoveryReport, |request| about(request.project, UpstreamMessage::Test(request.server));
    LoginToServer => Option<Url>, |request| about(request.project, UpstreamMessage::Login(request.server));
    FinishServerLogin => String, |request| about(request.project, UpstreamMessage::FinishLogin(request.query));
    LogoutOfServer => (), |request| about(request.project, UpstreamMessage::Logout(request.server));
    ForgetServer => (), |request| about(request.project, UpstreamMessage::Forget(request.server));
}

impl InteractiveRequest for LoginToProfile {}
impl InteractiveRequest for LoginToServer {}

fn about(project: ProjectName, message: UpstreamMessage) -> Message {
    Message::Server { project, message }
}

pub(crate) struct GetStatus;

/// Has the server read the files, the vault, the tokens and the stops at once.
pub(crate) struct Reload;

/// Tells the server that anything in the store may have changed.
pub(crate) struct ReloadAfterRestore;

/// Asks for the requests that wait. The server replies again whenever they change.
pub(crate) struct WatchApprovals;

/// Answers a request for approval, and gets it back as it stood.
#[derive(Serialize, Deserialize)]
pub(crate) struct AnswerApproval {
    pub(crate) id: String,
    pub(crate) answer: ApprovalAnswer,
}

/// Calls a tool as the operator. The server replies until it has sent [`CallEvent::End`].
#[derive(Serialize, Deserialize)]
pub(crate) struct CallTool {
    pub(crate) project: ProjectName,
    pub(crate) conversation: ConversationId,
    pub(crate) tool: String,
    pub(crate) arguments: Arguments,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListSessionDomains {
    pub(crate) project: ProjectName,
}

/// Asks for a link that signs in to the console.
#[derive(Serialize, Deserialize)]
pub(crate) struct MakeConsoleLink {
    pub(crate) project: Option<ProjectName>,
    pub(crate) audience: LinkAudience,
}

/// Opens `url` on a profile, and gets a link to where the operator drives it in the console. The request is finished
/// once the profile is saved, which the command can bring about by hanging up.
#[derive(Serialize, Deserialize)]
pub(crate) struct LoginToProfile {
    pub(crate) project: ProjectName,
    pub(crate) profile: ProfileName,
    pub(crate) url: Url,
}

/// After the reply, the connection speaks MCP. The relay reads that reply as `()`, without this type.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OpenMcp {
    pub(crate) token: Option<String>,
    pub(crate) project: Option<ProjectName>,
    pub(crate) conversation: Option<ConversationId>,
    pub(crate) is_compact: bool,
    pub(crate) uses_chat_keys: bool,
    /// The relay names the session, so that it keeps its files through a restart of the server.
    pub(crate) session: ConversationId,
    pub(crate) is_resumed: bool,
}

/// After the reply, the connection closes as the server ends.
pub(crate) struct Stop;

pub(crate) struct ListServers {
    pub(crate) project: ProjectName,
}

pub(crate) struct TestServer {
    pub(crate) project: ProjectName,
    pub(crate) server: String,
}

/// Begins an OAuth sign-in, and gets the address to open. A sign-in that needs no browser has none, and is finished.
pub(crate) struct LoginToServer {
    pub(crate) project: ProjectName,
    pub(crate) server: String,
}

/// Hands on the query of an address that the operator pasted, and gets the name of the server that is signed in to.
pub(crate) struct FinishServerLogin {
    pub(crate) project: ProjectName,
    pub(crate) query: String,
}

pub(crate) struct LogoutOfServer {
    pub(crate) project: ProjectName,
    pub(crate) server: String,
}

/// Deletes what is stored of a server that has been removed.
pub(crate) struct ForgetServer {
    pub(crate) project: ProjectName,
    pub(crate) server: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum CallEvent {
    Progress(Progress),
    End(CallResponse),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SessionDomain {
    pub(crate) pattern: String,
    pub(crate) agent: AgentName,
    pub(crate) conversation: ConversationId,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    #[serde(rename = "process")]
    pub(crate) process_id: u32,
    pub(crate) url: String,
    /// This project serves a request without a token, if any does.
    #[serde(rename = "local")]
    pub(crate) local_project: Option<ProjectName>,
    pub(crate) projects: Vec<ServedProject>,
    #[serde(rename = "sessions")]
    pub(crate) open_sessions: usize,
    /// The server listens on these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) ports: Vec<u16>,
}

impl Status {
    pub(crate) fn find_project(&self, folder: &ProjectFolder) -> Option<&ServedProject> {
        self.projects.iter().find(|served| served.folder == *folder)
    }

    /// Fails, with the commands that would help, unless the server serves the folder.
    pub(crate) fn require_project(&self, folder: &ProjectFolder) -> anyhow::Result<&ServedProject> {
        self.find_project(folder).with_context(|| {
            let path = shell_quote(&folder.path.to_string_lossy());
            format!(
                "The running server does not serve {path}. Run `guichet stop`, then `guichet start --project {path}` \
                 to serve it beside the others, or `guichet serve --project {path}` to serve it alone."
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(request: impl Request) -> String {
        serde_json::to_string(&request.into_message()).unwrap()
    }

    #[test]
    fn a_request_is_written_as_the_first_release_reads_it() {
        let project: ProjectName = "shop".parse().unwrap();
        assert_eq!(line(GetStatus), r#""Status""#);
        assert_eq!(line(Stop), r#""Stop""#);
        assert_eq!(
            line(TestServer { project, server: "up".to_owned() }),
            r#"{"Server":{"project":"shop","order":{"Test":"up"}}}"#
        );
    }

    #[test]
    fn a_status_is_read_as_the_first_release_writes_it() {
        let project = r#"{"name":"shop","folder":{"path":"/srv/shop"},"is_guest":false,"problems":[]}"#;
        let written =
            format!(r#"{{"process":7,"url":"http://a/mcp","local":"shop","projects":[{project}],"sessions":2}}"#);
        let status: Status = serde_json::from_str(&written).unwrap();
        assert_eq!(serde_json::to_string(&status).unwrap(), written);
    }
}

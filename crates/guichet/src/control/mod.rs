//! How the operator's commands talk to the running server: lines of JSON over a socket in its home.

pub(crate) mod approvals;
pub(crate) mod client;
pub(crate) mod gateway;
mod login;
pub(crate) mod server;

use std::io;

use guichet_core::{
    names::{AgentName, ConversationId, ProfileName, ProjectName},
    spec::Arguments,
    tool::call::Progress,
};
use guichet_gate::{approvals::Answer, present::Presented};
use guichet_operator::projects::Served;
use guichet_os::{ipc::OwnedReadHalf, ipc::OwnedWriteHalf, ipc::Stream};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

/// A connection carries one. Each reply is a `Result` whose error is a message for the operator.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    /// Replies with a `Status`.
    Status,
    /// Reads the files, the vault, the tokens and the stops at once, then replies with a `Status`.
    Reload,
    /// Anything in the store may have changed.
    Restored,
    /// Replies with the list of `Approval`s, and again whenever it changes.
    Approvals,
    /// Replies with the `Approval` as it stood.
    Answer {
        id: String,
        answer: Answer,
    },
    /// Replies with `News`, until that is the end.
    Call {
        project: ProjectName,
        conversation: ConversationId,
        tool: String,
        arguments: Arguments,
    },
    /// Replies with a list of `SessionDomain`s.
    SessionDomains {
        project: ProjectName,
    },
    Server {
        project: ProjectName,
        order: gateway::ServerOrder,
    },
    /// Replies with a link that signs in to the console.
    Console {
        project: Option<ProjectName>,
        audience: guichet_console::LinkAudience,
    },
    /// Opens `url` on a profile, for the operator to drive in the console. Replies with a link to that, and then with
    /// nothing once the profile is saved, which the command can bring about by hanging up.
    Login {
        project: ProjectName,
        profile: ProfileName,
        url: url::Url,
    },
    /// Replies with nothing, and the connection speaks MCP from then on.
    Mcp {
        token: Option<String>,
        project: Option<ProjectName>,
        conversation: Option<ConversationId>,
        is_compact: bool,
    },
    /// Replies with nothing, and the connection closes as the server ends.
    Stop,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum News {
    Progress(Progress),
    End(Presented),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) process: u32,
    pub(crate) url: String,
    /// The project that serves a request without a token, if any does.
    pub(crate) local: Option<ProjectName>,
    pub(crate) projects: Vec<Served>,
    /// How many are open.
    pub(crate) sessions: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SessionDomain {
    pub(crate) pattern: String,
    pub(crate) agent: AgentName,
    pub(crate) conversation: ConversationId,
}

pub(crate) struct Connection {
    pub(crate) input: BufReader<OwnedReadHalf>,
    pub(crate) output: OwnedWriteHalf,
}

impl Connection {
    pub(crate) fn new(stream: Stream) -> Self {
        let (input, output) = stream.into_split();
        Self { input: BufReader::new(input), output }
    }

    async fn write(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.output.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await
    }

    /// `None` at the end of the connection.
    async fn read<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let mut line = String::new();
        Ok(if self.input.read_line(&mut line).await? == 0 { None } else { Some(serde_json::from_str(&line)?) })
    }

    /// Replies can still be read.
    pub(crate) async fn hang_up(&mut self) {
        let _ = self.output.shutdown().await;
    }

    /// Returns when the other side has gone. It sends nothing more before that.
    pub(crate) async fn closed(&mut self) {
        let _ = self.input.fill_buf().await;
    }
}

//! The server's side of the control socket. Whoever can open the socket is the operator.

use std::{io, pin::pin, sync::Arc, time::Duration};

use guichet_admin::{HomeAdmin, RuntimeAdmin, Via, approvals, browser::ConsoleLogin, servers::UpstreamAdmin, sessions};
use guichet_config::ControlSocket;
use guichet_console::Console;
use guichet_core::names::ProjectName;
use guichet_gate::{CallRequest, CallTarget, Gate, identity::Identity};
use guichet_net::listener::Acceptor;
use guichet_os::ipc;
use guichet_runtime::Runtime;
use guichet_store::audit::Decision;
use tokio::{sync::mpsc, time::sleep};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::control::{
    connection::{Connection, Responder},
    protocol::{
        AnswerApproval, CallEvent, CallTool, GetStatus, ListSessionDomains, LoginToProfile, MakeConsoleLink, Message,
        OpenMcp, Reload, ReloadAfterRestore, SessionDomain, Status, Stop, UpstreamMessage, WatchApprovals,
    },
    upstreams,
};

const NOT_SERVED: &str = "That project is not served.";
/// A request for approval expires without a sign.
const APPROVALS_POLL_INTERVAL: Duration = Duration::from_secs(5);
const MAX_QUEUED_PROGRESS: usize = 16;

pub(super) struct ControlServer {
    runtime: Arc<Runtime>,
    admin: RuntimeAdmin,
    console: Console,
    stop_requested: CancellationToken,
}

impl ControlServer {
    pub(super) fn new(runtime: Arc<Runtime>, console: Console, stop_requested: CancellationToken) -> Self {
        Self { admin: RuntimeAdmin::new(runtime.clone(), Via::Command), runtime, console, stop_requested }
    }

    pub(super) fn listen(self) -> io::Result<()> {
        let socket = self.runtime.home().control_socket();
        let server = Arc::new(self);
        listen(&socket, move |connection| server.clone().handle_request(connection))
    }

    async fn handle_request(self: Arc<Self>, mut connection: Connection) -> io::Result<()> {
        let message = match connection.receive_request().await {
            Ok(Some(message)) => message,
            Ok(None) => return Ok(()),
            Err(_) => return connection.refuse("The running server does not know this command. Restart it.").await,
        };
        match message {
            Message::Status => connection.responder::<GetStatus>().reply(&self.status()).await,
            Message::Reload => {
                self.admin.reload().await;
                connection.responder::<Reload>().reply(&self.status()).await
            }
            Message::Restored => {
                self.admin.reload_after_restore().await;
                connection.responder::<ReloadAfterRestore>().reply(&()).await
            }
            Message::Approvals => stream_approvals(self.runtime.gate(), connection.responder()).await,
            Message::Answer(AnswerApproval { id, answer }) => {
                let answered = approvals::answer(&self.admin, &id, answer).await;
                connection.responder::<AnswerApproval>().reply_with(answered).await
            }
            Message::Call(request) => self.call_tool(request, connection.responder()).await,
            Message::SessionDomains(ListSessionDomains { project }) => {
                connection.responder::<ListSessionDomains>().reply(&self.session_domains(&project)).await
            }
            Message::Server { project, message } => self.handle_upstream_request(&project, message, connection).await,
            Message::Console(MakeConsoleLink { project, audience }) => {
                connection.responder::<MakeConsoleLink>().reply(&self.console.link(project.as_ref(), audience)).await
            }
            Message::Login(request) => self.login_to_profile(request, connection.responder()).await,
            Message::Mcp(request) => self.serve_mcp(request, connection.responder()).await,
            Message::Stop => self.stop(connection.responder()).await,
        }
    }

    fn status(&self) -> Status {
        let mcp_port = Url::parse(self.admin.mcp_url()).ok().and_then(|url| url.port_or_known_default());
        Status {
            process_id: std::process::id(),
            url: self.admin.mcp_url().to_owned(),
            local_project: self.admin.local_project(),
            projects: self.admin.served_projects(),
            open_sessions: self.runtime.gate().conversations().len(),
            ports: mcp_port.into_iter().chain([self.admin.console_port()]).collect(),
        }
    }

    fn session_domains(&self, project: &ProjectName) -> Vec<SessionDomain> {
        let domains = sessions::allowed_domains(&self.admin).into_iter();
        let spell = |sessions::SessionDomain { conversation, pattern }| SessionDomain {
            pattern: pattern.to_string(),
            agent: conversation.agent,
            conversation: conversation.id,
        };
        domains.filter(|domain| domain.conversation.project == *project).map(spell).collect()
    }

    /// The call is cancelled if the command goes away.
    async fn call_tool(&self, request: CallTool, mut responder: Responder<CallTool>) -> io::Result<()> {
        let gate = self.runtime.gate();
        let Some(identity) = gate.identify_operator(&request.project) else {
            return responder.reply_with(Err(NOT_SERVED)).await;
        };
        let cancel = CancellationToken::new();
        let _cancel_on_leaving = cancel.clone().drop_guard();
        let (progress_sender, mut progress) = mpsc::channel(MAX_QUEUED_PROGRESS);
        let mut call = pin!(gate.call(CallRequest {
            identity,
            conversation: request.conversation,
            target: CallTarget::Tool { name: request.tool, arguments: request.arguments },
            cancel,
            is_cancel_explicit: true,
            progress: Some(progress_sender),
            relay: None,
            trace: None,
        }));
        let result = loop {
            tokio::select! {
                biased;
                () = responder.closed() => return Ok(()),
                Some(update) = progress.recv() => responder.reply(&CallEvent::Progress(update)).await?,
                result = &mut call => break result,
            }
        };
        // The call's last progress and its end may arrive together.
        progress.close();
        while let Ok(update) = progress.try_recv() {
            responder.reply(&CallEvent::Progress(update)).await?;
        }
        responder.reply(&CallEvent::End(result)).await
    }

    async fn handle_upstream_request(
        &self,
        project: &ProjectName,
        message: UpstreamMessage,
        connection: Connection,
    ) -> io::Result<()> {
        // The server may have been written into the file a moment ago.
        self.runtime.projects().reload();
        let Some(project) = self.admin.project(project) else { return connection.refuse(NOT_SERVED).await };
        upstreams::handle_request(&UpstreamAdmin::of_running_server(&self.admin, project), message, connection).await
    }

    async fn login_to_profile(
        &self,
        LoginToProfile { project, profile, url }: LoginToProfile,
        mut responder: Responder<LoginToProfile>,
    ) -> io::Result<()> {
        let login = match ConsoleLogin::begin(&self.admin, &project, profile, &url).await {
            Ok(login) => login,
            Err(error) => return responder.reply_with(Err(error)).await,
        };
        // The session must end even if the command has gone.
        if responder.reply(&self.console.link_to_browser(login.conversation())).await.is_ok() {
            tokio::select! {
                () = login.done() => {}
                () = responder.closed() => {}
            }
        }
        login.finish().await;
        responder.finish(Ok(())).await
    }

    async fn serve_mcp(&self, request: OpenMcp, mut responder: Responder<OpenMcp>) -> io::Result<()> {
        let gate = self.runtime.gate();
        let identity = match identify(gate, request.token.as_deref(), request.project.as_ref()).await {
            Ok(identity) => identity,
            Err(reason) => {
                gate.record_rejected_request(Decision::Unauthorized, &reason).await;
                return responder.reply_with(Err(reason)).await;
            }
        };
        responder.reply(&()).await?;
        let Connection { input, output } = responder.into_connection();
        let OpenMcp { conversation, is_compact, uses_chat_keys, session, is_resumed, .. } = request;
        let stream =
            guichet_mcp::StreamSession { identity, session, conversation, is_compact, uses_chat_keys, is_resumed };
        guichet_mcp::serve_stream(gate.clone(), stream, input, output).await
    }

    /// The connection stays open until the process ends, which is how the command learns of that.
    async fn stop(&self, mut responder: Responder<Stop>) -> io::Result<()> {
        responder.reply(&()).await?;
        self.stop_requested.cancel();
        responder.closed().await;
        Ok(())
    }
}

async fn identify(gate: &Gate, token: Option<&str>, project: Option<&ProjectName>) -> Result<Identity, String> {
    let identity = match token {
        Some(token) => gate.identify_token(token.trim()).await.map_err(|error| error.to_string())?,
        None => {
            let local = project.map_or_else(|| gate.identify_local(), |project| gate.identify_local_in(project));
            local.map_err(|_| "Agents are declared, so a token is needed. Give it in GUICHET_TOKEN.")?
        }
    };
    let actual = &identity.project().name;
    match project {
        Some(wanted) if wanted != actual => Err(format!(
            "This agent belongs to the project {actual}, not {wanted}. Give a token of {wanted} in GUICHET_TOKEN."
        )),
        _ => Ok(identity),
    }
}

/// Opens the socket of a `guichet powershell`, which takes only the requests about approvals.
pub(super) fn listen_for_approvals(socket: &ControlSocket, gate: Arc<Gate>, admin: HomeAdmin) -> io::Result<()> {
    listen(socket, move |connection| handle_approval_request(gate.clone(), admin.clone(), connection))
}

async fn handle_approval_request(gate: Arc<Gate>, admin: HomeAdmin, mut connection: Connection) -> io::Result<()> {
    match connection.receive_request().await? {
        None => Ok(()),
        Some(Message::Approvals) => stream_approvals(&gate, connection.responder()).await,
        Some(Message::Answer(AnswerApproval { id, answer })) => {
            let answered = approvals::answer_at_gate(&admin, &gate, &id, answer).await;
            connection.responder::<AnswerApproval>().reply_with(answered).await
        }
        Some(_) => connection.refuse("This server takes only answers to its requests.").await,
    }
}

async fn stream_approvals(gate: &Gate, mut responder: Responder<WatchApprovals>) -> io::Result<()> {
    let mut changes = gate.approvals.changes();
    let mut last_sent = None;
    loop {
        let requests = gate.approvals.list();
        if last_sent.as_ref() != Some(&requests) {
            responder.reply(&requests).await?;
            last_sent = Some(requests);
        }
        tokio::select! {
            _ = changes.changed() => {}
            () = sleep(APPROVALS_POLL_INTERVAL) => {}
            () = responder.closed() => return Ok(()),
        }
    }
}

/// Serves the socket in the background, for as long as the process lives.
fn listen<Handler: Future<Output = io::Result<()>> + Send + 'static>(
    socket: &ControlSocket,
    handle_request: impl Fn(Connection) -> Handler + Send + 'static,
) -> io::Result<()> {
    let listener = ipc::listen(&socket.folder, &socket.name)?;
    let mut acceptor = Acceptor::with_spare_descriptors();
    guichet_core::spawn(async move {
        loop {
            let (stream, _) = acceptor.next(|| listener.accept()).await;
            let handler = handle_request(Connection::new(stream));
            guichet_core::spawn(async move {
                // The error's own text could quote a request, and so a token.
                if let Err(error) = handler.await {
                    tracing::debug!(kind = %error.kind(), "A connection to the control socket failed.");
                }
            });
        }
    });
    Ok(())
}

/// Keeps new commands away from a server that is stopping.
pub(super) fn remove_socket(socket: &ControlSocket) {
    if let Err(error) = std::fs::remove_file(socket.path()) {
        tracing::debug!(%error, "The control socket was not removed.");
    }
}

//! The server's side of the operator's socket. Whoever can open the socket is the operator.

use std::{io, sync::Arc};

use guichet_console::Console;
use guichet_core::names::ProjectName;
use guichet_gate::{Request, Target, identity::Identity};
use guichet_net::listener::{Acceptor, IDLE_TIMEOUT};
use guichet_operator::{Home, OperatorAudit, Running, Via};
use guichet_os::ipc;
use guichet_store::audit::Decision;
use serde::Serialize;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{Connection, News, Order, SessionDomain, Status, approvals, gateway};

pub(crate) struct ControlServer {
    pub(crate) running: Arc<Running>,
    pub(crate) console: Arc<Console>,
    pub(crate) stopping: CancellationToken,
}

/// Serves in the background, for as long as the process lives.
pub(super) fn listen<Handler: Future<Output = io::Result<()>> + Send + 'static>(
    home: &Home,
    handle_order: impl Fn(Connection) -> Handler + Send + 'static,
) -> io::Result<()> {
    let listener = ipc::listen(&home.path, &home.socket)?;
    let mut acceptor = Acceptor::with_spare_descriptors();
    tokio::spawn(async move {
        loop {
            let (stream, _) = acceptor.next(|| listener.accept()).await;
            tokio::spawn(handle_order(Connection::new(stream)));
        }
    });
    Ok(())
}

pub(crate) fn close(home: &Home) {
    let _ = std::fs::remove_file(home.path.join(&home.socket));
}

impl ControlServer {
    pub(crate) fn open(self, home: &Home) -> io::Result<()> {
        let control_server = Arc::new(self);
        listen(home, move |peer| control_server.clone().handle_order(peer))
    }

    async fn handle_order(self: Arc<Self>, mut peer: Connection) -> io::Result<()> {
        let order = match peer.read_order().await {
            Ok(Some(order)) => order,
            Ok(None) => return Ok(()),
            Err(_) => return peer.refuse("The running server does not know this command. Restart it.").await,
        };
        match order {
            Order::Status => peer.grant(self.status()).await,
            Order::Reload => {
                self.running.apply().await;
                peer.grant(self.status()).await
            }
            Order::Restored => {
                self.running.parts.store.nodes.announce_all();
                self.running.apply().await;
                peer.grant(()).await
            }
            Order::Approvals => approvals::handle_order(&self.running.gate, &self.operator_audit(), order, peer).await,
            Order::Answer { id, answer } => {
                peer.tell(self.running.answer(&self.operator_audit(), &id, answer).await).await
            }
            Order::Call { project, conversation, tool, arguments } => {
                let Some(identity) = self.running.gate.operator(&project) else {
                    return peer.refuse("That project is not served.").await;
                };
                let target = Target::Tool { name: tool, arguments };
                let cancel = CancellationToken::new();
                let _cancel_on_leaving = cancel.clone().drop_guard();
                let (progress, mut news) = mpsc::channel(16);
                let request = Request {
                    identity,
                    conversation,
                    target,
                    cancel,
                    is_cancel_explicit: true,
                    progress: Some(progress),
                    relay: None,
                    trace: None,
                };
                let mut call = std::pin::pin!(self.running.gate.call(request));
                let presented = loop {
                    tokio::select! {
                        biased;
                        () = peer.closed() => return Ok(()),
                        Some(progress) = news.recv() => peer.grant(News::Progress(progress)).await?,
                        presented = &mut call => break presented,
                    }
                };
                // The call's last words and its end may arrive together.
                news.close();
                while let Ok(progress) = news.try_recv() {
                    peer.grant(News::Progress(progress)).await?;
                }
                peer.grant(News::End(presented)).await
            }
            Order::Server { project, order } => {
                // The file may have been saved a moment ago.
                self.running.projects.reload();
                let Some(identity) = self.running.gate.operator(&project) else {
                    return peer.refuse("That project is not served.").await;
                };
                gateway::handle_order(
                    self.running.gateway(self.operator_audit().of(project)),
                    &identity.project(),
                    order,
                    peer,
                )
                .await
            }
            Order::Console { project, audience } => peer.grant(self.console.link(project.as_ref(), audience)).await,
            Order::Login { project, profile, url } => match self.running.gate.operator(&project) {
                Some(operator) => self.login(operator, profile, url, peer).await,
                None => peer.refuse("That project is not served.").await,
            },
            Order::SessionDomains { project } => peer.grant(self.session_domains(&project)).await,
            Order::Mcp { token, project, conversation, is_compact } => match self.identify(token, project).await {
                Ok(identity) => {
                    peer.grant(()).await?;
                    guichet_mcp::serve_stream(
                        self.running.gate.clone(),
                        identity,
                        conversation,
                        is_compact,
                        peer.input,
                        peer.output,
                    )
                    .await
                }
                Err(reason) => {
                    self.running.gate.record_turned_away(Decision::Unauthorized, &reason).await;
                    peer.refuse(&reason).await
                }
            },
            Order::Stop => {
                peer.grant(()).await?;
                self.stopping.cancel();
                peer.closed().await;
                Ok(())
            }
        }
    }

    pub(super) fn operator_audit(&self) -> OperatorAudit {
        OperatorAudit { store: self.running.parts.store.clone(), project: None, via: Via::Command }
    }

    fn status(&self) -> Status {
        let local = self.running.gate.local().ok().map(|identity| identity.project().name.clone());
        Status {
            process: std::process::id(),
            url: self.running.url.clone(),
            local,
            projects: self.running.projects.served(),
            sessions: self.running.gate.conversations().len(),
        }
    }

    fn session_domains(&self, project: &ProjectName) -> Vec<SessionDomain> {
        let mut domains = Vec::new();
        for conversation in
            self.running.gate.conversations().iter().filter(|conversation| conversation.key.project == *project)
        {
            domains.extend(conversation.network().session.iter().map(|pattern| SessionDomain {
                pattern: pattern.to_string(),
                agent: conversation.key.agent.clone(),
                conversation: conversation.key.id.clone(),
            }));
        }
        domains
    }

    async fn identify(&self, token: Option<String>, project: Option<ProjectName>) -> Result<Identity, String> {
        let identity = match token {
            Some(token) => self.running.gate.identify(token.trim()).await.map_err(|error| error.to_string())?,
            None => {
                let gate = &self.running.gate;
                let local = project.as_ref().map_or_else(|| gate.local(), |project| gate.local_in(project));
                local.map_err(|_| "Agents are declared, so a token is needed. Give it in GUICHET_TOKEN.")?
            }
        };
        match (project, identity.project().name.clone()) {
            (Some(wanted), own) if wanted != own => Err(format!(
                "This agent belongs to the project {own}, not {wanted}. Give a token of {wanted} in GUICHET_TOKEN."
            )),
            _ => Ok(identity),
        }
    }
}

impl Connection {
    /// `None` if the connection ends first, or if no whole order comes in time.
    pub(super) async fn read_order(&mut self) -> io::Result<Option<Order>> {
        tokio::time::timeout(IDLE_TIMEOUT, self.read()).await.unwrap_or(Ok(None))
    }

    pub(super) async fn grant(&mut self, reply: impl Serialize) -> io::Result<()> {
        self.write(&Ok::<_, ()>(reply)).await
    }

    pub(super) async fn refuse(&mut self, reason: &str) -> io::Result<()> {
        self.write(&Err::<(), _>(reason)).await
    }
}

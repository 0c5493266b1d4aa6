//! Takes a request about upstreams to the running server, which alone may renew their tokens, or else answers it here.

use std::{io, time::Duration};

use guichet_admin::servers::UpstreamAdmin;
use guichet_config::ControlSocket;
use guichet_core::names::ProjectName;
use guichet_os::ipc;
use tokio::{task::JoinHandle, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    commands::CommandContext,
    control::{
        client,
        connection::{Connection, Replies},
        protocol::{Message, Request},
        upstreams::{self, listen_on_console_port},
    },
};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct UpstreamClient {
    project: ProjectName,
    handler: Handler,
}

enum Handler {
    RunningServer(ControlSocket),
    ThisProcess { admin: UpstreamAdmin, callback: Option<CallbackServer> },
}

/// Listens where a browser comes back from a sign-in, in place of the console.
struct CallbackServer {
    closing: CancellationToken,
    task: JoinHandle<()>,
}

impl UpstreamClient {
    /// Opens a client for `work`, and closes it however that ends.
    pub(super) async fn with<T>(
        context: &CommandContext,
        work: impl AsyncFnOnce(&mut Self) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut client = Self::open(context).await?;
        let outcome = work(&mut client).await;
        // The work is done, so an upstream or a browser that is slow to part changes nothing.
        let _ = timeout(CLOSE_TIMEOUT, client.close()).await;
        outcome
    }

    async fn open(context: &CommandContext) -> anyhow::Result<Self> {
        if let Some(project) = context.served_name_of(&context.trusted_folder().await?).await {
            return Ok(Self { project, handler: Handler::RunningServer(context.home.control_socket()) });
        }
        let project_admin = context.project_admin().await?;
        let own_ports = client::status(&context.home).await.map(|status| status.ports).unwrap_or_default();
        let admin = UpstreamAdmin::without_server(&project_admin, &own_ports).await?;
        Ok(Self { project: project_admin.name().clone(), handler: Handler::ThisProcess { admin, callback: None } })
    }

    pub(super) fn project(&self) -> ProjectName {
        self.project.clone()
    }

    /// Makes sure that something listens where the browser comes back.
    pub(super) async fn listen_for_callback(&mut self) -> anyhow::Result<()> {
        if let Handler::ThisProcess { admin, callback } = &mut self.handler {
            let listener = listen_on_console_port(None).await?;
            admin.set_callback_port(listener.local_addr()?.port());
            let closing = CancellationToken::new();
            let task =
                guichet_core::spawn(guichet_console::serve_oauth_callback(listener, admin.clone(), closing.clone()));
            *callback = Some(CallbackServer { closing, task });
        }
        Ok(())
    }

    pub(super) async fn send<R: Request>(&self, request: R) -> anyhow::Result<Replies<R>> {
        match &self.handler {
            Handler::RunningServer(socket) => client::send(socket, request).await,
            Handler::ThisProcess { admin, .. } => {
                let (client_end, server_end) = ipc::Stream::pair()?;
                // If the handler fails, the reply that is missing says so.
                tokio::spawn(handle_request(admin.clone(), Connection::new(server_end)));
                Connection::new(client_end).send_request(request).await
            }
        }
    }

    pub(super) async fn ask<R: Request>(&self, request: R) -> anyhow::Result<R::Reply> {
        self.send(request).await?.next().await
    }

    /// Lets the browser get its page, and ends the sessions with the upstreams.
    async fn close(self) {
        let Handler::ThisProcess { admin, callback } = self.handler else { return };
        if let Some(CallbackServer { closing, task }) = callback {
            closing.cancel();
            // A panic of the task has been printed already.
            let _ = task.await;
        }
        admin.close().await;
    }
}

async fn handle_request(admin: UpstreamAdmin, mut connection: Connection) -> io::Result<()> {
    match connection.receive_request().await? {
        Some(Message::Server { message, .. }) => upstreams::handle_request(&admin, message, connection).await,
        _ => connection.refuse("Only a running server takes that request.").await,
    }
}

//! The operator's orders about upstreams. The running server takes them, or the command itself if none runs.

use std::{fmt::Display, io, net::SocketAddr, sync::Arc};

use guichet_core::settings::project::Project;
use guichet_operator::gateway::Gateway;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

use super::Connection;

pub(crate) const DEFAULT_CONSOLE_PORT: u16 = 9316;

#[derive(Serialize, Deserialize)]
pub(crate) enum ServerOrder {
    /// Replies with a list of `Row`s.
    List,
    /// Replies with a `Report`.
    Test(String),
    /// Replies with the address to open, if there is one, and then with nothing once it is done.
    Login(String),
    /// Takes the query of a pasted address, and replies with the server's name.
    FinishLogin(String),
    Logout(String),
    Forget(String),
}

/// Without a `port`, the usual one if it is free, since an OAuth client may be registered for that.
pub(crate) async fn listen_for_console(port: Option<u16>) -> io::Result<TcpListener> {
    let bind = |port| TcpListener::bind(SocketAddr::from(([127, 0, 0, 1], port)));
    match bind(port.unwrap_or(DEFAULT_CONSOLE_PORT)).await {
        Err(error) if port.is_none() && error.kind() == io::ErrorKind::AddrInUse => bind(0).await,
        bound => bound,
    }
}

impl Connection {
    pub(super) async fn tell(&mut self, outcome: Result<impl Serialize, impl Display>) -> io::Result<()> {
        self.write(&outcome.map_err(|error| format!("{error:#}"))).await
    }
}

pub(crate) async fn handle_order(
    gateway: Gateway<'_>,
    project: &Arc<Project>,
    order: ServerOrder,
    mut peer: Connection,
) -> io::Result<()> {
    match order {
        ServerOrder::List => peer.tell(gateway.rows(project).await).await,
        ServerOrder::Test(server) => peer.tell(gateway.test(project, &server).await).await,
        ServerOrder::Login(server) => {
            let login = gateway.begin_login(project, &server).await;
            peer.tell(login.as_ref().map(|login| Some(&login.as_ref()?.url))).await?;
            let Ok(Some(login)) = login else { return Ok(()) };
            tokio::select! {
                outcome = login.finished() => peer.tell(outcome.inspect(|()| gateway.signed_in(project, &server))).await,
                () = peer.closed() => Ok(()),
            }
        }
        ServerOrder::FinishLogin(query) => peer.tell(gateway.upstreams.finish_login(&query).await).await,
        ServerOrder::Logout(server) => peer.tell(gateway.logout(project, &server).await).await,
        ServerOrder::Forget(server) => peer.tell(gateway.forget(project, &server).await).await,
    }
}

//! Answers the requests about upstreams. The running server does that, or the command itself if no server runs.

use std::{
    io::{self, ErrorKind},
    net::{Ipv4Addr, SocketAddr},
};

use guichet_admin::servers::UpstreamAdmin;
use tokio::net::TcpListener;

use super::{
    connection::{Connection, Responder},
    protocol::{
        FinishServerLogin, ForgetServer, ListServers, LoginToServer, LogoutOfServer, TestServer, UpstreamMessage,
    },
};

const DEFAULT_CONSOLE_PORT: u16 = 9316;

/// Opens the port to which a browser comes back from a sign-in. Without a `port`, this takes the default one if that is
/// free, since an OAuth client may be registered for it.
pub(crate) async fn listen_on_console_port(port: Option<u16>) -> io::Result<TcpListener> {
    let bind = |port| TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    match bind(port.unwrap_or(DEFAULT_CONSOLE_PORT)).await {
        Err(error) if port.is_none() && error.kind() == ErrorKind::AddrInUse => bind(0).await,
        bound => bound,
    }
}

pub(crate) async fn handle_request(
    admin: &UpstreamAdmin,
    message: UpstreamMessage,
    connection: Connection,
) -> io::Result<()> {
    match message {
        UpstreamMessage::List => connection.responder::<ListServers>().reply_with(admin.statuses().await).await,
        UpstreamMessage::Test(server) => {
            connection.responder::<TestServer>().reply_with(admin.test(&server).await).await
        }
        UpstreamMessage::Login(server) => login(admin, &server, connection.responder()).await,
        UpstreamMessage::FinishLogin(query) => {
            connection.responder::<FinishServerLogin>().reply_with(admin.finish_login(&query).await).await
        }
        UpstreamMessage::Logout(server) => {
            connection.responder::<LogoutOfServer>().reply_with(admin.logout(&server).await).await
        }
        UpstreamMessage::Forget(server) => {
            connection.responder::<ForgetServer>().reply_with(admin.forget(&server).await).await
        }
    }
}

async fn login(admin: &UpstreamAdmin, server: &str, mut responder: Responder<LoginToServer>) -> io::Result<()> {
    let login = match admin.begin_login(server).await {
        Ok(Some(login)) => login,
        Ok(None) => return responder.reply(&None).await,
        Err(error) => return responder.reply_with(Err(error)).await,
    };
    responder.reply(&Some(login.url.clone())).await?;
    let outcome = tokio::select! {
        outcome = login.finished() => outcome,
        () = responder.closed() => return Ok(()),
    };
    if outcome.is_ok() {
        admin.note_signed_in(server);
    }
    responder.finish(outcome.map_err(Into::into)).await
}

//! Sends the commands' requests to a running server.

use anyhow::anyhow;
use guichet_config::{ControlSocket, Home};
use guichet_os::ipc;

use super::{
    connection::{Connection, Replies},
    protocol::{GetStatus, Request, Status, Stop},
};

/// Sends a request that has several replies.
pub(crate) async fn send<R: Request>(socket: &ControlSocket, request: R) -> anyhow::Result<Replies<R>> {
    let absent = |_| anyhow!("No server is running in {}. Start one with `guichet serve`.", socket.folder.display());
    let stream = ipc::connect(&socket.folder, &socket.name).await.map_err(absent)?;
    Connection::new(stream).send_request(request).await
}

/// Sends a request, and returns its first reply.
pub(crate) async fn ask<R: Request>(socket: &ControlSocket, request: R) -> anyhow::Result<R::Reply> {
    send(socket, request).await?.next().await
}

/// Gives `None` if no server runs.
pub(crate) async fn status(home: &Home) -> Option<Status> {
    ask(&home.control_socket(), GetStatus).await.ok()
}

/// Returns once the server has stopped, and says whether one was running.
pub(crate) async fn stop(home: &Home) -> anyhow::Result<bool> {
    let Ok(mut replies) = send(&home.control_socket(), Stop).await else { return Ok(false) };
    replies.next().await?;
    replies.closed().await;
    Ok(true)
}

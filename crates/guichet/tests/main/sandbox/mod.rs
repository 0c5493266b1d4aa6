//! `run_python` and `run_command`. Each wall and limit is tried from inside, with Guichet as root and as another user.

mod grants;
mod limits;
mod saving;
mod walls;

use crate::harness::{Client, Server, Setup};

/// Runs Guichet as `user`, with `limits` as the workspace's settings.
async fn serve_as(user: u32, limits: &str) -> (Server, Client) {
    let server = Setup::for_programs(&format!("[servers.workspace]\n{limits}")).run_as(user).serve().await;
    let client = server.client_of("local").await;
    (server, client)
}

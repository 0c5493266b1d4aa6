//! `guichet.exe` under Wine. The tests themselves, their sites and Chromium are programs of Linux.

mod browser;
mod gate;
mod packages;
mod powershell;
mod processes;
mod storage;

use crate::harness::{Client, Server, Setup, wine::Forwarder};

async fn serve(settings: &str) -> (Server, Client, Forwarder) {
    let server = Setup::new(settings, &[]).under_wine().serve().await;
    let (client, forwarder) = server.windows_client();
    (server, client, forwarder)
}

//! Opens the two ports of `guichet serve`.

use std::{io::ErrorKind, net::SocketAddr};

use anyhow::{Context, anyhow};
use tokio::net::TcpListener;

use crate::{cli::ServeArgs, control::upstreams::listen_on_console_port};

pub(super) struct Listeners {
    pub(super) mcp: TcpListener,
    pub(super) mcp_address: SocketAddr,
    pub(super) console: TcpListener,
    pub(super) console_port: u16,
}

impl Listeners {
    pub(super) async fn open(args: &ServeArgs) -> anyhow::Result<Self> {
        let mcp = listen_for_agents(args).await?;
        let console_port = match args.console_port {
            None if args.port == 0 => Some(0),
            chosen => chosen,
        };
        let console = listen_on_console_port(console_port).await;
        let console = console.context("The console's port cannot be opened. Choose another with --console-port")?;
        Ok(Self { mcp_address: mcp.local_addr()?, console_port: console.local_addr()?.port(), mcp, console })
    }

    pub(super) fn mcp_url(&self) -> String {
        if self.mcp_address.ip().is_unspecified() {
            format!("http://localhost:{}/mcp", self.mcp_address.port())
        } else {
            format!("http://{}/mcp", self.mcp_address)
        }
    }
}

/// A server that a client starts takes a free port if its own is in use.
async fn listen_for_agents(ServeArgs { host, port, detached, .. }: &ServeArgs) -> anyhow::Result<TcpListener> {
    let bind = |port| TcpListener::bind((host.trim_matches(['[', ']']), port));
    let bound = match bind(*port).await {
        Err(error) if error.kind() == ErrorKind::AddrInUse && *detached => bind(0).await,
        bound => bound,
    };
    bound.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("Port {port} is in use by another program. Stop that one, or choose another with --port.")
        }
        _ => anyhow!("Guichet cannot listen on {host}, port {port}: {error}. Check --host and --port."),
    })
}

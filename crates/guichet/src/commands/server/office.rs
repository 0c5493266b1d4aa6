//! Takes an order about an upstream to the running server, which alone may renew its tokens, or else carries it out.

use std::sync::Arc;

use guichet_core::{names::ProjectName, settings::project::Project};
use guichet_gate::health::Health;
use guichet_net::Dialer;
use guichet_operator::{Home, OperatorAudit, gateway::Gateway, parts, trust::Trust};
use guichet_os::ipc;
use guichet_upstream::Upstreams;
use serde::de::DeserializeOwned;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::{
    commands::Place,
    control::{
        Connection, Order, client,
        gateway::{self, ServerOrder, listen_for_console},
    },
};

pub(super) enum Office {
    Running(Home, ProjectName),
    Here {
        project: Arc<Project>,
        upstreams: Arc<Upstreams>,
        operator_audit: OperatorAudit,
        console_port: u16,
        console: Option<(CancellationToken, JoinHandle<()>)>,
    },
}

impl Office {
    pub(super) async fn open(place: &Place) -> anyhow::Result<Self> {
        let folder = place.folder().await?;
        if let Some(status) = client::status(&place.home).await
            && let Ok(served) = status.serving(&folder)
        {
            return Ok(Self::Running(place.home.clone(), served.name.clone()));
        }
        let project = Arc::new(Trust::of(&place.home).load(&folder)?);
        let operator_audit = place.operator().await?.operator_audit;
        let upstreams = parts::upstreams(operator_audit.store.clone(), Dialer::default());
        upstreams.load(&project.name).await?;
        Ok(Self::Here { project, upstreams, operator_audit, console_port: 0, console: None })
    }

    /// Makes sure that something listens where the browser comes back.
    pub(super) async fn expect_browser(&mut self) -> anyhow::Result<()> {
        if let Self::Here { upstreams, console_port, console, .. } = self {
            let listener = listen_for_console(None).await?;
            let closing = CancellationToken::new();
            *console_port = listener.local_addr()?.port();
            *console = Some((
                closing.clone(),
                tokio::spawn(guichet_console::serve_callback(listener, upstreams.clone(), closing)),
            ));
        }
        Ok(())
    }

    pub(super) async fn send(&self, order: ServerOrder) -> anyhow::Result<Connection> {
        match self {
            Self::Running(home, project) => {
                Connection::open(home, &Order::Server { project: project.clone(), order }).await
            }
            Self::Here { project, upstreams, operator_audit, console_port, .. } => {
                let project = project.clone();
                let upstreams = upstreams.clone();
                let console_port = *console_port;
                let (ours, theirs) = ipc::Stream::pair()?;
                let operator_audit = operator_audit.clone();
                tokio::spawn(async move {
                    let gateway = Gateway {
                        upstreams: &upstreams,
                        health: &Health::default(),
                        projects: None,
                        console_port,
                        operator_audit,
                    };
                    gateway::handle_order(gateway, &project, order, Connection::new(theirs)).await
                });
                Ok(Connection::new(ours))
            }
        }
    }

    pub(super) async fn ask<T: DeserializeOwned>(&self, order: ServerOrder) -> anyhow::Result<T> {
        self.send(order).await?.reply().await
    }

    /// Lets the browser have its page, and the upstream its farewell.
    pub(super) async fn close(self) {
        let Self::Here { upstreams, console, .. } = self else { return };
        let close = async {
            if let Some((closing, console)) = console {
                closing.cancel();
                let _ = console.await;
            }
            upstreams.close().await;
        };
        let _ = tokio::time::timeout(std::time::Duration::from_secs(2), close).await;
    }
}

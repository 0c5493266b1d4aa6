//! The commands' side of the operator's socket.

use anyhow::{Context, anyhow};
use guichet_operator::{Home, connecting::shell_word, files::Folder, projects::Served};
use guichet_os::ipc;
use serde::de::DeserializeOwned;

use super::{Connection, Order, Status};

impl Connection {
    pub(crate) async fn open(home: &Home, order: &Order) -> anyhow::Result<Self> {
        let absent = |_| anyhow!("No server is running in {}. Start one with `guichet serve`.", home.path.display());
        let mut connection = Self::new(ipc::connect(&home.path, &home.socket).await.map_err(absent)?);
        connection.write(order).await.context("The server has stopped")?;
        Ok(connection)
    }

    pub(crate) async fn reply<T: DeserializeOwned>(&mut self) -> anyhow::Result<T> {
        let reply: Option<Result<T, String>> =
            self.read().await.context("The server's reply cannot be read. If it is of another version, restart it")?;
        reply.context("The server has stopped.")?.map_err(anyhow::Error::msg)
    }
}

pub(crate) async fn ask<T: DeserializeOwned>(home: &Home, order: Order) -> anyhow::Result<T> {
    Connection::open(home, &order).await?.reply().await
}

/// `None` if no server runs.
pub(crate) async fn status(home: &Home) -> Option<Status> {
    ask(home, Order::Status).await.ok()
}

/// Returns once the server has stopped, or false if none runs.
pub(crate) async fn stop(home: &Home) -> anyhow::Result<bool> {
    let Ok(mut connection) = Connection::open(home, &Order::Stop).await else { return Ok(false) };
    connection.reply::<()>().await?;
    connection.closed().await;
    Ok(true)
}

impl Status {
    pub(crate) fn serving(&self, folder: &Folder) -> anyhow::Result<&Served> {
        self.projects.iter().find(|served| served.folder == *folder).with_context(|| {
            let path = shell_word(&folder.path.to_string_lossy());
            format!(
                "The running server does not serve {path}. Run `guichet stop`, then `guichet start --project {path}` to \
                 serve it beside the others, or `guichet serve --project {path}` to serve it alone."
            )
        })
    }
}

//! Completes the audit log after a server has died.

use std::sync::Arc;

use guichet_config::Home;
use guichet_core::settings::powershell;
use guichet_os::ipc;
use guichet_store::Store;

/// Call this before the server takes calls. The search itself goes on in the background.
pub(crate) async fn end_interrupted_calls(home: &Home, store: &Arc<Store>) -> anyhow::Result<()> {
    // The id is read first, so that a process that starts later has no row up to it.
    let last_id = store.audit.last_id().await?;
    if !store.nodes.is_alone().await? {
        return Ok(());
    }
    // With PostgreSQL, a `guichet powershell` of any other home may write to the same log.
    let mut may_have_powershell = store.nodes.is_cluster();
    for socket in home.powershell_sockets() {
        may_have_powershell |= ipc::connect(&socket.folder, &socket.name).await.is_ok();
    }
    let running_server = if may_have_powershell { Some(powershell::SERVER) } else { None };
    let store = store.clone();
    guichet_core::spawn(async move {
        if let Err(error) = store.audit.end_interrupted_calls(last_id, running_server).await {
            tracing::warn!("The calls that an earlier server left running have no outcome yet, because {error}.");
        }
    });
    Ok(())
}

//! The operator's orders about approvals, which `guichet powershell` takes too.

use std::{io, sync::Arc, time::Duration};

use guichet_gate::Gate;
use guichet_operator::{Home, Ledger};

use super::{Connection, Order, server::listen};

/// Opens a socket that takes no others.
pub(crate) fn open(home: &Home, gate: Arc<Gate>, ledger: Ledger) -> io::Result<()> {
    listen(home, move |mut peer| {
        let (gate, ledger) = (gate.clone(), ledger.clone());
        async move { attend(&gate, &ledger, peer.read_order().await?.ok_or(io::ErrorKind::UnexpectedEof)?, peer).await }
    })
}

pub(super) async fn attend(gate: &Gate, ledger: &Ledger, order: Order, mut peer: Connection) -> io::Result<()> {
    match order {
        Order::Approvals => follow(gate, peer).await,
        Order::Answer { id, answer } => peer.tell(ledger.answer(gate, &id, answer).await).await,
        _ => peer.refuse("This server takes only answers to its requests.").await,
    }
}

async fn follow(gate: &Gate, mut peer: Connection) -> io::Result<()> {
    let (mut changes, mut sent) = (gate.approvals.changes(), None);
    loop {
        let list = Some(gate.approvals.list());
        if list != sent {
            peer.grant(&list).await?;
            sent = list;
        }
        tokio::select! {
            _ = changes.changed() => {}
            // A request expires without a sign.
            () = tokio::time::sleep(Duration::from_secs(5)) => {}
            () = peer.closed() => return Ok(()),
        }
    }
}

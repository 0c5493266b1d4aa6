//! The operator's orders about approvals, which `guichet powershell` takes too.

use std::{io, sync::Arc, time::Duration};

use guichet_gate::Gate;
use guichet_operator::{Home, OperatorAudit};

use super::{Connection, Order, server::listen};

/// Opens a socket that takes no others.
pub(crate) fn open(home: &Home, gate: Arc<Gate>, operator_audit: OperatorAudit) -> io::Result<()> {
    listen(home, move |mut peer| {
        let gate = gate.clone();
        let operator_audit = operator_audit.clone();
        async move {
            handle_order(&gate, &operator_audit, peer.read_order().await?.ok_or(io::ErrorKind::UnexpectedEof)?, peer)
                .await
        }
    })
}

pub(super) async fn handle_order(
    gate: &Gate,
    operator_audit: &OperatorAudit,
    order: Order,
    mut peer: Connection,
) -> io::Result<()> {
    match order {
        Order::Approvals => follow(gate, peer).await,
        Order::Answer { id, answer } => peer.tell(operator_audit.answer(gate, &id, answer).await).await,
        _ => peer.refuse("This server takes only answers to its requests.").await,
    }
}

async fn follow(gate: &Gate, mut peer: Connection) -> io::Result<()> {
    let mut changes = gate.approvals.changes();
    let mut sent = None;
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

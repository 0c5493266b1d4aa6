//! `guichet stdio`: relays standard input and output to the running server.

use anyhow::ensure;
use guichet_core::names::ConversationId;

use super::{
    Place,
    background::{STARTED, start_server},
};
use crate::{
    control::{Order, Status, client},
    relay,
    terminal::note,
};

pub(super) async fn run(
    place: &Place,
    token: Option<String>,
    conversation: Option<ConversationId>,
    is_compact: bool,
) -> anyhow::Result<()> {
    let order = prepare(place, token, conversation, is_compact).await.inspect_err(relay::refuse_requests)?;
    relay::become_one(&place.home, &order)
}

/// Makes sure that a server runs, and has the client's project.
async fn prepare(
    place: &Place,
    token: Option<String>,
    conversation: Option<ConversationId>,
    is_compact: bool,
) -> anyhow::Result<Order> {
    let chosen = place.trusted_choice().await?;
    if client::status(&place.home).await.is_none() {
        ensure!(
            !place.home.is_stopped(),
            "The operator has stopped Guichet, so no client starts it. `guichet start` or `guichet serve` does."
        );
        start_server(place).await?;
        note(STARTED);
    }
    let status: Status = client::ask(&place.home, Order::Status).await?;
    let served = chosen.map(|folder| status.serving(folder)).transpose()?;
    for problem in served.or(status.projects.first()).iter().flat_map(|served| &served.problems) {
        note(format_args!("Not in force: {problem}"));
    }
    Ok(Order::Mcp {
        token: token.filter(|token| !token.is_empty()),
        project: served.map(|served| served.name.clone()),
        conversation,
        is_compact,
    })
}

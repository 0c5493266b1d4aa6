//! Tells the open pages when there is something new to show, and which requests wait.

use std::{convert::Infallible, time::Duration};

use axum::response::sse::{Event, Sse};
use futures::{Stream, StreamExt, stream};
use guichet_gate::approvals::Approval;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::visit::Visit;

/// A busy log is told of no more often than this.
const MIN_CALL_EVENT_INTERVAL: Duration = Duration::from_millis(300);
/// A request expires without a sign, and another process writes to the log without one.
const MAX_EVENT_INTERVAL: Duration = Duration::from_secs(3);

pub(crate) async fn follow(visit: Visit) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let watched = (visit.gate.clone(), visit.gate.approvals.changes(), visit.store().audit.changes(), true);
    let events = stream::unfold(watched, async |(gate, mut requests, mut calls, is_first)| {
        tokio::select! {
            _ = requests.changed() => {}
            _ = async { sleep(MIN_CALL_EVENT_INTERVAL).await; calls.changed().await } => {}
            () = sleep(MAX_EVENT_INTERVAL) => {}
            () = async {}, if is_first => {}
        }
        // A notification may be shown on a locked screen, so it has no arguments.
        let brief =
            |Approval { id, agent, tool, site, .. }| json!({"id": id, "agent": agent, "tool": tool, "site": site});
        let waiting = Value::from_iter(gate.approvals.list().into_iter().map(brief));
        Some((
            Ok(Event::default().retry(Duration::from_secs(1)).data(waiting.to_string())),
            (gate, requests, calls, false),
        ))
    });
    // The stream owns the mark, so the page counts as open until its connection closes.
    let open_page = visit.gate.console_link.open_page();
    let events = events.inspect(move |_| {
        let _held = &open_page;
    });
    Sse::new(visit.while_signed_in(events))
}

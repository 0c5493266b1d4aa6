//! Tells the open pages when there is something new to show, and which requests wait.

use std::{convert::Infallible, time::Duration};

use axum::response::sse::{Event, Sse};
use futures::{Stream, stream};
use guichet_admin::{
    RuntimeAdmin,
    approvals::{self, ApprovalRequest, OpenPage},
    audit_log,
};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use crate::context::PageContext;

/// A page hears of a busy log no more often than this.
const MIN_CALL_EVENT_INTERVAL: Duration = Duration::from_millis(300);
/// A request expires without a sign, and another process writes to the log without one.
const MAX_EVENT_INTERVAL: Duration = Duration::from_secs(3);
const RECONNECT_DELAY: Duration = Duration::from_secs(1);

/// What one open page listens to.
struct Subscription {
    admin: RuntimeAdmin,
    approvals: watch::Receiver<()>,
    calls: watch::Receiver<()>,
    has_sent_any: bool,
    /// The page counts as open until its connection closes, which drops this.
    _open_page: OpenPage,
}

pub(crate) async fn stream_events(context: PageContext) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let admin = context.runtime_admin();
    let subscription = Subscription {
        admin: admin.clone(),
        approvals: approvals::subscribe(admin),
        calls: audit_log::subscribe(admin.home_admin()),
        has_sent_any: false,
        _open_page: approvals::mark_console_open(admin),
    };
    let events = stream::unfold(subscription, async |mut subscription| {
        Some((Ok(subscription.next_event().await), subscription))
    });
    Sse::new(context.while_signed_in(events))
}

impl Subscription {
    async fn next_event(&mut self) -> Event {
        if self.has_sent_any {
            let new_call = async {
                sleep(MIN_CALL_EVENT_INTERVAL).await;
                self.calls.changed().await
            };
            tokio::select! {
                _ = self.approvals.changed() => {}
                _ = new_call => {}
                () = sleep(MAX_EVENT_INTERVAL) => {}
            }
        }
        self.has_sent_any = true;
        let waiting = Value::from_iter(approvals::list(&self.admin).into_iter().map(summarize));
        Event::default().retry(RECONNECT_DELAY).data(waiting.to_string())
    }
}

/// A notification may be shown on a locked screen, so this has no arguments.
fn summarize(ApprovalRequest { id, agent, tool, site, .. }: ApprovalRequest) -> Value {
    json!({"id": id, "agent": agent, "tool": tool, "site": site})
}

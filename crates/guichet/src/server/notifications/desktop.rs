//! Raises a notification on the desktop. With a session bus, one is shown at a time, and a click opens its request.

use std::{collections::HashMap, time::Duration};

use futures::StreamExt;
use guichet_console::Console;
use guichet_core::names::ProjectName;
use guichet_os::desktop::{HAS_SESSION_BUS, open_in_browser, show_notification};
use tokio_util::task::AbortOnDropHandle;
use zbus::{Connection, Proxy, proxy::SignalStream, zvariant::Value};

use super::{Channel, Notice, escape_markup};

const TITLE: &str = "A call needs your approval";
const SERVICE: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";
/// A click on the notification itself invokes this action.
const DEFAULT_ACTION: &str = "default";
/// This leaves it to the daemon how long a notification stays.
const DEFAULT_EXPIRY: i32 = -1;

pub(super) struct Desktop {
    console: Option<Console>,
    shown: Option<ShownNotification>,
}

struct ShownNotification {
    /// The bus is joined only while something waits, so a desktop that starts later than the server is found too.
    daemon: Proxy<'static>,
    id: u32,
    _click_handler: Option<AbortOnDropHandle<()>>,
}

impl Desktop {
    pub(super) fn new(console: Option<Console>) -> Self {
        Self { console, shown: None }
    }
}

impl Channel for Desktop {
    const MIN_INTERVAL: Duration = Duration::from_secs(3);
    const MAX_ATTEMPTS: u32 = 2;

    fn covers(&self, _: &ProjectName) -> bool {
        true
    }

    async fn send(&mut self, notice: &Notice) -> anyhow::Result<()> {
        if !HAS_SESSION_BUS {
            return Ok(show_notification(TITLE, notice.full_text())?);
        }
        let (daemon, replaced_id) = match self.shown.take() {
            Some(ShownNotification { daemon, id, .. }) => (daemon, id),
            None => (Proxy::new(&Connection::session().await?, SERVICE, PATH, SERVICE).await?, 0),
        };
        let capabilities: Vec<String> = daemon.call("GetCapabilities", &()).await?;
        let can = |wanted: &str| capabilities.iter().any(|capability| capability == wanted);
        let body = if can("body-markup") { escape_markup(&notice.full_text()) } else { notice.full_text() };
        let console = if can("actions") { self.console.clone() } else { None };
        let actions: &[&str] = if console.is_some() { &[DEFAULT_ACTION, "Open"] } else { &[] };
        let clicks = daemon.receive_signal("ActionInvoked").await?;

        let hints = HashMap::<&str, Value<'_>>::new();
        let arguments = ("Guichet", replaced_id, "dialog-question", TITLE, body, actions, hints, DEFAULT_EXPIRY);
        let id = daemon.call("Notify", &arguments).await?;
        let click_handler = console.map(|console| {
            AbortOnDropHandle::new(guichet_core::spawn(open_on_click(clicks, id, console, notice.request_id.clone())))
        });
        self.shown = Some(ShownNotification { daemon, id, _click_handler: click_handler });
        Ok(())
    }

    async fn withdraw(&mut self) {
        if let Some(ShownNotification { daemon, id, .. }) = self.shown.take() {
            // The operator may have dismissed it already.
            let _ = daemon.call::<_, _, ()>("CloseNotification", &id).await;
        }
    }

    /// Most servers have no desktop, and that is no fault.
    fn log_failure(&self, error: &anyhow::Error) {
        tracing::debug!("No desktop notification was raised: {error:#}");
    }
}

/// The link that signs in is made only at the click, and goes to the browser alone.
async fn open_on_click(mut clicks: SignalStream<'static>, id: u32, console: Console, request_id: String) {
    while let Some(signal) = clicks.next().await {
        if signal.body().deserialize::<(u32, &str)>().is_ok_and(|click| click == (id, DEFAULT_ACTION)) {
            open_in_browser(&console.link_to_request(&request_id));
        }
    }
}

//! Raises a notification through the desktop's session bus. One is shown at a time, and a click opens its request.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::StreamExt;
use guichet_console::Console;
use guichet_core::names::ProjectName;
use guichet_os::desktop::open_in_browser;
use tokio_util::task::AbortOnDropHandle;
use zbus::{Connection, Proxy, proxy::SignalStream, zvariant::Value};

use super::{Channel, Notice, escape_markup};

const SERVICE: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";
/// The action that a click on the notification itself invokes.
const DEFAULT_ACTION: &str = "default";
const DAEMONS_OWN_TIMEOUT: i32 = -1;

pub(super) struct Desktop {
    console: Option<Arc<Console>>,
    shown: Option<Shown>,
}

struct Shown {
    /// The bus is joined only while something waits, so a desktop that starts later than the server is found too.
    daemon: Proxy<'static>,
    id: u32,
    _clicks: Option<AbortOnDropHandle<()>>,
}

impl Desktop {
    pub(super) fn new(console: Option<Arc<Console>>) -> Self {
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
        let (daemon, replaced_id) = match self.shown.take() {
            Some(Shown { daemon, id, .. }) => (daemon, id),
            None => (Proxy::new(&Connection::session().await?, SERVICE, PATH, SERVICE).await?, 0),
        };
        let capabilities: Vec<String> = daemon.call("GetCapabilities", &()).await?;
        let can = |wanted: &str| capabilities.iter().any(|capability| capability == wanted);
        let body = if can("body-markup") { escape_markup(&notice.full_text()) } else { notice.full_text() };
        let console = self.console.clone().filter(|_| can("actions"));
        let actions: &[&str] = if console.is_some() { &[DEFAULT_ACTION, "Open"] } else { &[] };
        let clicks = daemon.receive_signal("ActionInvoked").await?;

        let hints = HashMap::<&str, Value<'_>>::new();
        let title = "A call needs your approval";
        let arguments = ("Guichet", replaced_id, "dialog-question", title, body, actions, hints, DAEMONS_OWN_TIMEOUT);
        let id = daemon.call("Notify", &arguments).await?;
        let opening = console.map(|console| open_on_click(clicks, id, console, notice.request_id.clone()));
        self.shown = Some(Shown { daemon, id, _clicks: opening.map(tokio::spawn).map(AbortOnDropHandle::new) });
        Ok(())
    }

    async fn withdraw(&mut self) {
        if let Some(Shown { daemon, id, .. }) = self.shown.take() {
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
async fn open_on_click(mut clicks: SignalStream<'static>, id: u32, console: Arc<Console>, request_id: String) {
    while let Some(signal) = clicks.next().await {
        if signal.body().deserialize::<(u32, &str)>().is_ok_and(|click| click == (id, DEFAULT_ACTION)) {
            open_in_browser(&console.link_to_request(&request_id));
        }
    }
}

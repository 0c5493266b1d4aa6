//! Tells the operator that a request waits, on the desktop and by each project's webhook.

mod desktop;
mod webhook;

use std::{collections::HashSet, sync::Arc, time::Duration};

use guichet_config::{Projects, files::home_config::HomeConfig};
use guichet_console::Console;
use guichet_core::{names::ProjectName, text::brief};
use guichet_gate::{Gate, approval::ApprovalRequest};
use guichet_net::Dialer;
use guichet_store::Store;
use tokio::time::{Instant, sleep, timeout};

use self::{desktop::Desktop, webhook::WebhookSender};

/// A request expires without a sign, and a notice may have been held back.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Requests that come together are told of together.
const BATCH_DELAY: Duration = Duration::from_millis(250);
const SEND_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_NAME_CHARS: usize = 100;

pub(super) struct Notifications {
    pub(super) gate: Arc<Gate>,
    pub(super) store: Arc<Store>,
    pub(super) dialer: Dialer,
    /// `guichet powershell` has no console.
    pub(super) console: Option<Console>,
}

impl Notifications {
    /// Each channel runs for as long as the server does, and none waits for another.
    pub(super) fn start(self, config: &HomeConfig, projects: &Projects) {
        if config.desktop_notifications {
            guichet_core::spawn(announce_requests(self.gate.clone(), Desktop::new(self.console)));
        }
        for project in projects.subscribe() {
            let sender = WebhookSender::new(project, self.store.clone(), self.dialer.clone());
            guichet_core::spawn(announce_requests(self.gate.clone(), sender));
        }
    }
}

/// All that is sent out about a request. It has no argument, page or target, because it may be shown on a locked screen
/// or be kept by a chat service.
struct Notice {
    request_id: String,
    /// This is plain text on one line, which each channel must escape for itself.
    text: String,
    link: Option<String>,
}

impl Notice {
    fn new(gate: &Gate, request: &ApprovalRequest, others: usize) -> Self {
        let ApprovalRequest { id, agent, tool, project, .. } = request;
        let tool = brief(tool, MAX_NAME_CHARS);
        let project = brief(project.as_str(), MAX_NAME_CHARS);
        let more = match others {
            0 => String::new(),
            1 => " 1 more request waits.".to_owned(),
            _ => format!(" {others} more requests wait."),
        };
        let text = format!("{agent} wants to call {tool} in the project {project}.{more}");
        Self { request_id: id.clone(), text, link: gate.console_link.request_url(id) }
    }

    /// Returns the text, and says where to answer.
    fn full_text(&self) -> String {
        match &self.link {
            Some(link) => format!("{}\n{link}", self.text),
            None => format!("{}\nAnswer with `guichet approvals watch`.", self.text),
        }
    }
}

/// A way to tell the operator.
trait Channel {
    /// One notice follows another no sooner than this.
    const MIN_INTERVAL: Duration;
    const MAX_ATTEMPTS: u32;

    fn covers(&self, project: &ProjectName) -> bool;

    async fn send(&mut self, notice: &Notice) -> anyhow::Result<()>;

    /// Takes the last notice back, because nothing waits any more.
    async fn withdraw(&mut self) {}

    fn log_failure(&self, error: &anyhow::Error);
}

/// Only the node on which a request waits tells of it, so several nodes send one notice.
async fn announce_requests<C: Channel>(gate: Arc<Gate>, mut channel: C) {
    let mut changes = gate.approvals.changes();
    let mut announced = HashSet::new();
    let mut failures = 0;
    let mut next_notice = Instant::now();
    loop {
        tokio::select! {
            _ = changes.changed() => {}
            () = sleep(POLL_INTERVAL) => {}
        }
        sleep(BATCH_DELAY).await;
        let mut requests = gate.approvals.list_local();
        requests.retain(|request| channel.covers(&request.project));
        announced.retain(|id| requests.iter().any(|request| request.id == *id));
        if requests.is_empty() {
            failures = 0;
            if timeout(SEND_TIMEOUT, channel.withdraw()).await.is_err() {
                tracing::debug!("A notice was not taken back in time.");
            }
        }
        let Some(new) = requests.iter().find(|request| !announced.contains(&request.id)) else { continue };
        if Instant::now() < next_notice {
            continue;
        }

        let notice = Notice::new(&gate, new, requests.len() - 1);
        let sent = timeout(SEND_TIMEOUT, channel.send(&notice)).await;
        next_notice = Instant::now() + C::MIN_INTERVAL;
        if let Err(error) = sent.unwrap_or_else(|_| Err(anyhow::anyhow!("it does not answer"))) {
            channel.log_failure(&error);
            failures += 1;
            if failures < C::MAX_ATTEMPTS {
                continue;
            }
        }
        failures = 0;
        announced.extend(requests.into_iter().map(|request| request.id));
    }
}

/// Both a notification daemon and Slack read these three characters as markup.
fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

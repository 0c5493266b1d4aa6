//! The reply to a move or an action: where the tab stands now, and what happened on the way.

use std::fmt::Write;

use guichet_core::{network::domain::Destination, tool::output::Reply};
use guichet_net::DialError;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;

use super::{Page, effects::Appearances};
use crate::state::tab::{
    event::Event,
    state::{Dialog, Life, Loading},
};

#[derive(Serialize, JsonSchema)]
pub(crate) struct Report {
    /// What the call did.
    pub(crate) done: Option<String>,
    pub(crate) tab: String,
    pub(crate) url: String,
    pub(crate) title: Option<String>,
    /// The HTTP status of the page.
    pub(crate) status: Option<u16>,
    pub(crate) state: Standing,
    /// Why the page did not load.
    pub(crate) error: Option<String>,
    pub(crate) dialog: Option<Dialog>,
    pub(crate) events: Vec<Event>,
    /// What the action brought up, such as a menu or an alert, in the lines of a snapshot.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) appeared: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Standing {
    Loaded,
    Loading,
    Failed,
    Crashed,
    Closed,
}

impl Page {
    pub(crate) async fn settle_and_report(&self, done: Option<String>) -> Report {
        let mut rest = self.settle(self.began.moment).await;
        let mut sends = self.send_wait();
        while sends.await_answers().await {
            rest = self.settle(Instant::now()).await;
        }
        let appeared = self
            .take_appearances(rest.as_mut().map_or(Some(Appearances::default()), |rest| rest.appearances.take()))
            .await;
        let mut report = self.report_titled(rest.map(|rest| rest.title));
        report.events.extend(self.script_errors());
        Report { done, appeared, ..report }
    }

    pub(crate) async fn tell(&self, done: impl Into<String>) -> Report {
        self.settle_and_report(Some(done.into())).await
    }

    /// Reports at once, even on a page that is loading or cannot be read.
    pub(crate) async fn report(&self) -> Report {
        let heard = self.heard.lock().title.take();
        self.report_titled(match heard {
            None => self.unless_leaving(self.script(self.main_frame(), "title", Value::Null)).await.ok(),
            title => title,
        })
    }

    fn report_titled(&self, title: Option<String>) -> Report {
        self.context.tell_refusals(&self.tab);
        let url = self.tab.told_url();
        let dial_error = self.dial_error();
        let tabs = self.context.tabs();
        let mut events = Vec::from(self.tab.change(|state| std::mem::take(&mut state.events)));
        let error = dial_error.map(|error| error.to_string());
        events.retain_mut(|event| match event {
            Event::TabOpened { tab, url } => {
                tabs.iter().find(|open| open.id == *tab).map(|open| *url = open.told_url()).is_some()
            }
            Event::Download(download) => {
                self.context.lasting.downloads.get(&download.id).map(|now| *download = now).is_some()
            }
            Event::PartBlocked { reason } => Some(&*reason) != error.as_ref(),
            _ => true,
        });
        events.extend(self.context.sends.take_reports(&self.tab).into_iter().map(Event::Send));
        events.extend(self.tab.state().paused_by.clone().map(|tab| Event::DialogInTab { tab }));
        title.iter().for_each(|title| self.context.lasting.history.lock().entitle(&self.tab.id, &url, title));
        let state = self.tab.state();
        let error = state.load_error.clone().filter(|_| state.status.is_none()).map(|code| error.unwrap_or(code));
        let standing = match state.life {
            Life::Closed => Standing::Closed,
            Life::Crashed => Standing::Crashed,
            Life::Open if error.is_some() => Standing::Failed,
            Life::Open if state.loading == Loading::Done => Standing::Loaded,
            Life::Open => Standing::Loading,
        };
        let tab = self.tab.id.clone();
        let dialog = state.dialog.clone();
        Report {
            done: None,
            tab,
            url,
            title,
            status: state.status,
            state: standing,
            error,
            dialog,
            events,
            appeared: Vec::new(),
        }
    }

    /// Why the proxy did not connect the tab to its address. Chromium only knows that the connection closed.
    pub(crate) fn dial_error(&self) -> Option<DialError> {
        self.tab.state().load_error.as_ref()?;
        let destination = Destination::of(&self.tab.url().parse().ok()?)?;
        let failures = self.context.egress.failures_after(self.began.failure);
        failures.into_iter().rfind(|failure| failure.destination == destination).map(|failure| failure.error)
    }
}

impl Reply for Report {
    fn text(&self) -> String {
        let mut text = self.done.iter().map(|done| format!("{done}\n")).collect::<String>();
        for event in &self.events {
            let _ = writeln!(text, "{event}");
        }
        if !self.appeared.is_empty() {
            let _ = writeln!(text, "Now shown:\n{}", self.appeared.join("\n"));
        }
        let _ = write!(text, "Tab {}: {}", self.tab, self.url);
        let remarks = [
            self.title.as_ref().filter(|title| !title.is_empty()).map(|title| Value::from(title.as_str()).to_string()),
            self.status.map(|status| format!("(HTTP {status})")),
            match self.state {
                Standing::Loaded => None,
                Standing::Loading => Some("is still loading".to_owned()),
                Standing::Failed => self.error.as_ref().map(|error| format!("did not load: {error}")),
                Standing::Crashed => Some("has crashed".to_owned()),
                Standing::Closed => Some("has closed".to_owned()),
            },
        ];
        text.extend(remarks.into_iter().flatten().map(|remark| format!(" {remark}")));
        if let Some(Dialog { kind, message, .. }) = &self.dialog {
            let _ = write!(text, "\nA dialog is open: {kind} {}", Value::from(message.as_str()));
        }
        text
    }

    fn advice(&self) -> Option<String> {
        let mut advice: Vec<_> = self.events.iter().filter_map(Event::advice).collect();
        advice.extend(self.dialog.as_ref().map(|_| "Call handle_dialog to answer the dialog."));
        advice.sort_unstable();
        advice.dedup();
        let awaited = |event: &Event| if let Event::Send(send) = event { send.approval.clone() } else { None };
        let where_to_answer = self.events.iter().find_map(awaited).map(|approval| approval.advice());
        advice.extend(where_to_answer.as_deref());
        (!advice.is_empty()).then(|| advice.join(" "))
    }
}

//! The reply to a move or an action: where the tab stands now, and what happened on the way.

use guichet_core::tool::output::Reply;
use guichet_net::DialError;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Page,
    effects::{self, Appearances},
    sends::SendWait,
    settle::settle,
};
use crate::state::tab::{
    event::TabEvent,
    privacy::url_for_agent,
    state::{Dialog, Lifecycle, Loading},
    urls::destination_of,
};

const HTTP_OK: u16 = 200;

#[derive(Serialize, JsonSchema)]
pub(crate) struct PageReport {
    /// What the call did.
    pub(crate) done: Option<String>,
    pub(crate) tab: String,
    pub(crate) url: String,
    pub(crate) title: Option<String>,
    /// The HTTP status of the page.
    pub(crate) status: Option<u16>,
    pub(crate) state: LoadState,
    /// Why the page did not load.
    pub(crate) error: Option<String>,
    pub(crate) dialog: Option<Dialog>,
    pub(crate) events: Vec<TabEvent>,
    /// What the action brought up, such as a menu or an alert, in the lines of a snapshot.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) appeared: Vec<String>,
    /// Whether the tab's last report had the same address, title and status.
    #[serde(skip)]
    pub(crate) is_same_page: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LoadState {
    Loaded,
    Loading,
    Failed,
    Crashed,
    Closed,
}

impl PageReport {
    /// Waits until what an action has set off is over. `done` says what the action did.
    pub(crate) async fn after_action(page: &Page, done: String) -> Self {
        Self { done: Some(done), ..Self::once_settled(page).await }
    }

    pub(crate) async fn once_settled(page: &Page) -> Self {
        let mut last_frame = settle(page, page.start.time).await;
        let mut sends = SendWait::new(page);
        while sends.await_answers().await {
            last_frame = settle(page, Instant::now()).await;
        }
        let (title, of_main_frame) = match last_frame {
            Some(frame) => (Some(frame.title), frame.appearances),
            None => (None, Some(Appearances::default())),
        };
        let appeared = effects::take_appearances(page, of_main_frame).await;
        let mut report = Self::from_state(page, title);
        report.events.extend(effects::script_errors(page));
        Self { appeared, ..report }
    }

    /// Reports at once, even on a page that is loading or cannot be read.
    pub(crate) async fn now(page: &Page) -> Self {
        let mut title = page.cache.lock().title.take();
        if title.is_none() {
            // A page that cannot be read is reported without its title.
            title = page.unless_leaving(page.call_script(page.main_frame(), "title", Value::Null)).await.ok();
        }
        Self { is_same_page: false, ..Self::from_state(page, title) }
    }

    fn from_state(page: &Page, title: Option<String>) -> Self {
        page.context.report_proxy_refusals(&page.tab);
        let url = url_for_agent(&page.tab);
        let dial_error = dial_error(page).map(|error| error.to_string());
        let events = take_events(page, dial_error.as_ref());
        if let Some(title) = &title {
            page.context.records.history.lock().set_title(&page.tab.id, &url, title);
        }
        let heading = Some((url.clone(), title.clone(), page.tab.state().http_status));
        let is_same_page =
            page.tab.update(|state| std::mem::replace(&mut state.last_reported, heading.clone())) == heading;
        let state = page.tab.state();
        let error = state.load_failure().map(|code| dial_error.unwrap_or_else(|| code.to_owned()));
        let load_state = match state.lifecycle {
            Lifecycle::Closed => LoadState::Closed,
            Lifecycle::Crashed => LoadState::Crashed,
            Lifecycle::Open if error.is_some() => LoadState::Failed,
            Lifecycle::Open if state.loading == Loading::Done => LoadState::Loaded,
            Lifecycle::Open => LoadState::Loading,
        };
        Self {
            done: None,
            tab: page.tab.id.clone(),
            url,
            title,
            status: state.http_status,
            state: load_state,
            error,
            dialog: state.dialog.clone(),
            events,
            appeared: Vec::new(),
            is_same_page,
        }
    }

    /// Whether the event says that the page went to where it is now.
    fn is_arrival(&self, event: &TabEvent) -> bool {
        matches!(event, TabEvent::Navigated { url } if *url == self.url) && self.state == LoadState::Loaded
    }

    /// An action on a page that the agent knows gives only the address, for the sake of the audit log.
    fn tab_line(&self) -> String {
        let mut line = format!("Tab {}: {}", self.tab, self.url);
        let has_arrived = self.events.iter().any(|event| self.is_arrival(event));
        if has_arrived {
            line = format!("The page went to {}", self.url);
        } else if self.done.is_some() && self.is_same_page && self.state == LoadState::Loaded {
            return line;
        }
        if let Some(title) = self.title.as_deref().filter(|title| !title.is_empty()) {
            line += &format!(" {}", Value::from(title));
        }
        if let Some(status) = self.status.filter(|status| !has_arrived || *status != HTTP_OK) {
            line += &format!(" (HTTP {status})");
        }
        match (self.state, &self.error) {
            (LoadState::Loaded, _) | (LoadState::Failed, None) => {}
            (LoadState::Loading, _) => line += " is still loading",
            (LoadState::Failed, Some(error)) => line += &format!(" did not load: {error}"),
            (LoadState::Crashed, _) => line += " has crashed",
            (LoadState::Closed, _) => line += " has closed",
        }
        line
    }
}

/// Takes the tab's events, each as it stands now. The page's own `dial_error` is not repeated among them.
fn take_events(page: &Page, dial_error: Option<&String>) -> Vec<TabEvent> {
    let bring_up_to_date = |event| match event {
        TabEvent::TabOpened { tab, .. } => {
            let url = url_for_agent(&*page.context.find_tab(Some(&tab))?);
            Some(TabEvent::TabOpened { tab, url })
        }
        TabEvent::Download(download) => page.context.records.downloads.get(&download.id).map(TabEvent::Download),
        TabEvent::PartBlocked { reason } if Some(&reason) == dial_error => None,
        other => Some(other),
    };
    let events = page.tab.update(|state| std::mem::take(&mut state.events));
    let mut events = Vec::from_iter(events.into_iter().filter_map(bring_up_to_date));
    events.extend(page.context.sends.take_reports(&page.tab).into_iter().map(TabEvent::Send));
    events.extend(page.tab.state().paused_by.clone().map(|tab| TabEvent::DialogInTab { tab }));
    events
}

/// Returns why the proxy did not connect the tab to its address. Chromium only knows that the connection closed.
pub(crate) fn dial_error(page: &Page) -> Option<DialError> {
    page.tab.state().load_error.as_ref()?;
    let destination = destination_of(&page.tab.url())?;
    let failures = page.context.egress.failures_after(page.start.last_proxy_failure);
    failures.into_iter().rfind(|failure| failure.destination == destination).map(|failure| failure.error)
}

impl Reply for PageReport {
    fn text(&self) -> String {
        let mut lines = Vec::from_iter(self.done.clone());
        lines.extend(self.events.iter().filter(|event| !self.is_arrival(event)).map(TabEvent::to_string));
        if !self.appeared.is_empty() {
            lines.push(format!("Now shown:\n{}", self.appeared.join("\n")));
        }
        lines.push(self.tab_line());
        if let Some(Dialog { kind, message, .. }) = &self.dialog {
            lines.push(format!("A dialog is open: {kind} {}", Value::from(message.as_str())));
        }
        lines.join("\n")
    }

    fn advice(&self) -> Option<String> {
        let mut advice: Vec<_> = self.events.iter().filter_map(TabEvent::advice).collect();
        if self.dialog.is_some() {
            advice.push("Call handle_dialog to answer the dialog.");
        }
        advice.sort_unstable();
        advice.dedup();
        let awaited = |event: &TabEvent| if let TabEvent::Send(send) = event { send.approval.clone() } else { None };
        let where_to_answer = self.events.iter().find_map(awaited).map(|approval| approval.advice());
        advice.extend(where_to_answer.as_deref());
        if advice.is_empty() { None } else { Some(advice.join(" ")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn click_on_shop() -> PageReport {
        PageReport {
            done: Some("Clicked it.".to_owned()),
            tab: "t1".to_owned(),
            url: "https://a.example/".to_owned(),
            title: Some("Shop".to_owned()),
            status: Some(200),
            state: LoadState::Loaded,
            error: None,
            dialog: None,
            events: vec![TabEvent::Navigated { url: "https://a.example/".to_owned() }],
            appeared: Vec::new(),
            is_same_page: true,
        }
    }

    #[test]
    fn the_text_says_what_was_done_then_what_happened_then_where_the_tab_is() {
        let report = PageReport { state: LoadState::Loading, appeared: vec!["menu".to_owned()], ..click_on_shop() };
        let expected = "Clicked it.\nThe page went to https://a.example/\nNow shown:\nmenu\n\
                        Tab t1: https://a.example/ \"Shop\" (HTTP 200) is still loading";
        assert_eq!(report.text(), expected);
    }

    #[test]
    fn the_address_of_a_page_that_has_loaded_is_given_once() {
        assert_eq!(click_on_shop().text(), "Clicked it.\nThe page went to https://a.example/ \"Shop\"");
    }

    #[test]
    fn an_action_repeats_no_title_and_no_status() {
        let staying = || PageReport { events: Vec::new(), ..click_on_shop() };
        assert_eq!(staying().text(), "Clicked it.\nTab t1: https://a.example/");
        let retitled = PageReport { is_same_page: false, ..staying() };
        assert_eq!(retitled.text(), "Clicked it.\nTab t1: https://a.example/ \"Shop\" (HTTP 200)");
    }
}

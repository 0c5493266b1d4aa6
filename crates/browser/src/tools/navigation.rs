//! `navigate`, `go_back`, `go_forward` and `reload`.

use std::time::Duration;

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    network::site::read_url,
    policy::{flow::Outbound, network::Blocked},
    spec::{ToolPolicy, binding::Binding},
    tool::{
        builtin::Builtin,
        call::{Call, Subject},
    },
};
use guichet_net::DialError;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use url::Url;

use super::OnTab;
use crate::{
    page::{
        NAVIGATION_TIMEOUT, Page,
        report::{Report, Standing},
    },
    state::{
        browser::Browser,
        chromium::cdp::text,
        logs::downloads::Progress,
        tab::{
            Tab,
            event::Event,
            state::{Dialog, Life, State},
        },
    },
};

const DISMISS_TIMEOUT: Duration = Duration::from_secs(2);

/// Opens a URL and waits for the page. Only allowed domains open: see domain_list.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Navigate {
    /// An http or https URL.
    url: String,
    #[serde(flatten)]
    on: OnTab,
}

impl Builtin<Browser> for Navigate {
    const NAME: &str = "navigate";
    const POLICY: ToolPolicy = ToolPolicy::MOVES.everyday().bound(&[Binding::promise("nav.navigateToUrl(url)")]);
    type Reply = Report;

    async fn inspect(&self, _: &Browser, call: &Call) -> ToolResult<Subject> {
        Ok(Outbound::Visit(allowed_url(call, &self.url)?).into())
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Report> {
        let url = allowed_url(call, &self.url)?;
        let page = depart(browser, call, self.on.id()).await?;
        page.tab.expect_page(call, &url);
        page.watch_sends(call).await?;
        go(&page, "Page.navigate", json!({"url": url})).await
    }
}

/// Goes back one page in the tab's history.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GoBack {
    #[serde(flatten)]
    on: OnTab,
}

impl Builtin<Browser> for GoBack {
    const NAME: &str = "go_back";
    const POLICY: ToolPolicy = ToolPolicy::MOVES.everyday().bound(&[Binding::promise("nav.back()")]);
    type Reply = Report;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Report> {
        travel(&Page::open(browser, call, self.on.id()).await?, call, -1).await
    }
}

/// Goes forward one page in the tab's history.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GoForward {
    #[serde(flatten)]
    on: OnTab,
}

impl Builtin<Browser> for GoForward {
    const NAME: &str = "go_forward";
    const POLICY: ToolPolicy = ToolPolicy::MOVES.bound(&[Binding::promise("nav.forward()")]);
    type Reply = Report;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Report> {
        travel(&Page::open(browser, call, self.on.id()).await?, call, 1).await
    }
}

/// Loads the tab's address again. A form is never sent a second time.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Reload {
    #[serde(flatten)]
    on: OnTab,
}

impl Builtin<Browser> for Reload {
    const NAME: &str = "reload";
    const POLICY: ToolPolicy = ToolPolicy::MOVES.bound(&[Binding::promise("nav.reload()")]);
    type Reply = Report;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Report> {
        let page = Page::open(browser, call, self.on.id()).await?;
        allowed_url(call, &page.tab.url())?;
        // Sending it again would repeat an action that was approved once.
        if page.tab.state().was_posted {
            return Err(ToolError::failed(
                "This page is the answer to a form, and reloading would send the form again. Call navigate instead.",
            ));
        }
        go(&page, "Page.reload", json!({})).await
    }
}

/// This check only gives an early and clear answer. The list is enforced at the network.
pub(super) fn allowed_url(call: &Call, given: &str) -> ToolResult<Url> {
    let url = read_url(given)
        .ok_or_else(|| ToolError::invalid("url is not an address. Give one such as https://example.com/."))?;
    call.conversation.network().check_document(&url).inspect_err(|blocked| call.conversation.note_refusal(blocked))?;
    Ok(url)
}

/// A move does not need the old page, so a lost browser is only worth a remark.
pub(super) async fn depart(browser: &Browser, call: &Call, tab: Option<&str>) -> ToolResult<Page> {
    let loss = browser.take_loss(&call.conversation);
    let page = Page::open(browser, call, tab).await?;
    loss.into_iter().for_each(|reason| page.tab.report(Event::BrowserClosed { reason }));
    Ok(page)
}

async fn travel(page: &Page, call: &Call, step: i64) -> ToolResult<Report> {
    let history = page.tab.session.call("Page.getNavigationHistory", json!({})).await?;
    let place = history["currentIndex"].as_i64().and_then(|index| usize::try_from(index + step).ok());
    let Some(entry) = place.and_then(|place| history["entries"].get(place)) else {
        let way = if step < 0 { "earlier" } else { "later" };
        return Err(ToolError::failed(format!("There is no {way} page in this tab's history.")));
    };
    let url = text(&entry["url"]).parse().map_err(|_| Blocked::NoHost)?;
    call.conversation.network().check_document(&url)?;
    // The site has had this address already.
    page.tab.expect_page(call, &url);
    go(page, "Page.navigateToHistoryEntry", json!({"entryId": entry["id"]})).await
}

async fn dismiss_dialog(tab: &Tab) {
    let Some(dialog) = tab.change(|state| state.dialog.take()) else { return };
    tab.session.send("Page.handleJavaScriptDialog", json!({"accept": false}));
    if dialog.asks_about_leaving() {
        // Until the page has had that answer and passed it on, Chromium would apply it to the next move too.
        let _ = timeout(DISMISS_TIMEOUT, tab.session.call("Runtime.evaluate", json!({"expression": "0"}))).await;
    }
}

/// Leaves the present page by `method`. It is an error if no page comes of it.
pub(super) async fn go(page: &Page, method: &str, params: Value) -> ToolResult<Report> {
    let tab = &page.tab;
    page.context.tell_refusals(tab);
    dismiss_dialog(tab).await;
    let (stirs, is_crashed) = tab.change(|state| {
        // What the old page did is of no interest now, and must not be taken for this move's doing.
        state.events.retain(|event| matches!(event, Event::BrowserClosed { .. } | Event::TabOpened { .. }));
        state.end_send_watch();
        (state.stirs, state.life == Life::Crashed)
    });
    if !is_crashed {
        page.free_from_endless_script();
    }
    let answer = async {
        tokio::select! {
            biased;
            reply = tab.session.call(method, params) => reply,
            () = tab.until(State::asks_about_leaving) => Ok(Value::Null),
        }
    };
    let reply = match timeout(NAVIGATION_TIMEOUT, answer).await {
        Ok(reply) => reply?,
        Err(_) => {
            page.stop_loading();
            Value::Null
        }
    };
    if reply["isDownload"] == true {
        let has_begun = tab.until(|state| {
            state.events.iter().any(|event| matches!(event, Event::Download(_) | Event::Blocked { .. }))
        });
        let _ = timeout(Duration::from_secs(2), has_begun).await;
    }
    // Only Page.navigate waits for the move to begin before it answers.
    if method != "Page.navigate" || is_crashed {
        let has_begun =
            tab.until(|state| state.asks_about_leaving() || state.stirs > stirs && state.life != Life::Crashed);
        let _ = timeout(if is_crashed { NAVIGATION_TIMEOUT } else { Duration::from_secs(2) }, has_begun).await;
    }
    let mut report = page.settle_and_report(None).await;
    let dial_error = page.dial_error();

    let is_move = |event: &Event| matches!(event, Event::Navigated { .. });
    let has_moved = report.events.iter().any(is_move);
    report.events.retain(|event| !is_move(event));
    let failure = report.events.iter().find_map(|event| match event {
        _ if has_moved && report.url != "about:blank" => None,
        Event::Blocked { url, reason } => {
            Some(ToolError::refused(Refusal::Blocked, reason).with_detail(format!("The page led to {url}")))
        }
        Event::Download(download) if download.state == Progress::Failed => {
            Some(ToolError::failed("That address is a download, and it failed.").with_detail(download.to_string()))
        }
        Event::LoadingStopped => Some(ToolError::failed(format!(
            "The page did not arrive in {} s. Try again later.",
            NAVIGATION_TIMEOUT.as_secs()
        ))),
        _ => None,
    });
    match (failure, dial_error) {
        (Some(failure), _) => Err(failure),
        (None, Some(DialError::Blocked(blocked))) => Err(blocked.into()),
        (None, Some(error)) => Err(ToolError::failed(error.to_string())),
        _ if report.events.iter().any(|event| matches!(event, Event::Download(_))) => Ok(report),
        _ if report.state == Standing::Failed => {
            Err(ToolError::failed(format!("The page did not load: {}.", report.error.unwrap_or_default())))
        }
        _ if report.dialog.as_ref().is_some_and(Dialog::asks_about_leaving) => Err(ToolError::failed(
            "The page was not left: it asks \"Leave this page?\", and may hold changes that are not saved. Call \
             handle_dialog: accept to leave, or not to stay.",
        )),
        _ if !has_moved && report.dialog.is_some() => Err(ToolError::failed(
            "The page was not left: it opened a dialog. Call handle_dialog, or tab_close if it keeps opening them.",
        )),
        _ if !has_moved && reply["errorText"].is_string() => {
            Err(ToolError::failed("The server gave no page for that address, so the tab stays where it was."))
        }
        _ => Ok(report),
    }
}

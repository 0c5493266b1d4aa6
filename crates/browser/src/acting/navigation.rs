//! Takes a tab to another page, and says why if none comes.

use std::time::Duration;

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    policy::network::Blocked,
    tool::call::Call,
};
use guichet_net::DialError;
use tokio::time::timeout;
use url::Url;

use crate::{
    cdp::{
        CdpResult,
        page::{GetNavigationHistory, HandleJavaScriptDialog, Navigate, NavigateReply, NavigateToHistoryEntry, Reload},
        runtime::{Evaluate, TerminateExecution},
    },
    page::{
        Page, RECOVERY_TIMEOUT,
        report::{LoadState, PageReport, dial_error},
        sends::watch_sends,
        settle::NAVIGATION_TIMEOUT,
    },
    state::{
        logs::downloads::Progress,
        tab::{
            Tab,
            event::TabEvent,
            flow,
            state::{Dialog, Lifecycle, TabState},
        },
    },
};

const DISMISS_TIMEOUT: Duration = Duration::from_secs(2);
/// Chromium has this long to tell of the navigation or the download that it has agreed to.
const START_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum Navigation<'a> {
    Url(&'a Url),
    HistoryEntry(i64),
    Reload,
}

/// Opens an address that the gate has let `call` open.
pub(crate) async fn open_url(page: &Page, call: &Call, url: &Url) -> ToolResult<PageReport> {
    flow::expect_page(&page.tab, call, url);
    watch_sends(page, call).await?;
    navigate(page, Navigation::Url(url)).await
}

/// Goes `offset` pages forward in the tab's history, or back if that is negative.
pub(crate) async fn go_through_history(page: &Page, call: &Call, offset: isize) -> ToolResult<PageReport> {
    let history = page.tab.session.call(GetNavigationHistory {}).await?;
    let Some(entry) = history.entry_at(offset) else {
        let direction = if offset < 0 { "earlier" } else { "later" };
        return Err(ToolError::failed(format!("There is no {direction} page in this tab's history.")));
    };
    let url = entry.url.parse().map_err(|_| Blocked::NoHost)?;
    call.conversation.network().check_document(&url)?;
    // The site has had this address already.
    flow::expect_page(&page.tab, call, &url);
    navigate(page, Navigation::HistoryEntry(entry.id)).await
}

pub(crate) async fn reload(page: &Page) -> ToolResult<PageReport> {
    navigate(page, Navigation::Reload).await
}

/// Leaves the present page. It is an error if no page comes of it.
async fn navigate(page: &Page, navigation: Navigation<'_>) -> ToolResult<PageReport> {
    let tab = &page.tab;
    page.context.report_proxy_refusals(tab);
    dismiss_dialog(tab).await;
    let (activity_before, is_crashed) = tab.update(|state| {
        // What the old page did is of no interest now, and must not be taken for this move's doing.
        state.events.retain(|event| matches!(event, TabEvent::BrowserClosed { .. } | TabEvent::TabOpened { .. }));
        state.end_send_watch();
        (state.activity, state.lifecycle == Lifecycle::Crashed)
    });
    if !is_crashed {
        stop_endless_script(page);
    }
    let reply = tokio::select! {
        biased;
        reply = timeout(NAVIGATION_TIMEOUT, send_command(tab, navigation)) => match reply {
            Ok(reply) => reply?,
            Err(_) => {
                page.stop_loading();
                NavigateReply::default()
            }
        },
        () = tab.until(TabState::asks_about_leaving) => NavigateReply::default(),
    };
    if reply.is_download {
        tab.until_or_timeout(START_TIMEOUT, |state| state.events.iter().any(TabEvent::may_answer_download)).await;
    }
    // Only Page.navigate waits for the move to begin before it answers.
    if !matches!(navigation, Navigation::Url(_)) || is_crashed {
        let has_begun = |state: &TabState| {
            state.asks_about_leaving() || state.activity > activity_before && state.lifecycle != Lifecycle::Crashed
        };
        tab.until_or_timeout(if is_crashed { NAVIGATION_TIMEOUT } else { START_TIMEOUT }, has_begun).await;
    }
    let report = PageReport::once_settled(page).await;
    judge_outcome(report, dial_error(page), &reply)
}

async fn send_command(tab: &Tab, navigation: Navigation<'_>) -> CdpResult<NavigateReply> {
    match navigation {
        Navigation::Url(url) => return tab.session.call(Navigate { url: url.as_str(), frame_id: None }).await,
        Navigation::HistoryEntry(entry_id) => tab.session.call(NavigateToHistoryEntry { entry_id }).await?,
        Navigation::Reload => tab.session.call(Reload {}).await?,
    };
    Ok(NavigateReply::default())
}

async fn dismiss_dialog(tab: &Tab) {
    let Some(dialog) = tab.update(|state| state.dialog.take()) else { return };
    tab.session.send(HandleJavaScriptDialog { accept: false, prompt_text: None });
    // Until the page has had that answer and passed it on, Chromium would apply it to the next move too.
    if dialog.asks_about_leaving() && timeout(DISMISS_TIMEOUT, tab.session.call(Evaluate::ping())).await.is_err() {
        tracing::debug!(tab = tab.id, "A page did not answer after its dialog was dismissed.");
    }
}

/// A page that is stuck in a script cannot be left. Chromium still takes the command that ends one during a move.
fn stop_endless_script(page: &Page) {
    let tab = page.tab.clone();
    let ping = tab.session.call(Evaluate::ping());
    let document_id = tab.document_id();
    let is_leaving_already = tab.state().next_page.is_some();
    guichet_core::spawn(async move {
        let is_stuck = timeout(RECOVERY_TIMEOUT, ping).await.is_err() && !is_leaving_already;
        if is_stuck && tab.document_id() == document_id {
            tab.session.send(TerminateExecution {});
            tab.report(TabEvent::ScriptStopped);
        }
    });
}

fn judge_outcome(
    mut report: PageReport,
    dial_error: Option<DialError>,
    reply: &NavigateReply,
) -> ToolResult<PageReport> {
    let is_a_move = |event: &TabEvent| matches!(event, TabEvent::Navigated { .. });
    let has_moved = report.events.iter().any(is_a_move);
    report.events.retain(|event| !is_a_move(event));
    let has_reached_a_page = has_moved && report.url != "about:blank";
    if !has_reached_a_page && let Some(error) = report.events.iter().find_map(error_for_event) {
        return Err(error);
    }
    match dial_error {
        Some(DialError::Blocked(blocked)) => return Err(blocked.into()),
        Some(error) => return Err(ToolError::failed(error.to_string())),
        None => {}
    }
    if report.events.iter().any(|event| matches!(event, TabEvent::Download(_))) {
        Ok(report)
    } else if report.state == LoadState::Failed {
        Err(ToolError::failed(format!("The page did not load: {}.", report.error.unwrap_or_default())))
    } else if report.dialog.as_ref().is_some_and(Dialog::asks_about_leaving) {
        Err(ToolError::failed(
            "The page was not left: it asks \"Leave this page?\", and may hold changes that are not saved. Call \
             handle_dialog: accept to leave, or not to stay.",
        ))
    } else if !has_moved && report.dialog.is_some() {
        Err(ToolError::failed(
            "The page was not left: it opened a dialog. Call handle_dialog, or tab_close if it keeps opening them.",
        ))
    } else if !has_moved && reply.error_text.is_some() {
        Err(ToolError::failed("The server gave no page for that address, so the tab stays where it was."))
    } else {
        Ok(report)
    }
}

/// Returns the error, if this event explains why no page came.
fn error_for_event(event: &TabEvent) -> Option<ToolError> {
    match event {
        TabEvent::Blocked { url, reason } => {
            Some(ToolError::refused(Refusal::Blocked, reason).with_detail(format!("The page led to {url}")))
        }
        TabEvent::Download(download) if download.state == Progress::Failed => {
            Some(ToolError::failed("That address is a download, and it failed.").with_detail(download.to_string()))
        }
        TabEvent::LoadingStopped => Some(ToolError::failed(format!(
            "The page did not arrive in {} s. Try again later.",
            NAVIGATION_TIMEOUT.as_secs()
        ))),
        _ => None,
    }
}

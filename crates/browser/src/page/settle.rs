//! Waits until what a call has set off is over, so that the reply tells of it. No fixed pause is taken.
//!
//! A wait that runs out here is no error: the reply then tells how far the page has come.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{
    Page,
    effects::Appearances,
    error::{PageError, PageResult},
};
use crate::state::tab::{
    event::TabEvent,
    state::{Expected, Lifecycle, Loading, TabState},
};

/// A server has this long to begin its answer.
pub(crate) const NAVIGATION_TIMEOUT: Duration = Duration::from_secs(20);
const PARSE_TIMEOUT: Duration = Duration::from_secs(5);
/// Images and the like have this long, once the HTML has been read.
const LOAD_TIMEOUT: Duration = Duration::from_secs(2);
/// Bounds the wait for the requests that the page's scripts make.
const REQUESTS_TIMEOUT: Duration = Duration::from_secs(2);
const POPUPS_TIMEOUT: Duration = Duration::from_secs(2);
const DOWNLOADS_TIMEOUT: Duration = Duration::from_secs(2);
/// Chromium has this long to act on a page's wish to go elsewhere, which comes to nothing if the page takes it back.
const NAVIGATION_START_TIMEOUT: Duration = Duration::from_millis(300);
const DOWNLOAD_START_TIMEOUT: Duration = Duration::from_secs(2);
/// A page with a clock or a ticker never rests.
const MAX_RESTLESS_FRAMES: u32 = 4;

/// What the page says after it has drawn one more frame. See rest.js.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FrameReport {
    has_changed: bool,
    is_download_coming: bool,
    /// These are absent if they need refs, and so a call of their own.
    pub(super) appearances: Option<Appearances>,
    pub(super) title: String,
}

pub(crate) struct FrameObservation {
    /// The tab's count of activity before the report was asked for.
    pub(crate) activity_before: u64,
    pub(crate) report: FrameReport,
}

/// Waits for the page's next frame.
pub(crate) async fn observe_frame(page: &Page) -> PageResult<FrameObservation> {
    let activity_before = page.tab.state().activity;
    let report = page.unless_leaving(page.call_script(page.main_frame(), "rest", Value::Null)).await?;
    Ok(FrameObservation { activity_before, report })
}

/// Keeps what an action has already learned of the main frame, so that [`settle`] need not ask again.
pub(crate) fn cache_observation(page: &Page, observation: FrameObservation) {
    page.cache.lock().observation = Some(observation);
}

/// Returns what the page said last, if there is a page to say anything.
pub(crate) async fn settle(page: &Page, since: Instant) -> Option<FrameReport> {
    let deadline = since + NAVIGATION_TIMEOUT;
    let mut known_loads = page.start.loads;
    let mut restless_frames = 0;
    let mut requests_deadline = None;
    loop {
        page.check_responsive().ok()?;
        let is_loading = is_loading_anew(&page.tab.state(), known_loads);
        if is_loading {
            await_page(page, deadline).await;
            known_loads = page.tab.state().loads;
            requests_deadline = None;
        }
        let is_late = Instant::now() > deadline;
        let cached = page.cache.lock().observation.take();
        let FrameObservation { activity_before, report } = match cached {
            Some(observation) if !is_loading => observation,
            Some(_) | None => match observe_frame(page).await {
                Err(PageError::Replaced) if !is_late => continue,
                observation => observation.ok()?,
            },
        };
        await_expected(page, report.is_download_coming).await;

        if !is_late {
            let requests_deadline = *requests_deadline.get_or_insert_with(|| Instant::now() + REQUESTS_TIMEOUT);
            if await_requests(page, requests_deadline).await {
                continue;
            }
            let state = page.tab.state();
            if state.loads != known_loads && state.next_page.is_some() {
                continue;
            }
            if restless_frames < MAX_RESTLESS_FRAMES && (report.has_changed || state.activity != activity_before) {
                restless_frames += 1;
                continue;
            }
        }
        await_popups(page).await;
        await_downloads(page).await;
        return Some(report);
    }
}

fn is_loading_anew(state: &TabState, known_loads: u64) -> bool {
    state.next_page.is_some() || state.loading != Loading::Done && state.loads != known_loads
}

/// Waits until the condition holds or the page cannot answer. Returns false if the deadline came first.
async fn wait_until(page: &Page, deadline: Instant, condition: impl Fn(&TabState) -> bool) -> bool {
    let is_over = |state: &TabState| PageError::from_state(state).is_some() || condition(state);
    timeout_at(deadline, page.tab.until(is_over)).await.is_ok()
}

async fn await_page(page: &Page, deadline: Instant) {
    if !wait_until(page, deadline, |state| state.next_page.is_none()).await {
        return page.stop_loading();
    }
    let is_parsed = |state: &TabState| state.loading != Loading::Started || state.next_page.is_some();
    wait_until(page, Instant::now() + PARSE_TIMEOUT, is_parsed).await;
    wait_until(page, Instant::now() + LOAD_TIMEOUT, |state| state.loading != Loading::Parsed).await;
}

/// Waits for the requests that began during the call. Returns whether there was anything to wait for.
async fn await_requests(page: &Page, deadline: Instant) -> bool {
    let is_quiet = |state: &TabState| state.pending_requests.values().all(|began| *began <= page.start.activity);
    if is_quiet(&page.tab.state()) || Instant::now() >= deadline {
        return false;
    }
    wait_until(page, deadline, |state| is_quiet(state) || state.next_page.is_some()).await;
    true
}

/// The page may tell of a download that began between two calls, and of which an earlier reply has told already.
async fn await_expected(page: &Page, is_download_coming: bool) {
    let has_come = |state: &TabState| state.has_met_download || state.events.iter().any(TabEvent::may_answer_download);
    if is_download_coming && !has_come(&page.tab.state()) {
        page.tab.update(|state| state.expected = Some(Expected::Download));
    }
    let expected = page.tab.state().expected;
    if let Some(expected) = expected {
        let time_limit = match expected {
            Expected::Navigation => NAVIGATION_START_TIMEOUT,
            Expected::Download => DOWNLOAD_START_TIMEOUT,
        };
        wait_until(page, Instant::now() + time_limit, |state| state.expected.is_none()).await;
        page.tab.update(|state| state.expected = None);
    }
    if page.tab.state().has_met_download {
        page.tab.update(|state| state.has_met_download = false);
    }
}

/// Most downloads are small, and the reply can then say where the file is.
async fn await_downloads(page: &Page) {
    let deadline = Instant::now() + DOWNLOADS_TIMEOUT;
    for id in new_downloads(page) {
        if timeout_at(deadline, page.context.records.downloads.until_ended(&id)).await.is_err() {
            return;
        }
    }
}

fn new_downloads(page: &Page) -> Vec<String> {
    let id = |event: &TabEvent| if let TabEvent::Download(download) = event { Some(download.id.clone()) } else { None };
    page.tab.state().events.iter().filter_map(id).collect()
}

/// A popup is told of with its address, or not at all if it is refused.
async fn await_popups(page: &Page) {
    let deadline = Instant::now() + POPUPS_TIMEOUT;
    let is_decided =
        |state: &TabState| state.has_had_a_page || state.lifecycle != Lifecycle::Open || state.dialog.is_some();
    for popup in page.context.tabs() {
        let is_its_opening = |event: &TabEvent| matches!(event, TabEvent::TabOpened { tab, .. } if *tab == popup.id);
        if page.tab.state().events.iter().any(is_its_opening) {
            popup.until_or_timeout(deadline.saturating_duration_since(Instant::now()), is_decided).await;
        }
    }
}

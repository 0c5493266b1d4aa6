//! Waits until what a call has set off is over, so that the reply tells of it. No fixed pause is taken.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    Page,
    effects::Appearances,
    obstacle,
    page_error::{PageError, PageResult},
};
use crate::state::tab::{
    event::Event,
    state::{Life, Loading, State},
};

/// For a server to begin its answer.
pub(crate) const NAVIGATION_TIMEOUT: Duration = Duration::from_secs(20);
const PARSE_TIMEOUT: Duration = Duration::from_secs(5);
/// For images and the like, once the HTML has been read.
const LOAD_TIMEOUT: Duration = Duration::from_secs(2);
/// For the requests that the page's scripts make.
const REQUESTS_TIMEOUT: Duration = Duration::from_secs(2);
/// For Chromium to act on a page's wish to go elsewhere, which comes to nothing if the page takes it back.
const NAVIGATION_START_TIMEOUT: Duration = Duration::from_millis(300);
/// A page with a clock or a ticker never rests.
const MAX_RESTLESS_FRAMES: u32 = 4;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rest {
    has_changed: bool,
    is_download_coming: bool,
    /// Absent if they need refs, and so a call of their own.
    pub(super) appearances: Option<Appearances>,
    pub(super) title: String,
}

impl Page {
    /// Returns what the page said last, if there is a page to say anything.
    pub(super) async fn settle(&self, since: Instant) -> Option<Rest> {
        let deadline = since + NAVIGATION_TIMEOUT;
        let mut loads = self.began.loads;
        let mut restless_frames = 0;
        let mut requests_deadline = None;
        loop {
            let is_loading = {
                let state = self.tab.state();
                obstacle(&state).is_none().then_some(())?;
                state.next_page.is_some() || state.loading != Loading::Done && state.loads != loads
            };
            if is_loading {
                self.await_page(deadline).await;
                (loads, requests_deadline) = (self.tab.state().loads, None);
            }
            let is_late = Instant::now() > deadline;
            let heard = self.heard.lock().rest.take().filter(|_| !is_loading);
            let (stirs, rest) = match if let Some(heard) = heard { Ok(heard) } else { self.rest().await } {
                Err(PageError::Replaced) if !is_late => continue,
                rest => rest.ok()?,
            };

            self.await_expected(rest.is_download_coming).await;
            let is_quiet = |state: &State| state.requests.values().all(|began| *began <= self.began.stirs);
            let requests_deadline = *requests_deadline.get_or_insert_with(|| Instant::now() + REQUESTS_TIMEOUT);
            if !is_late && !is_quiet(&self.tab.state()) && Instant::now() < requests_deadline {
                let _ = timeout_at(requests_deadline, self.until(|state| is_quiet(state) || state.next_page.is_some()))
                    .await;
            } else if !is_late && self.tab.state().loads != loads && self.tab.state().next_page.is_some() {
                continue;
            } else if !is_late
                && restless_frames < MAX_RESTLESS_FRAMES
                && (rest.has_changed || self.tab.state().stirs != stirs)
            {
                restless_frames += 1;
            } else {
                self.await_popups().await;
                self.await_downloads().await;
                return Some(rest);
            }
        }
    }

    pub(super) async fn rest(&self) -> PageResult<(u64, Rest)> {
        let stirs = self.tab.state().stirs;
        Ok((stirs, self.unless_leaving(self.script(self.main_frame(), "rest", Value::Null)).await?))
    }

    async fn await_page(&self, deadline: Instant) {
        if timeout_at(deadline, self.until(|state| state.next_page.is_none())).await.is_err() {
            return self.stop_loading();
        }
        let _ =
            timeout(PARSE_TIMEOUT, self.until(|state| state.loading != Loading::Started || state.next_page.is_some()))
                .await;
        let _ = timeout(LOAD_TIMEOUT, self.until(|state| state.loading != Loading::Parsed)).await;
    }

    async fn await_expected(&self, is_download_coming: bool) {
        let is_expecting = self.tab.state().is_expecting;
        if is_expecting || is_download_coming && self.downloads().is_empty() {
            self.tab.change(|state| state.is_expecting = true);
            let _ = timeout(NAVIGATION_START_TIMEOUT, self.until(|state| !state.is_expecting)).await;
            self.tab.change(|state| state.is_expecting = false);
        }
    }

    /// Most are small, and the reply can then say where the file is.
    async fn await_downloads(&self) {
        let deadline = Instant::now() + REQUESTS_TIMEOUT;
        for id in self.downloads() {
            let _ = timeout_at(deadline, self.context.lasting.downloads.ended(&id)).await;
        }
    }

    fn downloads(&self) -> Vec<String> {
        let id = |event: &Event| if let Event::Download(download) = event { Some(download.id.clone()) } else { None };
        self.tab.state().events.iter().filter_map(id).collect()
    }

    /// A popup is told of with its address, or not at all if it is refused.
    async fn await_popups(&self) {
        let deadline = Instant::now() + REQUESTS_TIMEOUT;
        for popup in self.context.tabs() {
            let is_new = |event: &Event| matches!(event, Event::TabOpened { tab, .. } if *tab == popup.id);
            if self.tab.state().events.iter().any(is_new) {
                let is_decided =
                    |state: &State| state.has_had_a_page || state.life != Life::Open || state.dialog.is_some();
                let _ = timeout_at(deadline, popup.until(is_decided)).await;
            }
        }
    }

    async fn until(&self, holds: impl Fn(&State) -> bool) {
        self.tab.until(|state| obstacle(state).is_some() || holds(state)).await;
    }

    /// Once the next page has been asked for, this one answers nothing.
    pub(crate) async fn unless_leaving<T>(&self, answer: impl Future<Output = PageResult<T>>) -> PageResult<T> {
        tokio::select! {
            biased;
            answer = answer => answer,
            () = self.tab.until(|state| state.next_page.is_some()) => Err(PageError::Replaced),
        }
    }
}

//! `wait_for`.

use std::time::Duration;

use futures::future::join_all;
use guichet_core::{
    error::{ToolError, ToolResult},
    spec::{ToolPolicy, binding::Binding},
    tool::{
        builtin::{Builtin, given},
        call::Call,
        output::Reply,
    },
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use wildmatch::WildMatch;

use super::OnTab;
use crate::{
    page::{
        Page,
        error::{PageError, PageResult},
        introductions::introduce_roots_and_frames,
        report::PageReport,
        sends::await_held_sends,
    },
    state::browser::Browser,
};

const DEFAULT_TIMEOUT_MS: u32 = 10_000;
/// Even with no time to wait, the page has this long to answer once.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(500);
const PARTIAL_LIST_CAVEAT: &str = " The page draws only a part of its rows, and the others were not searched.";

/// Waits until all the conditions that are given hold. With none, it waits for timeout_ms, or until the
/// operator has answered on a held request.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WaitFor {
    /// A CSS selector that a visible element must match.
    selector: Option<String>,
    /// Text that the page or one of its frames must show, in any letter case.
    text: Option<String>,
    /// Text that the address must contain, or a pattern with * that it must match.
    url: Option<String>,
    /// Waits until the conditions no longer hold instead.
    gone: Option<bool>,
    /// Default: 10000.
    #[schemars(range(max = 50_000))]
    timeout_ms: Option<u32>,
    #[serde(flatten)]
    on: OnTab,
}

impl Builtin<Browser> for WaitFor {
    const NAME: &str = "wait_for";
    const POLICY: ToolPolicy = ToolPolicy::READS.everyday().bound(&[Binding::promise("dom.waitFor(selector)")]);
    type Reply = PageReport;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<PageReport> {
        let has_conditions = [&self.selector, &self.text, &self.url].into_iter().any(|text| given(text).is_some());
        if !has_conditions && self.timeout_ms.is_none() {
            return Err(ToolError::invalid("Say what to wait for: selector, text, url or timeout_ms."));
        }
        let page = Page::open_unlocked(browser, call, self.on.id()).await?;
        let is_gone = self.gone == Some(true);
        let start = Instant::now();
        let time_limit = Duration::from_millis(self.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS).into());
        if !has_conditions && !await_held_sends(&page, time_limit).await {
            sleep(time_limit).await;
        }
        let deadline = (start + time_limit).max(Instant::now()) + ANSWER_TIMEOUT;
        loop {
            let poll_start = Instant::now();
            let unmet = match timeout_at(deadline, self.first_unmet_condition(&page)).await {
                Ok(Ok(None)) => {
                    let caveat = if is_gone { self.partial_list_caveat(&page).await } else { String::new() };
                    let done = Some(format!("The wait is over.{caveat}"));
                    return Ok(PageReport { done, ..PageReport::now(&page).await });
                }
                Ok(Ok(Some(condition))) => condition,
                Ok(Err(PageError::Replaced | PageError::Stalled)) | Err(_) => "the page to answer",
                Ok(Err(PageError::SendHeld)) => "the operator to answer on a held request",
                Ok(Err(page_error)) => return Err(page_error.into()),
            };
            if start.elapsed() >= time_limit {
                let caveat = if is_gone { String::new() } else { self.partial_list_caveat(&page).await };
                let message = format!("Waited {} ms in vain for {unmet}.{caveat}", time_limit.as_millis());
                return Err(ToolError::failed(message).with_detail(PageReport::now(&page).await.text()));
            }
            // Looking at a large page is costly, and must leave the page time for its own work.
            sleep((poll_start.elapsed() * 2).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL)).await;
        }
    }
}

impl WaitFor {
    /// What was not found may be in a row that is not drawn. A page that cannot answer gets no caveat.
    async fn partial_list_caveat(&self, page: &Page) -> String {
        if given(&self.selector).is_none() && given(&self.text).is_none() {
            return String::new();
        }
        let frames = page.tab.state().frame_ids(|_, frame| frame.our_world.is_some());
        let asked = frames.iter().map(|frame| page.call_script::<bool>(frame, "hasPartialList", Value::Null));
        let answers = timeout(ANSWER_TIMEOUT, join_all(asked)).await.unwrap_or_default();
        if answers.iter().any(|answer| matches!(answer, Ok(true))) {
            PARTIAL_LIST_CAVEAT.to_owned()
        } else {
            String::new()
        }
    }

    /// Returns the first condition that is not met yet.
    async fn first_unmet_condition(&self, page: &Page) -> PageResult<Option<&'static str>> {
        let is_gone = self.gone == Some(true);
        let pick = |to_come, to_go| Ok(Some(if is_gone { to_go } else { to_come }));
        page.check_responsive()?;
        if let Some(wanted) = given(&self.url) {
            let url = page.tab.state().url_for_agent(page.main_frame(), &page.tab.conversation.network());
            if (url.contains(wanted) || WildMatch::new(wanted).matches(&url)) == is_gone {
                return pick("the address to match", "the address to change");
            }
        }
        if let Some(selector) = given(&self.selector)
            && shows_element(page, selector).await? == is_gone
        {
            return pick("a visible element to match the selector", "the element to go");
        }
        if let Some(text) = given(&self.text)
            && shows_text(page, text).await? == is_gone
        {
            return pick("the text to show", "the text to go");
        }
        Ok(None)
    }
}

async fn shows_element(page: &Page, selector: &str) -> PageResult<bool> {
    introduce_roots_and_frames(page, page.main_frame()).await?;
    page.call_script(page.main_frame(), "showsElement", json!({"selector": selector})).await
}

async fn shows_text(page: &Page, text: &str) -> PageResult<bool> {
    let shows = async |frame: &str| {
        introduce_roots_and_frames(page, frame).await?;
        page.call_script(frame, "showsText", json!({"text": text})).await
    };
    if shows(page.main_frame()).await? {
        return Ok(true);
    }
    let inner = page.tab.state().frame_ids(|_, frame| frame.parent.is_some() && frame.our_world.is_some());
    let answers = join_all(inner.iter().map(|frame| shows(frame))).await;
    Ok(answers.into_iter().any(|answer| matches!(answer, Ok(true))))
}

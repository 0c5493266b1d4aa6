//! `wait_for`.

use std::time::Duration;

use guichet_core::{
    error::{ToolError, ToolResult},
    spec::{ToolPolicy, binding::Binding},
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};
use wildmatch::WildMatch;

use super::OnTab;
use crate::{
    page::{
        Page,
        page_error::{PageError, PageResult},
        report::Report,
    },
    state::browser::Browser,
};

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
    type Reply = Report;

    async fn run(mut self, browser: &Browser, call: &Call) -> ToolResult<Report> {
        let conditions = [&mut self.selector, &mut self.text, &mut self.url];
        let given = conditions.map(|condition| {
            condition.take_if(|condition| condition.is_empty());
            condition.is_some()
        });
        if given == [false; 3] && self.timeout_ms.is_none() {
            return Err(ToolError::invalid("Say what to wait for: selector, text, url or timeout_ms."));
        }
        let page = Page::watch(browser, call, self.on.id()).await?;
        let began = Instant::now();
        let time_limit = Duration::from_millis(self.timeout_ms.unwrap_or(10_000).into());
        if given == [false; 3] && !page.await_held_sends(time_limit).await {
            sleep(time_limit).await;
        }
        // Even with no time to wait, the page gets time to answer once.
        let last_moment = (began + time_limit).max(Instant::now()) + Duration::from_secs(1);
        loop {
            let looked = Instant::now();
            let unmet = match timeout_at(last_moment, self.unmet(&page)).await {
                Ok(Ok(None)) => {
                    return Ok(Report { done: Some("The wait is over.".to_owned()), ..page.report().await });
                }
                Ok(Ok(Some(condition))) => condition,
                Ok(Err(PageError::Replaced | PageError::Stalled)) | Err(_) => "the page to answer",
                Ok(Err(PageError::SendHeld)) => "the operator to answer on a held request",
                Ok(Err(page_error)) => return Err(page_error.into()),
            };
            if began.elapsed() >= time_limit {
                let message = format!("Waited {} ms in vain for {unmet}.", time_limit.as_millis());
                return Err(ToolError::failed(message).with_detail(page.report().await.text()));
            }
            // Looking at a large page is costly, and must leave the page time for its own work.
            sleep((looked.elapsed() * 2).clamp(Duration::from_millis(20), Duration::from_millis(500))).await;
        }
    }
}

impl WaitFor {
    /// The first condition that is not met yet.
    async fn unmet(&self, page: &Page) -> PageResult<Option<&'static str>> {
        let is_gone = self.gone == Some(true);
        let pick = |to_come, to_go| Ok(Some(if is_gone { to_go } else { to_come }));
        page.check_able()?;
        if let Some(wanted) = &self.url {
            let url = page.tab.state().told_url(page.main_frame(), &page.tab.conversation.network());
            if (url.contains(wanted) || WildMatch::new(wanted).matches(&url)) == is_gone {
                return pick("the address to match", "the address to change");
            }
        }
        if let Some(selector) = &self.selector
            && page.script::<bool>(page.main_frame(), "showsElement", json!({"selector": selector})).await? == is_gone
        {
            return pick("a visible element to match the selector", "the element to go");
        }
        if let Some(text) = &self.text
            && shows_text(page, text).await? == is_gone
        {
            return pick("the text to show", "the text to go");
        }
        Ok(None)
    }
}

async fn shows_text(page: &Page, text: &str) -> PageResult<bool> {
    let shows = async |frame: &str| {
        page.uncover(frame).await?;
        page.script(frame, "showsText", json!({"text": text})).await
    };
    if shows(page.main_frame()).await? {
        return Ok(true);
    }
    let inner: Vec<String> = {
        let state = page.tab.state();
        let inner = state.frames.iter().filter(|(_, frame)| frame.parent.is_some() && frame.our_world.is_some());
        inner.map(|(id, _)| id.clone()).collect()
    };
    let answers = futures::future::join_all(inner.iter().map(|frame| shows(frame))).await;
    Ok(answers.into_iter().any(|answer| matches!(answer, Ok(true))))
}

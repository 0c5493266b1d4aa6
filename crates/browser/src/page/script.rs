//! Calls our script in a frame. It runs in a world of its own, where the page's globals and prototypes are not.

use std::time::Duration;

use guichet_core::error::ToolError;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    COMMAND_TIMEOUT, Page, obstacle,
    page_error::{Fault, PageError, PageResult},
};
use crate::state::{
    chromium::{cdp, cdp::text},
    tab::state::{Frame, World},
};

pub(crate) const WORLD: &str = "guichet";
const WORLD_TIMEOUT: Duration = Duration::from_secs(5);

/// The script of our world. Chromium may run it twice in the blank page of a new tab.
pub(crate) const SOURCE: &str = concat!(
    "(() => { if (Object.hasOwn(globalThis, 'guichet')) return;",
    include_str!("../../bundle/main.min.js"),
    "})();"
);

/// The script of the page's own world. It needs the console's API.
pub(crate) const PAGE_WORLD_SOURCE: &str = concat!(
    "(() => {",
    include_str!("../../bundle/page_world.min.js"),
    "bundle.answerProbes(getEventListeners); })();"
);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Returned {
    #[serde(default)]
    value: Value,
    fault: Option<Fault>,
    last_ref: u64,
    title: String,
    /// What the script has newly seen in password fields.
    secrets: Vec<String>,
}

impl Page {
    pub(crate) async fn script<T: DeserializeOwned>(&self, frame: &str, name: &str, request: Value) -> PageResult<T> {
        self.run(frame, name, request, 0).await?.into_value()
    }

    /// For a function that gives out refs, which are numbered across all of a conversation's pages.
    pub(crate) async fn script_with_refs<T: DeserializeOwned>(
        &self,
        frame: &str,
        name: &str,
        request: Value,
    ) -> PageResult<T> {
        /// More than one call can give out. If its reply is lost, the numbers that it may have used are skipped.
        const RESERVED: u64 = 100_000;
        let mut last_ref = self.context.lasting.refs.lock().await;
        let before = *last_ref;
        *last_ref = before + RESERVED;
        let returned = self.run(frame, name, request, before).await?;
        *last_ref = returned.last_ref;
        self.tab.change(|state| {
            let given = before + 1..returned.last_ref + 1;
            state.frames.get_mut(frame).filter(|_| !given.is_empty()).map(|frame| frame.refs.push(given))
        });
        returned.into_value()
    }

    async fn run(&self, frame: &str, name: &str, request: Value, last_ref: u64) -> PageResult<Returned> {
        let world = self.our_world(frame).await?;
        self.check_unprobing(&request)?;
        let params = json!({
            "uniqueContextId": *world.unique_id,
            "functionDeclaration": "(...all) => guichet(...all)",
            "arguments": [{"value": name}, {"value": request}, {"value": last_ref}, {"value": self.effects.action_in(frame)}],
            "awaitPromise": true,
            "returnByValue": true,
        });
        let reply =
            self.answer(&world.session, COMMAND_TIMEOUT, world.session.call("Runtime.callFunctionOn", params)).await?;
        self.check_listed(frame)?;
        let returned = cdp::parse(text(&reply["result"]["value"])).and_then(serde_json::from_value);
        let returned: Returned =
            returned.map_err(|_| unreadable(text(&reply["exceptionDetails"]["exception"]["description"])))?;
        returned.secrets.iter().for_each(|secret| self.tab.conversation.passwords.lock().add_seen(secret));
        if frame == self.main_frame() {
            self.heard.lock().title = Some(returned.title.clone());
        }
        Ok(returned)
    }

    /// One of the frame's worlds, once the frame has it and if its content may be read.
    pub(crate) async fn world(&self, frame: &str, pick: fn(&Frame) -> Option<World>) -> PageResult<World> {
        let is_known = self.tab.until(|state| {
            obstacle(state).is_some()
                || state.frames.get(frame).is_none_or(|frame| frame.is_error_page || pick(frame).is_some())
        });
        let time_limit = if frame == self.main_frame() { WORLD_TIMEOUT } else { WORLD_TIMEOUT / 10 };
        timeout(time_limit, is_known).await.map_err(|_| PageError::Stalled)?;
        self.check_able()?;
        let policy = self.tab.conversation.network();
        let state = self.tab.state();
        state.check(frame, &policy)?;
        match state.frames.get(frame) {
            Some(frame) if frame.is_error_page => {
                Err(ToolError::failed("The tab has no page: the last one did not load. Call navigate or go_back.")
                    .into())
            }
            found => found.and_then(pick).ok_or(PageError::Replaced),
        }
    }

    pub(crate) async fn our_world(&self, frame: &str) -> PageResult<World> {
        self.world(frame, |frame| frame.our_world.clone()).await
    }
}

impl Returned {
    fn into_value<T: DeserializeOwned>(self) -> PageResult<T> {
        match self.fault {
            Some(fault) => Err(PageError::Fault(fault)),
            None => serde_json::from_value(self.value).map_err(|error| unreadable(&error.to_string())),
        }
    }
}

fn unreadable(cause: &str) -> PageError {
    ToolError::failed("The page could not be read. Try again.").with_detail(cause).into()
}

//! Calls a function of our script in a frame. `script/main.js` lists the functions.

use std::time::Duration;

use guichet_core::error::ToolError;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::{
    COMMAND_TIMEOUT, Page,
    error::{PageError, PageResult, ScriptFault, unreadable_page},
    secrets,
};
use crate::{
    cdp::{
        JsonText,
        runtime::{CallArgument, CallFunctionOn},
    },
    state::tab::state::{Frame, TabState, World},
};

const MAIN_WORLD_TIMEOUT: Duration = Duration::from_secs(5);
const FRAME_WORLD_TIMEOUT: Duration = Duration::from_millis(500);
/// One call cannot give out this many refs. If its reply is lost, the numbers that it may have used are skipped.
const RESERVED_REFS: u64 = 100_000;

#[derive(Default)]
struct ScriptOptions {
    /// The highest ref number so far, for a function that gives out refs.
    last_ref: u64,
    checks_approval: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScriptReply {
    value: Option<Box<RawValue>>,
    fault: Option<ScriptFault>,
    last_ref: u64,
    title: String,
    /// The texts that the script has newly seen in password fields.
    secrets: Vec<String>,
}

impl ScriptReply {
    fn into_value<T: DeserializeOwned>(self) -> PageResult<T> {
        if let Some(fault) = self.fault {
            return Err(PageError::Fault(fault));
        }
        let json = self.value.as_deref().unwrap_or(RawValue::NULL).get();
        serde_json::from_str(json).map_err(|error| unreadable_page(&error.to_string()).into())
    }
}

impl Page {
    pub(crate) async fn call_script<T: DeserializeOwned>(
        &self,
        frame: &str,
        function: &str,
        request: Value,
    ) -> PageResult<T> {
        self.run_script(frame, function, request, ScriptOptions::default()).await?.into_value()
    }

    /// Calls a function that may stand in for keys, and so must run on the site that the call was approved for.
    pub(crate) async fn call_script_if_approved<T: DeserializeOwned>(
        &self,
        frame: &str,
        function: &str,
        request: Value,
    ) -> PageResult<T> {
        let options = ScriptOptions { checks_approval: true, ..ScriptOptions::default() };
        self.run_script(frame, function, request, options).await?.into_value()
    }

    /// Calls a function that gives out refs, which are numbered across all of a conversation's pages.
    pub(crate) async fn call_script_with_refs<T: DeserializeOwned>(
        &self,
        frame: &str,
        function: &str,
        request: Value,
    ) -> PageResult<T> {
        let mut last_ref = self.context.records.last_ref.lock().await;
        let before = *last_ref;
        *last_ref = before + RESERVED_REFS;
        let options = ScriptOptions { last_ref: before, ..ScriptOptions::default() };
        let reply = self.run_script(frame, function, request, options).await?;
        *last_ref = reply.last_ref;
        let new_refs = before + 1..reply.last_ref + 1;
        if !new_refs.is_empty() {
            self.tab.update(|state| {
                if let Some(frame) = state.frames.get_mut(frame) {
                    frame.refs.push(new_refs);
                }
            });
        }
        reply.into_value()
    }

    /// Asks the page what came of some input. Returns `None` if the input led to a dialog or took the page away.
    pub(crate) async fn call_script_after_input<T: DeserializeOwned>(
        &self,
        frame: &str,
        function: &str,
        request: Value,
    ) -> PageResult<Option<T>> {
        match self.unless_leaving(self.call_script(frame, function, request)).await {
            Err(error) if error.may_follow_input() || matches!(error, PageError::Other(_)) => Ok(None),
            answer => answer.map(Some),
        }
    }

    async fn run_script(
        &self,
        frame: &str,
        function: &str,
        request: Value,
        ScriptOptions { last_ref, checks_approval }: ScriptOptions,
    ) -> PageResult<ScriptReply> {
        let world = self.our_world(frame).await?;
        if checks_approval {
            self.check_approved(frame)?;
        }
        secrets::refuse_probing_selectors(self, &request)?;
        let action = self.effects.note_script_call(frame);
        let command = CallFunctionOn {
            function_declaration: "(...all) => guichet(...all)",
            arguments: [function.into(), request, last_ref.into(), action.into()].map(CallArgument::Value).into(),
            unique_context_id: Some(&world.unique_id),
            await_promise: true,
            return_by_value: true,
            ..CallFunctionOn::default()
        };
        let evaluation = self.call_in(&world.session, COMMAND_TIMEOUT, command).await?;
        self.check_listed(frame)?;
        let reply = evaluation.result.as_str().map(|json| JsonText::new(json).parse::<ScriptReply>());
        let Some(Ok(reply)) = reply else {
            return Err(unreadable_page(evaluation.error_description().unwrap_or_default()).into());
        };
        for secret in &reply.secrets {
            self.tab.conversation.passwords.lock().add_seen(secret);
        }
        if frame == self.main_frame() {
            self.cache.lock().title = Some(reply.title.clone());
        }
        Ok(reply)
    }

    /// Makes Chromium count the page as used by a person, as it does after a real key.
    pub(crate) fn grant_user_activation(&self) {
        let state = self.tab.state();
        if let Some(world) = state.frames.get(self.main_frame()).and_then(|frame| frame.our_world.as_ref()) {
            world.session.send(CallFunctionOn {
                function_declaration: "() => {}",
                unique_context_id: Some(&world.unique_id),
                user_gesture: true,
                ..CallFunctionOn::default()
            });
        }
    }

    /// Returns the isolated world in which our script runs.
    pub(crate) async fn our_world(&self, frame: &str) -> PageResult<World> {
        self.await_world(frame, |frame| frame.our_world.as_ref()).await
    }

    /// Returns the world in which the page's own scripts run.
    pub(crate) async fn page_world(&self, frame: &str) -> PageResult<World> {
        self.await_world(frame, |frame| frame.page_world.as_ref()).await
    }

    /// Returns one of the frame's worlds, once the frame has it and if its content may be read.
    async fn await_world(&self, frame: &str, world_of: fn(&Frame) -> Option<&World>) -> PageResult<World> {
        let is_decided = |state: &TabState| {
            PageError::from_state(state).is_some()
                || state.frames.get(frame).is_none_or(|frame| frame.is_error_page || world_of(frame).is_some())
        };
        let time_limit = if frame == self.main_frame() { MAIN_WORLD_TIMEOUT } else { FRAME_WORLD_TIMEOUT };
        if !self.tab.until_or_timeout(time_limit, is_decided).await {
            return Err(PageError::Stalled);
        }
        self.check_responsive()?;
        let policy = self.tab.conversation.network();
        let state = self.tab.state();
        state.check_allowed(frame, &policy)?;
        let frame = state.frames.get(frame).ok_or(PageError::Replaced)?;
        if frame.is_error_page {
            let message = "The tab has no page: the last one did not load. Call navigate or go_back.";
            return Err(ToolError::failed(message).into());
        }
        world_of(frame).cloned().ok_or(PageError::Replaced)
    }
}

//! `request_takeover` and `takeover_wait`.

use std::time::Duration;

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    names::REQUEST_TAKEOVER,
    spec::{ApprovalMode, ToolPolicy},
    tool::{
        builtin::Builtin,
        call::{ApprovalPreview, Call, CallInspection},
        output::Reply,
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::{
    acting::preview::{describe_targets, take_picture},
    page::Page,
    state::browser::Browser,
};

const POLICY: ToolPolicy = ToolPolicy::MOVES.trusted().own_time();

/// Asks the operator to drive this browser for a step that needs a person, such as a login or a captcha, and waits.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RequestTakeover {
    /// What the operator should do.
    #[schemars(length(max = 500))]
    reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Takeover {
    /// False while the operator still has the browser.
    handed_back: bool,
}

impl Takeover {
    /// The wait for approval counts, since a client gives a call only so long.
    async fn await_hand_back(browser: &Browser, call: &Call) -> Self {
        let time_limit = Duration::from_secs(call.conversation.project().settings.approvals.wait_seconds.into());
        let wait =
            timeout(time_limit.saturating_sub(call.arrived.elapsed()), browser.until_handed_back(&call.conversation));
        Self { handed_back: wait.await.is_ok() }
    }
}

impl Reply for Takeover {
    fn text(&self) -> String {
        let text = if self.handed_back {
            "The browser is yours again. Its tabs may have changed: call tab_list or snapshot."
        } else {
            "The operator still has the browser. Call takeover_wait to wait on."
        };
        text.to_owned()
    }
}

impl Builtin<Browser> for RequestTakeover {
    const NAME: &str = REQUEST_TAKEOVER;
    const POLICY: ToolPolicy = POLICY.asks(ApprovalMode::EveryTime).everyday();
    type Reply = Takeover;

    async fn inspect(&self, browser: &Browser, call: &Call) -> ToolResult<CallInspection> {
        if browser.for_conversation(&call.conversation).is_taken_over() {
            let message = "The operator has the browser already. Call takeover_wait.";
            return Err(ToolError::refused(Refusal::TakenOver, message));
        }
        let warning = "You will drive the browser, on the console's Browser page. The agent keeps the logins that you \
                       make on its allowed domains.";
        Ok(CallInspection { warning: Some(warning.to_owned()), ..CallInspection::default() })
    }

    async fn describe(&self, browser: &Browser, call: &Call) -> ToolResult<ApprovalPreview> {
        let Some(page) = Page::find(browser, call, None)? else { return Ok(ApprovalPreview::default()) };
        let preview = describe_targets(&page, &[]).await?;
        Ok(ApprovalPreview { fingerprint: String::new(), picture: take_picture(page, &[]).await, ..preview })
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Takeover> {
        browser.take_over(&call.conversation, &self.reason.unwrap_or_default()).await?;
        Ok(Takeover::await_hand_back(browser, call).await)
    }
}

/// Waits for the operator to hand the browser back.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TakeoverWait {}

impl Builtin<Browser> for TakeoverWait {
    const NAME: &str = "takeover_wait";
    const POLICY: ToolPolicy = POLICY;
    type Reply = Takeover;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Takeover> {
        if browser.for_conversation(&call.conversation).takeover.reason.lock().is_none() {
            return Err(ToolError::failed("The operator has not taken the browser over. Ask with request_takeover."));
        }
        Ok(Takeover::await_hand_back(browser, call).await)
    }
}

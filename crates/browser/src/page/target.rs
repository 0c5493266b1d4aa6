//! The element that a call names, the frame that holds it, and the wait for it to be ready.

use std::time::Duration;

use guichet_core::{
    error::{ToolError, ToolResult},
    tool::call::Call,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    Page,
    page_error::{PageError, PageResult},
    refuse_after_loss,
};
use crate::state::{browser::Browser, context::no_such_tab};

/// How long an action waits for its element to exist, show, be enabled and stand still.
const ELEMENT_READY_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Target {
    /// From snapshot, such as e12.
    #[serde(rename = "ref")]
    pub(crate) reference: Option<String>,
    /// CSS, in place of ref. It enters open shadow roots.
    pub(crate) selector: Option<String>,
    #[serde(flatten)]
    pub(crate) within: InFrame,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct InFrame {
    /// From frame_list, for selector.
    frame: Option<String>,
}

impl Target {
    /// Models fill an argument that they do not need with an empty string.
    fn given(&self) -> [Option<&str>; 2] {
        [&self.reference, &self.selector].map(|part| part.as_deref().filter(|part| !part.is_empty()))
    }

    pub(crate) fn is_given(&self) -> bool {
        self.given() != [None, None]
    }

    pub(crate) fn is_a_ref(&self) -> bool {
        self.given()[0].is_some()
    }
}

impl Page {
    /// The page that a call would act on, if there is one already.
    pub(crate) fn present(browser: &Browser, call: &Call, tab: Option<&str>) -> ToolResult<Option<Self>> {
        refuse_after_loss(browser, call)?;
        let found = browser.existing(&call.conversation).and_then(|context| {
            let found = match tab {
                Some(id) => context.tabs().into_iter().find(|tab| tab.id == id),
                None => context.current(),
            };
            Some(Self::new(context, found?, call))
        });
        match (found, tab) {
            (None, Some(id)) => Err(no_such_tab(id)),
            (found, _) => Ok(found),
        }
    }

    pub(crate) fn required(browser: &Browser, call: &Call, tab: Option<&str>) -> ToolResult<Self> {
        Self::present(browser, call, tab)?.ok_or_else(|| ToolError::failed("No page is open. Call navigate first."))
    }

    pub(crate) fn frame_named(&self, within: &InFrame) -> ToolResult<String> {
        let Some(name) = within.frame.as_deref().filter(|name| !name.is_empty()) else {
            return Ok(self.main_frame().to_owned());
        };
        let state = self.tab.state();
        let found = state.frames.iter().find(|(_, frame)| frame.name() == name);
        found.map(|(id, _)| id.clone()).ok_or_else(|| ToolError::failed("The tab has no such frame. Call frame_list."))
    }

    pub(crate) fn frame_of(&self, target: &Target) -> ToolResult<String> {
        let reference = match target.given() {
            [Some(_), Some(_)] => return Err(ToolError::invalid("Give ref or selector, not both.")),
            [Some(reference), None] => reference,
            [None, _] => return self.frame_named(&target.within),
        };
        let number = reference.strip_prefix('e').and_then(|number| number.parse().ok());
        let number =
            number.ok_or_else(|| ToolError::invalid("A ref is written as snapshot prints it, such as e12."))?;
        let state = self.tab.state();
        let holder = state.frames.iter().find(|(_, frame)| frame.refs.iter().any(|given| given.contains(&number)));
        holder.map(|(id, _)| id.clone()).ok_or_else(|| {
            ToolError::failed(format!(
                "e{number} is not on the page in tab {}. Call snapshot for the present refs.",
                self.tab.id
            ))
        })
    }

    /// Calls a function of our script once the target is there.
    pub(crate) async fn script_on<T: DeserializeOwned>(
        &self,
        frame: &str,
        target: &Target,
        name: &str,
        request: &Value,
    ) -> PageResult<T> {
        self.when_ready(frame, target, |_| self.script(frame, name, request.clone())).await
    }

    /// Calls a function that reads the target or the whole frame, closed shadow roots included.
    pub(crate) async fn read<T: DeserializeOwned>(&self, target: &Target, name: &str, request: Value) -> ToolResult<T> {
        let frame = &self.frame_of(target)?;
        let read = |_| self.uncovered(frame, || self.script_with_refs(frame, name, request.clone()));
        Ok(self.when_ready(frame, target, read).await?)
    }

    /// Tries again while the element is merely not ready. `attempt` is given the number of tries before it.
    pub(crate) async fn when_ready<T, Attempt: Future<Output = PageResult<T>>>(
        &self,
        frame: &str,
        target: &Target,
        attempt: impl Fn(u32) -> Attempt,
    ) -> PageResult<T> {
        let deadline = Instant::now() + ELEMENT_READY_TIMEOUT;
        let mut tries = 0;
        loop {
            match attempt(tries).await {
                Err(PageError::Fault(mut fault)) if fault.is_ambiguous => {
                    fault.detail = self.script_with_refs(frame, "listMatches", json!(target)).await.ok();
                    return Err(PageError::Fault(fault));
                }
                Err(PageError::Fault(fault)) if fault.is_passing && Instant::now() < deadline => {}
                done => return done,
            }
            sleep(Duration::from_millis(10 << tries.min(3))).await;
            tries += 1;
        }
    }
}

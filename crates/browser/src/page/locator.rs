//! The element that a call names, the frame that holds it, and the wait for it to be ready.

use std::time::Duration;

use guichet_core::{
    error::{ToolError, ToolResult},
    tool::builtin::given,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    Page,
    error::{PageError, PageResult},
};

/// An action waits this long for its element to exist, show, be enabled and stand still.
const ELEMENT_READY_TIMEOUT: Duration = Duration::from_secs(3);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(10);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(80);

// The arguments that name an element. If none is given, they name a whole frame.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Locator {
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

impl Locator {
    /// Whether it names an element.
    pub(crate) fn is_given(&self) -> bool {
        self.is_a_ref() || given(&self.selector).is_some()
    }

    pub(crate) fn is_a_ref(&self) -> bool {
        given(&self.reference).is_some()
    }

    /// Returns the id of the frame that holds the element.
    pub(crate) fn frame(&self, page: &Page) -> ToolResult<String> {
        match (given(&self.reference), given(&self.selector), given(&self.within.frame)) {
            (Some(_), Some(_), _) => Err(ToolError::invalid("Give ref or selector, not both.")),
            (Some(reference), None, _) => frame_with_ref(page, reference),
            (None, _, Some(name)) => frame_with_name(page, name),
            (None, _, None) => Ok(page.main_frame().to_owned()),
        }
    }

    /// Calls a function of our script that takes only this locator, once the element is there.
    pub(crate) async fn call_script<T: DeserializeOwned>(&self, page: &Page, function: &str) -> PageResult<T> {
        self.call_script_in(page, &self.frame(page)?, function, &json!(self)).await
    }

    /// Calls a function of our script in the element's `frame`, once the element is there.
    pub(crate) async fn call_script_in<T: DeserializeOwned>(
        &self,
        page: &Page,
        frame: &str,
        function: &str,
        request: &Value,
    ) -> PageResult<T> {
        self.retry_until_ready(page, frame, |_| page.call_script(frame, function, request.clone())).await
    }

    /// Tries again while the element is merely not ready. `attempt` is given the number of tries before it.
    pub(crate) async fn retry_until_ready<T, Attempt: Future<Output = PageResult<T>>>(
        &self,
        page: &Page,
        frame: &str,
        attempt: impl Fn(u32) -> Attempt,
    ) -> PageResult<T> {
        let deadline = Instant::now() + ELEMENT_READY_TIMEOUT;
        let mut delay = FIRST_RETRY_DELAY;
        let mut tries = 0;
        loop {
            match attempt(tries).await {
                Err(PageError::Fault(mut fault)) if fault.is_ambiguous => {
                    // The fault is worth telling even without its list of matches.
                    fault.detail = page.call_script_with_refs(frame, "listMatches", json!(self)).await.ok();
                    return Err(PageError::Fault(fault));
                }
                Err(PageError::Fault(fault)) if fault.is_transient && Instant::now() < deadline => {}
                outcome => return outcome,
            }
            sleep(delay).await;
            delay = MAX_RETRY_DELAY.min(delay * 2);
            tries += 1;
        }
    }
}

fn frame_with_name(page: &Page, name: &str) -> ToolResult<String> {
    let frame = page.tab.state().frame_ids(|_, frame| frame.name() == name).pop();
    frame.ok_or_else(|| ToolError::failed("The tab has no such frame. Call frame_list."))
}

fn frame_with_ref(page: &Page, reference: &str) -> ToolResult<String> {
    let Some(Ok(number)) = reference.strip_prefix('e').map(str::parse) else {
        return Err(ToolError::invalid("A ref is written as snapshot prints it, such as e12."));
    };
    let frame = page.tab.state().frame_ids(|_, frame| frame.refs.iter().any(|refs| refs.contains(&number))).pop();
    frame.ok_or_else(|| {
        let tab = &page.tab.id;
        ToolError::failed(format!("e{number} is not on the page in tab {tab}. Call snapshot for the present refs."))
    })
}

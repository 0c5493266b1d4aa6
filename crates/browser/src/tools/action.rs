//! What the tools that act on a page share: each says what it points at, and is held to that once it is approved.

use std::time::Duration;

use guichet_core::{
    error::ToolResult,
    network::site::Site,
    policy::flow::{Outbound, Payload, Sink},
    spec::ToolPolicy,
    tool::{
        builtin::{Builtin, given},
        call::{ApprovalPreview, Call, CallInspection},
        output::Reply,
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::timeout;

use super::OnTab;
use crate::{
    acting::{
        preview::{check_as_previewed, describe_targets, take_picture},
        target::{ActionTarget, site_of_targets},
    },
    page::{Page, effects, sends},
    state::{browser::Browser, tab::flow},
};

pub(super) const ORDINARY_ACTION: ToolPolicy = ToolPolicy::ACTS.ordinary_page_action();
/// This leaves room for the wait that an action gives its element.
const READINESS_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) trait Action: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const NAME: &'static str;
    const POLICY: ToolPolicy;
    type Reply: Reply;

    /// Says what the action points at. It also refuses arguments that make no sense, before anybody is asked.
    fn targets(&self, call: &Call) -> ToolResult<Vec<ActionTarget>>;

    /// Says what the agent hands to the site.
    fn payload(&self) -> Payload {
        Payload::Nothing
    }

    /// Refuses what this page does not allow, before anybody is asked, and again when the call has its turn.
    fn check(&self, _page: &Page, _call: &Call) -> ToolResult<()> {
        Ok(())
    }

    /// Fails as the action would for the state of its target, and changes nothing but the scroll position. It runs only
    /// before the operator is asked.
    fn check_ready(&self, _page: &Page, _call: &Call) -> impl Future<Output = ToolResult<()>> + Send {
        async { Ok(()) }
    }

    fn act(self, page: &Page, call: &Call) -> impl Future<Output = ToolResult<Self::Reply>> + Send;
}

// This makes a tool of an action. It has no doc comment, so that the tool's description is the action's.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ActionTool<A> {
    #[serde(flatten)]
    action: A,
    #[serde(flatten)]
    on: OnTab,
}

impl<A: Action> ActionTool<A> {
    /// A script can run on the blank page that is yet to be opened. Nothing else can.
    fn find_page(&self, browser: &Browser, call: &Call, targets: &[ActionTarget]) -> ToolResult<Option<Page>> {
        match targets {
            [ActionTarget::Document] => Page::find(browser, call, self.on.id()),
            _ => Page::require(browser, call, self.on.id()).map(Some),
        }
    }

    /// The check may scroll, so it locks the tab. A check that does not end in time has found no fault.
    async fn check_ready(&self, page: &Page, call: &Call) -> ToolResult<()> {
        let check = async {
            let _lock = page.tab.call_lock.lock().await;
            self.action.check_ready(page, call).await
        };
        timeout(READINESS_TIMEOUT, check).await.unwrap_or(Ok(()))
    }
}

impl<A: Action> Builtin<Browser> for ActionTool<A> {
    const NAME: &str = A::NAME;
    const POLICY: ToolPolicy = A::POLICY;
    type Reply = A::Reply;

    async fn inspect(&self, browser: &Browser, call: &Call) -> ToolResult<CallInspection> {
        let targets = self.action.targets(call)?;
        let site = match self.find_page(browser, call, &targets)? {
            Some(page) => {
                let site = site_of_targets(&page, &targets).await?;
                self.action.check(&page, call)?;
                site
            }
            None => Site::blank(),
        };
        let outbound = Outbound::Input(Sink::of(site.destination()), self.action.payload());
        Ok(CallInspection { site: Some(site), ..outbound.into() })
    }

    async fn describe(&self, browser: &Browser, call: &Call) -> ToolResult<ApprovalPreview> {
        let targets = self.action.targets(call)?;
        let Some(page) = self.find_page(browser, call, &targets)? else { return Ok(ApprovalPreview::default()) };
        self.check_ready(&page, call).await?;
        let preview = describe_targets(&page, &targets).await?;
        Ok(ApprovalPreview { picture: take_picture(page, &targets).await, ..preview })
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<A::Reply> {
        let mut page = Page::open(browser, call, self.on.id()).await?;
        if let Some(mark) = given(&call.approved_fingerprint) {
            check_as_previewed(&mut page, mark, &self.action.targets(call)?).await?;
        }
        self.action.check(&page, call)?;
        flow::set_reach(&page.tab, call.reach.clone());
        sends::begin_action(&mut page, call).await?;
        effects::start_watching(&mut page);
        self.action.act(&page, call).await.map_err(|error| sends::add_send_reports(&page, error))
    }
}

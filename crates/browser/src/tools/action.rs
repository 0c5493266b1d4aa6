//! What the tools that act on a page share: each says what it points at, and is held to that once it is approved.

use guichet_core::{
    error::{ToolError, ToolResult},
    network::site::Site,
    policy::flow::{Outbound, Payload, Sink},
    spec::ToolPolicy,
    tool::{
        builtin::{Builtin, given},
        call::{ApprovalPreview, Call, Subject},
        output::Reply,
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

use super::OnTab;
use crate::{
    page::{Page, aim::Aim, target::Target},
    state::browser::Browser,
};

pub(super) const ORDINARY: ToolPolicy = ToolPolicy::ACTS.ordinary_page_action();

pub(super) trait Action: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const NAME: &'static str;
    const POLICY: ToolPolicy;
    type Reply: Reply;

    /// It also refuses arguments that make no sense, before anybody is asked about them.
    fn aims(&self, call: &Call) -> ToolResult<Vec<Aim>>;

    /// What the agent hands to the site.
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

// With no doc comment, the tool's description is the action's.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Acting<A> {
    #[serde(flatten)]
    action: A,
    #[serde(flatten)]
    on: OnTab,
}

pub(super) fn element(target: &Target) -> ToolResult<Aim> {
    if target.is_given() {
        Ok(Aim::Element(target.clone()))
    } else {
        Err(ToolError::invalid("Name the element, with ref or selector."))
    }
}

impl<A: Action> Acting<A> {
    /// A script can run on the blank page that is yet to be opened. Nothing else can.
    fn page(&self, browser: &Browser, call: &Call, aims: &[Aim]) -> ToolResult<Option<Page>> {
        match aims {
            [Aim::Document] => Page::present(browser, call, self.on.id()),
            _ => Page::required(browser, call, self.on.id()).map(Some),
        }
    }
}

impl<A: Action> Builtin<Browser> for Acting<A> {
    const NAME: &str = A::NAME;
    const POLICY: ToolPolicy = A::POLICY;
    type Reply = A::Reply;

    async fn inspect(&self, browser: &Browser, call: &Call) -> ToolResult<Subject> {
        let aims = self.action.aims(call)?;
        let site = match self.page(browser, call, &aims)? {
            Some(page) => page.site_of(&aims).await.and_then(|site| self.action.check(&page, call).map(|()| site))?,
            None => Site::blank(),
        };
        let outbound = Outbound::Input(Sink::of(site.destination()), self.action.payload());
        Ok(Subject { site: Some(site), ..outbound.into() })
    }

    async fn describe(&self, browser: &Browser, call: &Call) -> ToolResult<ApprovalPreview> {
        let aims = self.action.aims(call)?;
        match self.page(browser, call, &aims)? {
            Some(page) => {
                page.check_in_turn(self.action.check_ready(&page, call)).await?;
                let preview = page.preview(&aims).await?;
                Ok(ApprovalPreview { picture: page.picture(&aims).await, ..preview })
            }
            None => Ok(ApprovalPreview::default()),
        }
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<A::Reply> {
        let mut page = Page::open(browser, call, self.on.id()).await?;
        if let Some(mark) = given(&call.mark) {
            page.hold_to(mark, &self.action.aims(call)?).await?;
        }
        self.action.check(&page, call)?;
        page.tab.set_reach(call.reach.clone());
        page.begin_action(call).await?;
        page.watch_effects();
        self.action.act(&page, call).await.map_err(|error| page.explain_sends(error))
    }
}

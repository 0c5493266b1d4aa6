//! `get_elements` and `get_links`.

use std::collections::BTreeMap;

use guichet_core::{
    error::ToolResult,
    spec::{ToolPolicy, binding::Binding},
    tool::{builtin::Builtin, call::Call},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    OnTab,
    listing::{ListItem, Listing, Paging},
};
use crate::{
    page::{
        Page,
        locator::{InFrame, Locator},
    },
    reading::read,
    state::browser::Browser,
};

/// Lists the elements that match a CSS selector, each with its ref, its text and the attributes asked for.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetElements {
    /// A CSS selector. It reaches into open shadow roots.
    selector: String,
    /// The attributes to read, such as href.
    #[schemars(length(max = 50))]
    attributes: Option<Vec<String>>,
    #[serde(flatten)]
    paging: Paging,
    #[serde(flatten)]
    within: InFrame,
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct MatchedElement {
    #[serde(rename = "ref")]
    reference: String,
    tag: String,
    text: String,
    visible: bool,
    /// Null where the element lacks one.
    attributes: BTreeMap<String, Option<String>>,
}

impl ListItem for MatchedElement {
    const SINGULAR: &str = "element matches";
    const PLURAL: &str = "elements match";

    fn line(&self) -> String {
        let mut line = format!("{} {} [ref={}]", self.tag, json!(self.text), self.reference);
        let present = self.attributes.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        line.extend(present.map(|(name, value)| format!(" {name}={}", json!(value))));
        line + if self.visible { "" } else { " (hidden)" }
    }
}

impl Builtin<Browser> for GetElements {
    const NAME: &str = "get_elements";
    const POLICY: ToolPolicy = ToolPolicy::READS.bound(&[Binding::promise("dom.getElements(selector)").gives("items")]);
    type Reply = Listing<MatchedElement>;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Listing<MatchedElement>> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let request = json!({"selector": self.selector, "attributes": self.attributes.unwrap_or_default()});
        let frame = Locator { within: self.within, ..Locator::default() };
        Ok(self.paging.complete(read(&page, &frame, "readElements", self.paging.script_request(call, request)).await?))
    }
}

/// Lists the links of the page or of one element, each with its text, its ref and its full address.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetLinks {
    /// Only those whose text or address holds this, in any letter case.
    contains: Option<String>,
    #[serde(flatten)]
    locator: Locator,
    #[serde(flatten)]
    paging: Paging,
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct PageLink {
    #[serde(rename = "ref")]
    reference: String,
    text: String,
    url: String,
    visible: bool,
}

impl ListItem for PageLink {
    const SINGULAR: &str = "link";
    const PLURAL: &str = "links";

    fn line(&self) -> String {
        let remark = if self.visible { "" } else { " (hidden)" };
        format!("{} [ref={}] {}{remark}", json!(self.text), self.reference, self.url)
    }
}

impl Builtin<Browser> for GetLinks {
    const NAME: &str = "get_links";
    const POLICY: ToolPolicy = ToolPolicy::READS.bound(&[Binding::promise("dom.getLinks(selector)").gives("items")]);
    type Reply = Listing<PageLink>;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Listing<PageLink>> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let request = self.paging.script_request(call, json!({"target": self.locator, "contains": self.contains}));
        Ok(self.paging.complete(read(&page, &self.locator, "readLinks", request).await?))
    }
}

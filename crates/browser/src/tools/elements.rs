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
    listing::{Item, Listing, Paging},
};
use crate::{
    page::{
        Page,
        target::{InFrame, Target},
    },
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
pub(super) struct Element {
    #[serde(rename = "ref")]
    reference: String,
    tag: String,
    text: String,
    visible: bool,
    /// Null where the element lacks one.
    attributes: BTreeMap<String, Option<String>>,
}

impl Item for Element {
    const NOUN: [&str; 2] = ["element matches", "elements match"];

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
    type Reply = Listing<Element>;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Listing<Element>> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let request = json!({"selector": self.selector, "attributes": self.attributes.unwrap_or_default()});
        let frame = Target { within: self.within, ..Target::default() };
        Ok(self.paging.given(page.read(&frame, "readElements", self.paging.ask(call, request)).await?))
    }
}

/// Lists the links of the page or of one element, each with its text, its ref and its full address.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetLinks {
    /// Only those whose text or address holds this, in any letter case.
    contains: Option<String>,
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    paging: Paging,
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Link {
    #[serde(rename = "ref")]
    reference: String,
    text: String,
    url: String,
    visible: bool,
}

impl Item for Link {
    const NOUN: [&str; 2] = ["link", "links"];

    fn line(&self) -> String {
        format!(
            "{} [ref={}] {}{}",
            json!(self.text),
            self.reference,
            self.url,
            if self.visible { "" } else { " (hidden)" }
        )
    }
}

impl Builtin<Browser> for GetLinks {
    const NAME: &str = "get_links";
    const POLICY: ToolPolicy = ToolPolicy::READS.bound(&[Binding::promise("dom.getLinks(selector)").gives("items")]);
    type Reply = Listing<Link>;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Listing<Link>> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let request = self.paging.ask(call, json!({"target": self.target, "contains": self.contains}));
        Ok(self.paging.given(page.read(&self.target, "readLinks", request).await?))
    }
}

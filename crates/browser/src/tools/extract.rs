//! `extract`.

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
    scrolling_through::{Reader, Scrolling},
};
use crate::{
    page::{
        Page,
        target::{InFrame, Target},
    },
    state::browser::Browser,
};

/// Reads a repeated item, such as a product card, into one record for each that is shown.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Extract {
    /// A CSS selector that matches each item.
    selector: String,
    /// By name, where each value is in the item: "h3" for a text, "a@href" for an attribute, "@id" for the item's own
    /// attribute and "" for its text. What an item lacks is null.
    #[schemars(with = "BTreeMap<String, String>", extend("maxProperties" = 100))]
    fields: Fields,
    #[serde(flatten)]
    scrolling: Scrolling,
    #[serde(flatten)]
    paging: Paging,
    #[serde(flatten)]
    within: InFrame,
    #[serde(flatten)]
    on: OnTab,
}

/// In the order in which they were asked for.
type Fields = serde_json::Map<String, serde_json::Value>;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(super) struct Record(#[schemars(with = "BTreeMap<String, Option<String>>")] Fields);

impl Item for Record {
    const NOUN: [&str; 2] = ["item", "items"];

    fn line(&self) -> String {
        json!(self).to_string()
    }
}

impl Builtin<Browser> for Extract {
    const NAME: &str = "extract";
    const POLICY: ToolPolicy =
        ToolPolicy::READS.bound(&[Binding::promise("dom.extract(selector, fields)").gives("items")]);
    type Reply = Listing<Record>;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Listing<Record>> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let fields = Vec::from_iter(&self.fields);
        let request = self.paging.ask(call, json!({"selector": self.selector, "fields": fields}));
        let frame = Target { within: self.within, ..Target::default() };
        let reader = Reader { page: &page, target: &frame, read: "extract", start_scan: "startExtractScan" };
        let (listing, was_scrolled) = self.scrolling.read(reader, call, request).await?;
        Ok(Listing { was_scrolled, ..self.paging.given(listing) })
    }
}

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
    listing::{ListItem, Listing, Paging},
    scroll_argument::{RowReader, Scrolling},
};
use crate::{
    page::{
        Page,
        locator::{InFrame, Locator},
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

/// The fields stay in the order in which they were asked for.
type Fields = serde_json::Map<String, serde_json::Value>;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(super) struct ExtractedItem(#[schemars(with = "BTreeMap<String, Option<String>>")] Fields);

impl ListItem for ExtractedItem {
    const SINGULAR: &str = "item";
    const PLURAL: &str = "items";

    fn line(&self) -> String {
        json!(self).to_string()
    }
}

impl Builtin<Browser> for Extract {
    const NAME: &str = "extract";
    const POLICY: ToolPolicy =
        ToolPolicy::READS.bound(&[Binding::promise("dom.extract(selector, fields)").gives("items")]);
    type Reply = Listing<ExtractedItem>;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Listing<ExtractedItem>> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let fields = Vec::from_iter(&self.fields);
        let request = self.paging.script_request(call, json!({"selector": self.selector, "fields": fields}));
        let frame = Locator { within: self.within, ..Locator::default() };
        let reader = RowReader { page: &page, locator: &frame, read: "extract", start_scan: "startExtractScan" };
        let (listing, was_scrolled) = self.scrolling.read(reader, call, request).await?;
        Ok(Listing { was_scrolled, ..self.paging.complete(listing) })
    }
}

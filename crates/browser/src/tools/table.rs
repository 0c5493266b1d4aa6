//! `get_table`.

use guichet_core::{
    error::ToolResult,
    spec::{ToolPolicy, binding::Binding},
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    OnTab, join_advice,
    listing::{Paging, advise_next_offset},
    scroll_argument::{RowReader, SCROLL_ADVICE, Scrolling},
};
use crate::{
    page::{Page, locator::Locator},
    state::browser::Browser,
};

/// Gives a table's or a grid's headers and rows. A cell that spans several places is repeated in each.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetTable {
    #[serde(flatten)]
    locator: Locator,
    /// Which of the tables on the page, or in the element, from 0. Default: the main one, which is the largest.
    index: Option<u32>,
    #[serde(flatten)]
    scrolling: Scrolling,
    #[serde(flatten)]
    paging: Paging,
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Table {
    /// How many tables there are to choose from.
    tables: usize,
    /// Which of them this is.
    index: usize,
    headers: Vec<String>,
    /// How many rows there are, given or not.
    total: usize,
    #[serde(default)]
    offset: usize,
    #[serde(alias = "items")]
    rows: Vec<Vec<String>>,
    /// Present if the table has more than was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    partial: Option<String>,
    #[serde(skip)]
    was_scrolled: bool,
}

impl Reply for Table {
    fn text(&self) -> String {
        let mut head = format!("{} {}", self.total, if self.total == 1 { "row" } else { "rows" });
        if let Some(partial) = &self.partial {
            head += &format!(" ({partial})");
        }
        head += ".";
        if !self.headers.is_empty() {
            head += &format!(" Headers: {}", json!(self.headers));
        }
        self.rows.iter().fold(head, |text, row| text + "\n" + &json!(row).to_string())
    }

    fn advice(&self) -> Option<String> {
        let mut advice = Vec::from_iter(advise_next_offset(self.offset + self.rows.len(), self.total));
        if self.partial.is_some() && !self.was_scrolled {
            advice.push(SCROLL_ADVICE.to_owned());
        }
        if self.tables > 1 {
            advice.push(format!("There are {} tables, and this is index {}.", self.tables, self.index));
        }
        join_advice(advice)
    }
}

impl Builtin<Browser> for GetTable {
    const NAME: &str = "get_table";
    const POLICY: ToolPolicy = ToolPolicy::READS.bound(&[Binding::promise("dom.getTable(selector)")]);
    type Reply = Table;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Table> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let request = self.paging.script_request(call, json!({"target": self.locator, "index": self.index}));
        let reader = RowReader { page: &page, locator: &self.locator, read: "readTable", start_scan: "startTableScan" };
        let (table, was_scrolled) = self.scrolling.read::<Table>(reader, call, request).await?;
        Ok(Table { offset: self.paging.offset(), was_scrolled, ..table })
    }
}

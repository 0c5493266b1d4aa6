//! Gives long lists a page at a time.

use futures::{TryStreamExt, stream::BoxStream};
use guichet_core::{
    error::{ToolError, ToolResult},
    tool::{call::Call, output::Reply},
};
use guichet_store::StoreResult;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DEFAULT_LIMIT: i64 = 50;
const MAX_PAGE_BYTES: usize = 32 << 20;
/// A row costs this much memory however little it holds.
const ROW_OVERHEAD_BYTES: usize = 200;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Paging {
    /// How many to pass over.
    offset: Option<u32>,
    /// The most to give. Default: 50, and in a script all.
    #[schemars(range(min = 1))]
    limit: Option<u32>,
}

impl Paging {
    pub(crate) fn offset(&self) -> i64 {
        self.offset.unwrap_or(0).into()
    }

    fn limit(&self, call: &Call) -> i64 {
        match self.limit {
            Some(limit) => limit.into(),
            // A script would not notice that it was given only a part.
            None if call.is_nested() => u32::MAX.into(),
            None => DEFAULT_LIMIT,
        }
    }

    /// Returns how many rows to ask the store for. One more than the page holds tells whether the list goes on.
    pub(crate) fn fetch_limit(&self, call: &Call) -> i64 {
        self.limit(call) + 1
    }

    /// Makes a page of rows that were asked for with [`Self::fetch_limit`].
    pub(crate) async fn collect_page<Row, T>(
        &self,
        call: &Call,
        mut rows: BoxStream<'_, StoreResult<Row>>,
        row_bytes: fn(&Row) -> usize,
        convert: impl Fn(Row) -> ToolResult<T>,
    ) -> ToolResult<Page<T>> {
        let mut items = Vec::new();
        let mut bytes = 0;
        while let Some(row) = rows.try_next().await? {
            if items.len() as i64 == self.limit(call) {
                return Ok(Page { next_offset: Some(self.offset() + items.len() as i64), items, total: None });
            }
            bytes += row_bytes(&row) + ROW_OVERHEAD_BYTES;
            if bytes > MAX_PAGE_BYTES {
                let limit = MAX_PAGE_BYTES >> 20;
                let fitting = items.len();
                return Err(ToolError::failed(format!(
                    "A page may hold {limit} MiB, which here is {fitting} entries. \
                     Read in parts, with limit and offset."
                )));
            }
            items.push(convert(row)?);
        }
        Ok(Page { items, total: None, next_offset: None })
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    /// For a search, how many match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) total: Option<i64>,
    /// The offset at which to go on, if there are more.
    pub(crate) next_offset: Option<i64>,
}

impl<T: Serialize + JsonSchema + Send> Reply for Page<T> {
    fn advice(&self) -> Option<String> {
        self.next_offset.map(|next| format!("There are more: call again with offset {next}."))
    }
}

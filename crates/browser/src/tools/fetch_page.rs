//! `fetch_page`, which reads a page without Chromium.

use std::{collections::BTreeMap, time::Duration};

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::flow::Outbound,
    spec::{ToolPolicy, binding::Binding},
    tool::{
        builtin::{Builtin, given},
        call::{Call, CallInspection},
        output::Reply,
    },
};
use guichet_html::{Content, Link, PageContent, ReadRequest, Reader, ReaderPool};
use guichet_net::{Dialer, http::PageFetcher};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    join_advice,
    listing::{Paging, advise_next_offset},
    navigation::allowed_url,
};

const JAVASCRIPT_ADVICE: &str = "The page has scripts, which did not run. If something is missing, call navigate.";

/// Fetches pages, and reads them without rendering them.
pub(super) struct StaticPages {
    fetcher: PageFetcher,
    readers: ReaderPool,
}

impl StaticPages {
    pub(super) fn new(dialer: Dialer) -> Self {
        Self { fetcher: PageFetcher::new(dialer), readers: ReaderPool::default() }
    }
}

/// Fetches a page and reads its HTML, with no tab, cookies, style sheets or JavaScript. It is much faster than navigate,
/// and many calls can run at once. Only allowed domains open.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FetchPage {
    /// An http or https URL.
    url: String,
    /// Reads as get_markdown, get_text, get_links, get_table or extract does. Default: extract with fields, table with
    /// index, and otherwise markdown.
    read: Option<ReaderName>,
    /// A CSS selector for the part to read. For extract, it matches each item.
    selector: Option<String>,
    /// For extract: by name, where each value is in the item, such as "h3" or "a@href".
    #[schemars(extend("maxProperties" = 100), with = "Option<BTreeMap<String, String>>")]
    fields: Option<Map<String, Value>>,
    /// For table: which one, from 0. Default: the largest.
    index: Option<u32>,
    /// A CSS selector, such as a pager's. The links there are given too.
    links_in: Option<String>,
    /// The least time between two requests to this host. Default: 0, with at most 6 at once.
    #[schemars(range(max = 60_000))]
    delay_ms: Option<u32>,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ReaderName {
    Markdown,
    Text,
    Links,
    Table,
    Extract,
}

#[derive(Default, Serialize, JsonSchema)]
pub(super) struct FetchedContent {
    /// After any redirects.
    url: String,
    title: String,
    /// For markdown and text.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// For extract.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<BTreeMap<String, Option<String>>>>")]
    items: Option<Vec<Map<String, Value>>>,
    /// For table.
    #[serde(skip_serializing_if = "Option::is_none")]
    headers: Option<Vec<String>>,
    /// For table.
    #[serde(skip_serializing_if = "Option::is_none")]
    rows: Option<Vec<Vec<String>>>,
    /// For links and links_in.
    #[serde(skip_serializing_if = "Option::is_none")]
    links: Option<Vec<Link>>,
    /// How many items, rows or links there are, given or not.
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<usize>,
    /// Whether the page has scripts, and little or nothing was found without them.
    may_need_javascript: bool,
    #[serde(skip)]
    advice: Vec<String>,
}

impl Reply for FetchedContent {
    fn text(&self) -> String {
        let mut lines = vec![format!("{} {}", self.url, json!(self.title))];
        lines.extend(self.text.iter().map(|text| format!("\n{text}")));
        lines.extend(self.total.map(|total| format!("{total} found.")));
        lines.extend(self.headers.iter().map(|headers| format!("Headers: {}", json!(headers))));
        lines.extend(self.rows.iter().flatten().map(|row| json!(row).to_string()));
        lines.extend(self.items.iter().flatten().map(|item| json!(item).to_string()));
        lines.extend(self.links.iter().flatten().map(|link| format!("{} -> {}", json!(link.text), link.url)));
        lines.join("\n")
    }

    fn advice(&self) -> Option<String> {
        let about_scripts = if self.may_need_javascript { Some(JAVASCRIPT_ADVICE.to_owned()) } else { None };
        join_advice(self.advice.iter().cloned().chain(about_scripts))
    }
}

impl FetchedContent {
    /// Returns the part of `list` that was asked for, and notes how long the whole is.
    fn page_of<T>(&mut self, list: Vec<T>, paging: &Paging, call: &Call) -> Option<Vec<T>> {
        let limit = paging.limit_for(call);
        self.total = Some(list.len());
        self.advice.extend(advise_next_offset(paging.offset().saturating_add(limit), list.len()));
        Some(list.into_iter().skip(paging.offset()).take(limit).collect())
    }
}

impl FetchPage {
    fn reader(&self) -> ToolResult<Reader> {
        let fields = self.fields.iter().flatten();
        let fields = fields.filter_map(|(name, place)| Some((name.clone(), place.as_str()?.to_owned())));
        let fields = Vec::from_iter(fields);
        let default = match self.index {
            _ if !fields.is_empty() => ReaderName::Extract,
            Some(_) => ReaderName::Table,
            None => ReaderName::Markdown,
        };
        match self.read.unwrap_or(default) {
            ReaderName::Extract if fields.is_empty() || given(&self.selector).is_none() => {
                Err(ToolError::invalid("extract needs selector and fields."))
            }
            ReaderName::Extract => Ok(Reader::Extract { fields }),
            _ if !fields.is_empty() => Err(ToolError::invalid("fields is only for extract.")),
            ReaderName::Links if given(&self.links_in).is_some() => {
                Err(ToolError::invalid("To read only links, name their place with selector, and not with links_in."))
            }
            ReaderName::Markdown | ReaderName::Text if self.paging.offset() > 0 => {
                Err(ToolError::invalid("offset is only for links, table and extract."))
            }
            ReaderName::Links => Ok(Reader::Links),
            ReaderName::Markdown => Ok(Reader::Markdown),
            ReaderName::Text => Ok(Reader::Text),
            ReaderName::Table => Ok(Reader::Table { index: self.index.map(|index| index as usize) }),
        }
    }

    fn reply(&self, call: &Call, url: String, page: PageContent) -> FetchedContent {
        let PageContent { title, content, links, may_need_javascript } = page;
        let mut reply = FetchedContent { url, title, links, may_need_javascript, ..FetchedContent::default() };
        if reply.links.as_ref().is_some_and(Vec::is_empty) {
            reply.advice.push("No link is in what links_in selects.".to_owned());
        }
        match content {
            Content::Text(text) => reply.text = Some(text),
            Content::Links(links) => reply.links = reply.page_of(links, &self.paging, call),
            Content::Items(items) => reply.items = reply.page_of(items, &self.paging, call),
            Content::Table { headers, rows, index, table_count } => {
                reply.headers = Some(headers);
                reply.rows = reply.page_of(rows, &self.paging, call);
                if table_count > 1 {
                    reply.advice.push(format!("There are {table_count} tables, and this is index {index}."));
                }
            }
        }
        reply
    }
}

impl Builtin<StaticPages> for FetchPage {
    const NAME: &str = "fetch_page";
    const POLICY: ToolPolicy =
        ToolPolicy::MOVES.standalone().own_time().bound(&[Binding::promise("nav.fetchPage(url)")]);
    type Reply = FetchedContent;

    async fn inspect(&self, _: &StaticPages, call: &Call) -> ToolResult<CallInspection> {
        self.reader()?;
        Ok(Outbound::Visit(allowed_url(call, &self.url)?).into())
    }

    async fn run(self, pages: &StaticPages, call: &Call) -> ToolResult<FetchedContent> {
        let delay = Duration::from_millis(self.delay_ms.unwrap_or_default().into());
        let page = pages.fetcher.fetch(call, &allowed_url(call, &self.url)?, delay).await?;
        let url = page.url.to_string();
        let reader = self.reader()?;
        let selector = given(&self.selector).map(str::to_owned);
        if !page.is_html {
            if selector.is_some() || !matches!(reader, Reader::Markdown | Reader::Text) {
                return Err(ToolError::failed("The answer is text, and not HTML. Give only url to read it."));
            }
            return Ok(FetchedContent { url, text: Some(page.body), ..FetchedContent::default() });
        }
        let links_in = given(&self.links_in).map(str::to_owned);
        let request = ReadRequest { html: page.body, url: page.url, reader, selector, links_in };
        Ok(self.reply(call, url, pages.readers.read(call, &request).await?))
    }
}

//! `get_text`, `get_html`, `get_markdown` and `get_metadata`.

use std::collections::BTreeMap;

use guichet_core::{
    error::{ToolError, ToolResult},
    json::has_more_values_than,
    spec::{Resource, ToolPolicy, binding::Binding},
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use guichet_html::markdown;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{OnTab, scroll_argument::SCROLL_ADVICE};
use crate::{
    page::{Page, locator::Locator},
    reading::{read, text::read_text},
    state::{browser::Browser, logs::masking::mask_fields},
};

/// The converter holds many times its input in memory.
const MAX_MARKDOWN_HTML_BYTES: usize = 8 << 20;

#[derive(Deserialize, JsonSchema)]
struct TextScope {
    #[serde(flatten)]
    locator: Locator,
    #[serde(flatten)]
    on: OnTab,
}

impl TextScope {
    async fn read_text(&self, browser: &Browser, call: &Call, function: &str) -> ToolResult<TextReply> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let content = read_text(&page, &self.locator, function).await?;
        Ok(TextReply { text: content.text, is_partial: content.is_partial })
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct TextReply {
    text: String,
    /// The text itself says what is left out.
    #[serde(skip)]
    is_partial: bool,
}

impl Reply for TextReply {
    fn text(&self) -> String {
        self.text.clone()
    }

    fn advice(&self) -> Option<String> {
        if !self.is_partial {
            return None;
        }
        Some(format!("{SCROLL_ADVICE} For a code editor, call get_text with its ref."))
    }
}

/// Gives the text that the page or some elements show, with what their fields hold. A table's cells are parted by tabs.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetText {
    #[serde(flatten)]
    scope: TextScope,
}

impl Builtin<Browser> for GetText {
    const NAME: &str = "get_text";
    const POLICY: ToolPolicy = ToolPolicy::READS
        .everyday()
        .resource(Resource { uri: "guichet://tabs/{id}/content", name: "The text of a tab", argument: Some("tab") })
        .bound(&[Binding::promise("dom.getText(selector)").gives("text")]);
    type Reply = TextReply;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<TextReply> {
        self.scope.read_text(browser, call, "readText").await
    }
}

/// Gives the HTML of the page or of one element as it stands now, with its shadow roots and without passwords.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetHtml {
    #[serde(flatten)]
    scope: TextScope,
}

impl Builtin<Browser> for GetHtml {
    const NAME: &str = "get_html";
    const POLICY: ToolPolicy = ToolPolicy::READS.bound(&[Binding::promise("dom.getHtml(selector)").gives("text")]);
    type Reply = TextReply;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<TextReply> {
        let TextScope { locator, on } = self.scope;
        let page = Page::open(browser, call, on.id()).await?;
        let html: String = read(&page, &locator, "readHtml", json!(locator)).await?;
        Ok(TextReply { text: mask_fields(&html), is_partial: false })
    }
}

/// Gives what the page or one element shows as Markdown, with its headings, links, lists and tables. Best for articles.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetMarkdown {
    #[serde(flatten)]
    scope: TextScope,
}

impl Builtin<Browser> for GetMarkdown {
    const NAME: &str = "get_markdown";
    const POLICY: ToolPolicy =
        ToolPolicy::READS.everyday().bound(&[Binding::promise("dom.getMarkdown(selector)").gives("text")]);
    type Reply = TextReply;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<TextReply> {
        let TextReply { text: html, is_partial } = self.scope.read_text(browser, call, "readPlainHtml").await?;
        if html.len() > MAX_MARKDOWN_HTML_BYTES {
            let limit = MAX_MARKDOWN_HTML_BYTES >> 20;
            return Err(ToolError::failed(format!("The page shows more than {limit} MiB. Name a part with selector.")));
        }
        let Ok(Ok(text)) = tokio::task::spawn_blocking(move || markdown::from_html(&html)).await else {
            return Err(ToolError::failed("The page cannot be written as Markdown. Call get_text."));
        };
        Ok(TextReply { text, is_partial })
    }
}

/// Gives the page's title, language, meta tags, canonical and alternate links, and JSON-LD.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetMetadata {
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Metadata {
    url: String,
    title: String,
    language: Option<String>,
    meta: BTreeMap<String, String>,
    links: BTreeMap<String, String>,
    /// A block that is not valid JSON is given as text.
    json_ld: Vec<Value>,
}

impl Reply for Metadata {
    fn text(&self) -> String {
        json!(self).to_string()
    }
}

impl Builtin<Browser> for GetMetadata {
    const NAME: &str = "get_metadata";
    const POLICY: ToolPolicy = ToolPolicy::READS;
    type Reply = Metadata;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Metadata> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let metadata: Metadata = page.call_script(page.main_frame(), "readMetadata", Value::Null).await?;
        Ok(Metadata { json_ld: metadata.json_ld.into_iter().map(parse_json_ld).collect(), ..metadata })
    }
}

/// A block that is not JSON, or that has too many values, stays text.
fn parse_json_ld(block: Value) -> Value {
    const MAX_VALUES: usize = 100_000;
    match block.as_str() {
        Some(text) if !has_more_values_than(MAX_VALUES, text.as_bytes()) => serde_json::from_str(text).unwrap_or(block),
        _ => block,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_of_json_ld_is_parsed_up_to_its_limit() {
        let block = |values: usize| Value::from(Value::from(vec![0; values]).to_string());
        assert_eq!(parse_json_ld(block(100_000)), Value::from(vec![0; 100_000]));
        assert_eq!(parse_json_ld(block(100_001)), block(100_001));
    }
}

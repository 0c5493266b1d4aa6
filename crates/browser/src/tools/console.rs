//! `console_list`.

use std::time::Duration;

use futures::future::join_all;
use guichet_core::{
    error::ToolResult,
    spec::ToolPolicy,
    text::cut,
    tool::{
        builtin::{Builtin, given},
        call::Call,
    },
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use super::{
    listing::{ListItem, Listing, Paging},
    passes_filter,
};
use crate::state::{
    browser::Browser,
    logs::{
        console::{ConsoleMessage, Level},
        masking::mask_fields,
    },
};

/// The objects of no more messages than this are read in one call.
const MAX_EXPANDED_MESSAGES: usize = 50;
const MAX_EXPANDED_CHARS: usize = 4000;
const EXPAND_TIMEOUT: Duration = Duration::from_secs(2);

/// Lists what pages have written to the console and the errors that they did not catch, newest first. A logged
/// object is given with its fields.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ConsoleList {
    /// The least that a message must be. Default: info.
    level: Option<Level>,
    /// Only those that hold this text.
    contains: Option<String>,
    /// Only one tab's.
    tab: Option<String>,
    #[serde(flatten)]
    paging: Paging,
}

impl ListItem for ConsoleMessage {
    const SINGULAR: &str = "message";
    const PLURAL: &str = "messages";

    fn line(&self) -> String {
        let source = self.source.as_ref().map(|source| format!(" at {source}")).unwrap_or_default();
        format!("{} {}: {}{source}", self.tab, self.level.name(), json!(self.text))
    }
}

impl Builtin<Browser> for ConsoleList {
    const NAME: &str = "console_list";
    const POLICY: ToolPolicy = ToolPolicy::READS;
    type Reply = Listing<ConsoleMessage>;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Listing<ConsoleMessage>> {
        let Some(context) = browser.existing_context(&call.conversation) else { return Ok(Listing::default()) };
        let policy = call.conversation.network();
        let is_wanted = |message: &&ConsoleMessage| {
            message.level >= self.level.unwrap_or(Level::Info)
                && given(&self.tab).is_none_or(|tab| message.tab == tab)
                && message.page.as_ref().is_none_or(|page| policy.check_document(page).is_ok())
        };
        let mut messages = Vec::from_iter(context.console.lock().items.iter().filter(is_wanted).cloned());
        let dropped = context.console.lock().dropped();
        let passed_over = if given(&self.contains).is_some() { 0 } else { self.paging.offset() };
        let abridged = messages.iter_mut().rev().skip(passed_over).filter(|message| message.values.is_some());
        join_all(abridged.take(MAX_EXPANDED_MESSAGES).map(|message| expand(message, call))).await;
        Ok(self
            .paging
            .newest_first(messages.iter().filter(|message| passes_filter(&message.text, &self.contains)), dropped))
    }
}

/// Secrets are masked before the text is cut or searched. If the page does not answer, the message stays as it is.
async fn expand(message: &mut ConsoleMessage, call: &Call) {
    let Some(values) = &message.values else { return };
    let Ok(Some(text)) = timeout(EXPAND_TIMEOUT, values.expand()).await else { return };
    let text = call.redact(&mask_fields(&text));
    let text = call.conversation.passwords.lock().typed_and_seen().apply(&text).into_owned();
    let start = cut(&text, MAX_EXPANDED_CHARS);
    message.text = if start.len() < text.len() { format!("{start}…") } else { text.clone() };
}

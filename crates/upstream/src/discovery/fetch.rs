//! Fetches an upstream's lists page by page, and sets aside the entries that clients could not take.

use std::collections::HashSet;

use guichet_core::{blocking, text::cut};
use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{
    lists::{Discovery, Entry, LeftOut, ListKind},
    schemas::repair_tool_schemas,
};
use crate::{
    client::{McpClient, UpstreamRequest},
    error::{METHOD_NOT_FOUND, UpstreamError, UpstreamResult},
    http::MAX_MESSAGE_BYTES,
};

const MAX_ENTRIES: usize = 10_000;
const MAX_NAME_BYTES: usize = 2000;
const MAX_ENTRY_BYTES: usize = 256 << 10;
const MAX_INSTRUCTION_CHARS: usize = 8000;
const MAX_SHOWN_NAME_CHARS: usize = 100;
const MAX_REASON_CHARS: usize = 300;

/// Fails if the tools cannot be had. Any other list that cannot stays as it was in `previous`.
pub(crate) async fn discover(client: &McpClient, previous: &Discovery) -> UpstreamResult<Discovery> {
    let mut fetcher = ListFetcher { client, previous, left_out: Vec::new() };
    // Servers forget to declare their tools, so every server is asked for them.
    let tools = fetcher.fetch(ListKind::Tools).await?;
    let session = client.session().await?;
    let capabilities = &session.capabilities;
    let mut instructions = session.instructions.clone().unwrap_or_default();
    client.context().mask_text(&mut instructions);
    let instructions = cut(instructions.trim(), MAX_INSTRUCTION_CHARS).to_owned();
    let resources = fetcher.fetch_if_declared(ListKind::Resources, capabilities).await;
    let templates = fetcher.fetch_if_declared(ListKind::Templates, capabilities).await;
    let prompts = fetcher.fetch_if_declared(ListKind::Prompts, capabilities).await;
    let has_resources = capabilities.get("resources").is_some() || !resources.is_empty() || !templates.is_empty();
    let left_out = fetcher.left_out;
    Ok(Discovery {
        time: Timestamp::now(),
        tools,
        resources,
        templates,
        prompts,
        has_resources,
        instructions,
        left_out,
    })
}

struct ListFetcher<'a> {
    client: &'a McpClient,
    previous: &'a Discovery,
    left_out: Vec<LeftOut>,
}

impl ListFetcher<'_> {
    async fn fetch(&mut self, kind: ListKind) -> UpstreamResult<Vec<Entry>> {
        match fetch_pages(self.client, kind).await {
            Ok(entries) => Ok(blocking::run(|| keep_usable(kind, entries, &mut self.left_out))),
            Err(error) if error.has_rpc_code(METHOD_NOT_FOUND) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// A bare server declares nothing, so it is asked for every list.
    async fn fetch_if_declared(&mut self, kind: ListKind, capabilities: &Value) -> Vec<Entry> {
        let is_bare = capabilities.is_null();
        if !is_bare && capabilities.get(kind.capability()).is_none() {
            return Vec::new();
        }
        let previous = self.previous.entries(kind);
        match self.fetch(kind).await {
            Ok(entries) => entries,
            // A bare server has its own ways to say that it has no such list.
            Err(_) if is_bare && previous.is_empty() => Vec::new(),
            Err(error) => {
                let reason = self.client.context().explain(error).to_string();
                self.left_out.push(LeftOut { name: kind.method().to_owned(), reason });
                previous.to_vec()
            }
        }
    }
}

async fn fetch_pages(client: &McpClient, kind: ListKind) -> UpstreamResult<Vec<Value>> {
    let method = kind.method();
    let mut entries = Vec::new();
    let mut total_bytes = 0;
    let mut seen_cursors = HashSet::new();
    let mut params = Map::new();
    loop {
        let is_after_empty_cursor = params.get("cursor").is_some_and(|cursor| cursor == "");
        let mut page = match client.request(UpstreamRequest::new(method, params)).await {
            Err(UpstreamError::Rpc(_)) if is_after_empty_cursor => return Ok(entries),
            page => page?,
        };
        total_bytes += page.to_string().len();
        let Some(page_entries) = page[kind.result_field()].as_array_mut() else {
            return Err(UpstreamError::local(format!("The answer to {method} holds no list.")));
        };
        // An empty cursor is a cursor like any other, but some servers write it for none, and then begin again.
        if is_after_empty_cursor && page_entries.first() == entries.first() {
            return Ok(entries);
        }
        entries.append(page_entries);
        if entries.len() > MAX_ENTRIES || seen_cursors.len() > MAX_ENTRIES || total_bytes > MAX_MESSAGE_BYTES {
            let size = MAX_MESSAGE_BYTES >> 20;
            let message = format!("{method} goes past the limit of {MAX_ENTRIES} entries or {size} MiB.");
            return Err(UpstreamError::local(message));
        }
        let cursor = page["nextCursor"].take();
        if cursor.is_null() || !seen_cursors.insert(cursor.to_string()) {
            return Ok(entries);
        }
        params = Map::from_iter([("cursor".to_owned(), cursor)]);
    }
}

fn keep_usable(kind: ListKind, entries: Vec<Value>, left_out: &mut Vec<LeftOut>) -> Vec<Entry> {
    let mut usable = Vec::new();
    let mut seen_names = HashSet::new();
    for entry in entries {
        let size = entry.to_string().len();
        let mut entry = if let Value::Object(entry) = entry { entry } else { Entry::new() };
        // Only a tool's `_meta` is passed on.
        entry.retain(|key, value| !value.is_null() && (key != "_meta" || kind == ListKind::Tools));
        match check_entry(kind, &mut entry, size, &mut seen_names) {
            Ok(()) => usable.push(entry),
            Err(reason) => left_out.push(LeftOut {
                name: cut(kind.key_of(&entry), MAX_SHOWN_NAME_CHARS).to_owned(),
                reason: cut(&reason, MAX_REASON_CHARS).to_owned(),
            }),
        }
    }
    usable
}

/// Repairs a tool's schemas where it can. The error says why the entry must be left out.
fn check_entry(kind: ListKind, entry: &mut Entry, size: usize, seen_names: &mut HashSet<String>) -> Result<(), String> {
    let name = kind.key_of(entry);
    if name.is_empty() {
        return Err(format!("It is a {} without a {}.", kind.noun(), kind.key_field()));
    }
    if size > MAX_ENTRY_BYTES || name.len() > MAX_NAME_BYTES {
        let max_size = MAX_ENTRY_BYTES >> 10;
        return Err(format!("It is past the limit of {max_size} KiB, or its name of {MAX_NAME_BYTES} bytes."));
    }
    if !seen_names.insert(name.to_owned()) {
        return Err("It is listed twice. The first counts.".to_owned());
    }
    if kind != ListKind::Tools {
        return Ok(());
    }
    check_model_can_call(entry)?;
    repair_tool_schemas(entry)
}

fn check_model_can_call(tool: &Entry) -> Result<(), String> {
    let callers = tool.get("_meta").and_then(|meta| meta["ui"]["visibility"].as_array());
    if callers.is_some_and(|callers| !callers.contains(&"model".into())) {
        return Err("It is meant for an app's view, and not for a model.".to_owned());
    }
    if tool.get("execution").is_some_and(|execution| execution["taskSupport"] == "required") {
        return Err("It runs only as a task, and Guichet does not relay tasks.".to_owned());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_entry_that_is_listed_twice_counts_once() {
        let entries = vec![json!({"name": "a", "title": null, "_meta": {}}), json!({"name": "a", "title": "Again"})];
        let mut left_out = Vec::new();
        assert_eq!(json!(keep_usable(ListKind::Prompts, entries, &mut left_out)), json!([{"name": "a"}]));
        let reason = "It is listed twice. The first counts.".to_owned();
        assert_eq!(left_out, [LeftOut { name: "a".to_owned(), reason }]);
    }
}

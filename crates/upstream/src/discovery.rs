//! Asks an upstream for all that it offers, and sets aside what clients could not take.

use std::collections::HashSet;

use guichet_core::text::cut;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    failure::{Attempt, Failure, MAX_MESSAGE_BYTES, NO_SUCH_METHOD},
    link::Caller,
    schemas,
    upstream_request::UpstreamRequest,
};

const MAX_ENTRIES: usize = 10_000;
const MAX_NAME_LENGTH: usize = 2000;
const MAX_ENTRY_BYTES: usize = 256 << 10;

pub(crate) type Entry = Map<String, Value>;

/// What a discovery found. This is a stored format.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Discovery {
    pub time: Timestamp,
    pub tools: Vec<Entry>,
    pub resources: Vec<Entry>,
    pub templates: Vec<Entry>,
    pub prompts: Vec<Entry>,
    /// It may have some that it does not list.
    pub has_resources: bool,
    pub left_out: Vec<LeftOut>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeftOut {
    pub name: String,
    pub reason: String,
}

/// One of the four lists.
#[derive(Clone, Copy)]
pub(crate) struct List {
    pub(crate) noun: &'static str,
    method: &'static str,
    field: &'static str,
    /// What tells its entries apart.
    key: &'static str,
    capability: &'static str,
}

pub(crate) const TOOLS: List =
    List { noun: "tool", method: "tools/list", field: "tools", key: "name", capability: "tools" };
pub(crate) const RESOURCES: List =
    List { noun: "resource", method: "resources/list", field: "resources", key: "uri", capability: "resources" };
pub(crate) const TEMPLATES: List = List {
    noun: "template",
    method: "resources/templates/list",
    field: "resourceTemplates",
    key: "uriTemplate",
    ..RESOURCES
};
pub(crate) const PROMPTS: List =
    List { noun: "prompt", method: "prompts/list", field: "prompts", key: "name", capability: "prompts" };

impl List {
    pub(crate) fn key_of(self, entry: &Entry) -> &str {
        entry.get(self.key).and_then(Value::as_str).unwrap_or_default()
    }
}

impl Discovery {
    pub(crate) fn lists(&self) -> [(List, &[Entry]); 4] {
        [(TOOLS, &self.tools), (RESOURCES, &self.resources), (TEMPLATES, &self.templates), (PROMPTS, &self.prompts)]
    }
}

impl Caller {
    /// A list other than the tools' that cannot be had stays as it was `before`.
    pub(crate) async fn discover(&self, before: &Discovery) -> Attempt<Discovery> {
        let mut lists = <[Vec<Entry>; 4]>::default();
        let mut left_out = Vec::new();
        let mut capabilities = Value::Null;
        for ((list, old), new) in before.lists().into_iter().zip(&mut lists) {
            // Servers forget to declare their tools, and a bare one declares nothing.
            if !capabilities.is_null() && capabilities.get(list.capability).is_none() {
                continue;
            }
            match self.pages(list).await {
                Ok(entries) => *new = sift(list, entries, &mut left_out),
                Err(failure) if failure.code() == Some(NO_SUCH_METHOD) => {}
                Err(failure) if list.noun == TOOLS.noun => return Err(failure),
                Err(_) if capabilities.is_null() && old.is_empty() => {}
                Err(failure) => {
                    left_out.push(LeftOut { name: list.method.to_owned(), reason: self.explain(failure).to_string() });
                    *new = old.to_vec();
                }
            }
            if list.noun == TOOLS.noun {
                capabilities = self.session().await?.capabilities.clone();
            }
        }
        let [tools, resources, templates, prompts] = lists;
        let has_resources = capabilities.get("resources").is_some() || !resources.is_empty() || !templates.is_empty();
        Ok(Discovery { time: Timestamp::now(), tools, resources, templates, prompts, has_resources, left_out })
    }

    async fn pages(&self, list: List) -> Attempt<Vec<Value>> {
        let mut entries = Vec::new();
        let mut bytes = 0;
        let mut cursors = HashSet::new();
        let mut params = Map::new();
        loop {
            let mut page = self.request(UpstreamRequest::new(list.method, params)).await?;
            bytes += page.to_string().len();
            let not_a_list = || Failure::ours(format!("The answer to {} holds no list.", list.method));
            entries.append(page[list.field].as_array_mut().ok_or_else(not_a_list)?);
            if entries.len().max(cursors.len()) > MAX_ENTRIES || bytes > MAX_MESSAGE_BYTES {
                let method = list.method;
                let size = MAX_MESSAGE_BYTES >> 20;
                return Err(Failure::ours(format!(
                    "{method} goes past the limit of {MAX_ENTRIES} entries or {size} MiB."
                )));
            }
            let cursor = page["nextCursor"].take();
            if cursor.is_null() || cursor == "" || !cursors.insert(cursor.to_string()) {
                return Ok(entries);
            }
            params = Map::from_iter([("cursor".to_owned(), cursor)]);
        }
    }
}

fn sift(list: List, entries: Vec<Value>, left_out: &mut Vec<LeftOut>) -> Vec<Entry> {
    let mut kept = Vec::new();
    let mut names = HashSet::new();
    for entry in entries {
        let is_too_large = entry.to_string().len() > MAX_ENTRY_BYTES;
        let mut entry = if let Value::Object(entry) = entry { entry } else { Entry::new() };
        // `_meta` may change at each listing, and is not passed on.
        entry.retain(|key, value| !value.is_null() && key != "_meta");
        let name = list.key_of(&entry).to_owned();
        let verdict = match () {
            () if name.is_empty() => Err(format!("It is a {} without a {}.", list.noun, list.key)),
            () if is_too_large || name.len() > MAX_NAME_LENGTH => Err(format!(
                "It is past the limit of {} KiB, or its name of {MAX_NAME_LENGTH} bytes.",
                MAX_ENTRY_BYTES >> 10
            )),
            () if !names.insert(name.clone()) => Err("It is listed twice. The first counts.".to_owned()),
            () if list.noun == TOOLS.noun => schemas::mend(&mut entry),
            () => Ok(()),
        };
        match verdict {
            Ok(()) => kept.push(entry),
            Err(reason) => {
                left_out.push(LeftOut { name: cut(&name, 100).to_owned(), reason: cut(&reason, 300).to_owned() })
            }
        }
    }
    kept
}

//! `read_tool_result`, which reads a result that was too long to show, a page at a time.

use std::num::NonZeroUsize;

use guichet_core::{
    error::{ToolError, ToolResult},
    spec::{Audience, Resource, ToolPolicy},
    text::{cut, limit::TextLimit},
    tool::{
        builtin::Builtin,
        call::Call,
        output::{Excerpt, Extent},
    },
};
use guichet_store::Store;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::output::StoredResult;

/// This many characters are shown on each side of a match.
const CONTEXT_CHARS: usize = 150;

/// Reads part of a result that was too long to show whole, or searches it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadToolResult {
    /// The id that came with the preview, such as res_8f3k.
    id: String,
    /// Where to start, in characters. Default: 0.
    offset: Option<usize>,
    /// The most characters to return. Default: as many as a result may hold.
    limit: Option<NonZeroUsize>,
    /// Plain text to find, in any letter case. Each match comes with its offset and the text around it.
    #[schemars(length(min = 1, max = 1000))]
    search: Option<String>,
}

impl Builtin<Store> for ReadToolResult {
    const NAME: &str = "read_tool_result";
    const POLICY: ToolPolicy = ToolPolicy::READS
        .audience(Audience::AnyGrantedAgent)
        .paged()
        .everyday()
        .resource(Resource { uri: "guichet://results/{id}", name: "A stored result", argument: Some("id") });
    type Reply = Excerpt;

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Excerpt> {
        let text = load_text(store, call, &self.id).await?;
        let offset = self.offset.unwrap_or(0);
        let limit = call.page_size(self.limit);
        match &self.search {
            None => Ok(Excerpt::of(&text, offset, limit)),
            Some(wanted) => search(&text, wanted, offset, limit),
        }
    }
}

async fn load_text(store: &Store, call: &Call, id: &str) -> ToolResult<String> {
    let unreadable = || ToolError::failed("The stored result cannot be read. Make the first call again.");
    let bytes = store.blobs.read_result(&call.conversation.key, id).await.map_err(|error| {
        tracing::debug!(%error, "A stored result cannot be fetched.");
        unreadable()
    })?;
    let bytes = bytes.ok_or_else(|| {
        ToolError::failed("This conversation has no stored result with that id. Check it against the preview.")
    })?;
    match serde_json::from_slice(&bytes).map_err(|_| unreadable())? {
        StoredResult::Text(text) => Ok(text),
        StoredResult::Media(_) => Err(ToolError::failed("That id is of a media file, which is kept for the operator.")),
    }
}

/// Lists the matches from `offset` on, as far as `limit` admits.
fn search(text: &str, wanted: &str, offset: usize, limit: TextLimit) -> ToolResult<Excerpt> {
    let pattern = regex::RegexBuilder::new(&regex::escape(wanted)).case_insensitive(true).build();
    let pattern = pattern.map_err(|_| ToolError::invalid("search is too long."))?;
    let mut lines = String::new();
    let mut next_offset = None;
    let mut byte_offset = cut(text, offset).len();
    let mut char_offset = offset;
    let mut room = limit;
    while let Some(hit) = pattern.find_at(text, byte_offset) {
        char_offset += text[byte_offset..hit.start()].chars().count();
        let before = last_chars(&text[..hit.start()], CONTEXT_CHARS);
        let after = cut(&text[hit.end()..], CONTEXT_CHARS);
        let line = format!("[{char_offset}] {before}{}{after}\n", hit.as_str());
        if !room.admits(&line) && !lines.is_empty() {
            next_offset = Some(char_offset);
            break;
        }
        lines += room.cut(&line);
        byte_offset = hit.end();
        char_offset += hit.as_str().chars().count();
        room = room.after(&line);
    }
    if lines.is_empty() {
        lines = "No match.".to_owned();
    }
    Ok(Excerpt { text: lines, extent: Extent { total_chars: text.chars().count(), next_offset } })
}

fn last_chars(text: &str, count: usize) -> &str {
    let start = text.char_indices().rev().take(count).last().map_or(text.len(), |(index, _)| index);
    &text[start..]
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: TextLimit = TextLimit { chars: 400, bytes: usize::MAX, lines: usize::MAX };

    #[test]
    fn pages_of_any_size_add_up_to_the_text() {
        let text = "aé😀\n".repeat(5);
        for limit in (1..25).map(TextLimit::of_chars) {
            let pages = std::iter::successors(Some(Excerpt::of(&text, 0, limit)), |last| {
                last.extent.next_offset.map(|offset| Excerpt::of(&text, offset, limit))
            });
            assert_eq!(pages.map(|page| page.text).collect::<String>(), text);
        }
    }

    #[test]
    fn a_page_past_the_end_is_empty() {
        let extent = Extent { total_chars: 3, next_offset: None };
        assert_eq!(Excerpt::of("aé😀", usize::MAX, LIMIT), Excerpt { text: String::new(), extent });
    }

    #[test]
    fn a_search_is_paged_by_characters() {
        let text = format!("{0}Été (1){0}Été (1)", "😀".repeat(400));
        let first = search(&text, "Été (1)", 0, LIMIT).unwrap();
        assert_eq!(first.text, format!("[400] {0}Été (1){0}\n", "😀".repeat(150)));
        assert_eq!(first.extent.next_offset, Some(807));
        let second = search(&text, "Été (1)", 807, LIMIT).unwrap();
        assert_eq!(second.text, format!("[807] {}Été (1)\n", "😀".repeat(150)));
        assert_eq!(second.extent.next_offset, None);
    }

    #[test]
    fn a_search_ignores_letter_case() {
        assert_eq!(search("en ÉTÉ", "été", 0, LIMIT).unwrap().text, "[3] en ÉTÉ\n");
    }

    #[test]
    fn a_search_is_literal() {
        assert_eq!(search("any text", ".*", 0, LIMIT).unwrap().text, "No match.");
    }
}

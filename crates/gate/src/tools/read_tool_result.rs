//! Results that were too long to show, and `read_tool_result`, which reads them a page at a time.

use std::{num::NonZeroUsize, sync::LazyLock};

use guichet_core::{
    conversation::{Conversation, ConversationKey},
    error::{ToolError, ToolResult},
    spec::{Audience, Resource, ToolPolicy},
    text::cut,
    tool::{
        builtin::{Builtin, ServerDefinition},
        call::Call,
        output::{Excerpt, Extent, Media},
    },
};
use guichet_store::{Store, StoreResult, random};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many characters are shown on each side of a match.
const CONTEXT: usize = 150;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stored {
    Text(String),
    Media(Media),
}

pub(crate) static RESULTS_SERVER: LazyLock<ServerDefinition<Store>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new("results");
    server.add::<ReadToolResult>();
    server
});

/// Returns the id under which only `owner` can read it.
pub(crate) async fn keep(store: &Store, owner: &Conversation, stored: &Stored) -> StoreResult<String> {
    let id = format!("res_{}", random::name::<16>());
    store.put_result(owner, &id, serde_json::json!(stored).to_string().into_bytes()).await?;
    if let Stored::Media(media) = stored {
        store.blobs.list_as_media(&owner.key, &id, media.kind()).await?;
    }
    Ok(id)
}

/// For the operator: what an agent was given only the id of.
pub async fn stored_media(store: &Store, owner: &ConversationKey, id: &str) -> StoreResult<Option<Media>> {
    Ok(match store.blobs.result(owner, id).await?.and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
        Some(Stored::Media(media)) => Some(media),
        Some(Stored::Text(_)) | None => None,
    })
}

/// Reads part of a result that was too long to show whole, or searches it.
#[derive(Deserialize, JsonSchema)]
struct ReadToolResult {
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
        let unreadable = || ToolError::failed("The stored result cannot be read. Make the first call again.");
        let bytes = store.blobs.result(&call.conversation.key, &self.id).await;
        let bytes = bytes.map_err(|_| unreadable())?.ok_or_else(|| {
            ToolError::failed("This conversation has no stored result with that id. Check it against the preview.")
        })?;
        let Stored::Text(text) = serde_json::from_slice(&bytes).map_err(|_| unreadable())? else {
            return Err(ToolError::failed("That id is of a media file, which is kept for the operator."));
        };
        let offset = self.offset.unwrap_or(0);
        let limit = call.page_size(self.limit);
        match &self.search {
            None => Ok(Excerpt::of(&text, offset, limit)),
            Some(wanted) => search(&text, wanted, offset, limit),
        }
    }
}

fn search(text: &str, wanted: &str, offset: usize, limit: usize) -> ToolResult<Excerpt> {
    let pattern = regex::RegexBuilder::new(&regex::escape(wanted)).case_insensitive(true).build();
    let pattern = pattern.map_err(|_| ToolError::invalid("search is too long."))?;
    let mut found =
        Excerpt { text: String::new(), extent: Extent { total_chars: text.chars().count(), next_offset: None } };
    let mut byte = cut(text, offset).len();
    let mut character = offset;
    let mut room = limit;
    while let Some(hit) = pattern.find_at(text, byte) {
        character += text[byte..hit.start()].chars().count();
        let start = text[..hit.start()].char_indices().rev().take(CONTEXT).last().map_or(hit.start(), |(at, _)| at);
        let line = format!("[{character}] {}{}\n", &text[start..hit.end()], cut(&text[hit.end()..], CONTEXT));
        let size = line.chars().count();
        if size > room && !found.text.is_empty() {
            found.extent.next_offset = Some(character);
            break;
        }
        found.text += cut(&line, room);
        (byte, character, room) = (hit.end(), character + hit.as_str().chars().count(), room.saturating_sub(size));
    }
    if found.text.is_empty() {
        found.text = "No match.".to_owned();
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_of_any_size_add_up_to_the_text() {
        let text = "aé😀\n".repeat(5);
        for limit in 1..25 {
            let pages = std::iter::successors(Some(Excerpt::of(&text, 0, limit)), |last| {
                last.extent.next_offset.map(|offset| Excerpt::of(&text, offset, limit))
            });
            assert_eq!(pages.map(|page| page.text).collect::<String>(), text);
        }
        assert_eq!(
            Excerpt::of(&text, usize::MAX, 5),
            Excerpt { text: String::new(), extent: Extent { total_chars: 20, next_offset: None } }
        );
    }

    #[test]
    fn a_search_is_literal_ignores_case_and_counts_in_characters() {
        let text = format!("{0}Été (1){0}ÉTÉ (1)", "😀".repeat(400));
        let first = search(&text, "été (1)", 0, 400).unwrap();
        assert_eq!(first.text, format!("[400] {0}Été (1){0}\n", "😀".repeat(150)));
        assert_eq!(first.extent.next_offset, Some(807));
        let second = search(&text, "été (1)", 807, 400).unwrap();
        assert_eq!((second.text, second.extent.next_offset), (format!("[807] {}ÉTÉ (1)\n", "😀".repeat(150)), None));
        assert_eq!(search(&text, ".*", 0, 400).unwrap().text, "No match.");
    }
}

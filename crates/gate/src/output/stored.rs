//! Stores what a caller is not given at once: a result that is too long to show, or media that is held back.

use guichet_core::{
    conversation::{Conversation, ConversationKey},
    tool::output::Media,
};
use guichet_store::{Store, StoreResult, random};
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum StoredResult {
    Text(String),
    Media(Media),
}

/// Returns the id under which only `owner` can read the result.
pub(super) async fn store_result(store: &Store, owner: &Conversation, result: &StoredResult) -> StoreResult<String> {
    let id = format!("res_{}", random::name::<16>());
    store.put_result(owner, &id, json!(result).to_string().into_bytes()).await?;
    if let StoredResult::Media(media) = result {
        store.blobs.mark_as_media(&owner.key, &id, media.kind()).await?;
    }
    Ok(id)
}

/// Reads, for the operator, the media that an agent was given only the id of.
pub async fn stored_media(store: &Store, owner: &ConversationKey, id: &str) -> StoreResult<Option<Media>> {
    let Some(bytes) = store.blobs.read_result(owner, id).await? else { return Ok(None) };
    match serde_json::from_slice(&bytes) {
        Ok(StoredResult::Media(media)) => Ok(Some(media)),
        Ok(StoredResult::Text(_)) => Ok(None),
        Err(_) => {
            // The parser's error may quote the result.
            tracing::debug!("A stored result cannot be read.");
            Ok(None)
        }
    }
}

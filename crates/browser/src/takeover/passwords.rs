//! Has what the operator types into a password field masked for the rest of the session, as what the agent types is.
//!
//! The value that counts as typed is put together from the operator's own keys. A page can set what its field holds,
//! so that counts only as seen.

use std::time::Duration;

use futures::future::join_all;
use guichet_core::conversation::Conversation;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use super::driving::{Input, MouseStep};
use crate::state::tab::{Tab, state::World};

const FOCUS_TIMEOUT: Duration = Duration::from_millis(250);
/// A longer text is no password, and would make every later reply slow to mask.
const MAX_PASSWORD_BYTES: usize = 4096;
const MODIFIER_KEYS: [&str; 6] = ["Shift", "CapsLock", "Control", "Alt", "AltGraph", "Meta"];

/// The password that the operator is in the middle of typing.
#[derive(Default)]
pub(crate) struct TypedPassword(Mutex<Typed>);

#[derive(Default)]
struct Typed {
    text: String,
    /// The document that it is typed into.
    document: String,
}

/// A frame's focused field, as our script describes it.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Field {
    Secret { value: String },
    Plain,
}

impl TypedPassword {
    /// Call it before `input` is sent to the page, which may be gone afterwards.
    pub(super) async fn observe(&self, tab: &Tab, input: &Input) {
        match input {
            Input::Key { is_down: false, .. } | Input::Wheel { .. } => {}
            Input::Mouse { step: MouseStep::Up | MouseStep::Move, .. } => {}
            Input::Key { key, .. } if MODIFIER_KEYS.contains(&key.as_str()) => {}
            Input::Key { key, modifiers: 0, .. } if key == "Backspace" => drop(self.0.lock().text.pop()),
            Input::Key { text, .. } | Input::Text { text } if !matches!(text.as_str(), "" | "\r" | "\t") => {
                self.append(tab, text).await;
            }
            _ if self.0.lock().text.is_empty() => {}
            _ => {
                self.finish(&tab.conversation);
                // After an edit in its middle, the field holds another text than the keys spell.
                for field in focused_fields(tab).await {
                    if let Field::Secret { value } = field {
                        tab.conversation.passwords.lock().add_seen(&value);
                    }
                }
            }
        }
    }

    /// Keys count as a password unless they are known to go to an ordinary field.
    async fn append(&self, tab: &Tab, text: &str) {
        let fields = focused_fields(tab).await;
        let is_plain = !fields.is_empty() && fields.iter().all(|field| matches!(field, Field::Plain));
        let document = tab.document();
        if is_plain || self.0.lock().document != document {
            self.finish(&tab.conversation);
        }
        if !is_plain {
            let mut typed = self.0.lock();
            typed.text.push_str(text);
            typed.document = document;
        }
    }

    pub(super) fn finish(&self, conversation: &Conversation) {
        let text = std::mem::take(&mut self.0.lock().text);
        if text.len() <= MAX_PASSWORD_BYTES {
            // A field drops the line break that is pasted with a password.
            conversation.passwords.lock().add_operators(text.trim());
        }
    }
}

async fn focused_fields(tab: &Tab) -> Vec<Field> {
    let worlds = Vec::from_iter(tab.state().frames.values().filter_map(|frame| frame.our_world.clone()));
    let ask = async |world: World| {
        let expression = "guichet.focusedField()";
        let params = json!({"expression": expression, "uniqueContextId": *world.unique_id, "returnByValue": true});
        let mut reply = timeout(FOCUS_TIMEOUT, world.session.call("Runtime.evaluate", params)).await.ok()?.ok()?;
        serde_json::from_value(reply["result"]["value"].take()).ok()
    };
    join_all(worlds.into_iter().map(ask)).await.into_iter().flatten().collect()
}

//! Has what the operator types into a password field masked for the rest of the session, as what the agent types is.
//!
//! The value that counts as typed is put together from the operator's own keys. A page can set what its field holds,
//! so that counts only as seen.

use serde::Deserialize;

use super::{
    input::{MouseStep, OperatorInput},
    page_controls::ask_every_frame,
};
use crate::state::{conversation::ConversationBrowser, tab::Tab};

/// A longer text is no password, and would make every later reply slow to mask.
const MAX_PASSWORD_BYTES: usize = 4096;
const MODIFIER_KEYS: [&str; 6] = ["Shift", "CapsLock", "Control", "Alt", "AltGraph", "Meta"];

/// A frame's focused field, as our script describes it.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum FocusedField {
    Secret { value: String },
    Plain,
}

/// This must come before `input` is sent to the page, which may be gone afterwards.
pub(super) async fn observe_input(owner: &ConversationBrowser, tab: &Tab, input: &OperatorInput) {
    let typed = &owner.takeover.typed_password;
    match input {
        OperatorInput::Key { is_down: false, .. } | OperatorInput::Wheel { .. } => {}
        OperatorInput::Mouse { step: MouseStep::Up | MouseStep::Move, .. } => {}
        OperatorInput::Key { key, .. } if MODIFIER_KEYS.contains(&key.as_str()) => {}
        OperatorInput::Key { key, modifiers: 0, .. } if key == "Backspace" => {
            typed.lock().text.pop();
        }
        OperatorInput::Key { text, .. } | OperatorInput::Text { text }
            if !matches!(text.as_str(), "" | "\r" | "\t") =>
        {
            append_to_password(owner, tab, text).await;
        }
        _ if typed.lock().text.is_empty() => {}
        _ => {
            finish_password(owner);
            // After an edit in its middle, the field holds another text than the keys spell.
            for field in focused_fields(tab).await {
                if let FocusedField::Secret { value } = field {
                    tab.conversation.passwords.lock().add_seen(&value);
                }
            }
        }
    }
}

/// Keys count as a password unless they are known to go to an ordinary field.
async fn append_to_password(owner: &ConversationBrowser, tab: &Tab, text: &str) {
    let fields = focused_fields(tab).await;
    let is_plain = !fields.is_empty() && fields.iter().all(|field| matches!(field, FocusedField::Plain));
    let document_id = tab.document_id();
    if is_plain || owner.takeover.typed_password.lock().document_id != document_id {
        finish_password(owner);
    }
    if !is_plain {
        let mut typed = owner.takeover.typed_password.lock();
        typed.text.push_str(text);
        typed.document_id = document_id;
    }
}

/// Has what was typed so far masked from now on, and starts anew.
pub(super) fn finish_password(owner: &ConversationBrowser) {
    let text = std::mem::take(&mut owner.takeover.typed_password.lock().text);
    if text.len() <= MAX_PASSWORD_BYTES {
        // A field drops the line break that is pasted with a password.
        owner.conversation.passwords.lock().add_operator_typed(text.trim());
    }
}

async fn focused_fields(tab: &Tab) -> Vec<FocusedField> {
    ask_every_frame(tab, "guichet.focusedField()").await
}

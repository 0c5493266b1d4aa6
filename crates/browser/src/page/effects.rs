//! What an action brought up, such as a menu or an alert, and the errors that the page's scripts threw meanwhile.

use std::collections::BTreeSet;

use guichet_core::text::cut;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::Page;
use crate::state::{logs::console::ConsoleMessage, tab::event::TabEvent};

const MAX_SCRIPT_ERRORS: usize = 3;
const MAX_ERROR_CHARS: usize = 300;

/// The default is that of a call that is no action, and watches nothing.
#[derive(Default)]
pub(super) struct EffectWatch {
    /// The action's number in its tab, from 1.
    action: u64,
    document_id: String,
    /// Counts the messages that the console had had before.
    earlier_messages: usize,
    /// The frames in which the action has called our script.
    frames: Mutex<BTreeSet<String>>,
}

/// See appearances.js.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Appearances {
    lines: Vec<String>,
    is_cut: bool,
}

impl EffectWatch {
    /// Notes that our script is about to be called in `frame`, and returns the action's number to give it.
    pub(super) fn note_script_call(&self, frame: &str) -> u64 {
        if self.action != 0 {
            self.frames.lock().insert(frame.to_owned());
        }
        self.action
    }
}

/// This must come before the action's first input. The answer to a dialog goes on with the action that opened it.
pub(crate) fn start_watching(page: &mut Page) {
    let action = page.tab.update(|state| {
        if state.dialog.is_none() {
            state.last_action += 1;
        }
        state.last_action
    });
    let earlier_messages = page.context.console.lock().total;
    page.effects =
        EffectWatch { action, document_id: page.tab.document_id(), earlier_messages, frames: Mutex::default() };
}

/// Returns lines as a snapshot has them. The main frame has usually given its own already, which spares a call.
pub(super) async fn take_appearances(page: &Page, mut of_main_frame: Option<Appearances>) -> Vec<String> {
    let frames = std::mem::take(&mut *page.effects.frames.lock());
    let mut lines = Vec::new();
    for frame in frames {
        let appearances = if frame == page.main_frame()
            && let Some(known) = of_main_frame.take()
        {
            known
        } else {
            // A frame that has gone, or does not answer, has brought up nothing to tell of.
            let take = page.call_script_with_refs(&frame, "takeAppearances", Value::Null);
            page.unless_leaving(take).await.unwrap_or_default()
        };
        lines.extend(appearances.lines);
        if appearances.is_cut {
            lines.push("  …".to_owned());
        }
    }
    lines
}

/// Returns the errors that were thrown during the action. Those of a page that it led to are not its doing.
pub(crate) fn script_errors(page: &Page) -> Vec<TabEvent> {
    let watch = &page.effects;
    let is_listed = page.check_listed(page.main_frame()).is_ok();
    if watch.action == 0 || watch.document_id != page.tab.document_id() || !is_listed {
        return Vec::new();
    }
    let console = page.context.console.lock();
    let new_messages = console.items.iter().skip(watch.earlier_messages.saturating_sub(console.dropped()));
    let mut errors = Vec::new();
    for message in new_messages.filter(|message| message.is_uncaught && message.tab == page.tab.id) {
        let error = TabEvent::ScriptError { message: masked_first_line(page, message) };
        if errors.len() < MAX_SCRIPT_ERRORS && !errors.contains(&error) {
            errors.push(error);
        }
    }
    errors
}

/// A password is masked before the line is cut, since a part of it would no longer be known for one.
fn masked_first_line(page: &Page, message: &ConsoleMessage) -> String {
    let masked = page.tab.conversation.passwords.lock().typed_and_seen().apply(&message.text).into_owned();
    cut(masked.lines().next().unwrap_or_default(), MAX_ERROR_CHARS).to_owned()
}

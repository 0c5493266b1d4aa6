//! What an action brought up, such as a menu or an alert, and the errors that the page's scripts threw meanwhile.

use std::collections::BTreeSet;

use guichet_core::text::cut;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::Page;
use crate::state::{logs::console::Message, tab::event::Event};

const MAX_SCRIPT_ERRORS: usize = 3;
const MAX_ERROR_CHARS: usize = 300;

/// The default is that of a call that is no action, and watches nothing.
#[derive(Default)]
pub(super) struct EffectWatch {
    /// The action's number in its tab, from 1.
    action: u64,
    document: String,
    /// How many messages the console had had before.
    console_count: usize,
    /// Those in which the action has called our script.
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
    /// The number to give our script, which is about to be called in `frame`.
    pub(super) fn action_in(&self, frame: &str) -> u64 {
        if self.action != 0 {
            self.frames.lock().insert(frame.to_owned());
        }
        self.action
    }
}

impl Page {
    /// It must come before the action's first input. The answer to a dialog goes on with the action that opened it.
    pub(crate) fn watch_effects(&mut self) {
        let action = self.tab.change(|state| {
            state.last_action += u64::from(state.dialog.is_none());
            state.last_action
        });
        let console_count = self.context.console.lock().count;
        self.effects = EffectWatch { action, document: self.tab.document(), console_count, frames: Mutex::default() };
    }

    /// Lines as a snapshot has them. The main frame has usually given its own already, which spares the action a call.
    pub(super) async fn take_appearances(&self, mut of_main_frame: Option<Appearances>) -> Vec<String> {
        let frames = std::mem::take(&mut *self.effects.frames.lock());
        let mut lines = Vec::new();
        for frame in frames {
            let found = match of_main_frame.take_if(|_| frame == self.main_frame()) {
                Some(given) => given,
                None => {
                    let take = self.script_with_refs(&frame, "takeAppearances", Value::Null);
                    self.unless_leaving(take).await.unwrap_or_default()
                }
            };
            lines.extend(found.lines);
            if found.is_cut {
                lines.push("  …".to_owned());
            }
        }
        lines
    }

    /// Those of a page that the action led to are not its doing.
    pub(crate) fn script_errors(&self) -> Vec<Event> {
        let is_listed = self.check_listed(self.main_frame()).is_ok();
        if self.effects.action == 0 || self.effects.document != self.tab.document() || !is_listed {
            return Vec::new();
        }
        let console = self.context.console.lock();
        let since = console.items.iter().skip(self.effects.console_count.saturating_sub(console.dropped()));
        let mut errors = Vec::new();
        for message in since.filter(|message| message.is_uncaught && message.tab == self.tab.id) {
            let error = Event::ScriptError { message: self.first_line(message) };
            if errors.len() < MAX_SCRIPT_ERRORS && !errors.contains(&error) {
                errors.push(error);
            }
        }
        errors
    }

    /// A password is masked before the line is cut, since a part of it would no longer be known for one.
    fn first_line(&self, message: &Message) -> String {
        let masked = self.tab.conversation.passwords.lock().typed_and_seen().apply(&message.text).into_owned();
        cut(masked.lines().next().unwrap_or_default(), MAX_ERROR_CHARS).to_owned()
    }
}

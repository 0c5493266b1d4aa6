//! The dialogs that a page opens, and the other tabs that they hold up.

use std::sync::Arc;

use guichet_core::text::cut;

use super::{Tab, privacy, state::Dialog};
use crate::cdp::page::{DialogOpening, HandleJavaScriptDialog};

const MAX_MESSAGE_CHARS: usize = 2000;
/// Chromium passes on no words of the page's for this dialog.
const LEAVING_MESSAGE: &str = "Leave this page? Changes that were made may not be saved.";

pub(super) fn on_opening(tab: &Tab, event: DialogOpening) {
    let mut dialog = Dialog {
        kind: event.kind,
        message: cut(&event.message, MAX_MESSAGE_CHARS).to_owned(),
        default_text: event.default_prompt.unwrap_or_default(),
        frame: event.frame_id.unwrap_or_else(|| tab.target_id.clone()),
    };
    if dialog.asks_about_leaving() {
        // A page that is off the list has no say in being unloaded.
        if tab.state().check_allowed(&dialog.frame, &tab.network.policy()).is_err() {
            return tab.session.send(HandleJavaScriptDialog { accept: true, prompt_text: None });
        }
        LEAVING_MESSAGE.clone_into(&mut dialog.message);
    }
    let site = tab.state().site(&dialog.frame);
    tab.update(|state| {
        state.dialog = Some(dialog);
        privacy::dismiss_hidden_dialog(tab, state);
    });
    for other in others_in_script_group(tab) {
        if other.state().site(&other.target_id) == site {
            other.update(|state| state.paused_by = Some(tab.id.clone()));
        }
    }
}

pub(super) fn on_closed(tab: &Tab) {
    tab.update(|state| state.dialog = None);
    resume_script_group(tab);
}

pub(super) fn resume_script_group(tab: &Tab) {
    for other in others_in_script_group(tab) {
        other.update(|state| state.paused_by.take_if(|id| *id == tab.id));
    }
}

fn others_in_script_group(tab: &Tab) -> Vec<Arc<Tab>> {
    let mut tabs = tab.context().map(|context| context.tabs()).unwrap_or_default();
    tabs.retain(|other| other.id != tab.id && other.script_group == tab.script_group);
    tabs
}

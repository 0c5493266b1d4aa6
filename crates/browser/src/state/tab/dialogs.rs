//! The dialogs that a page opens, and the other tabs that they hold up.

use std::sync::Arc;

use guichet_core::text::cut;
use serde_json::{Value, json};

use super::{Tab, state::Dialog};
use crate::state::chromium::cdp::text;

/// Chromium passes on no words of the page's for this one.
const LEAVING_MESSAGE: &str = "Leave this page? Changes that were made may not be saved.";

impl Tab {
    pub(super) fn dialog_opening(&self, params: &Value) {
        let mut dialog = Dialog {
            kind: text(&params["type"]).to_owned(),
            message: cut(text(&params["message"]), 2000).to_owned(),
            default_text: text(&params["defaultPrompt"]).to_owned(),
            frame: params["frameId"].as_str().unwrap_or(&self.target).to_owned(),
        };
        if dialog.asks_about_leaving() {
            if self.must_leave(&dialog.frame) {
                return self.session.send("Page.handleJavaScriptDialog", json!({"accept": true}));
            }
            LEAVING_MESSAGE.clone_into(&mut dialog.message);
        }
        let site = self.state().site(&dialog.frame);
        self.change(|state| {
            state.dialog = Some(dialog);
            self.dismiss_hidden_dialog(state);
        });
        for other in self.others_in_script_group() {
            if other.state().site(&other.target) == site {
                other.change(|state| state.paused_by = Some(self.id.clone()));
            }
        }
    }

    /// A page that is off the list has no say in being unloaded.
    fn must_leave(&self, frame: &str) -> bool {
        self.state().check(frame, &self.network.policy()).is_err()
    }

    pub(super) fn dialog_closed(&self) {
        self.change(|state| state.dialog = None);
        self.resume_script_group();
    }

    pub(super) fn resume_script_group(&self) {
        for other in self.others_in_script_group() {
            other.change(|state| state.paused_by.take_if(|tab| *tab == self.id));
        }
    }

    fn others_in_script_group(&self) -> Vec<Arc<Self>> {
        let mut tabs = self.context().map(|context| context.tabs()).unwrap_or_default();
        tabs.retain(|other| other.id != self.id && other.script_group == self.script_group);
        tabs
    }
}

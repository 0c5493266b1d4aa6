//! Logs the requests of a tab's dedicated workers. Chromium tells only a worker how its own script arrived.

use super::Tab;
use crate::state::chromium::cdp::{Notice, text};

impl Tab {
    pub(crate) fn observe_worker(&self, notice: &Notice<'_>) {
        let Some(context) = self.context() else { return };
        let Some(session) = notice.session.filter(|_| super::observe::is_logged_traffic(notice.method)) else { return };
        let params = notice.params();
        if matches!(notice.method, "Network.loadingFinished" | "Network.loadingFailed") {
            context.egress.request_ended(text(&params["requestId"]));
        }
        // A worker's events do not say which frame it belongs to.
        let may_be_the_operators = self.state().frames.values().any(|frame| frame.is_the_operators);
        if self.is_private() || may_be_the_operators {
            return;
        }
        context.traffic.lock().observe(&self.id, &self.session.child(session), notice.method, &params);
        if notice.method == "Network.responseReceived" {
            self.note_response(&context.egress, &params);
        }
    }
}

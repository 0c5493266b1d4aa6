//! Shows a tab to the operator as it changes. Chromium casts it only while somebody looks.

use std::sync::Arc;

use futures::Stream;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Tab, state::Life};
use crate::state::chromium::cdp::{Session, text};

#[derive(Serialize)]
pub struct Screen {
    /// In base64.
    jpeg: String,
    /// In CSS pixels.
    width: f64,
    height: f64,
}

impl Tab {
    /// Ends when the tab closes. A slow reader skips to the latest.
    pub(crate) fn screens(self: Arc<Self>) -> impl Stream<Item = Arc<Screen>> {
        let screens = self.screen.subscribe();
        // A cast begins with a picture, even of a page that stands still.
        self.session.send("Page.stopScreencast", json!({}));
        self.session.send(
            "Page.startScreencast",
            json!({"format": "jpeg", "quality": 75, "maxWidth": 1920, "maxHeight": 1920}),
        );
        futures::stream::unfold((self, screens), async |(tab, mut screens)| {
            tokio::select! {
                _ = screens.changed() => {}
                () = tab.until(|state| state.life == Life::Closed) => return None,
            }
            let screen = screens.borrow_and_update().clone()?;
            Some((screen, (tab, screens)))
        })
    }

    pub(super) fn frame_cast(&self, session: Session, params: &Value) {
        let [width, height] =
            ["deviceWidth", "deviceHeight"].map(|side| params["metadata"][side].as_f64().unwrap_or(1.0));
        match self.screen.send(Some(Arc::new(Screen { jpeg: text(&params["data"]).to_owned(), width, height }))) {
            Ok(()) => session.send("Page.screencastFrameAck", json!({"sessionId": params["sessionId"]})),
            Err(_) => {
                self.screen.send_replace(None);
                session.send("Page.stopScreencast", json!({}));
            }
        }
    }
}

//! Shows a tab to the operator as it changes. Chromium casts it only while somebody looks.

use std::sync::Arc;

use futures::Stream;
use serde::Serialize;

use super::{Tab, state::TabState};
use crate::cdp::{
    Session,
    page::{ImageFormat, ScreencastFrame, ScreencastFrameAck, ScreencastMetadata, StartScreencast, StopScreencast},
};

const START: StartScreencast =
    StartScreencast { format: ImageFormat::Jpeg, quality: 75, max_width: 1920, max_height: 1920 };

/// One picture of a tab. Its size is in CSS pixels.
#[derive(Serialize)]
pub struct Screen {
    /// The picture is in base64.
    jpeg: String,
    width: f64,
    height: f64,
}

/// The stream ends when the tab closes. A slow reader skips to the latest picture.
pub(crate) fn start(tab: Arc<Tab>) -> impl Stream<Item = Arc<Screen>> {
    let screens = tab.screen.subscribe();
    // A new cast begins with a picture, even of a page that stands still.
    tab.session.send(StopScreencast {});
    tab.session.send(START);
    futures::stream::unfold((tab, screens), async |(tab, mut screens)| {
        tokio::select! {
            _ = screens.changed() => {}
            () = tab.until(TabState::is_closed) => return None,
        }
        let screen = screens.borrow_and_update().clone()?;
        Some((screen, (tab, screens)))
    })
}

pub(super) fn on_frame(tab: &Tab, session: &Session, frame: ScreencastFrame) {
    let ScreencastMetadata { device_width, device_height, page_scale_factor: scale } = frame.metadata;
    let screen = Screen { jpeg: frame.data, width: device_width / scale, height: device_height / scale };
    let is_watched = tab.screen.send(Some(Arc::new(screen))).is_ok();
    if is_watched {
        session.send(ScreencastFrameAck { session_id: frame.session_id });
    } else {
        tab.screen.send_replace(None);
        session.send(StopScreencast {});
    }
}

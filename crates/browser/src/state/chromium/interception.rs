//! Says which requests Chromium pauses: documents always, and every request while a context needs that.
//!
//! Only the browser's own session sees the requests of every frame and worker, and those that outlive their page. It
//! cannot be set for one context, so the others in that Chromium pay a round trip for each request meanwhile.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::cdp::{CdpError, Session};

/// A context that closes still sends what its pages left behind.
const NARROWING_DELAY: Duration = Duration::from_secs(10);

pub(super) fn documents_only() -> Value {
    json!({"patterns": [{"resourceType": "Document"}], "handleAuthRequests": true})
}

pub(crate) struct Interception {
    browser: Session,
    /// How many [`FullInterception`]s there are. Commands are sent under its lock, so they go out in order.
    users: Mutex<usize>,
}

/// Every request is paused for as long as one of these exists.
pub(crate) struct FullInterception(Arc<Interception>);

impl Interception {
    pub(super) fn new(browser: Session) -> Arc<Self> {
        Arc::new(Self { browser, users: Mutex::new(0) })
    }

    pub(crate) async fn widen(self: &Arc<Self>) -> Result<FullInterception, CdpError> {
        let enabled = {
            let mut users = self.users.lock();
            *users += 1;
            let patterns = json!([{"resourceType": "Document"}, {"urlPattern": "http*"}]);
            self.browser.call("Fetch.enable", json!({"patterns": patterns, "handleAuthRequests": true}))
        };
        let full = FullInterception(self.clone());
        enabled.await?;
        Ok(full)
    }

    fn release(&self) {
        let mut users = self.users.lock();
        *users -= 1;
        if *users == 0 {
            self.browser.send("Fetch.enable", documents_only());
        }
    }
}

impl Drop for FullInterception {
    fn drop(&mut self) {
        let Ok(runtime) = Handle::try_current() else { return };
        let interception = self.0.clone();
        runtime.spawn(async move {
            tokio::time::sleep(NARROWING_DELAY).await;
            interception.release();
        });
    }
}

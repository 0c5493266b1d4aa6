//! Says which requests Chromium pauses: documents always, and every request while a context needs that.
//!
//! Only the browser's own session sees the requests of every popup, frame and worker, and those that outlive their
//! page. It cannot be set for one context, so the others in that Chromium pay a round trip for each request meanwhile.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::cdp::{
    CdpResult, Session,
    fetch::{Enable, RequestPattern},
};

/// A context that closes still sends what its pages left behind.
const NARROWING_DELAY: Duration = Duration::from_secs(10);

const DOCUMENTS: RequestPattern = RequestPattern::ResourceType("Document");
pub(super) const DOCUMENTS_ONLY: Enable<'_> = Enable { patterns: &[DOCUMENTS], handle_auth_requests: true };
const ALL_REQUESTS: Enable<'_> =
    Enable { patterns: &[DOCUMENTS, RequestPattern::UrlPattern("http*")], handle_auth_requests: true };

pub(crate) struct Interception {
    browser: Session,
    /// Counts the [`FullInterception`]s. Commands are sent under its lock, so they go out in order.
    users: Mutex<usize>,
}

/// Every request is paused for as long as one of these exists.
pub(crate) struct FullInterception(Arc<Interception>);

impl Interception {
    pub(super) fn new(browser: Session) -> Arc<Self> {
        Arc::new(Self { browser, users: Mutex::new(0) })
    }

    pub(crate) async fn widen(self: &Arc<Self>) -> CdpResult<FullInterception> {
        let enabled = {
            let mut users = self.users.lock();
            *users += 1;
            self.browser.call(ALL_REQUESTS)
        };
        let full = FullInterception(self.clone());
        enabled.await?;
        Ok(full)
    }

    fn release(&self) {
        let mut users = self.users.lock();
        *users -= 1;
        if *users == 0 {
            self.browser.send(DOCUMENTS_ONLY);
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

//! Knows where the console is, so that whoever is told of a request can be told where to answer it.

use std::sync::{Arc, OnceLock};

#[derive(Default)]
pub struct ConsoleLink {
    /// A server without a console never sets it.
    origin: OnceLock<String>,
    /// Each open page holds a clone.
    open_pages: Arc<()>,
}

/// Counts as an open page of the console until it is dropped.
pub struct OpenPage {
    _count: Arc<()>,
}

impl ConsoleLink {
    pub fn set_origin(&self, origin: String) {
        if self.origin.set(origin).is_err() {
            tracing::debug!("The console's address was set twice, and the first one stands.");
        }
    }

    /// The link holds no secret. It shows the request only to a browser that is signed in already.
    pub fn request_url(&self, id: &str) -> Option<String> {
        Some(format!("{}/approvals?request={id}", self.origin.get()?))
    }

    pub fn open_page(&self) -> OpenPage {
        OpenPage { _count: self.open_pages.clone() }
    }

    pub(super) fn has_open_page(&self) -> bool {
        Arc::strong_count(&self.open_pages) > 1
    }
}

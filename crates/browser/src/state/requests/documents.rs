//! Holds every document to the allowlist. Under HTTPS the proxy cannot tell a document from an asset, so Chromium
//! pauses each request for one, and each redirect, until it is decided here.

use std::sync::Arc;

use guichet_core::{network::domain::Destination, policy::network::Blocked};
use url::Url;

use super::{PausedRequest, Requester, decide, report_blocked, site_or_blank};
use crate::{
    cdp::fetch::RequestPaused,
    state::{chromium::router::Router, tab::Tab},
};

pub(super) fn handle_paused(router: &Arc<Router>, event: RequestPaused) {
    if let Some(tab) = router.tab_with_frame(&event.frame_id) {
        return admit_or_abort(router, tab, event);
    }
    let router = router.clone();
    guichet_core::spawn(async move {
        match router.wait_for_frame(&event.frame_id).await {
            Some(tab) => admit_or_abort(&router, tab, event),
            None => abort(&router, &event),
        }
    });
}

fn admit_or_abort(router: &Arc<Router>, tab: Arc<Tab>, event: RequestPaused) {
    let url = Url::parse(&event.request.url).map_err(|_| Blocked::NoHost);
    if event.frame_id == tab.target_id
        && let Ok(url) = &url
        && let Some(destination) = Destination::of(url)
    {
        tab.network.note_visit(destination);
    }
    match url.and_then(|url| tab.network.policy().check_document(&url)) {
        Ok(()) => admit(router, tab, event),
        Err(blocked) => {
            if !tab.state().belongs_to_operator(&event.frame_id) {
                tab.conversation.note_refusal(&blocked);
            }
            report_blocked(&tab, &event, blocked);
            abort(router, &event);
        }
    }
}

/// On a site that a rule names, sends are held before the page can make one, however the tab came there.
fn admit(router: &Arc<Router>, tab: Arc<Tab>, event: RequestPaused) {
    let site = site_or_blank(&event.request.url);
    let context = match tab.context() {
        Some(context) if context.sends.must_watch_on_arrival(&site, &tab.conversation) => context,
        Some(_) | None => return decide(router, &Requester::Frame(tab), &event),
    };
    let router = router.clone();
    guichet_core::spawn(async move {
        if context.intercept_all_requests().await.is_err() {
            tracing::debug!("Sends cannot be held, so a page on which they must be was refused.");
            return abort(&router, &event);
        }
        // The request itself was made under the terms of the page that it leaves.
        decide(&router, &Requester::Frame(tab), &event);
        context.sends.watch_on_arrival(site);
    });
}

fn abort(router: &Router, event: &RequestPaused) {
    PausedRequest::new(&router.browser, &event.request_id).abort();
}

//! Decides each request that Chromium has paused: first by the domains, then by the flow guard, then as a send.

pub(crate) mod authentication;
mod documents;
pub(crate) mod flow_guard;

use std::sync::Arc;

use guichet_core::{blocking, network::site::Site, policy::network::Blocked};

use super::{
    chromium::router::Router,
    context::Context,
    sends,
    tab::{Tab, event::TabEvent},
};
use crate::cdp::{
    Session,
    fetch::{ContinueRequest, ErrorReason, FailRequest, RequestPaused},
    network::ResourceType,
    target::GetTargetInfo,
};

/// What made a request.
pub(crate) enum Requester {
    /// A frame of the tab, or a dedicated worker of that frame.
    Frame(Arc<Tab>),
    /// A service worker or a shared worker of that site.
    Worker(Arc<Context>, Site),
    /// A beacon, for example, can leave after its tab has closed.
    ClosedTab(Arc<Context>),
    Unknown,
}

impl Requester {
    fn context(&self) -> Option<Arc<Context>> {
        match self {
            Self::Frame(tab) => tab.context(),
            Self::Worker(context, _) | Self::ClosedTab(context) => Some(context.clone()),
            Self::Unknown => None,
        }
    }
}

/// A request that stays in Chromium until it is resumed or aborted.
#[derive(Clone)]
pub(crate) struct PausedRequest {
    browser: Session,
    pub(crate) id: String,
}

impl PausedRequest {
    pub(super) fn new(browser: &Session, id: &str) -> Self {
        Self { browser: browser.clone(), id: id.to_owned() }
    }

    pub(super) fn resume(&self) {
        self.browser.send(ContinueRequest { request_id: &self.id });
    }

    /// Resumes the request, and returns whether it was still there.
    pub(super) async fn try_resume(&self) -> bool {
        self.browser.call(ContinueRequest { request_id: &self.id }).await.is_ok()
    }

    pub(super) fn abort(&self) {
        self.browser.send(FailRequest { request_id: &self.id, error_reason: ErrorReason::Aborted });
    }
}

pub(super) fn handle_paused(router: &Arc<Router>, event: RequestPaused) {
    if event.resource_type == ResourceType::Document {
        return documents::handle_paused(router, event);
    }
    if let Some(tab) = router.tab_with_frame(&event.frame_id) {
        return decide(router, &Requester::Frame(tab), &event);
    }
    let router = router.clone();
    guichet_core::spawn(async move {
        let requester = find_requester(&router, &event.frame_id).await;
        decide(&router, &requester, &event);
    });
}

/// Chromium gives the id of a worker's target in the place of a frame's.
async fn find_requester(router: &Router, frame: &str) -> Requester {
    if let Some(context) = router.context_of_closed_tab(frame) {
        return context.upgrade().map_or(Requester::Unknown, Requester::ClosedTab);
    }
    if frame.is_empty() {
        return Requester::Unknown;
    }
    let worker = match router.browser.call(GetTargetInfo { target_id: frame }).await {
        Ok(reply) if reply.target_info.is_any_worker() => reply.target_info,
        // Most frames are no target of their own.
        Ok(_) | Err(_) => return router.wait_for_frame(frame).await.map_or(Requester::Unknown, Requester::Frame),
    };
    match router.context_with_id(worker.browser_context_id.as_deref()) {
        Some(context) => Requester::Worker(context, site_or_blank(&worker.url)),
        None => Requester::Unknown,
    }
}

/// Every paused request ends here, of any method, but for a document that the domains refuse.
fn decide(router: &Router, requester: &Requester, event: &RequestPaused) {
    let paused = PausedRequest::new(&router.browser, &event.request_id);
    let Some(context) = requester.context() else {
        // The request may be that of a conversation whose sends are confirmed.
        return if sends::may_change_something(&event.request) { paused.abort() } else { paused.resume() };
    };
    if let Err(blocked) = flow_guard::check_request(&context, requester, event) {
        if let Requester::Frame(tab) = requester {
            report_blocked(tab, event, blocked);
        }
        paused.abort();
    } else if sends::must_confirm(&context, requester, event) {
        // The body is read, and may be many megabytes.
        blocking::run(|| sends::confirm(&context, requester, paused, event));
    } else {
        paused.resume();
    }
}

/// Keeps the refusal of a request for the tab's next reply.
fn report_blocked(tab: &Tab, event: &RequestPaused, blocked: Blocked) {
    if tab.is_main_document(&event.resource_type, &event.frame_id) {
        tab.report_instead_of_page(TabEvent::blocked(&event.request.url, blocked));
    } else {
        tab.report(TabEvent::blocked_part(&blocked));
    }
}

pub(super) fn site_or_blank(url: &str) -> Site {
    url.parse().map_or_else(|_| Site::blank(), |url| Site::of(&url))
}

//! Finds out whose request Chromium has paused, and decides it.

use std::sync::Arc;

use guichet_core::network::site::Site;
use serde_json::{Value, json};

use super::{
    cdp::{Session, text},
    documents,
    router::Router,
};
use crate::state::{context::Context, sends, tab::Tab};

/// What made a request.
pub(crate) enum Source {
    /// A frame of the tab, or a dedicated worker of that frame.
    Frame(Arc<Tab>),
    /// A service worker or a shared worker of that site.
    Worker(Arc<Context>, Site),
    /// A beacon, for one, can leave after its tab has closed.
    ClosedTab(Arc<Context>),
    Unknown,
}

impl Source {
    pub(crate) fn context(&self) -> Option<Arc<Context>> {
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
    /// The future says whether the request was still there. It need not be awaited.
    pub(crate) fn resume(&self) -> impl Future<Output = bool> + use<> {
        let resumed = self.browser.call("Fetch.continueRequest", json!({"requestId": self.id}));
        async { resumed.await.is_ok() }
    }

    pub(crate) fn abort(&self) {
        // Unlike any other reason, this one leaves the current page in place.
        self.browser.send("Fetch.failRequest", json!({"requestId": self.id, "errorReason": "Aborted"}));
    }
}

/// `event` is Chromium's `Fetch.requestPaused`. A document is first held to the domains.
pub(super) fn route(router: &Arc<Router>, event: Value) {
    if event["resourceType"] == "Document" {
        return documents::decide(router, event);
    }
    if let Some(tab) = router.tab_with_frame(text(&event["frameId"])) {
        return decide(router, &Source::Frame(tab), &event);
    }
    let router = router.clone();
    tokio::spawn(async move {
        let source = find_source(&router, text(&event["frameId"])).await;
        decide(&router, &source, &event);
    });
}

/// Chromium gives the id of a worker's target in the place of a frame's.
async fn find_source(router: &Router, frame: &str) -> Source {
    if let Some(context) = router.context_of_closed_tab(frame) {
        return context.upgrade().map_or(Source::Unknown, Source::ClosedTab);
    }
    if frame.is_empty() {
        return Source::Unknown;
    }
    let found = router.browser.call("Target.getTargetInfo", json!({"targetId": frame})).await.unwrap_or_default();
    let target = &found["targetInfo"];
    if !text(&target["type"]).ends_with("worker") {
        return router.await_frame(frame).await.map_or(Source::Unknown, Source::Frame);
    }
    let site = text(&target["url"]).parse().map_or_else(|_| Site::blank(), |url| Site::of(&url));
    router
        .context_with_id(text(&target["browserContextId"]))
        .map_or(Source::Unknown, |context| Source::Worker(context, site))
}

/// Every paused request ends here, of any method, but for a document that the domains refuse.
pub(super) fn decide(router: &Router, source: &Source, event: &Value) {
    let paused = PausedRequest { browser: router.browser.clone(), id: text(&event["requestId"]).to_owned() };
    if let Some(Err(blocked)) = source.context().map(|context| context.check_flow(source, event)) {
        if let Source::Frame(tab) = source {
            tab.report_blocked(event, blocked);
        }
        return paused.abort();
    }
    match source.context() {
        Some(context) if sends::must_confirm(&context, source, event) => {
            sends::confirm(&context, source, paused, event)
        }
        // It may be that of a conversation whose sends are confirmed.
        None if sends::may_change_something(event) => paused.abort(),
        Some(_) | None => drop(paused.resume()),
    }
}

//! Holds every document to the allowlist. Under HTTPS the proxy cannot tell a document from an asset, so Chromium
//! pauses each request for one, and each redirect, until it is decided here.

use std::sync::Arc;

use guichet_core::{
    network::{domain::Destination, site::Site},
    policy::network::Blocked,
};
use serde_json::{Value, json};

use super::{cdp::text, requests, requests::Source, router::Router};
use crate::state::tab::Tab;

pub(super) fn decide(router: &Arc<Router>, request: Value) {
    if let Some(tab) = router.tab_with_frame(text(&request["frameId"])) {
        return answer(router, Some(tab), &request);
    }
    let router = router.clone();
    tokio::spawn(async move {
        answer(&router, router.await_frame(text(&request["frameId"])).await, &request);
    });
}

fn answer(router: &Arc<Router>, tab: Option<Arc<Tab>>, request: &Value) {
    let url = text(&request["request"]["url"]);
    if let Some(tab) = tab {
        let conversation = &tab.conversation;
        let parsed = url.parse().map_err(|_| Blocked::NoHost);
        if text(&request["frameId"]) == tab.target {
            parsed.iter().filter_map(Destination::of).for_each(|destination| tab.network.note_visit(destination));
        }
        let verdict = parsed.and_then(|url| tab.network.policy().check_document(&url));
        if !tab.state().is_the_operators(text(&request["frameId"])) {
            verdict.as_ref().err().inspect(|blocked| conversation.note_refusal(blocked));
        }
        match verdict {
            Ok(()) => return admit(router, tab, request),
            Err(blocked) => tab.report_blocked(request, blocked),
        }
    }
    abort(router, request);
}

/// On a site that a rule names, sends are held before the page can make one, however the tab came there.
fn admit(router: &Arc<Router>, tab: Arc<Tab>, request: &Value) {
    let site = text(&request["request"]["url"]).parse().map_or_else(|_| Site::blank(), |url| Site::of(&url));
    let context = match tab.context() {
        Some(context) if context.sends.is_due_on(&site, &tab.conversation) => context,
        Some(_) | None => return requests::decide(router, &Source::Frame(tab), request),
    };
    let router = router.clone();
    let request = request.clone();
    tokio::spawn(async move {
        if context.intercept_all_requests().await.is_err() {
            return abort(&router, &request);
        }
        // The request itself was made under the terms of the page that it leaves.
        requests::decide(&router, &Source::Frame(tab), &request);
        context.sends.watch_on_arrival(site);
    });
}

fn abort(router: &Router, request: &Value) {
    // Unlike any other reason, this one leaves the current page in place.
    router.browser.send("Fetch.failRequest", json!({"requestId": request["requestId"], "errorReason": "Aborted"}));
}

//! Holds every document to the allowlist. Under HTTPS the proxy cannot tell a document from an asset, so Chromium
//! pauses each request for one, and each redirect, until it is decided here.

use std::{sync::Arc, time::Duration};

use guichet_core::{domain::Destination, network::Blocked};
use serde_json::{Value, json};
use url::Url;

use super::{cdp::text, router::Router};
use crate::{event::Event, tab::Tab};

/// The request can overtake the news of its frame, which comes from another process.
const TIME_TO_LEARN_OF_A_FRAME: Duration = Duration::from_secs(5);

pub(super) fn decide(router: &Arc<Router>, request: Value) {
    if let Some(tab) = router.tab_with_frame(text(&request["frameId"])) {
        return answer(router, Some(tab), &request);
    }
    let router = router.clone();
    tokio::spawn(async move {
        let learn = async {
            loop {
                let added = router.frame_added.notified();
                match router.tab_with_frame(text(&request["frameId"])) {
                    Some(tab) => return tab,
                    None => added.await,
                }
            }
        };
        answer(&router, tokio::time::timeout(TIME_TO_LEARN_OF_A_FRAME, learn).await.ok(), &request);
    });
}

fn answer(router: &Router, tab: Option<Arc<Tab>>, request: &Value) {
    let (id, url) = (&request["requestId"], text(&request["request"]["url"]));
    if let Some(tab) = tab {
        let (conversation, parsed) = (&tab.conversation, url.parse().map_err(|_| Blocked::NoHost));
        if text(&request["frameId"]) == tab.target {
            parsed.iter().filter_map(Destination::of).for_each(|destination| conversation.visit(destination));
        }
        let verdict = parsed.and_then(|url| check(&tab, &url, request));
        if !tab.state().is_the_operators(text(&request["frameId"])) {
            verdict.as_ref().err().inspect(|blocked| conversation.note_refusal(blocked));
        }
        match verdict {
            Ok(()) => return router.browser.send("Fetch.continueRequest", json!({"requestId": id})),
            Err(blocked) if text(&request["frameId"]) == tab.target => {
                tab.report_or_withdraw(Event::blocked(url, blocked))
            }
            Err(blocked) => tab.report(Event::blocked_part(&blocked)),
        }
    }
    // Unlike any other reason, this one leaves the current page in place.
    router.browser.send("Fetch.failRequest", json!({"requestId": id, "errorReason": "Aborted"}));
}

fn check(tab: &Tab, url: &Url, request: &Value) -> Result<(), Blocked> {
    let conversation = &tab.conversation;
    conversation.browser_network().check_document(url)?;
    if text(&request["frameId"]) == tab.target {
        tab.check_link(url, request)?;
    }
    // The operator may sign in anywhere during a takeover, with or without a password.
    if conversation.is_roaming() || tab.context().is_some_and(|context| context.profile().is_some()) {
        Destination::of(url).inspect(|site| conversation.note_private_site(site));
    }
    Ok(())
}

//! Answers a site that asks for a user name and a password, by HTTP authentication.

use guichet_core::{network::site::Site, text::cut};
use serde_json::{Value, json};

use super::{cdp::text, router::Router};
use crate::state::tab::{Tab, event::Event};

/// What `http_login` has ready for the next challenge of one site. Chromium then keeps it for that site alone.
pub(crate) struct Credentials {
    pub(crate) site: Site,
    pub(crate) username: String,
    pub(crate) password: String,
}

/// `event` is Chromium's `Fetch.authRequired`.
pub(super) fn answer(router: &Router, event: &Value) {
    let tab = router.tab_with_frame(text(&event["frameId"]));
    let response = tab.map_or_else(cancellation, |tab| response_for(&tab, event));
    let params = json!({"requestId": event["requestId"], "authChallengeResponse": response});
    router.browser.send("Fetch.continueWithAuth", params);
}

fn response_for(tab: &Tab, event: &Value) -> Value {
    if tab.network.is_operator_driving() {
        return json!({"response": "Default"});
    }
    let challenge = &event["authChallenge"];
    let is_supported = challenge["source"] == "Server" && matches!(text(&challenge["scheme"]), "basic" | "digest");
    if !is_supported || !tab.is_for_next_page(event) {
        return cancellation();
    }
    let site = text(&challenge["origin"]).parse().ok().map(|origin| Site::of(&origin));
    let ready = tab.change(|state| state.credentials.take_if(|ready| Some(&ready.site) == site.as_ref()));
    let Some(Credentials { username, password, .. }) = ready else {
        tab.report(Event::LoginRequired { realm: cut(text(&challenge["realm"]), 100).to_owned() });
        return cancellation();
    };
    json!({"response": "ProvideCredentials", "username": username, "password": password})
}

/// The site's refusal then shows as the page.
fn cancellation() -> Value {
    json!({"response": "CancelAuth"})
}

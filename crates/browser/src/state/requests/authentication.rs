//! Answers a site that asks for a user name and a password, by HTTP authentication.

use guichet_core::{network::site::Site, text::cut};

use crate::{
    cdp::fetch::{AuthChallengeResponse, AuthRequired, ChallengeSource, ContinueWithAuth},
    state::{
        chromium::router::Router,
        tab::{Tab, event::TabEvent},
    },
};

const MAX_REALM_CHARS: usize = 100;

/// `http_login` has these ready for the next challenge of one site. Chromium then keeps them for that site alone.
pub(crate) struct Credentials {
    pub(crate) site: Site,
    pub(crate) username: String,
    pub(crate) password: String,
}

pub(crate) fn answer_challenge(router: &Router, event: &AuthRequired) {
    let Some(tab) = router.tab_with_frame(&event.frame_id) else { return cancel_challenge(router, &event.request_id) };
    let auth_challenge_response = choose_response(&tab, event);
    router.browser.send(ContinueWithAuth { request_id: &event.request_id, auth_challenge_response });
}

pub(crate) fn cancel_challenge(router: &Router, request_id: &str) {
    router.browser.send(ContinueWithAuth { request_id, auth_challenge_response: AuthChallengeResponse::CancelAuth });
}

fn choose_response(tab: &Tab, event: &AuthRequired) -> AuthChallengeResponse {
    if tab.network.is_operator_driving() {
        return AuthChallengeResponse::Default;
    }
    let challenge = &event.auth_challenge;
    let is_supported =
        challenge.source == Some(ChallengeSource::Server) && matches!(challenge.scheme.as_str(), "basic" | "digest");
    if !is_supported || !tab.is_main_document(&event.resource_type, &event.frame_id) {
        return AuthChallengeResponse::CancelAuth;
    }
    let site = challenge.origin.parse().ok().map(|origin| Site::of(&origin));
    match tab.update(|state| state.credentials.take_if(|ready| Some(&ready.site) == site.as_ref())) {
        Some(Credentials { username, password, .. }) => {
            AuthChallengeResponse::ProvideCredentials { username, password }
        }
        None => {
            tab.report(TabEvent::LoginRequired { realm: cut(&challenge.realm, MAX_REALM_CHARS).to_owned() });
            AuthChallengeResponse::CancelAuth
        }
    }
}

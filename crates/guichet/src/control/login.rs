//! The server's side of `guichet login`, where there is no display.

use std::io;

use guichet_browser::Input;
use guichet_core::names::ProfileName;
use guichet_gate::identity::Identity;
use guichet_store::random;
use serde_json::json;
use url::Url;

use super::{Connection, server::ControlServer};

impl ControlServer {
    pub(super) async fn login(
        &self,
        operator: Identity,
        profile: ProfileName,
        url: Url,
        mut peer: Connection,
    ) -> io::Result<()> {
        let gate = &self.running.gate;
        let browser = &self.running.parts.browser;
        let id = format!("login-{}", random::name::<6>()).parse().map_err(io::Error::other)?;
        let conversation = gate.enter(&operator, id);
        let begin = async {
            browser.take_over_profile(&conversation, profile.clone()).await?;
            browser.drive(&conversation, None, Input::Go { url: url.to_string() }).await
        };
        let arguments = json!({"profile": profile, "site": url.origin().ascii_serialization()});
        let begun =
            self.operator_audit().of(conversation.key.project.clone()).record("profile_login", arguments, begin).await;
        let has_begun = begun.is_ok();
        let told = peer.tell(begun.map(|()| self.console.link_to_browser(&conversation.key))).await;
        if has_begun && told.is_ok() {
            tokio::select! {
                () = browser.handed_back(&conversation) => {}
                () = peer.closed() => {}
            }
        }
        gate.end(&conversation.key);
        if has_begun {
            browser.profile_saved(&conversation, &profile).await;
        }
        peer.grant(()).await
    }
}

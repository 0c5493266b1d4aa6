//! `http_login`.

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::{flow::Payload, network::Blocked},
    spec::{Audience, ToolPolicy, binding::Binding},
    tool::call::Call,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{action::Action, navigation::go};
use crate::{
    page::{Page, aim::Aim, report::Report},
    state::{
        chromium::authentication::Credentials,
        tab::{Tab, event::Event},
    },
};

/// Signs in to a page that answered HTTP 401, by Basic or Digest authentication, and loads it again. The password is
/// a secret from the vault that is bound to that host.
#[derive(Deserialize, JsonSchema)]
pub(super) struct HttpLogin {
    /// The user's name on that site.
    #[schemars(length(max = 500))]
    username: String,
    /// The password's name, from secret_list.
    name: String,
}

impl HttpLogin {
    fn credentials(&self, page: &Page, call: &Call) -> ToolResult<Credentials> {
        if page.tab.state().status != Some(401) {
            return Err(ToolError::failed(
                "The page does not ask for HTTP authentication. For a form, call fill_secret.",
            ));
        }
        if page.tab.state().was_posted {
            return Err(ToolError::failed("Signing in here would send a form again. Call navigate first."));
        }
        let site = page.site(page.main_frame());
        let url = site.to_string().parse().map_err(|_| Blocked::NoHost)?;
        let password = call.secrets.get(&self.name.parse()?)?.expose_to(&url)?.to_owned();
        page.context.check_untainted(&page.tab, page.main_frame())?;
        Ok(Credentials { site, username: self.username.clone(), password })
    }
}

/// Takes back credentials that no challenge has used, even if the call is cancelled.
struct Offer<'a>(&'a Tab);

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        self.0.change(|state| state.credentials = None);
    }
}

impl Action for HttpLogin {
    const NAME: &str = "http_login";
    const POLICY: ToolPolicy =
        ToolPolicy::ACTS.audience(Audience::NotThePublic).bound(&[Binding::promise("nav.httpLogin(username, name)")]);
    type Reply = Report;

    fn aims(&self, _: &Call) -> ToolResult<Vec<Aim>> {
        if self.username.contains(|c: char| c == ':' || c.is_control()) {
            return Err(ToolError::invalid("A user name cannot hold a colon or a control character."));
        }
        Ok(vec![Aim::Document])
    }

    fn payload(&self) -> Payload {
        Payload::Text
    }

    fn check(&self, page: &Page, call: &Call) -> ToolResult<()> {
        self.credentials(page, call).map(drop)
    }

    async fn act(self, page: &Page, call: &Call) -> ToolResult<Report> {
        let credentials = self.credentials(page, call)?;
        page.check_approved(page.main_frame())?;
        page.tab.note_typed(page.main_frame(), "", true);
        page.tab.change(|state| state.credentials = Some(credentials));
        let _offer = Offer(&page.tab);
        let report = go(page, "Page.reload", json!({})).await?;
        if page.tab.state().credentials.is_some() && report.status == Some(401) {
            return Err(ToolError::failed(
                "The site did not ask for Basic or Digest authentication, so nothing was sent.",
            ));
        }
        if report.status == Some(401) || report.events.iter().any(|event| matches!(event, Event::LoginRequired { .. }))
        {
            return Err(ToolError::failed(
                "The site still answers HTTP 401: it did not accept the name or the password.",
            ));
        }
        Ok(Report { done: Some("Sent the name and the password.".to_owned()), ..report })
    }
}

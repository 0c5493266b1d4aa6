//! `http_login`.

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::{flow::Payload, network::Blocked},
    spec::{Audience, ToolPolicy, binding::Binding},
    tool::call::Call,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::action::Action;
use crate::{
    acting::{navigation::reload, target::ActionTarget},
    page::{Page, report::PageReport},
    state::{
        context::taint,
        requests::authentication::Credentials,
        tab::{Tab, event::TabEvent, flow},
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
        if page.tab.state().http_status != Some(401) {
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
        taint::check_untainted(&page.context, &page.tab, page.main_frame())?;
        Ok(Credentials { site, username: self.username.clone(), password })
    }
}

/// Takes back credentials that no challenge has used, even if the call is cancelled.
struct WithdrawCredentialsOnDrop<'a>(&'a Tab);

impl Drop for WithdrawCredentialsOnDrop<'_> {
    fn drop(&mut self) {
        self.0.update(|state| state.credentials = None);
    }
}

impl Action for HttpLogin {
    const NAME: &str = "http_login";
    const POLICY: ToolPolicy =
        ToolPolicy::ACTS.audience(Audience::NotThePublic).bound(&[Binding::promise("nav.httpLogin(username, name)")]);
    type Reply = PageReport;

    fn targets(&self, _: &Call) -> ToolResult<Vec<ActionTarget>> {
        if self.username.contains(|character: char| character == ':' || character.is_control()) {
            return Err(ToolError::invalid("A user name cannot hold a colon or a control character."));
        }
        Ok(vec![ActionTarget::Document])
    }

    fn payload(&self) -> Payload {
        Payload::Text
    }

    fn check(&self, page: &Page, call: &Call) -> ToolResult<()> {
        self.credentials(page, call)?;
        Ok(())
    }

    async fn act(self, page: &Page, call: &Call) -> ToolResult<PageReport> {
        let credentials = self.credentials(page, call)?;
        page.check_approved(page.main_frame())?;
        flow::note_password_given(&page.tab, page.main_frame());
        page.tab.update(|state| state.credentials = Some(credentials));
        let _withdraw = WithdrawCredentialsOnDrop(&page.tab);
        let report = reload(page).await?;
        if page.tab.state().credentials.is_some() && report.status == Some(401) {
            return Err(ToolError::failed(
                "The site did not ask for Basic or Digest authentication, so nothing was sent.",
            ));
        }
        if report.status == Some(401)
            || report.events.iter().any(|event| matches!(event, TabEvent::LoginRequired { .. }))
        {
            return Err(ToolError::failed(
                "The site still answers HTTP 401: it did not accept the name or the password.",
            ));
        }
        Ok(PageReport { done: Some("Sent the name and the password.".to_owned()), ..report })
    }
}

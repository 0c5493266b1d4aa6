//! `cookie_list`, `cookie_set` and `cookie_clear`. Each works on one site, which must be allowed.

use guichet_core::{
    error::{ToolError, ToolResult},
    network::{domain::Destination, site::Site},
    policy::flow::{Outbound, Payload, Sink},
    spec::{Audience, ToolPolicy},
    tool::{
        builtin::{Builtin, given},
        call::{Call, CallInspection},
        output::{Done, Reply},
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::navigation::allowed_url;
use crate::{
    cdp::storage::{self, GetCookies, NewCookie, SetCookies},
    page::Page,
    state::{browser::Browser, context::Context, conversation::ActiveContext},
};

const POLICY: ToolPolicy = ToolPolicy::ACTS.audience(Audience::NotThePublic);
/// Chromium deletes a cookie that is set to expire at this time, which is in 1970.
const EXPIRED: f64 = 1.0;

#[derive(Deserialize, JsonSchema)]
struct OnSite {
    /// An address on the site. Default: the current page.
    url: Option<String>,
}

impl OnSite {
    fn subject(&self, browser: &Browser, call: &Call) -> ToolResult<CallInspection> {
        let url = match given(&self.url) {
            Some(url) => url.to_owned(),
            None => Page::require(browser, call, None)?.tab.url(),
        };
        let site = Site::of(&allowed_url(call, &url)?);
        if site == Site::blank() {
            return Err(ToolError::invalid("Name the site, with url."));
        }
        Ok(CallInspection { site: Some(site), ..CallInspection::default() })
    }
}

/// Returns the context, and the site that the call was let through for, wherever the page has gone since.
async fn context_and_approved_site(browser: &Browser, call: &Call) -> ToolResult<(ActiveContext, Url)> {
    let url = allowed_url(call, &call.site.clone().unwrap_or_else(Site::blank).to_string())?;
    Ok((browser.context(&call.conversation).await?, url))
}

/// Returns the cookies that a request to the host would carry, at any path.
async fn cookies_of(context: &Context, url: &Url) -> ToolResult<Vec<storage::Cookie>> {
    let mut cookies = context.chromium.call(GetCookies { browser_context_id: context.id() }).await?.cookies;
    cookies.retain(|cookie| is_sent_to(&cookie.domain, url.host_str().unwrap_or_default()));
    Ok(cookies)
}

fn is_sent_to(cookie_domain: &str, host: &str) -> bool {
    if cookie_domain.starts_with('.') { format!(".{host}").ends_with(cookie_domain) } else { cookie_domain == host }
}

/// Lists a site's cookies, with their values.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CookieList {
    #[serde(flatten)]
    site: OnSite,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Cookies {
    cookies: Vec<Cookie>,
}

#[derive(Serialize, JsonSchema)]
struct Cookie {
    name: String,
    value: String,
    domain: String,
    path: String,
    /// In seconds since 1970. Null for a session cookie.
    expires: Option<i64>,
    http_only: bool,
    secure: bool,
    same_site: Option<String>,
}

impl From<storage::Cookie> for Cookie {
    fn from(cookie: storage::Cookie) -> Self {
        Self {
            name: cookie.name,
            value: cookie.value,
            domain: cookie.domain,
            path: cookie.path,
            expires: if cookie.session { None } else { cookie.expires.map(|time| time as i64) },
            http_only: cookie.http_only,
            secure: cookie.secure,
            same_site: cookie.same_site.map(|same_site| same_site.to_lowercase()),
        }
    }
}

impl Reply for Cookies {
    fn text(&self) -> String {
        Self::lines_or(self.cookies.iter().map(|cookie| json!(cookie).to_string()), "The site has no cookie.")
    }
}

impl Builtin<Browser> for CookieList {
    const NAME: &str = "cookie_list";
    const POLICY: ToolPolicy = POLICY.secret_result();
    type Reply = Cookies;

    async fn inspect(&self, browser: &Browser, call: &Call) -> ToolResult<CallInspection> {
        let warning = Some("The agent will see the cookies' values, which may be enough to sign in as you.".to_owned());
        Ok(CallInspection { warning, ..self.site.subject(browser, call)? })
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Cookies> {
        let (context, url) = context_and_approved_site(browser, call).await?;
        Ok(Cookies { cookies: cookies_of(&context, &url).await?.into_iter().map(Cookie::from).collect() })
    }
}

/// Sets a cookie for a site, and checks that it was kept.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CookieSet {
    /// The cookie's name.
    name: String,
    /// Its value.
    value: String,
    #[serde(flatten)]
    site: OnSite,
    /// Default: /.
    path: Option<String>,
    /// Whether the site's subdomains get it too.
    subdomains: Option<bool>,
    /// In seconds since 1970. Default: a session cookie.
    expires: Option<u64>,
    /// Whether to hide it from scripts.
    http_only: Option<bool>,
    /// Default: true on https.
    secure: Option<bool>,
    /// Default: as Chromium chooses.
    same_site: Option<SameSite>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum SameSite {
    Strict,
    Lax,
    None,
}

impl SameSite {
    fn protocol_name(self) -> &'static str {
        match self {
            Self::Strict => "Strict",
            Self::Lax => "Lax",
            Self::None => "None",
        }
    }
}

impl Builtin<Browser> for CookieSet {
    const NAME: &str = "cookie_set";
    const POLICY: ToolPolicy = POLICY.sensitive(&["value"]).trusted();
    type Reply = Done;

    async fn inspect(&self, browser: &Browser, call: &Call) -> ToolResult<CallInspection> {
        let subject = self.site.subject(browser, call)?;
        let only_site = if self.subdomains == Some(true) { None } else { subject.site.as_ref() };
        let sink = Sink::of(only_site.and_then(Site::destination));
        Ok(CallInspection { outbound: Outbound::Input(sink, Payload::Opaque), ..subject })
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Done> {
        let (context, url) = context_and_approved_site(browser, call).await?;
        // The cookie may be a login.
        if let Some(site) = Destination::of(&url) {
            call.conversation.note_private_site(&site);
        }
        let path = given(&self.path).unwrap_or("/");
        let shared_domain = if self.subdomains == Some(true) { url.domain() } else { None };
        let cookie = NewCookie {
            name: &self.name,
            value: &self.value,
            url: url.as_str(),
            path,
            domain: shared_domain.map(|host| format!(".{host}")),
            expires: self.expires,
            http_only: self.http_only,
            secure: self.secure,
            same_site: self.same_site.map(SameSite::protocol_name),
        };
        let was_taken =
            context.chromium.call(SetCookies { cookies: &[cookie], browser_context_id: context.id() }).await.is_ok();
        let is_the_cookie =
            |stored: &storage::Cookie| stored.name == self.name && stored.value == self.value && stored.path == path;
        if was_taken && cookies_of(&context, &url).await?.iter().any(is_the_cookie) {
            Ok(Done::new("The cookie is set."))
        } else {
            Err(ToolError::failed(
                "Chromium did not keep the cookie. It must be under 4 KB, hold no \";\", expire in the future, and be \
             secure if same_site is none.",
            ))
        }
    }
}

/// Deletes a site's cookies, or one of them.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CookieClear {
    /// Default: all.
    name: Option<String>,
    #[serde(flatten)]
    site: OnSite,
}

impl Builtin<Browser> for CookieClear {
    const NAME: &str = "cookie_clear";
    const POLICY: ToolPolicy = POLICY.trusted();
    type Reply = Done;

    async fn inspect(&self, browser: &Browser, call: &Call) -> ToolResult<CallInspection> {
        self.site.subject(browser, call)
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Done> {
        let (context, url) = context_and_approved_site(browser, call).await?;
        let mut cookies = cookies_of(&context, &url).await?;
        cookies.retain(|cookie| given(&self.name).is_none_or(|name| cookie.name == name));
        for cookie in &mut cookies {
            cookie.expires = Some(EXPIRED);
        }
        context.chromium.call(SetCookies { cookies: &cookies, browser_context_id: context.id() }).await?;
        Ok(Done::new(format!("Deleted {} {}.", cookies.len(), if cookies.len() == 1 { "cookie" } else { "cookies" })))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cookie_whose_domain_begins_with_a_dot_reaches_subdomains() {
        let hosts = ["a.example", "www.a.example", "nota.example"];
        assert_eq!(hosts.map(|host| is_sent_to(".a.example", host)), [true, true, false]);
        assert_eq!(hosts.map(|host| is_sent_to("a.example", host)), [true, false, false]);
    }
}

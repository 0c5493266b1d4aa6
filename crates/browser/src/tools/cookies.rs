//! `cookie_list`, `cookie_set` and `cookie_clear`. Each works on one site, which must be allowed.

use guichet_core::{
    error::{ToolError, ToolResult},
    network::{domain::Destination, site::Site},
    policy::flow::{Outbound, Payload, Sink},
    spec::{Audience, ToolPolicy},
    tool::{
        builtin::{Builtin, given},
        call::{Call, Subject},
        output::{Done, Reply},
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::navigation::allowed_url;
use crate::{
    page::Page,
    state::{browser::Browser, chromium::cdp::text, context::Context, conversation::Lease},
};

const POLICY: ToolPolicy = ToolPolicy::ACTS.audience(Audience::NotThePublic);

#[derive(Deserialize, JsonSchema)]
struct OnSite {
    /// An address on the site. Default: the current page.
    url: Option<String>,
}

impl OnSite {
    fn subject(&self, browser: &Browser, call: &Call) -> ToolResult<Subject> {
        let url = match given(&self.url) {
            Some(url) => url.to_owned(),
            None => Page::required(browser, call, None)?.tab.url(),
        };
        let site = Some(Site::of(&allowed_url(call, &url)?)).filter(|site| *site != Site::blank());
        Ok(Subject {
            site: Some(site.ok_or_else(|| ToolError::invalid("Name the site, with url."))?),
            ..Subject::default()
        })
    }
}

/// The site that the call was let through for, wherever the page has gone since.
async fn approved(browser: &Browser, call: &Call) -> ToolResult<(Lease, Url)> {
    let url = allowed_url(call, &call.site.clone().unwrap_or_else(Site::blank).to_string())?;
    Ok((browser.context(&call.conversation).await?, url))
}

/// Those that a request to the host would carry, at any path.
async fn cookies_of(context: &Context, url: &Url) -> ToolResult<Vec<Value>> {
    let all = context.ask("Storage.getCookies", json!({})).await?;
    let host = url.host_str().unwrap_or_default();
    let is_sent = |cookie: &&Value| match text(&cookie["domain"]) {
        shared if shared.starts_with('.') => format!(".{host}").ends_with(shared),
        own => own == host,
    };
    Ok(all["cookies"].as_array().into_iter().flatten().filter(is_sent).cloned().collect())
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

impl Reply for Cookies {
    fn text(&self) -> String {
        Self::lines_or(self.cookies.iter().map(|cookie| json!(cookie).to_string()), "The site has no cookie.")
    }
}

impl Builtin<Browser> for CookieList {
    const NAME: &str = "cookie_list";
    const POLICY: ToolPolicy = POLICY.secret_result();
    type Reply = Cookies;

    async fn inspect(&self, browser: &Browser, call: &Call) -> ToolResult<Subject> {
        let warning = Some("The agent will see the cookies' values, which may be enough to sign in as you.".to_owned());
        Ok(Subject { warning, ..self.site.subject(browser, call)? })
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Cookies> {
        let (context, url) = approved(browser, call).await?;
        let read = |cookie: Value| {
            let [name, value, domain, path] =
                ["name", "value", "domain", "path"].map(|field| text(&cookie[field]).to_owned());
            let expires = cookie["expires"].as_f64().filter(|_| cookie["session"] != true).map(|time| time as i64);
            let same_site = cookie["sameSite"].as_str().map(str::to_lowercase);
            Cookie {
                name,
                value,
                domain,
                path,
                expires,
                http_only: cookie["httpOnly"] == true,
                secure: cookie["secure"] == true,
                same_site,
            }
        };
        Ok(Cookies { cookies: cookies_of(&context, &url).await?.into_iter().map(read).collect() })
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

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all(deserialize = "lowercase"))]
enum SameSite {
    Strict,
    Lax,
    None,
}

impl Builtin<Browser> for CookieSet {
    const NAME: &str = "cookie_set";
    const POLICY: ToolPolicy = POLICY.sensitive(&["value"]).trusted();
    type Reply = Done;

    async fn inspect(&self, browser: &Browser, call: &Call) -> ToolResult<Subject> {
        let subject = self.site.subject(browser, call)?;
        let only_site = subject.site.as_ref().filter(|_| self.subdomains != Some(true));
        let sink = Sink::of(only_site.and_then(Site::destination));
        Ok(Subject { outbound: Outbound::Input(sink, Payload::Opaque), ..subject })
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Done> {
        let (context, url) = approved(browser, call).await?;
        // The cookie may be a login.
        if let Some(site) = Destination::of(&url) {
            call.conversation.note_private_site(&site);
        }
        let mut cookie = json!({
            "name": self.name,
            "value": self.value,
            "url": url,
            "path": given(&self.path).unwrap_or("/"),
            "domain": url.domain().filter(|_| self.subdomains == Some(true)).map(|host| format!(".{host}")),
            "expires": self.expires,
            "httpOnly": self.http_only,
            "secure": self.secure,
            "sameSite": self.same_site,
        });
        cookie.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let is_it = |kept: &Value| ["name", "value", "path"].iter().all(|field| kept[field] == cookie[field]);
        let was_taken = context.ask("Storage.setCookies", json!({"cookies": [cookie]})).await.is_ok();
        if was_taken && cookies_of(&context, &url).await?.iter().any(is_it) {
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

    async fn inspect(&self, browser: &Browser, call: &Call) -> ToolResult<Subject> {
        self.site.subject(browser, call)
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Done> {
        let (context, url) = approved(browser, call).await?;
        let mut cookies = cookies_of(&context, &url).await?;
        cookies.retain(|cookie| given(&self.name).is_none_or(|name| cookie["name"] == name));
        cookies.iter_mut().for_each(|cookie| cookie["expires"] = 1.into());
        context.ask("Storage.setCookies", json!({"cookies": cookies})).await?;
        Ok(Done::new(format!("Deleted {} {}.", cookies.len(), if cookies.len() == 1 { "cookie" } else { "cookies" })))
    }
}

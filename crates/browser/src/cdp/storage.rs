//! The `Storage` domain: cookies, and what a site stores.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::command::commands;

commands! {
    "Storage.clearCookies": ClearCookies;
    "Storage.clearDataForOrigin": ClearDataForOrigin<'_>;
    "Storage.getCookies": GetCookies<'_> => Cookies<Cookie>;
    "Storage.getCookies": GetOpaqueCookies => Cookies<OpaqueCookie>;
    "Storage.overrideQuotaForOrigin": OverrideQuotaForOrigin<'_>;
    "Storage.setCookies": SetCookies<'_, Cookie>;
    "Storage.setCookies": SetCookies<'_, NewCookie<'_>>;
    "Storage.setCookies": SetCookies<'_, OpaqueCookie>;
}

/// Clears the cookies of the default context, which is a profile's.
#[derive(Serialize)]
pub(crate) struct ClearCookies {}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClearDataForOrigin<'a> {
    pub(crate) origin: &'a str,
    /// The types are parted by commas.
    pub(crate) storage_types: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GetCookies<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) browser_context_id: Option<&'a str>,
}

/// Gets the cookies of the default context, which is a profile's.
#[derive(Serialize)]
pub(crate) struct GetOpaqueCookies {}

#[derive(Deserialize)]
pub(crate) struct Cookies<C> {
    pub(crate) cookies: Vec<C>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OverrideQuotaForOrigin<'a> {
    pub(crate) origin: &'a str,
    pub(crate) quota_size: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SetCookies<'a, C> {
    pub(crate) cookies: &'a [C],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) browser_context_id: Option<&'a str>,
}

/// A cookie that is only kept and given back, perhaps to another version of Chromium, so no field is required of it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct OpaqueCookie(Map<String, Value>);

impl OpaqueCookie {
    /// Chromium gives a session cookie an expiry of -1, and would take that for a date in the past.
    pub(crate) fn into_settable(mut self) -> Self {
        if self.0.get("session") == Some(&Value::Bool(true)) {
            self.0.remove("expires");
        }
        self
    }
}

/// A cookie that Chromium has.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Cookie {
    pub(crate) name: String,
    pub(crate) value: String,
    /// The domain begins with a dot if subdomains get the cookie too.
    pub(crate) domain: String,
    pub(crate) path: String,
    /// The time is in seconds since 1970. Chromium gives -1 for a session cookie, and `null` for no end at all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expires: Option<f64>,
    pub(crate) http_only: bool,
    pub(crate) secure: bool,
    pub(crate) session: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) same_site: Option<String>,
    /// The other fields, such as the partition, are kept so that the cookie can be given back as it was.
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NewCookie<'a> {
    pub(crate) name: &'a str,
    pub(crate) value: &'a str,
    pub(crate) url: &'a str,
    pub(crate) path: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) domain: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expires: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) http_only: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) secure: Option<bool>,
    /// The value is `Strict`, `Lax` or `None`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) same_site: Option<&'a str>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_is_written_back_with_the_fields_that_we_do_not_use() {
        let json = r#"{"name": "a", "value": "b", "domain": "a.example", "path": "/", "expires": 1893456000.25,
            "size": 2, "httpOnly": true, "secure": true, "session": false, "sourcePort": -1, "new": 1.50,
            "partitionKey": {"topLevelSite": "https://b.example", "hasCrossSiteAncestor": false}}"#;
        let written = serde_json::to_string(&serde_json::from_str::<Cookie>(json).unwrap()).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&written).unwrap(), serde_json::from_str::<Value>(json).unwrap());
    }
}

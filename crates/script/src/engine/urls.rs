//! Parses addresses for the `URL` and `URLSearchParams` of `engine/address.js`.

use url::{Url, form_urlencoded, quirks};

/// Gives the parts of an address as JSON, after `part` has been set to `value`. An invalid address gives `None`.
pub(super) fn parse_url(input: String, base: Option<String>, part: String, value: String) -> Option<String> {
    let base = base.map(|base| Url::parse(&base)).transpose().ok()?;
    let mut url = Url::options().base_url(base.as_ref()).parse(&input).ok()?;
    // The standard says that a setter other than that of `href` ignores a value that is not valid.
    match part.as_str() {
        "href" => url = value.parse().ok()?,
        "protocol" => quirks::set_protocol(&mut url, &value).unwrap_or_default(),
        "username" => quirks::set_username(&mut url, &value).unwrap_or_default(),
        "password" => quirks::set_password(&mut url, &value).unwrap_or_default(),
        "host" => quirks::set_host(&mut url, &value).unwrap_or_default(),
        "hostname" => quirks::set_hostname(&mut url, &value).unwrap_or_default(),
        "port" => quirks::set_port(&mut url, &value).unwrap_or_default(),
        "pathname" => quirks::set_pathname(&mut url, &value),
        "search" => quirks::set_search(&mut url, &value),
        "hash" => quirks::set_hash(&mut url, &value),
        _ => {}
    }
    let parts = serde_json::json!({
        "href": url.as_str(), "origin": quirks::origin(&url), "protocol": quirks::protocol(&url),
        "username": url.username(), "password": quirks::password(&url), "host": quirks::host(&url),
        "hostname": quirks::hostname(&url), "port": quirks::port(&url), "pathname": quirks::pathname(&url),
        "search": quirks::search(&url), "hash": quirks::hash(&url),
    });
    Some(parts.to_string())
}

pub(super) fn parse_query(query: String) -> Vec<Vec<String>> {
    form_urlencoded::parse(query.as_bytes()).map(|(name, value)| vec![name.into(), value.into()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn href(input: &str, base: Option<&str>, part: &str, value: &str) -> Option<serde_json::Value> {
        let parts = parse_url(input.to_owned(), base.map(str::to_owned), part.to_owned(), value.to_owned())?;
        Some(parts.parse::<serde_json::Value>().unwrap()["href"].take())
    }

    #[test]
    fn a_relative_address_needs_a_base() {
        assert_eq!(href("../c", Some("https://shop.example/a/b/"), "", "").unwrap(), "https://shop.example/a/c");
        assert_eq!(href("../c", None, "", ""), None);
    }

    #[test]
    fn a_setter_ignores_a_value_that_is_not_valid() {
        assert_eq!(href("https://shop.example/", None, "port", "81").unwrap(), "https://shop.example:81/");
        assert_eq!(href("https://shop.example/", None, "port", "x").unwrap(), "https://shop.example/");
    }
}

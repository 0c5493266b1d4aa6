//! Reads the addresses that agents give, and the sites that rules name.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use url::Url;

use super::domain::{BadPattern, Destination, DomainPattern, Host};

/// The scheme, host and port of a page, or `about:blank`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site(String);

impl Site {
    pub fn of(url: &Url) -> Self {
        match url.origin() {
            origin @ url::Origin::Tuple(..) => Self(origin.ascii_serialization()),
            url::Origin::Opaque(_) => Self::blank(),
        }
    }

    pub fn blank() -> Self {
        Self("about:blank".to_owned())
    }

    pub fn destination(&self) -> Option<Destination> {
        Destination::of(&self.0.parse().ok()?)
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Reads `example.com/a` and `localhost:3000` as an address bar does.
pub fn read_url(given: &str) -> Option<Url> {
    let authority = given.trim().split(['/', '?', '#']).next()?;
    let host =
        authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(authority, |(host, _)| host);
    match Host::parse(host) {
        Some(Host::Name(name)) if name.contains('.') && !name.ends_with(".localhost") => {
            format!("https://{}", given.trim())
        }
        Some(Host::Name(name)) if host == authority && !name.ends_with("localhost") => return None,
        Some(_) if !["javascript", "data", "about", "tel"].contains(&host) => format!("http://{}", given.trim()),
        _ => given.to_owned(),
    }
    .parse()
    .ok()
}

/// A domain pattern. With a scheme, as in `https://shop.example`, it covers that scheme and one port only.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct SitePattern {
    scheme: Option<String>,
    domain: DomainPattern,
}

impl SitePattern {
    pub fn covers(&self, site: &Site) -> bool {
        let Ok(url) = Url::parse(&site.to_string()) else { return false };
        let is_of_the_domain = Destination::of(&url).is_some_and(|destination| self.domain.covers(&destination));
        let Some(scheme) = &self.scheme else { return is_of_the_domain };
        is_of_the_domain && url.scheme() == scheme && (self.domain.names_one_port() || url.port().is_none())
    }
}

impl FromStr for SitePattern {
    type Err = BadPattern;

    fn from_str(given: &str) -> Result<Self, BadPattern> {
        let scheme = given.trim().split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        // A scheme stands for one port, so "any port" is read as any scheme too.
        let is_for_any_port = given.trim().trim_end_matches('/').ends_with(":*");
        Ok(Self { scheme: if is_for_any_port { None } else { scheme }, domain: given.parse()? })
    }
}

impl TryFrom<String> for SitePattern {
    type Error = BadPattern;

    fn try_from(text: String) -> Result<Self, BadPattern> {
        text.parse()
    }
}

impl fmt::Display for SitePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scheme.iter().try_for_each(|scheme| write!(f, "{scheme}://"))?;
        self.domain.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn site(address: &str) -> Site {
        Site::of(&address.parse().unwrap())
    }

    #[test]
    fn an_address_without_a_scheme_is_read_as_a_person_means_it() {
        let cases = [
            ("example.com/a?b=c:1", Some("https://example.com/a?b=c:1")),
            (" example.com:8443 ", Some("https://example.com:8443/")),
            ("localhost:3000/a", Some("http://localhost:3000/a")),
            ("localhost", Some("http://localhost/")),
            ("127.0.0.1:8080", Some("http://127.0.0.1:8080/")),
            ("HTTP://Example.com", Some("http://example.com/")),
            ("about:blank", Some("about:blank")),
            ("javascript:1", Some("javascript:1")),
            ("file:///etc/passwd", Some("file:///etc/passwd")),
            ("/cart", None),
            ("cart", None),
            ("", None),
        ];
        for (given, read) in cases {
            assert_eq!(read_url(given).as_ref().map(Url::as_str), read, "{given}");
        }
    }

    #[test]
    fn a_scheme_narrows_a_site_pattern_to_one_origin() {
        let cases = [
            ("shop.example", "http://shop.example:8080", true),
            ("shop.example", "https://www.shop.example", false),
            ("*.shop.example", "https://www.shop.example", true),
            ("https://shop.example", "https://SHOP.example:443", true),
            ("https://shop.example", "http://shop.example", false),
            ("https://shop.example", "https://shop.example:8443", false),
            ("http://localhost:3000", "http://localhost:3000", true),
            ("http://localhost:3000", "http://localhost:3001", false),
            ("shop.example", "about:blank", false),
        ];
        for (pattern, address, is_covered) in cases {
            assert_eq!(
                pattern.parse::<SitePattern>().unwrap().covers(&site(address)),
                is_covered,
                "{pattern} {address}"
            );
        }
    }

    const ORIGINS: &str = r"https?://(a\.example|b\.a\.example|localhost|127\.0\.0\.1)(:80|:443|:3000)?";

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_site_written_as_a_pattern_covers_itself_and_no_other(one in ORIGINS, other in ORIGINS) {
            let pattern: SitePattern = site(&one).to_string().parse().unwrap();
            prop_assert!(pattern.covers(&site(&one)));
            prop_assert_eq!(pattern.covers(&site(&other)), site(&one) == site(&other));
        }
    }
}

//! Reads the addresses that agents give, and the sites that rules name.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use url::Url;

use super::domain::{BadPattern, Destination, DomainPattern, Host};

/// With a number after it, as in `tel:112`, each of these looks like a host with a port.
const SCHEMES_WITHOUT_SLASHES: [&str; 4] = ["javascript", "data", "about", "tel"];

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
    let trimmed = given.trim();
    let authority = trimmed.split(['/', '?', '#']).next()?;
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => authority,
    };
    let has_port = host != authority;
    let with_scheme = match Host::parse(host) {
        Some(Host::Name(name)) if name.contains('.') && !name.ends_with(".localhost") => format!("https://{trimmed}"),
        // A lone word, such as `cart`, is more likely a relative path than a host.
        Some(Host::Name(name)) if !has_port && !name.ends_with("localhost") => return None,
        Some(_) if !SCHEMES_WITHOUT_SLASHES.contains(&host) => format!("http://{trimmed}"),
        _ => given.to_owned(),
    };
    with_scheme.parse().ok()
}

/// A domain pattern that may have a scheme, as in `https://shop.example`. It then covers one scheme and one port.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct SitePattern {
    scheme: Option<String>,
    domain: DomainPattern,
}

impl SitePattern {
    pub fn covers(&self, site: &Site) -> bool {
        let Ok(url) = Url::parse(&site.to_string()) else { return false };
        let covers_domain = Destination::of(&url).is_some_and(|destination| self.domain.covers(&destination));
        let Some(scheme) = &self.scheme else { return covers_domain };
        let covers_port = self.domain.names_one_port() || url.port().is_none();
        covers_domain && url.scheme() == scheme && covers_port
    }
}

impl FromStr for SitePattern {
    type Err = BadPattern;

    fn from_str(given: &str) -> Result<Self, BadPattern> {
        // A scheme stands for one port, so "any port" is read as any scheme too.
        let is_for_any_port = given.trim().trim_end_matches('/').ends_with(":*");
        let scheme = match given.trim().split_once("://") {
            Some((scheme, _)) if !is_for_any_port => Some(scheme.to_ascii_lowercase()),
            _ => None,
        };
        Ok(Self { scheme, domain: given.parse()? })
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
        if let Some(scheme) = &self.scheme {
            write!(f, "{scheme}://")?;
        }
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
        fn a_site_written_as_a_pattern_covers_itself_and_no_other(origin in ORIGINS, other in ORIGINS) {
            let pattern: SitePattern = site(&origin).to_string().parse().unwrap();
            prop_assert!(pattern.covers(&site(&origin)));
            prop_assert_eq!(pattern.covers(&site(&other)), site(&origin) == site(&other));
        }
    }
}

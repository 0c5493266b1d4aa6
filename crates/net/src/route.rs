//! Reads where a request to one of Guichet's proxies wants to go.

use guichet_core::network::domain::Destination;
use hyper::{Method, Uri};

#[derive(Debug, PartialEq)]
pub(crate) enum Route {
    Tunnel(Destination),
    Forward(Destination),
}

impl Route {
    /// Gives `None` for a request that no browser sends to a proxy.
    pub(crate) fn of(method: &Method, uri: &Uri) -> Option<Self> {
        let origin = format!("http://{}", uri.authority()?).parse().ok()?;
        let destination = Destination::of(&origin)?;
        match uri.scheme_str() {
            None if method == Method::CONNECT => Some(Self::Tunnel(destination)),
            Some("http") if method != Method::CONNECT => Some(Self::Forward(destination)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(method: Method, target: &str) -> Option<Route> {
        Route::of(&method, &target.parse().unwrap())
    }

    fn destination(url: &str) -> Destination {
        Destination::of(&url.parse().unwrap()).unwrap()
    }

    #[test]
    fn connect_opens_a_tunnel() {
        assert_eq!(route(Method::CONNECT, "a.example:443"), Some(Route::Tunnel(destination("https://a.example"))));
    }

    #[test]
    fn a_whole_http_address_is_forwarded() {
        assert_eq!(route(Method::GET, "http://a.example/b"), Some(Route::Forward(destination("http://a.example"))));
    }

    #[test]
    fn any_other_target_has_no_route() {
        assert_eq!(route(Method::GET, "/b"), None);
        assert_eq!(route(Method::GET, "https://a.example/b"), None);
        assert_eq!(route(Method::CONNECT, "http://a.example/"), None);
    }
}

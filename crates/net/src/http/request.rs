//! Describes a request in a form that can be changed and sent again, as a redirect needs.

use guichet_core::{network::domain::Destination, policy::network::Blocked};
use http_body_util::Full;
use hyper::{
    HeaderMap, Method, Request, Uri,
    body::Bytes,
    header::{HOST, HeaderValue, USER_AGENT},
};
use url::{Position, Url};

use super::error::{NotSent, SendError};

const DEFAULT_USER_AGENT: HeaderValue = HeaderValue::from_static(concat!("Guichet/", env!("CARGO_PKG_VERSION")));

#[derive(Clone)]
pub struct OutboundRequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl OutboundRequest {
    /// Makes a request that has no headers and no body.
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: HeaderMap::new(), body: Bytes::new() }
    }

    /// Leaves out the address's user name, password and fragment.
    pub(super) fn to_hyper(&self) -> Result<Request<Full<Bytes>>, SendError> {
        let host = &self.url[Position::BeforeHost..Position::AfterPort];
        let path = &self.url[Position::BeforePath..Position::AfterQuery];
        let invalid = |error: hyper::http::Error| NotSent::InvalidAddress(error.to_string());
        let uri = Uri::builder().scheme(self.url.scheme()).authority(host).path_and_query(path).build();
        let mut request = Request::builder()
            .method(&self.method)
            .uri(uri.map_err(invalid)?)
            .header(HOST, host)
            .header(USER_AGENT, DEFAULT_USER_AGENT)
            .body(Full::new(self.body.clone()))
            .map_err(invalid)?;
        request.headers_mut().extend(self.headers.clone());
        Ok(request)
    }
}

pub(super) fn destination_of(url: &Url) -> Result<Destination, Blocked> {
    match url.scheme() {
        "http" | "https" => Destination::of(url).ok_or(Blocked::NoHost),
        _ => Err(Blocked::NoHost),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get(url: &str) -> Result<Request<Full<Bytes>>, SendError> {
        OutboundRequest::new(Method::GET, url.parse().unwrap()).to_hyper()
    }

    #[test]
    fn a_password_and_a_fragment_are_not_sent() {
        let request = get("https://user:password@a.example:8443//b?c#d").unwrap();
        assert_eq!(request.uri(), "https://a.example:8443//b?c");
        assert_eq!(request.headers()[HOST], "a.example:8443");
    }

    #[test]
    fn an_address_of_another_scheme_is_blocked() {
        assert_eq!(destination_of(&"ftp://a.example/b".parse().unwrap()), Err(Blocked::NoHost));
    }
}

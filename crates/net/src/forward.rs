//! Readies a plain HTTP request that has come to one of Guichet's proxies to go on.

use hyper::{
    Request,
    header::{HOST, PROXY_AUTHORIZATION},
};

use crate::outbound_proxy::OutboundProxy;

/// Turns a request to our proxy into one to the site, or to the network's proxy. Gives `None` if it is malformed.
pub(crate) fn readdress<Body>(request: &mut Request<Body>, next_proxy: Option<&OutboundProxy>) -> Option<()> {
    let host = request.uri().authority()?.as_str().parse().ok()?;
    if next_proxy.is_none() {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() = path.parse().ok()?;
    }
    let headers = request.headers_mut();
    // The address is what was checked, and one server may hold the sites of many hosts.
    headers.insert(HOST, host);
    headers.remove("proxy-connection");
    headers.remove(PROXY_AUTHORIZATION);
    if let Some(authorization) = next_proxy.and_then(|proxy| proxy.authorization.clone()) {
        headers.insert(PROXY_AUTHORIZATION, authorization);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_gets_nothing_that_was_meant_for_the_proxy() {
        let request = Request::get("http://a.example:8080/b?c").header(PROXY_AUTHORIZATION, "Basic YTpi");
        let mut request = request.header(HOST, "b.example").body(()).unwrap();
        readdress(&mut request, None).unwrap();
        assert_eq!(request.uri(), "/b?c");
        assert_eq!(*request.headers(), hyper::HeaderMap::from_iter([(HOST, "a.example:8080".parse().unwrap())]));
    }
}

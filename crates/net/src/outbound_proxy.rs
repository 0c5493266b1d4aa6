//! Finds the proxy through which the operator's network is left, and opens tunnels through it.

use std::{future::ready, io};

use guichet_core::network::domain::{Destination, Host};
use hyper::{Uri, header::HeaderValue, http::uri::Scheme};
use hyper_util::{
    client::{legacy::connect::proxy::Tunnel, proxy::matcher::Matcher},
    rt::TokioIo,
};
use tokio::net::TcpStream;
use tower::{Service, service_fn};

/// Says what a connection will carry, which decides how a proxy is asked for it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Traffic {
    /// Many proxies open no tunnel for plain HTTP, and want each request with its whole address.
    PlainHttp,
    Tunnel,
}

/// Holds what `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` say.
pub(crate) struct ProxySettings(Matcher);

#[derive(Clone)]
pub(crate) struct OutboundProxy {
    pub(crate) address: Destination,
    pub(crate) authorization: Option<HeaderValue>,
}

impl ProxySettings {
    pub(crate) fn from_environment() -> Self {
        Self(Matcher::from_env())
    }

    /// This machine is never reached through a proxy. The error says why the operator's proxy cannot be used.
    pub(crate) fn proxy_for(
        &self,
        destination: &Destination,
        traffic: Traffic,
    ) -> Result<Option<OutboundProxy>, String> {
        let is_loopback = match &destination.host {
            Host::Address(address) => address.is_loopback() || address.is_unspecified(),
            Host::Name(name) => name == "localhost" || name.ends_with(".localhost"),
        };
        if is_loopback {
            return Ok(None);
        }
        let Some(proxy) = self.0.intercept(&uri_of(destination, traffic)?) else { return Ok(None) };
        let address = proxy.uri().to_string().parse().ok().and_then(|url| Destination::of(&url));
        match address {
            Some(address) if proxy.uri().scheme() == Some(&Scheme::HTTP) => {
                Ok(Some(OutboundProxy { address, authorization: proxy.basic_auth().cloned() }))
            }
            _ => Err("only a proxy whose address begins with http:// can be used".to_owned()),
        }
    }
}

impl OutboundProxy {
    /// Asks the proxy, at the other end of `stream`, to connect that to `destination`.
    pub(crate) async fn open_tunnel(&self, stream: TcpStream, destination: &Destination) -> Result<TcpStream, String> {
        let mut stream = Some(TokioIo::new(stream));
        let connected =
            service_fn(move |_: Uri| ready(stream.take().ok_or(io::Error::from(io::ErrorKind::NotConnected))));
        let mut tunnel = Tunnel::new(uri_of(&self.address, Traffic::PlainHttp)?, connected);
        if let Some(authorization) = &self.authorization {
            tunnel = tunnel.with_auth(authorization.clone());
        }
        let opening = tunnel.call(uri_of(destination, Traffic::Tunnel)?);
        opening
            .await
            .map(TokioIo::into_inner)
            .map_err(|error| format!("{error}. The operator should check its password and its rules"))
    }
}

fn uri_of(Destination { host, port }: &Destination, traffic: Traffic) -> Result<Uri, String> {
    let scheme = if traffic == Traffic::PlainHttp { "http" } else { "https" };
    Uri::try_from(format!("{scheme}://{host}:{port}")).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy_of(matcher: Matcher, url: &str, traffic: Traffic) -> Result<Option<String>, String> {
        let destination = Destination::of(&url.parse().unwrap()).unwrap();
        Ok(ProxySettings(matcher).proxy_for(&destination, traffic)?.map(|proxy| proxy.address.to_string()))
    }

    #[test]
    fn the_traffic_chooses_the_proxy_and_this_machine_needs_none() {
        let cases = [
            ("http://a.example", Traffic::PlainHttp, Some("plain.example:1")),
            ("http://a.example", Traffic::Tunnel, Some("secure.example:2")),
            ("https://wiki.corp.example", Traffic::Tunnel, None),
            ("https://10.1.2.3", Traffic::Tunnel, None),
            ("http://127.0.0.2:3000", Traffic::PlainHttp, None),
            ("http://app.localhost", Traffic::PlainHttp, None),
        ];
        for (url, traffic, expected) in cases {
            let matcher = Matcher::builder().http("plain.example:1").https("http://secure.example:2");
            let found = proxy_of(matcher.no(".corp.example, 10.0.0.0/8").build(), url, traffic);
            assert_eq!(found, Ok(expected.map(str::to_owned)), "{url}");
        }
    }

    #[test]
    fn a_proxy_of_another_kind_is_not_passed_by() {
        let found =
            proxy_of(Matcher::builder().all("socks5://a.example:1").build(), "https://b.example", Traffic::Tunnel);
        assert_eq!(found.unwrap_err(), "only a proxy whose address begins with http:// can be used");
    }
}

//! Where a request to the browser's proxy wants to go.

use guichet_core::network::domain::Destination;
use hyper::{Method, Uri};

#[derive(Debug, PartialEq)]
pub(crate) enum Route {
    Tunnel(Destination),
    Forward(Destination),
}

impl Route {
    pub(crate) fn of(method: &Method, uri: &Uri) -> Option<Self> {
        let destination = Destination::of(&format!("http://{}", uri.authority()?).parse().ok()?)?;
        match (uri.scheme_str(), method == Method::CONNECT) {
            (None, true) => Some(Self::Tunnel(destination)),
            (Some("http"), false) => Some(Self::Forward(destination)),
            _ => None,
        }
    }
}

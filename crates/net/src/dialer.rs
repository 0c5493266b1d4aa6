//! Resolves a name, checks each address, and connects to one that passed.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use guichet_core::{
    network::{
        address::is_public,
        domain::{Destination, Host},
    },
    policy::network::{Blocked, NetworkPolicy, Purpose},
};
use guichet_os::open_files;
use parking_lot::Mutex;
use tokio::{
    net::{TcpSocket, TcpStream},
    time::{sleep, timeout},
};

use crate::outbound_proxy::{OutboundProxy, ProxySettings, Traffic};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Gives each address a head start over the next, as in RFC 8305.
const CONNECTION_ATTEMPT_DELAY: Duration = Duration::from_millis(250);
/// A network that has only a proxy may never answer a look-up.
const PROXIED_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// The default dialer uses no proxy.
#[derive(Clone, Default)]
pub struct Dialer {
    /// Counts how many of Guichet's listeners use each port.
    own_ports: Arc<Mutex<HashMap<u16, usize>>>,
    proxies: Option<Arc<ProxySettings>>,
}

/// Keeps one of Guichet's own ports out of reach until it is dropped.
pub struct PortReservation {
    dialer: Dialer,
    port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DialError {
    #[error(transparent)]
    Blocked(#[from] Blocked),
    #[error(
        "{0} could not be found: the name has no address. If this network is left only through a proxy, the operator must set HTTPS_PROXY and HTTP_PROXY for Guichet."
    )]
    NotFound(Destination),
    #[error("{0} could not be reached: {1}.")]
    Unreachable(Destination, io::ErrorKind),
    #[error(
        "{0} was not tried: Guichet has too many connections and files open. Try again when other calls have ended."
    )]
    TooManyOpenFiles(Destination),
    #[error("{0} could not be reached through the network's proxy: {1}.")]
    Proxy(Destination, String),
}

/// A connection, with the address that the policy allowed for it.
pub(crate) struct CheckedStream {
    pub(crate) stream: TcpStream,
    pub(crate) address: CheckedAddress,
    /// The stream ends at this proxy, which is to be sent each request with its whole address.
    pub(crate) forwarding_proxy: Option<OutboundProxy>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CheckedAddress {
    Known(IpAddr),
    /// Only the network's proxy can look the name up.
    Unknown,
}

impl CheckedAddress {
    pub(crate) fn check(
        self,
        policy: &NetworkPolicy,
        destination: &Destination,
        purpose: Purpose,
    ) -> Result<(), Blocked> {
        match self {
            Self::Known(address) => policy.check_address(destination, address, purpose),
            Self::Unknown => policy.check_unresolved(destination, purpose),
        }
    }

    pub(crate) fn is_public(self, destination: &Destination) -> bool {
        match self {
            Self::Known(address) => is_public(address),
            Self::Unknown => destination.host.is_internet_name(),
        }
    }
}

impl Dialer {
    /// Makes a dialer that uses the proxies that the environment names.
    pub fn from_environment() -> Self {
        Self { proxies: Some(Arc::new(ProxySettings::from_environment())), ..Self::default() }
    }

    pub fn reserve_port(&self, port: u16) -> PortReservation {
        *self.own_ports.lock().entry(port).or_default() += 1;
        PortReservation { dialer: self.clone(), port }
    }

    pub(crate) async fn connect(
        &self,
        policy: &NetworkPolicy,
        destination: &Destination,
        purpose: Purpose,
        traffic: Traffic,
    ) -> Result<CheckedStream, DialError> {
        match timeout(CONNECT_TIMEOUT, self.connect_without_timeout(policy, destination, purpose, traffic)).await {
            Ok(outcome) => outcome,
            Err(_) => Err(DialError::Unreachable(destination.clone(), io::ErrorKind::TimedOut)),
        }
    }

    pub(crate) async fn connect_without_timeout(
        &self,
        policy: &NetworkPolicy,
        destination: &Destination,
        purpose: Purpose,
        traffic: Traffic,
    ) -> Result<CheckedStream, DialError> {
        policy.check_name(destination, purpose)?;
        if let Some(proxy) = self.proxy_for(destination, traffic)? {
            return Box::pin(connect_through(proxy, policy, destination, purpose, traffic)).await;
        }
        let addresses = resolve(destination).await;
        let allowed = self.allowed_addresses(policy, destination, purpose, addresses)?;
        let (stream, address) = connect_to_any(allowed, destination.port).await.map_err(|error| {
            if open_files::is_exhausted(&error) {
                DialError::TooManyOpenFiles(destination.clone())
            } else {
                DialError::Unreachable(destination.clone(), error.kind())
            }
        })?;
        // A machine that reaches itself at one of its outward addresses does so from that same address.
        let is_this_machine = stream.local_addr().map_or(true, |local| local.ip() == address);
        if is_this_machine && self.is_own_port(destination.port) {
            return Err(Blocked::OwnPort(destination.clone()).into());
        }
        Ok(CheckedStream { stream, address: CheckedAddress::Known(address), forwarding_proxy: None })
    }

    pub(crate) fn proxy_for(
        &self,
        destination: &Destination,
        traffic: Traffic,
    ) -> Result<Option<OutboundProxy>, DialError> {
        let Some(proxies) = &self.proxies else { return Ok(None) };
        proxies.proxy_for(destination, traffic).map_err(|cause| DialError::Proxy(destination.clone(), cause))
    }

    /// Keeps the addresses that may be dialled. If there is none, the error says why the first may not.
    fn allowed_addresses(
        &self,
        policy: &NetworkPolicy,
        destination: &Destination,
        purpose: Purpose,
        addresses: Vec<IpAddr>,
    ) -> Result<Vec<IpAddr>, DialError> {
        let mut allowed = Vec::new();
        let mut first_refusal = None;
        for address in addresses.into_iter().map(|address| address.to_canonical()) {
            let is_local = address.is_loopback() || address.is_unspecified();
            let verdict = if is_local && self.is_own_port(destination.port) {
                Err(Blocked::OwnPort(destination.clone()))
            } else {
                policy.check_address(destination, address, purpose)
            };
            match verdict {
                Ok(()) => allowed.push(address),
                Err(blocked) => first_refusal = first_refusal.or(Some(blocked)),
            }
        }
        if allowed.is_empty() {
            return Err(first_refusal.map_or_else(|| DialError::NotFound(destination.clone()), DialError::Blocked));
        }
        Ok(allowed)
    }

    fn is_own_port(&self, port: u16) -> bool {
        self.own_ports.lock().contains_key(&port)
    }
}

impl Drop for PortReservation {
    fn drop(&mut self) {
        let mut own_ports = self.dialer.own_ports.lock();
        if let Some(listeners) = own_ports.get_mut(&self.port) {
            *listeners -= 1;
            if *listeners == 0 {
                own_ports.remove(&self.port);
            }
        }
    }
}

/// The proxy looks the name up again and chooses an address itself, so every address that is found here must pass.
async fn connect_through(
    proxy: OutboundProxy,
    policy: &NetworkPolicy,
    destination: &Destination,
    purpose: Purpose,
    traffic: Traffic,
) -> Result<CheckedStream, DialError> {
    let addresses = timeout(PROXIED_LOOKUP_TIMEOUT, resolve(destination)).await.unwrap_or_default();
    for address in &addresses {
        policy.check_address(destination, *address, purpose)?;
    }
    let address = addresses.first().map_or(CheckedAddress::Unknown, |address| CheckedAddress::Known(*address));
    address.check(policy, destination, purpose)?;

    let failed = |cause| DialError::Proxy(destination.clone(), cause);
    let connected = connect_to_any(resolve(&proxy.address).await, proxy.address.port).await;
    let (stream, _) = connected.map_err(|error| failed(format!("the proxy does not answer ({})", error.kind())))?;
    if traffic == Traffic::PlainHttp {
        return Ok(CheckedStream { stream, address, forwarding_proxy: Some(proxy) });
    }
    let stream = proxy.open_tunnel(stream, destination).await.map_err(failed)?;
    Ok(CheckedStream { stream, address, forwarding_proxy: None })
}

#[expect(clippy::disallowed_methods, reason = "this is the dialer")]
async fn resolve(destination: &Destination) -> Vec<IpAddr> {
    match &destination.host {
        Host::Address(address) => vec![*address],
        // RFC 6761 keeps these names for loopback, and a browser treats them as such.
        Host::Name(name) if name == "localhost" || name.ends_with(".localhost") => {
            vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
        }
        Host::Name(name) => match tokio::net::lookup_host((name.as_str(), destination.port)).await {
            Ok(addresses) => addresses.map(|address| address.ip()).collect(),
            Err(error) => {
                tracing::debug!(%error, "A name could not be looked up.");
                Vec::new()
            }
        },
    }
}

/// Returns the first connection to succeed, or else the first error.
async fn connect_to_any(addresses: Vec<IpAddr>, port: u16) -> io::Result<(TcpStream, IpAddr)> {
    let mut untried = addresses.into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut first_error = None;
    loop {
        if let Some(address) = untried.next() {
            attempts.push(connect_to(address, port));
        }
        tokio::select! {
            attempt = attempts.next() => match attempt {
                Some(Ok(connected)) => return Ok(connected),
                Some(Err(error)) => first_error = first_error.or(Some(error)),
                None => return Err(first_error.unwrap_or_else(|| io::ErrorKind::NotFound.into())),
            },
            () = sleep(CONNECTION_ATTEMPT_DELAY), if untried.len() > 0 => {}
        }
    }
}

#[expect(clippy::disallowed_methods, reason = "this is the dialer")]
async fn connect_to(address: IpAddr, port: u16) -> io::Result<(TcpStream, IpAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    open_files::check_outside_reserve(&socket)?;
    let stream = socket.connect(SocketAddr::new(address, port)).await?;
    stream.set_nodelay(true)?;
    Ok((stream, address))
}

#[cfg(test)]
mod tests {
    use guichet_core::settings::project::Project;

    use super::*;

    fn allowed(dialer: &Dialer, listed: &[&str], url: &str, addresses: &[&str]) -> Result<Vec<String>, DialError> {
        let project = Project {
            global_domains: listed.iter().map(|pattern| pattern.parse().unwrap()).collect(),
            ..Project::named("test".parse().unwrap())
        };
        let policy = NetworkPolicy::of(Arc::new(project));
        let destination = Destination::of(&url.parse().unwrap()).unwrap();
        let addresses = addresses.iter().map(|address| address.parse().unwrap()).collect();
        let allowed = dialer.allowed_addresses(&policy, &destination, Purpose::Document, addresses)?;
        Ok(allowed.iter().map(IpAddr::to_string).collect())
    }

    #[test]
    fn a_name_with_public_and_private_addresses_is_dialled_at_the_public_ones() {
        let answer = ["169.254.169.254", "93.184.215.14", "::ffff:10.0.0.1"];
        let dialled = allowed(&Dialer::default(), &["example.com"], "https://example.com", &answer);
        assert_eq!(dialled.unwrap(), ["93.184.215.14"]);
        let inward = allowed(&Dialer::default(), &["example.com"], "https://example.com", &answer[..1]);
        assert!(matches!(inward, Err(DialError::Blocked(Blocked::LeadsInward(_)))));
    }

    #[test]
    fn an_own_port_is_out_of_reach_while_it_is_reserved() {
        let dialer = Dialer::default();
        let dial = || allowed(&dialer, &["localhost:*"], "http://localhost:9315", &["127.0.0.1", "::1"]);
        let reserved = [dialer.reserve_port(9315), dialer.reserve_port(9315)];
        for reservation in reserved {
            assert!(matches!(dial(), Err(DialError::Blocked(Blocked::OwnPort(_)))));
            drop(reservation);
        }
        assert_eq!(dial().unwrap(), ["127.0.0.1", "::1"]);
    }
}

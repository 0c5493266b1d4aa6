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
    network::domain::{Destination, Host},
    policy::network::{Blocked, NetworkPolicy, Purpose},
};
use guichet_os::open_files;
use parking_lot::Mutex;
use tokio::{
    net::{TcpSocket, TcpStream},
    time::{sleep, timeout},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The head start that each address gets over the next, as in RFC 8305.
const HEAD_START: Duration = Duration::from_millis(250);

#[derive(Clone, Default)]
pub struct Dialer {
    /// How many of Guichet's listeners use each port.
    own_ports: Arc<Mutex<HashMap<u16, usize>>>,
}

/// Keeps one of Guichet's own ports out of reach until it is dropped.
pub struct OwnPort {
    dialer: Dialer,
    port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DialError {
    #[error(transparent)]
    Blocked(#[from] Blocked),
    #[error("{0} could not be found: the name has no address.")]
    NotFound(Destination),
    #[error("{0} could not be reached: {1}.")]
    Unreachable(Destination, io::ErrorKind),
    #[error(
        "{0} was not tried: Guichet has too many connections and files open. Try again when other calls have ended."
    )]
    TooManyOpenFiles(Destination),
}

pub struct Link {
    pub stream: TcpStream,
    /// The address that was checked.
    pub address: IpAddr,
}

impl Dialer {
    pub fn reserve(&self, port: u16) -> OwnPort {
        *self.own_ports.lock().entry(port).or_default() += 1;
        OwnPort { dialer: self.clone(), port }
    }

    pub async fn connect(
        &self,
        policy: &NetworkPolicy,
        destination: &Destination,
        purpose: Purpose,
    ) -> Result<Link, DialError> {
        self.connect_within(policy, destination, purpose, CONNECT_TIMEOUT).await
    }

    pub(crate) async fn connect_within(
        &self,
        policy: &NetworkPolicy,
        destination: &Destination,
        purpose: Purpose,
        time_limit: Duration,
    ) -> Result<Link, DialError> {
        policy.check_name(destination, purpose)?;
        let dial = async {
            let addresses = resolve(destination).await;
            let allowed = self.sift(policy, destination, purpose, addresses)?;
            let link = race(allowed, destination.port).await;
            let link = link.map_err(|error| {
                if open_files::is_exhausted(&error) {
                    DialError::TooManyOpenFiles(destination.clone())
                } else {
                    DialError::Unreachable(destination.clone(), error.kind())
                }
            })?;
            // A machine that reaches itself at one of its outward addresses does so from that same address.
            let is_this_machine = link.stream.local_addr().map_or(true, |local| local.ip() == link.address);
            if is_this_machine && self.is_own(destination.port) {
                return Err(Blocked::OwnPort(destination.clone()).into());
            }
            Ok(link)
        };
        let late = DialError::Unreachable(destination.clone(), io::ErrorKind::TimedOut);
        timeout(time_limit, dial).await.unwrap_or(Err(late))
    }

    /// The addresses that may be dialled, or why the first may not.
    fn sift(
        &self,
        policy: &NetworkPolicy,
        destination: &Destination,
        purpose: Purpose,
        addresses: Vec<IpAddr>,
    ) -> Result<Vec<IpAddr>, DialError> {
        let mut allowed = Vec::new();
        let mut refusal = None;
        for address in addresses.into_iter().map(|address| address.to_canonical()) {
            let verdict = if (address.is_loopback() || address.is_unspecified()) && self.is_own(destination.port) {
                Err(Blocked::OwnPort(destination.clone()))
            } else {
                policy.check_address(destination, address, purpose)
            };
            match verdict {
                Ok(()) => allowed.push(address),
                Err(blocked) => refusal = refusal.or(Some(blocked)),
            }
        }
        if allowed.is_empty() {
            Err(refusal.map_or_else(|| DialError::NotFound(destination.clone()), DialError::Blocked))
        } else {
            Ok(allowed)
        }
    }

    fn is_own(&self, port: u16) -> bool {
        self.own_ports.lock().contains_key(&port)
    }
}

impl Drop for OwnPort {
    fn drop(&mut self) {
        self.dialer.own_ports.lock().retain(|port, users| {
            *users -= usize::from(*port == self.port);
            *users > 0
        });
    }
}

#[expect(clippy::disallowed_methods, reason = "this is the dialer")]
async fn resolve(destination: &Destination) -> Vec<IpAddr> {
    match &destination.host {
        Host::Address(address) => vec![*address],
        // RFC 6761 keeps these names for loopback, and a browser treats them as such.
        Host::Name(name) if name == "localhost" || name.ends_with(".localhost") => {
            vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
        }
        Host::Name(name) => {
            let found = tokio::net::lookup_host((name.as_str(), destination.port)).await;
            found.into_iter().flatten().map(|found| found.ip()).collect()
        }
    }
}

/// The first connection to succeed, else the error of the preferred address.
#[expect(clippy::disallowed_methods, reason = "this is the dialer")]
async fn race(addresses: Vec<IpAddr>, port: u16) -> io::Result<Link> {
    let mut waiting = addresses.into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut first_error = None;
    loop {
        attempts.extend(waiting.next().map(|address| async move {
            let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
            open_files::check_outside_reserve(&socket)?;
            let stream = socket.connect(SocketAddr::new(address, port)).await?;
            stream.set_nodelay(true)?;
            io::Result::Ok(Link { stream, address })
        }));
        tokio::select! {
            attempt = attempts.next() => match attempt {
                Some(Ok(link)) => return Ok(link),
                Some(Err(error)) => first_error = first_error.or(Some(error)),
                None => return Err(first_error.unwrap_or_else(|| io::ErrorKind::NotFound.into())),
            },
            () = sleep(HEAD_START), if waiting.len() > 0 => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use guichet_core::settings::project::Project;

    use super::*;

    fn sift(dialer: &Dialer, listed: &[&str], url: &str, addresses: &[&str]) -> Result<Vec<String>, DialError> {
        let project = Project {
            global_domains: listed.iter().map(|pattern| pattern.parse().unwrap()).collect(),
            ..Project::named("test".parse().unwrap())
        };
        let policy = NetworkPolicy::of(Arc::new(project));
        let destination = Destination::of(&url.parse().unwrap()).unwrap();
        let addresses = addresses.iter().map(|address| address.parse().unwrap()).collect();
        let allowed = dialer.sift(&policy, &destination, Purpose::Document, addresses)?;
        Ok(allowed.iter().map(IpAddr::to_string).collect())
    }

    #[test]
    fn a_name_with_public_and_private_addresses_is_dialled_at_the_public_ones() {
        let answer = ["169.254.169.254", "93.184.215.14", "::ffff:10.0.0.1"];
        let dialled = sift(&Dialer::default(), &["example.com"], "https://example.com", &answer);
        assert_eq!(dialled.unwrap(), ["93.184.215.14"]);
        let inward = sift(&Dialer::default(), &["example.com"], "https://example.com", &answer[..1]);
        assert!(matches!(inward, Err(DialError::Blocked(Blocked::LeadsInward(_)))));
    }

    #[test]
    fn an_own_port_is_out_of_reach_while_it_is_reserved() {
        let dialer = Dialer::default();
        let dial = || sift(&dialer, &["localhost:*"], "http://localhost:9315", &["127.0.0.1", "::1"]);
        let reserved = [dialer.reserve(9315), dialer.reserve(9315)];
        for reservation in reserved {
            assert!(matches!(dial(), Err(DialError::Blocked(Blocked::OwnPort(_)))));
            drop(reservation);
        }
        assert_eq!(dial().unwrap(), ["127.0.0.1", "::1"]);
    }
}

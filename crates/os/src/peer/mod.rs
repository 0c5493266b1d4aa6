//! Tells whether the other end of a loopback connection belongs to the user who runs Guichet.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(windows)]
mod windows;

use std::net::SocketAddr;

use tokio::net::TcpStream;

#[cfg(target_os = "linux")]
use self::linux::is_our_users;
#[cfg(target_os = "macos")]
use self::macos::is_our_users;
#[cfg(windows)]
use self::windows::is_our_users;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// A process of the user who runs Guichet.
    Owner,
    /// Another user, root included, or another machine, or whoever the kernel does not name.
    Other,
}

impl Peer {
    pub fn of(stream: &TcpStream) -> Self {
        let (Ok(theirs), Ok(ours)) = (stream.peer_addr(), stream.local_addr()) else { return Self::Other };
        let theirs = canonical(theirs);
        let is_owner = theirs.ip().is_loopback() && is_our_users(theirs, canonical(ours));
        // If the connection was reset before the look-up, its port may have gone to somebody else.
        if is_owner && stream.peer_addr().is_ok() { Self::Owner } else { Self::Other }
    }
}

fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

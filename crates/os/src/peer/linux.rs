//! Asks the kernel which user a socket belongs to.

use std::{
    fs,
    io::Read,
    net::{IpAddr, SocketAddr},
};

use parking_lot::Mutex;
use socket2::{Domain, Protocol, Socket, Type};

/// These numbers and the layouts below are those of `sock_diag(7)`.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const REQUEST_BYTES: u32 = 72;

/// The kernel's record of a socket.
#[derive(Debug, PartialEq)]
struct SocketRecord {
    uid: u32,
    /// It is 0 once the socket's program has closed it, and `uid` may then read 0, as root's does.
    inode: u32,
}

pub(super) fn is_our_users(source: SocketAddr, destination: SocketAddr) -> bool {
    // Some kernels and sandboxes have no sock_diag. The tables are slower, since they list every socket.
    let record = ask_sock_diag(source, destination).or_else(|| search_proc_tables(source, destination));
    record.is_some_and(|record| record.inode != 0 && record.uid == rustix::process::geteuid().as_raw())
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

fn ask_sock_diag(source: SocketAddr, destination: SocketAddr) -> Option<SocketRecord> {
    // It stays open, so that a look-up needs no free descriptor.
    static NETLINK: Mutex<Option<Socket>> = Mutex::new(None);
    let mut netlink = NETLINK.lock();
    let open = || {
        let protocol = Protocol::from(libc::NETLINK_SOCK_DIAG);
        Socket::new(Domain::from(libc::AF_NETLINK), Type::DGRAM.nonblocking(), Some(protocol)).ok()
    };
    // The kernel answers before `send` returns. After a failure the socket is dropped, with any answer still in it.
    let mut socket = netlink.take().or_else(open)?;
    socket.send(&sock_diag_request(source, destination)).ok()?;
    let mut reply = [0; 512];
    let length = socket.read(&mut reply).ok()?;
    *netlink = Some(socket);

    let reply = &reply[..length];
    let word = |offset: usize| Some(u32::from_ne_bytes(*reply.get(offset..)?.first_chunk()?));
    let is_a_socket = reply.get(4..6)? == SOCK_DIAG_BY_FAMILY.to_ne_bytes();
    // Where no connection matches, the kernel gives a socket that listens on the source's port.
    let is_connected = reply.get(22..24)? == destination.port().to_be_bytes();
    (is_a_socket && is_connected).then_some(SocketRecord { uid: word(80)?, inode: word(84)? })
}

/// An `nlmsghdr`, then an `inet_diag_req_v2` that names one socket.
fn sock_diag_request(source: SocketAddr, destination: SocketAddr) -> Vec<u8> {
    let family = if source.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    let padded = |address: SocketAddr| {
        let mut bytes = octets(address.ip());
        bytes.resize(16, 0);
        bytes
    };
    let sequence_and_sender = [0; 8];
    let every_state = [0xff; 4];
    let any_interface = [0; 4];
    let no_cookie = [0xff; 8];
    [
        &REQUEST_BYTES.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &sequence_and_sender,
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &every_state,
        &source.port().to_be_bytes(),
        &destination.port().to_be_bytes(),
        &padded(source),
        &padded(destination),
        &any_interface,
        &no_cookie,
    ]
    .concat()
}

fn search_proc_tables(source: SocketAddr, destination: SocketAddr) -> Option<SocketRecord> {
    let mapped = |address: SocketAddr| match address.ip() {
        IpAddr::V4(v4) => SocketAddr::new(v4.to_ipv6_mapped().into(), address.port()),
        IpAddr::V6(_) => address,
    };
    search_proc_table("/proc/net/tcp", source, destination)
        .or_else(|| search_proc_table("/proc/net/tcp6", mapped(source), mapped(destination)))
}

fn search_proc_table(path: &str, source: SocketAddr, destination: SocketAddr) -> Option<SocketRecord> {
    let spelled = |address: SocketAddr| {
        let bytes = octets(address.ip());
        let words = bytes.as_chunks().0.iter().map(|word| format!("{:08X}", u32::from_ne_bytes(*word)));
        format!("{}:{:04X}", String::from_iter(words), address.port())
    };
    let ends = format!(" {} {} ", spelled(source), spelled(destination));
    let table = fs::read_to_string(path).ok()?;
    let line = table.lines().find(|line| line.contains(&ends))?;
    let column = |place: usize| line.split_whitespace().nth(place)?.parse().ok();
    Some(SocketRecord { uid: column(7)?, inode: column(9)? })
}

#[cfg(test)]
#[expect(clippy::disallowed_methods, reason = "a test plays the client")]
mod tests {
    use tokio::net::{TcpListener, TcpStream};

    use super::*;
    use crate::peer::Peer;

    /// The client's end, and the server's.
    async fn connection(listening: &str, dialled: &str) -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind((listening, 0)).await.unwrap();
        let client = TcpStream::connect((dialled, listener.local_addr().unwrap().port())).await.unwrap();
        (client, listener.accept().await.unwrap().0)
    }

    #[tokio::test]
    async fn both_look_ups_find_the_owner_over_ipv4_and_ipv6() {
        for (listening, dialled) in [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("127.0.0.1", "::ffff:127.0.0.1")] {
            let (client, server) = connection(listening, dialled).await;
            let status = rustix::fs::fstat(&client).unwrap();
            let record = Some(SocketRecord { uid: status.st_uid, inode: status.st_ino as u32 });
            let theirs = server.peer_addr().unwrap();
            let ours = server.local_addr().unwrap();
            assert_eq!(ask_sock_diag(theirs, ours), record, "{dialled}");
            assert_eq!(search_proc_tables(theirs, ours), record, "{dialled}");
            assert_eq!(Peer::of(&server), Peer::Owner);
        }
    }

    #[tokio::test]
    async fn a_peer_that_has_closed_its_socket_is_not_the_owner() {
        let (client, server) = connection("127.0.0.1", "127.0.0.1").await;
        assert_eq!(Peer::of(&server), Peer::Owner);
        drop(client);
        assert_eq!(Peer::of(&server), Peer::Other);
    }

    #[tokio::test]
    async fn a_listener_on_the_peers_port_is_not_taken_for_the_peer() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        assert_eq!(ask_sock_diag(listener.local_addr().unwrap(), "127.0.0.1:9315".parse().unwrap()), None);
    }
}

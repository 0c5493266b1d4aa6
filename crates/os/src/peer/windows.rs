//! Finds the process that made a socket, and asks whose that is.

use std::{io, net::SocketAddr};

use crate::win32::{
    processes::Process,
    tcp::{SocketRecord, ipv4_sockets, ipv6_sockets},
};

pub(super) fn is_our_users(source: SocketAddr, destination: SocketAddr) -> bool {
    let is_wanted =
        |socket: &SocketRecord| socket.is_established && socket.local == source && socket.remote == destination;
    // A socket of IPv6 can also carry IPv4.
    let mut sockets = [ipv4_sockets, ipv6_sockets].into_iter().flat_map(|list| list().unwrap_or_default());
    sockets.find(is_wanted).is_some_and(|socket| was_made_by_our_user(&socket).unwrap_or(false))
}

fn was_made_by_our_user(socket: &SocketRecord) -> io::Result<bool> {
    let process = Process::open(socket.process_id)?;
    // A socket can outlive its maker, whose id may since have gone to a process of ours.
    let is_its_maker = socket.made_at == 0 || process.started_at()? <= socket.made_at;
    Ok(is_its_maker && process.is_of_our_user()?)
}

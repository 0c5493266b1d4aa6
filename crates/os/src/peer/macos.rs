//! Looks for a socket among the open files of our user's processes.
#![expect(unsafe_code, reason = "libproc is a C interface")]

use std::{
    mem::MaybeUninit,
    net::{IpAddr, SocketAddr},
    ptr::null_mut,
};

use libc::{PROC_PIDLISTFDS, PROX_FDTYPE_SOCKET, c_int, proc_fdinfo, proc_listpids, proc_pidfdinfo, proc_pidinfo};

/// These numbers, and the places within `struct socket_fdinfo`, are those of `<sys/proc_info.h>`.
const PROC_UID_ONLY: u32 = 4;
const PROC_PIDFDSOCKETINFO: c_int = 3;
const SOCKINFO_TCP: i32 = 2;
const INI_IPV4: u8 = 1;
const SOCKET_INFO_BYTES: usize = 792;
const KIND_AT: usize = 256;
const REMOTE_PORT_AT: usize = 264;
const LOCAL_PORT_AT: usize = 268;
const IP_VERSIONS_AT: usize = 288;
const REMOTE_ADDRESS_AT: usize = 296;
const LOCAL_ADDRESS_AT: usize = 312;

type SocketInfo = [u8; SOCKET_INFO_BYTES];

pub(super) fn is_our_users(source: SocketAddr, destination: SocketAddr) -> bool {
    let user = rustix::process::geteuid().as_raw();
    // SAFETY: The call writes whole process ids, and no more bytes than it is told.
    let processes = unsafe { list::<c_int>(|buffer, bytes| proc_listpids(PROC_UID_ONLY, user, buffer, bytes)) };
    let mut sockets = processes.into_iter().flat_map(sockets_of);
    sockets.any(|socket| ends_of(&socket) == Some((source, destination)))
}

fn sockets_of(process: c_int) -> impl Iterator<Item = SocketInfo> {
    // SAFETY: The call writes whole records of descriptors, and no more bytes than it is told.
    let files =
        unsafe { list::<proc_fdinfo>(|buffer, bytes| proc_pidinfo(process, PROC_PIDLISTFDS, 0, buffer, bytes)) };
    files.into_iter().filter(|file| file.proc_fdtype == PROX_FDTYPE_SOCKET as u32).filter_map(move |file| {
        let mut info = [0; SOCKET_INFO_BYTES];
        let size = SOCKET_INFO_BYTES as c_int;
        // SAFETY: The buffer has the size that is given.
        let written =
            unsafe { proc_pidfdinfo(process, file.proc_fd, PROC_PIDFDSOCKETINFO, info.as_mut_ptr().cast(), size) };
        if written == size { Some(info) } else { None }
    })
}

/// Gives the local and the remote address of a TCP socket.
fn ends_of(info: &SocketInfo) -> Option<(SocketAddr, SocketAddr)> {
    let number = |at: usize| Some(i32::from_ne_bytes(*info[at..].first_chunk()?));
    let end = |address_at: usize, port_at: usize| {
        let bytes: [u8; 16] = *info[address_at..].first_chunk()?;
        let is_ipv4 = info[IP_VERSIONS_AT] & INI_IPV4 != 0;
        let ip = if is_ipv4 { IpAddr::from(*bytes.last_chunk::<4>()?) } else { IpAddr::from(bytes) };
        Some(SocketAddr::new(ip.to_canonical(), u16::from_be(number(port_at)? as u16)))
    };
    if number(KIND_AT)? != SOCKINFO_TCP {
        return None;
    }
    end(LOCAL_ADDRESS_AT, LOCAL_PORT_AT).zip(end(REMOTE_ADDRESS_AT, REMOTE_PORT_AT))
}

/// Calls `fill` for the size of a list, and then for the list. One that cannot be read is empty.
///
/// # Safety
///
/// `fill` must write whole items to the buffer, stay within the bytes that it is given, and return how many it wrote.
unsafe fn list<T>(fill: impl Fn(*mut libc::c_void, c_int) -> c_int) -> Vec<T> {
    let count_of = |bytes: c_int| usize::try_from(bytes).unwrap_or(0) / size_of::<T>();
    let mut items = Box::<[T]>::new_uninit_slice(count_of(fill(null_mut(), 0)));
    let written = fill(items.as_mut_ptr().cast(), size_of_val(&*items) as c_int);
    // SAFETY: That many items have been written.
    items.into_iter().take(count_of(written)).map(|item: MaybeUninit<T>| unsafe { item.assume_init() }).collect()
}

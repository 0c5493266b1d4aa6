//! The system's table of TCP connections.

use std::{
    io,
    net::{IpAddr, SocketAddr},
};

use windows_sys::Win32::{
    Foundation::ERROR_INSUFFICIENT_BUFFER,
    NetworkManagement::IpHelper::{
        GetExtendedTcpTable, MIB_TCP_STATE_ESTAB, MIB_TCP6ROW_OWNER_MODULE, MIB_TCPROW_OWNER_MODULE,
        TCP_TABLE_OWNER_MODULE_ALL,
    },
    Networking::WinSock::{AF_INET, AF_INET6},
};

use super::check_status;

/// One end of a connection.
pub(crate) struct SocketRecord {
    pub(crate) local: SocketAddr,
    pub(crate) remote: SocketAddr,
    pub(crate) is_established: bool,
    /// This process made the socket. It may have ended since.
    pub(crate) process_id: u32,
    /// This counts the system's ticks since 1601, and is 0 if the system does not say.
    pub(crate) made_at: u64,
}

pub(crate) fn ipv4_sockets() -> io::Result<Vec<SocketRecord>> {
    // SAFETY: This is the row of that family's table.
    let rows = unsafe { read_table::<MIB_TCPROW_OWNER_MODULE>(AF_INET)? };
    let record = |row: MIB_TCPROW_OWNER_MODULE| SocketRecord {
        local: address(row.dwLocalAddr.to_ne_bytes().into(), row.dwLocalPort),
        remote: address(row.dwRemoteAddr.to_ne_bytes().into(), row.dwRemotePort),
        is_established: row.dwState == MIB_TCP_STATE_ESTAB as u32,
        process_id: row.dwOwningPid,
        made_at: row.liCreateTimestamp.cast_unsigned(),
    };
    Ok(rows.into_iter().map(record).collect())
}

pub(crate) fn ipv6_sockets() -> io::Result<Vec<SocketRecord>> {
    // SAFETY: This is the row of that family's table.
    let rows = unsafe { read_table::<MIB_TCP6ROW_OWNER_MODULE>(AF_INET6)? };
    let record = |row: MIB_TCP6ROW_OWNER_MODULE| SocketRecord {
        local: address(row.ucLocalAddr.into(), row.dwLocalPort),
        remote: address(row.ucRemoteAddr.into(), row.dwRemotePort),
        is_established: row.dwState == MIB_TCP_STATE_ESTAB as u32,
        process_id: row.dwOwningPid,
        made_at: row.liCreateTimestamp.cast_unsigned(),
    };
    Ok(rows.into_iter().map(record).collect())
}

/// The port is in the network's byte order, in the lower half of its field.
fn address(ip: IpAddr, port: u32) -> SocketAddr {
    SocketAddr::new(ip.to_canonical(), u16::from_be(port as u16))
}

/// # Safety
///
/// `Row` must be the row of `family`'s table with owners and modules.
unsafe fn read_table<Row: Copy>(family: u16) -> io::Result<Vec<Row>> {
    // The table is a count, and then rows that are aligned to eight bytes.
    let mut table = vec![0_u64; 4096];
    loop {
        let mut size = size_of_val(&table[..]) as u32;
        let class = TCP_TABLE_OWNER_MODULE_ALL;
        // SAFETY: The buffer has the size that is given.
        let status = unsafe { GetExtendedTcpTable(table.as_mut_ptr().cast(), &mut size, 0, family.into(), class, 0) };
        if status != ERROR_INSUFFICIENT_BUFFER {
            check_status(status)?;
            break;
        }
        // The table may grow before the next call, so this is twice what it needs now.
        table.resize(size as usize / 4, 0);
    }
    let count = table[0] as u32 as usize;
    // SAFETY: The call has written that many rows behind the count.
    Ok(unsafe { std::slice::from_raw_parts(table[1..].as_ptr().cast::<Row>(), count) }.to_vec())
}

//! Reads what a system call asks for. Most changes have an older call and one whose paths start from a folder's handle.

use std::{io, path::PathBuf};

use guichet_os::seccomp::Notification;
use libc::AT_FDCWD;
use rustix::{
    fs::{AtFlags, Mode, OFlags, RenameFlags},
    io::Errno,
};

use super::caller::Caller;

/// Each call is listed with the place of its flags.
pub(super) const OPEN_CALLS: &[(i64, u8)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];
pub(super) const OTHER_CALLS: &[i64] = &[
    libc::SYS_truncate,
    libc::SYS_mkdirat,
    libc::SYS_mknodat,
    libc::SYS_symlinkat,
    libc::SYS_linkat,
    SYS_RENAMEAT,
    libc::SYS_renameat2,
    libc::SYS_unlinkat,
];
/// Only this processor still has the calls that take no folder's handle.
pub(super) const OLDER_CALLS: &[i64] = cfg_select! {
    target_arch = "x86_64" => {
        &[
            libc::SYS_creat,
            libc::SYS_mkdir,
            libc::SYS_mknod,
            libc::SYS_symlink,
            libc::SYS_link,
            libc::SYS_rename,
            libc::SYS_unlink,
            libc::SYS_rmdir,
        ]
    }
    _ => { &[] }
};
/// The C library has no name for this call on ARM.
const SYS_RENAMEAT: i64 = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// Each path is absolute, and is one of the sandbox's.
pub(super) enum Request {
    Open { path: PathBuf, flags: OFlags, mode: Mode },
    Truncate { path: PathBuf, length: u64 },
    MakeFolder { path: PathBuf, mode: Mode },
    MakeNode { path: PathBuf, mode: u32 },
    MakeLink { target: PathBuf, path: PathBuf },
    HardLink { from: PathBuf, to: PathBuf, flags: AtFlags },
    Rename { from: PathBuf, to: PathBuf, flags: RenameFlags },
    Remove { path: PathBuf, flags: AtFlags },
}

impl Request {
    pub(super) fn read(call: &Notification, caller: &Caller) -> io::Result<Self> {
        let (number, [a, b, c, d, e]) = with_folder_handles(call);
        let path = |folder: u64, address| caller.read_path(folder as i32, address);
        Ok(match number {
            libc::SYS_openat => Self::Open {
                path: path(a, b)?,
                flags: OFlags::from_bits_retain(c as u32),
                mode: Mode::from_raw_mode(d as u32),
            },
            libc::SYS_truncate => Self::Truncate { path: path(AT_FDCWD as u64, a)?, length: b },
            libc::SYS_mkdirat => Self::MakeFolder { path: path(a, b)?, mode: Mode::from_raw_mode(c as u32) },
            libc::SYS_mknodat => Self::MakeNode { path: path(a, b)?, mode: c as u32 },
            libc::SYS_symlinkat => Self::MakeLink { target: caller.read_text(a)?, path: path(b, c)? },
            libc::SYS_linkat => Self::HardLink {
                from: path(a, b)?,
                to: path(c, d)?,
                flags: AtFlags::from_bits(e as u32).ok_or(Errno::INVAL)?,
            },
            libc::SYS_renameat2 => {
                Self::Rename { from: path(a, b)?, to: path(c, d)?, flags: RenameFlags::from_bits_retain(e as u32) }
            }
            libc::SYS_unlinkat => Self::Remove { path: path(a, b)?, flags: AtFlags::from_bits_retain(c as u32) },
            _ => return Err(Errno::NOSYS.into()),
        })
    }
}

/// Whether Landlock would refuse the call if it changed a protected file. Before Linux 6.2, it lets a truncation pass.
pub(super) fn is_checked_by_landlock(call: &Notification) -> bool {
    match with_folder_handles(call) {
        (libc::SYS_openat, [_, _, flags, ..]) => {
            let flags = flags as i32;
            flags & libc::O_TRUNC == 0 || matches!(flags & libc::O_ACCMODE, libc::O_WRONLY | libc::O_RDWR)
        }
        (number, _) => number != libc::SYS_truncate && OTHER_CALLS.contains(&number),
    }
}

/// Gives the newer call that does the same.
fn with_folder_handles(call: &Notification) -> (i64, [u64; 5]) {
    let [a, b, c, d, e, _] = call.arguments;
    #[cfg(target_arch = "x86_64")]
    {
        let here = AT_FDCWD as u64;
        let creat_flags = (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64;
        match call.number {
            libc::SYS_open => return (libc::SYS_openat, [here, a, b, c, 0]),
            libc::SYS_creat => return (libc::SYS_openat, [here, a, creat_flags, b, 0]),
            libc::SYS_mkdir => return (libc::SYS_mkdirat, [here, a, b, 0, 0]),
            libc::SYS_mknod => return (libc::SYS_mknodat, [here, a, b, c, 0]),
            libc::SYS_symlink => return (libc::SYS_symlinkat, [a, here, b, 0, 0]),
            libc::SYS_link => return (libc::SYS_linkat, [here, a, here, b, 0]),
            libc::SYS_rename => return (libc::SYS_renameat2, [here, a, here, b, 0]),
            libc::SYS_unlink => return (libc::SYS_unlinkat, [here, a, 0, 0, 0]),
            libc::SYS_rmdir => return (libc::SYS_unlinkat, [here, a, libc::AT_REMOVEDIR as u64, 0, 0]),
            _ => {}
        }
    }
    if call.number == SYS_RENAMEAT { (libc::SYS_renameat2, [a, b, c, d, 0]) } else { (call.number, [a, b, c, d, e]) }
}

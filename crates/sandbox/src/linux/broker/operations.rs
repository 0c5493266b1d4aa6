//! Carries out a server's request, if the policy allows it.

use std::{
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use guichet_os::seccomp::Answer;
use parking_lot::Mutex;
use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags, RenameFlags},
    io::{Errno, Result as Outcome},
};

use super::{
    caller::{Caller, Entry},
    request::Request,
};
use crate::server::{FileChange, WritePolicy, WriteRefusal};

/// While one server's move is checked, no other server may move the folders that it is in.
static MOVE_LOCK: Mutex<()> = Mutex::new(());

/// Fails for a request that is not for the broker: its path leads nowhere, or to something that the broker does not open.
pub(super) fn carry_out(request: Request, caller: &Caller, policy: &WritePolicy) -> io::Result<Answer> {
    let check = |change: FileChange<'_>| policy(change).map_err(errno_of);
    let outcome = match request {
        Request::Open { path, flags, mode } => {
            let entry = find_to_open(caller, path, flags)?;
            caller.lend_umask()?;
            return Ok(match check(FileChange::Write(&entry.path)).and_then(|()| open(&entry, flags, mode)) {
                Ok(file) => Answer::File { file, closes_on_exec: flags.contains(OFlags::CLOEXEC) },
                Err(error) => Answer::Failure(error.into()),
            });
        }
        Request::Truncate { path, length } => {
            let entry = find_to_open(caller, path, OFlags::WRONLY)?;
            let file = check(FileChange::Write(&entry.path)).and_then(|()| open(&entry, OFlags::WRONLY, Mode::empty()));
            file.and_then(|file| fs::ftruncate(file, length))
        }
        Request::MakeFolder { path, mode } => {
            let Entry { folder, name, path, .. } = find_new(caller, &path)?;
            caller.lend_umask()?;
            check(FileChange::MakeFolder(&path)).and_then(|()| fs::mkdirat(folder, name, mode))
        }
        Request::MakeNode { path, mode } => {
            let kind = match mode & libc::S_IFMT {
                0 | libc::S_IFREG => FileType::RegularFile,
                libc::S_IFIFO => FileType::Fifo,
                _ => return Err(Errno::PERM.into()),
            };
            let Entry { folder, name, path, .. } = find_new(caller, &path)?;
            caller.lend_umask()?;
            check(FileChange::Write(&path)).and_then(|()| fs::mknodat(folder, name, kind, Mode::from_raw_mode(mode), 0))
        }
        Request::MakeLink { target, path } => {
            let Entry { folder, name, path, .. } = find_new(caller, &path)?;
            check(FileChange::MakeLink { path: &path, target: &target })
                .and_then(|()| fs::symlinkat(target, folder, name))
        }
        Request::HardLink { from, to, flags } => {
            let _lock = MOVE_LOCK.lock();
            let from = caller.find_file(from, flags.contains(AtFlags::SYMLINK_FOLLOW))?;
            let to = find_new(caller, &to)?;
            check(FileChange::Move { from: &from.path, to: &to.path })
                .and_then(|()| fs::linkat(from.folder, from.name, to.folder, to.name, AtFlags::empty()))
        }
        Request::Rename { from, to, flags } => {
            let _lock = MOVE_LOCK.lock();
            rename(&caller.find_entry(&from)?, &caller.find_entry(&to)?, flags, check)
        }
        Request::Remove { path, flags } => {
            let entry = caller.find_entry(&path)?;
            entry.kind.ok_or(Errno::NOENT)?;
            check(FileChange::Remove(&entry.path))
                .and_then(|()| refuse_mount_point(&entry))
                .and_then(|()| fs::unlinkat(entry.folder, entry.name, flags))
        }
    };
    Ok(outcome.map_or_else(|error| Answer::Failure(error.into()), |()| Answer::Success))
}

fn find_new(caller: &Caller, path: &Path) -> io::Result<Entry> {
    let entry = caller.find_entry(path)?;
    if entry.kind.is_some() { Err(Errno::EXIST.into()) } else { Ok(entry) }
}

/// Finds only a regular file or a new one, since a device or a pipe could keep the broker waiting.
fn find_to_open(caller: &Caller, path: PathBuf, flags: OFlags) -> io::Result<Entry> {
    let follows_links = !flags.contains(OFlags::NOFOLLOW) && !flags.contains(OFlags::CREATE | OFlags::EXCL);
    let entry = caller.find_file(path, follows_links)?;
    match entry.kind {
        _ if flags.contains(OFlags::PATH) => Err(Errno::INVAL.into()),
        Some(FileType::RegularFile) => Ok(entry),
        Some(FileType::Directory) => Err(Errno::ISDIR.into()),
        Some(_) => Err(Errno::INVAL.into()),
        None if flags.contains(OFlags::CREATE) => Ok(entry),
        None => Err(Errno::NOENT.into()),
    }
}

/// Another process may have put a link or a pipe in the entry's place, so this neither follows nor waits.
fn open(entry: &Entry, flags: OFlags, mode: Mode) -> Outcome<OwnedFd> {
    let own_flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = fs::openat(&entry.folder, &entry.name, flags | own_flags, mode)?;
    fs::fcntl_setfl(&file, flags)?;
    Ok(file)
}

fn rename(from: &Entry, to: &Entry, flags: RenameFlags, check: impl Fn(FileChange<'_>) -> Outcome<()>) -> Outcome<()> {
    check(FileChange::Move { from: &from.path, to: &to.path })?;
    if flags.contains(RenameFlags::EXCHANGE) {
        check(FileChange::Move { from: &to.path, to: &from.path })?;
    }
    refuse_mount_point(from)?;
    refuse_mount_point(to)?;
    fs::renameat_with(&from.folder, &from.name, &to.folder, &to.name, flags)
}

/// The kernel protects only the mount points of the thread that acts, and those of the sandbox are not Guichet's.
fn refuse_mount_point(entry: &Entry) -> Outcome<()> {
    if entry.is_mount_point { Err(Errno::BUSY) } else { Ok(()) }
}

fn errno_of(refusal: WriteRefusal) -> Errno {
    match refusal {
        WriteRefusal::Protected => Errno::ROFS,
        WriteRefusal::MustCopy => Errno::XDEV,
    }
}

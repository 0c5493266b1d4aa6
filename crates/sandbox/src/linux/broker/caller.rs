//! Sees a waiting thread's memory and files as the thread does.

use std::{
    ffi::{CStr, OsStr, OsString},
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::{
            ffi::{OsStrExt, OsStringExt},
            fs::FileExt,
        },
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{
        AtFlags, FileType, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags, StatxAttributes, StatxFlags, fstatfs, openat,
        openat2, readlinkat, statx,
    },
    io::Errno,
    process::umask,
};

const MAX_PATH_BYTES: usize = libc::PATH_MAX as usize;
const HANDLE_FOLDERS: [&str; 2] = ["/proc/self/fd", "/dev/fd"];
/// This is the kernel's own limit.
const MAX_LINKS: usize = 40;
/// The kernel gives up on a path with `..` if anything on the machine is renamed meanwhile.
const MAX_RESOLVE_ATTEMPTS: usize = 100;

pub(super) struct Caller {
    /// The thread's folder in `/proc`.
    process: File,
    root: OwnedFd,
}

/// A name in an open folder of the sandbox. Nothing need have that name yet.
pub(super) struct Entry {
    pub(super) folder: OwnedFd,
    /// This keeps the slash with which a caller may insist on a folder.
    pub(super) name: OsString,
    /// This has no link in it.
    pub(super) path: PathBuf,
    pub(super) kind: Option<FileType>,
    pub(super) is_mount_point: bool,
}

impl Caller {
    pub(super) fn open(thread_id: u32) -> io::Result<Self> {
        let process = File::open(format!("/proc/{thread_id}"))?;
        let root = openat(&process, "root", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { process, root })
    }

    pub(super) fn read_text(&self, address: u64) -> io::Result<PathBuf> {
        let mut bytes = [0; MAX_PATH_BYTES];
        let length = self.open_file("mem")?.read_at(&mut bytes, address)?;
        let text = CStr::from_bytes_until_nul(&bytes[..length]).map_err(|_| Errno::NAMETOOLONG)?;
        if text.is_empty() { Err(Errno::NOENT.into()) } else { Ok(OsStr::from_bytes(text.to_bytes()).into()) }
    }

    /// Reads a path, and makes it absolute. `folder` is one of the caller's handles.
    pub(super) fn read_path(&self, folder: i32, address: u64) -> io::Result<PathBuf> {
        let path = self.read_text(address)?;
        if path.is_absolute() {
            return Ok(path);
        }
        let link = if folder == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{folder}") };
        Ok(self.path_behind(link.as_ref())?.join(path))
    }

    /// Gives this thread the caller's umask. The thread must share its own with no other.
    pub(super) fn lend_umask(&self) -> io::Result<()> {
        // The status begins with the thread's name, which may be any bytes.
        let mut status = Vec::new();
        io::copy(&mut self.open_file("status")?, &mut status)?;
        let status = String::from_utf8_lossy(&status);
        let digits = status.lines().find_map(|line| line.strip_prefix("Umask:")).unwrap_or_default();
        umask(Mode::from_raw_mode(u32::from_str_radix(digits.trim(), 8).map_err(io::Error::other)?));
        Ok(())
    }

    /// Follows the links in all of `path` but its last name.
    pub(super) fn find_entry(&self, path: &Path) -> io::Result<Entry> {
        let bytes = path.as_os_str().as_bytes();
        let end = bytes.iter().rposition(|byte| *byte != b'/').ok_or(Errno::ISDIR)? + 1;
        let start = bytes[..end].iter().rposition(|byte| *byte == b'/').ok_or(Errno::NOENT)? + 1;
        let folder = self.open_folder(OsStr::from_bytes(&bytes[..start]))?;
        let bare_name = OsStr::from_bytes(&bytes[start..end]);
        if bare_name == "." || bare_name == ".." {
            return Err(Errno::ISDIR.into());
        }
        let status = match statx(&folder, bare_name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::TYPE) {
            Err(Errno::NOENT) => None,
            status => Some(status?),
        };
        Ok(Entry {
            path: fs::read_link(format!("/proc/thread-self/fd/{}", folder.as_raw_fd()))?.join(bare_name),
            folder,
            name: OsStr::from_bytes(&bytes[start..]).to_owned(),
            kind: status.map(|status| FileType::from_raw_mode(status.stx_mode.into())),
            is_mount_point: status.is_some_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)),
        })
    }

    /// Finds the entry of a file, and with `follows_links` the one that a link leads to.
    pub(super) fn find_file(&self, mut path: PathBuf, follows_links: bool) -> io::Result<Entry> {
        for _ in 0..MAX_LINKS {
            if follows_links && let Some(number) = handle_named_by(&path) {
                path = self.path_behind(format!("fd/{number}").as_ref())?;
            }
            let entry = self.find_entry(&path)?;
            // A slash at the end would have the kernel follow a link from Guichet's own root.
            if entry.name.as_bytes().ends_with(b"/") {
                return Err(Errno::ISDIR.into());
            }
            if !follows_links || entry.kind != Some(FileType::Symlink) {
                return Ok(entry);
            }
            path = entry.path.with_file_name("").join(read_link(&entry.folder, &entry.name)?);
        }
        Err(Errno::LOOP.into())
    }

    /// Gives the path of what one of the caller's links in `/proc` stands for. A pipe or a deleted file has none.
    fn path_behind(&self, link: &OsStr) -> io::Result<PathBuf> {
        let path = read_link(&self.process, link)?;
        let is_deleted = path.as_os_str().as_bytes().ends_with(b" (deleted)");
        if path.is_absolute() && !is_deleted { Ok(path) } else { Err(Errno::NOENT.into()) }
    }

    /// Guichet may look into processes that the caller may not, so it opens nothing in `/proc` for it.
    fn open_folder(&self, path: &OsStr) -> io::Result<OwnedFd> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let within_sandbox = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        let mut attempts =
            (0..MAX_RESOLVE_ATTEMPTS).map(|_| openat2(&self.root, path, flags, Mode::empty(), within_sandbox));
        let folder = attempts.find(|opened| !matches!(opened, Err(Errno::AGAIN))).ok_or(Errno::AGAIN)??;
        if fstatfs(&folder)?.f_type == PROC_SUPER_MAGIC { Err(Errno::ACCESS.into()) } else { Ok(folder) }
    }

    fn open_file(&self, name: &str) -> io::Result<File> {
        Ok(openat(&self.process, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?.into())
    }
}

/// Reads a path such as `/dev/fd/1`, which is where `/dev/stdout` leads too.
fn handle_named_by(path: &Path) -> Option<u32> {
    let number = HANDLE_FOLDERS.iter().find_map(|folder| path.strip_prefix(folder).ok())?;
    number.to_str()?.parse().ok()
}

fn read_link(folder: impl AsFd, name: &OsStr) -> io::Result<PathBuf> {
    Ok(OsString::from_vec(readlinkat(folder, name, Vec::new())?.into_bytes()).into())
}

//! Watches folders with inotify.

use std::{
    collections::HashMap,
    ffi::OsStr,
    io,
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    io::Errno,
};

use super::FolderChange;

const READ_BUFFER_BYTES: usize = 4096;
/// The system queues this many by default. A writer that never pauses cannot keep the reader for longer.
const MAX_CHANGES_PER_READ: usize = 16_384;

pub struct FolderWatcher {
    handle: OwnedFd,
    /// Holds each folder under the path at which it was last added.
    folders: HashMap<i32, PathBuf>,
}

impl FolderWatcher {
    pub fn new() -> io::Result<Self> {
        match inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK) {
            Ok(handle) => Ok(Self { handle, folders: HashMap::new() }),
            Err(Errno::MFILE) => Err(past_system_limit("fs.inotify.max_user_instances")),
            Err(error) => Err(error.into()),
        }
    }

    /// Watches the names in `folder`, and not those further down. A link is not followed.
    pub fn add(&mut self, folder: &Path) -> io::Result<()> {
        let changes = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        match inotify::add_watch(&self.handle, folder, changes | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW) {
            Ok(id) => self.folders.insert(id, folder.to_owned()),
            Err(Errno::NOSPC) => return Err(past_system_limit("fs.inotify.max_user_watches")),
            Err(error) => return Err(error.into()),
        };
        Ok(())
    }

    pub fn folder_count(&self) -> usize {
        self.folders.len()
    }

    /// Returns the changes since the last call, without waiting for any.
    pub fn take_changes(&mut self) -> Vec<FolderChange> {
        let mut buffer = [MaybeUninit::uninit(); READ_BUFFER_BYTES];
        let mut reader = inotify::Reader::new(&self.handle, &mut buffer);
        let mut changes = Vec::new();
        while changes.len() < MAX_CHANGES_PER_READ {
            let event = match reader.next() {
                Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => event,
                Err(Errno::AGAIN) => return changes,
                Ok(_) | Err(_) => break,
            };
            if event.events().contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            }
            let is_added = event.events().intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO);
            changes.push(match (self.folders.get(&event.wd()), event.file_name()) {
                (Some(folder), Some(name)) if is_added => {
                    FolderChange::Added(folder.join(OsStr::from_bytes(name.to_bytes())))
                }
                _ => FolderChange::Removed,
            });
        }
        vec![FolderChange::Lost]
    }
}

fn past_system_limit(setting: &str) -> io::Error {
    io::Error::new(io::ErrorKind::QuotaExceeded, format!("the system watches no more folders ({setting})"))
}

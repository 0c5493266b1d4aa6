//! A profile's `storage.sealed`: a sealed tar archive of Chromium's folder, without its caches and service workers.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::SystemTime,
};

use guichet_os::fs::{HAS_BINDING_LOCKS, disk, persist};
use tempfile::NamedTempFile;

use super::cipher::{OpeningReader, ProfileKey, SealingWriter};

const FILE: &str = "storage.sealed";
const LABEL: &[u8] = b"storage, format 2";

/// Chromium makes these again. They are at the top of its folder or of a profile within it.
const CACHES: [&str; 12] = [
    "blob_storage",
    "Cache",
    "Code Cache",
    "GPUCache",
    "DawnGraphiteCache",
    "DawnWebGPUCache",
    "GraphiteDawnCache",
    "GrShaderCache",
    "ShaderCache",
    "BrowserMetrics",
    "BrowserMetrics-spare.pma",
    "component_crx_cache",
];

/// A service worker and its caches hold code that `evaluate` may have planted, and that would hear the operator's
/// keys in a later session. A site installs its own again.
const STORED_CODE: [&str; 2] = ["Service Worker", "CacheStorage"];

/// Chromium keeps these locked while it runs. The cookies are saved in a file of our own.
const LOCKED_FILES: [&str; 4] = ["LOCK", "lockfile", "Cookies", "Cookies-journal"];

/// The files to keep. Two lists are equal if nothing has changed between them.
pub(super) type FileList = Vec<FileEntry>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FileEntry {
    path: PathBuf,
    pub(super) bytes: u64,
    modified: SystemTime,
}

/// Links and sockets are left out, and Chromium's own lock is one.
pub(super) fn list_files(data: &Path) -> io::Result<FileList> {
    let mut files = FileList::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(data.join(&folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            if path.iter().count() <= 2 && CACHES.iter().any(|cache| entry.file_name() == *cache) {
                continue;
            }
            if STORED_CODE.iter().any(|name| entry.file_name() == *name) {
                continue;
            }
            if HAS_BINDING_LOCKS && LOCKED_FILES.iter().any(|name| entry.file_name() == *name) {
                continue;
            }
            // On Windows, a listing has the size that a file had when it was last closed.
            let metadata = fs::symlink_metadata(entry.path())?;
            if metadata.is_dir() {
                folders.push(path);
            } else if metadata.is_file() {
                files.push(FileEntry { path, bytes: metadata.len(), modified: metadata.modified()? });
            }
        }
    }
    files.sort();
    Ok(files)
}

/// An archive that has not yet taken the place of the profile's last one.
pub(super) struct StagedArchive(NamedTempFile);

pub(super) fn pack(profile: &Path, key: &ProfileKey, data: &Path, files: &FileList) -> io::Result<StagedArchive> {
    let mut archive = tar::Builder::new(SealingWriter::new(key, LABEL, NamedTempFile::new_in(profile)?)?);
    for FileEntry { path, .. } in files {
        archive.append_path_with_name(data.join(path), path)?;
    }
    Ok(StagedArchive(archive.into_inner()?.finish()?))
}

impl StagedArchive {
    /// Once it returns, the archive is on the disk, and what it was made from may be deleted.
    pub(super) fn commit(self, profile: &Path) -> io::Result<()> {
        self.0.as_file().sync_data()?;
        persist(self.0, &profile.join(FILE))?;
        disk::sync_names(profile)
    }
}

/// Returns the size of the archive. Its files take about as much, since it is not compressed.
pub(super) fn size(profile: &Path) -> u64 {
    fs::metadata(profile.join(FILE)).map_or(0, |file| file.len())
}

pub(super) fn unpack(profile: &Path, key: &ProfileKey, data: &Path) -> io::Result<()> {
    match File::open(profile.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        file => tar::Archive::new(OpeningReader::new(key, LABEL, file?)?).unpack(data),
    }
}

//! Bounds what sites can store in a profile, so that they fill neither the memory nor the disk.

use std::{
    fs,
    io::{self, ErrorKind},
    path::Path,
};

use super::archive::{self, FileList};

pub(super) const MAX_PROFILE_MIB: u64 = 1024;
/// An open profile also has Chromium's caches.
const CACHE_ALLOWANCE_BYTES: u64 = 64 << 20;
/// Each file counts for this much besides its content, which is more than its header and padding in the archive.
const FILE_OVERHEAD_BYTES: u64 = 4096;

/// A profile of format 1 may be larger already. It still opens, and cannot grow.
fn max_bytes(profile: &Path) -> u64 {
    archive::size(profile).max(MAX_PROFILE_MIB << 20)
}

/// Fails with `FileTooLarge` if `files` are past the limit, and with `StorageFull` if they would use the headroom.
pub(super) fn check_before_sealing(profile: &Path, files: &FileList) -> io::Result<()> {
    let bytes: u64 = files.iter().map(|file| file.bytes + FILE_OVERHEAD_BYTES).sum();
    if bytes > max_bytes(profile) {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it has more than {MAX_PROFILE_MIB} MiB")));
    }
    if bytes > guichet_store::available_disk_bytes(profile)? {
        return Err(io::Error::new(ErrorKind::StorageFull, "the disk is full"));
    }
    Ok(())
}

/// Counts every file, sealed or not. Chromium deletes some meanwhile, and those are passed over.
pub(super) fn is_over_the_limit(profile: &Path, working: &Path) -> bool {
    let mut bytes = 0;
    let mut folders = vec![working.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            bytes += metadata.len() + FILE_OVERHEAD_BYTES;
            if metadata.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    bytes > max_bytes(profile) + CACHE_ALLOWANCE_BYTES
}

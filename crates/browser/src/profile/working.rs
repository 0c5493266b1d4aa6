//! The folder in which Chromium has a profile's files while it runs. It is in memory, so they never reach a disk in
//! clear. The link `working`, in the profile's own folder, points to it for as long as it may hold anything newer
//! than the archive.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use super::ProfileError;

const LINK: &str = "working";
const NAME_START: &str = "guichet-profile-";
/// Cleaners such as systemd's may empty `/dev/shm`, and Chromium then makes the folder again, without this file.
const MARKER: &str = "guichet-unpacked";
/// Chromium needs this much beside the files that it starts with.
const MIN_FREE_BYTES: u64 = 16 << 20;
const TMPFS_MAGIC: u64 = 0x0102_1994;

/// It names the profile's own folder, so that a copy of a home never takes the original's working folder for its own.
fn prefix(profile: &Path) -> io::Result<String> {
    let metadata = fs::metadata(profile)?;
    Ok(format!("{NAME_START}{}-{}-", metadata.dev(), metadata.ino()))
}

/// Makes an empty one, in a folder in memory that has room for `size` bytes.
pub(super) fn create(profile: &Path, size: u64) -> Result<PathBuf, ProfileError> {
    let prefix = prefix(profile)?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(&prefix).permissions(Permissions::from_mode(0o700));
    let places = ["/dev/shm".into()].into_iter().chain(std::env::var_os("XDG_RUNTIME_DIR"));
    let is_suitable = |found: rustix::fs::StatFs| {
        found.f_type as u64 == TMPFS_MAGIC && found.f_bavail * found.f_bsize as u64 > size + MIN_FREE_BYTES
    };
    let mut in_memory = places.filter(|place| rustix::fs::statfs(place).is_ok_and(is_suitable));
    match in_memory.find_map(|place| builder.tempdir_in(place).ok()) {
        Some(folder) => Ok(folder.keep()),
        None => Err(ProfileError::NoRoomInMemory { needed_mib: (size + MIN_FREE_BYTES).div_ceil(1 << 20) }),
    }
}

pub(super) fn link(profile: &Path, working: &Path) -> io::Result<()> {
    fs::write(working.join(MARKER), "")?;
    symlink(working, profile.join(LINK))
}

/// Whether it is still the folder into which the archive was unpacked. Only that may take the archive's place.
pub(super) fn is_intact(working: &Path) -> bool {
    working.join(MARKER).exists()
}

pub(super) fn is_linked(profile: &Path) -> bool {
    profile.join(LINK).is_symlink()
}

/// The one that the link points to. After a reboot it is gone, and another user may have made one of that name.
pub(super) fn linked(profile: &Path) -> Option<PathBuf> {
    let working = fs::read_link(profile.join(LINK)).ok()?;
    let metadata = fs::symlink_metadata(&working).ok()?;
    let is_of_this_profile = working.file_name()?.to_str()?.starts_with(&prefix(profile).ok()?);
    (is_of_this_profile && metadata.is_dir() && metadata.uid() == fs::metadata(profile).ok()?.uid()).then_some(working)
}

/// The link goes first, so that a half-deleted folder is never sealed.
pub(super) fn remove(profile: &Path) -> io::Result<()> {
    let working = linked(profile);
    fs::remove_file(profile.join(LINK))?;
    working.map_or(Ok(()), fs::remove_dir_all)
}

pub(super) fn remove_unlinked(working: &Path) -> io::Result<()> {
    let is_a_working_folder = working.file_name().is_some_and(|name| name.to_string_lossy().starts_with(NAME_START));
    if is_a_working_folder && working.exists() { fs::remove_dir_all(working) } else { Ok(()) }
}

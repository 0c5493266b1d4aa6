//! The folder in which Chromium has a profile's files while it runs. On Linux it is in memory, and on a Windows that has
//! EFS it is encrypted. The link `working`, in the profile's own folder, points to it for as long as it may hold anything
//! newer than the archive.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use guichet_os::fs::{pointer, private, stamp::FileId};

use super::ProfileError;

const LINK: &str = "working";
const NAME_PREFIX: &str = "guichet-profile-";
/// Cleaners such as systemd's may empty the folders in memory. Chromium then makes the folder again, without this file.
const MARKER: &str = "guichet-unpacked";
/// Chromium needs this much beside the files that it starts with.
const MIN_FREE_BYTES: u64 = 16 << 20;
const PROFILE_IN_CLEAR_WARNING: &str = "While a profile is open, this system has its files unencrypted in a folder that only you can open. Encrypt the disk.";

/// The prefix names the profile's own folder, so that a copy of a home never uses the original's working folder.
fn prefix(profile: &Path) -> io::Result<String> {
    let id = FileId::of(profile)?;
    Ok(format!("{NAME_PREFIX}{}-{}-", id.volume, id.number))
}

/// Makes an empty working folder that has room for `size` bytes.
pub(super) fn create(profile: &Path, size: u64) -> Result<PathBuf, ProfileError> {
    let folder = private::temp_folder_for_secrets(&prefix(profile)?, size + MIN_FREE_BYTES)
        .ok_or(ProfileError::NoRoomInMemory { needed_mib: (size + MIN_FREE_BYTES).div_ceil(1 << 20) })?;
    if private::writes_in_clear(folder.path()) {
        tracing::warn!("{PROFILE_IN_CLEAR_WARNING}");
    }
    Ok(folder.keep())
}

/// Returns a warning if this system would have an open profile on the disk unencrypted.
pub fn warning_about_open_profiles() -> Option<&'static str> {
    let folder = private::temp_folder_for_secrets(NAME_PREFIX, 0)?;
    if private::writes_in_clear(folder.path()) { Some(PROFILE_IN_CLEAR_WARNING) } else { None }
}

pub(super) fn link(profile: &Path, working: &Path) -> io::Result<()> {
    fs::write(working.join(MARKER), "")?;
    pointer::create(working, &profile.join(LINK))
}

/// Whether it is still the folder into which the archive was unpacked. Only that may take the archive's place.
pub(super) fn is_intact(working: &Path) -> bool {
    working.join(MARKER).exists()
}

pub(super) fn is_linked(profile: &Path) -> bool {
    pointer::read(&profile.join(LINK)).is_ok()
}

/// Returns the folder that the link points to. After a reboot it is gone, and another user may have taken its name.
pub(super) fn find_linked(profile: &Path) -> Option<PathBuf> {
    let working = pointer::read(&profile.join(LINK)).ok()?;
    let is_of_this_profile = working.file_name()?.to_str()?.starts_with(&prefix(profile).ok()?);
    if is_of_this_profile && private::is_folder_of_same_owner(&working, profile).ok()? { Some(working) } else { None }
}

/// The link goes first, so that a half-deleted folder is never sealed.
pub(super) fn remove(profile: &Path) -> io::Result<()> {
    let working = find_linked(profile);
    fs::remove_file(profile.join(LINK))?;
    working.map_or(Ok(()), fs::remove_dir_all)
}

pub(super) fn remove_unlinked(working: &Path) -> io::Result<()> {
    let is_a_working_folder = working.file_name().is_some_and(|name| name.to_string_lossy().starts_with(NAME_PREFIX));
    if is_a_working_folder && working.exists() { fs::remove_dir_all(working) } else { Ok(()) }
}

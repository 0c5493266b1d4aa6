//! Seals whatever of a profile lies in clear: its working folder, or the files of format 1.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use super::{PROFILES_FOLDER, ProfileKey, archive, cookies, size_limit, working_folder};

/// Format 1 kept Chromium's own folder in clear, under this name.
const UNSEALED_DATA: &str = "chromium";
/// The names of files that are being written or deleted begin so.
const TEMPORARY_PREFIX: &str = ".tmp";
pub(super) const LOCK_FILE: &str = "lock";

/// Returns `None` if the profile is in use. The lock is the kernel's, so it goes with its holder and is never stale.
pub(super) fn try_lock(profile: &Path) -> io::Result<Option<File>> {
    let lock = File::create(profile.join(LOCK_FILE))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// The caller holds the profile's lock, and no Chromium runs on it. If it is cut short, it can be run again.
pub(super) fn seal(profile: &Path, key: &ProfileKey) -> io::Result<()> {
    let archive_all = |data: &Path| archive::pack(profile, key, data, &archive::list_files(data)?)?.commit(profile);
    remove_temporary_files(profile)?;
    if let Some(cookies) = cookies::read_unsealed(profile) {
        cookies::write(profile, key, &cookies)?;
    }
    if profile.join(UNSEALED_DATA).is_dir() {
        archive_all(&profile.join(UNSEALED_DATA))?;
        // A half-deleted folder must never be sealed in place of the whole.
        fs::rename(profile.join(UNSEALED_DATA), profile.join(TEMPORARY_PREFIX))?;
        remove_temporary_files(profile)?;
    }
    if working_folder::is_linked(profile) {
        if let Some(data) = working_folder::find_linked(profile).filter(|data| working_folder::is_intact(data)) {
            match size_limit::check_before_sealing(profile, &archive::list_files(&data)?) {
                Ok(()) => archive_all(&data)?,
                Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                    tracing::warn!("{} keeps its storage as it was last sealed, because {error}.", profile.display());
                }
                // The folder stays in memory, and is sealed once the disk has room.
                Err(error) => return Err(error),
            }
        }
        working_folder::remove(profile)?;
    }
    Ok(())
}

/// Seals each profile in a home or a backup, but for those in use, which their holders seal. It tries them all, and
/// returns the first failure.
pub fn seal_profiles(home: &Path, key: &ProfileKey) -> io::Result<()> {
    let profiles = entries(&home.join(PROFILES_FOLDER)).flat_map(|project| entries(&project));
    let seal_if_free = |profile: &Path| match try_lock(profile)? {
        Some(_lock) => seal(profile, key),
        None => Ok(()),
    };
    let mut outcome = Ok(());
    for profile in profiles.filter(|profile| has_unsealed_files(profile)) {
        let named = |error: io::Error| io::Error::other(format!("{} cannot be sealed: {error}", profile.display()));
        outcome = outcome.and(seal_if_free(&profile).map_err(named));
    }
    outcome
}

fn has_unsealed_files(profile: &Path) -> bool {
    profile.join(UNSEALED_DATA).is_dir()
        || working_folder::is_linked(profile)
        || temporary_files(profile).next().is_some()
        || cookies::read_unsealed(profile).is_some()
}

/// A folder that cannot be listed, such as one that does not exist yet, has nothing to seal.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn temporary_files(profile: &Path) -> impl Iterator<Item = PathBuf> {
    entries(profile)
        .filter(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(TEMPORARY_PREFIX)))
}

fn remove_temporary_files(profile: &Path) -> io::Result<()> {
    for path in temporary_files(profile) {
        if path.is_dir() {
            fs::remove_dir_all(path)?;
        } else {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

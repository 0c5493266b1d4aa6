//! A profile: logins that are kept sealed in a folder of the home, for one holder at a time.

mod archive;
mod cipher;
mod cookies;
mod open;
pub mod sealer;
mod sealing;
mod size_limit;
mod working_folder;

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use guichet_core::{
    names::{ProfileName, ProjectName},
    path::portable_name,
};
use guichet_os::fs::private::NO_FOLDER_FOR_SECRETS;
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};

pub(crate) use self::open::OpenProfile;
pub use self::{cipher::ProfileKey, sealing::seal_profiles, working_folder::warning_about_open_profiles};
use crate::launch::BrowserOptions;

const PROFILES_FOLDER: &str = "profiles";
const MAX_PROFILES: usize = 100;
/// The last holder's Chromium may still be closing, and its files being sealed.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(10);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// One project's profiles.
pub(crate) struct Profiles {
    folder: PathBuf,
    key: ProfileKey,
}

#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    #[error("The profile is in use, by another conversation or in a sign-in window. It serves one at a time.")]
    InUse,
    #[error("The project has {MAX_PROFILES} profiles, which is the limit.")]
    TooMany,
    #[error(
        "The profile is damaged, was sealed under another master key, or was written by a later Guichet. It was left \
         as it is."
    )]
    Unreadable,
    #[error(
        "The profile was not opened, because it has no safe place to be unpacked in: {NO_FOLDER_FOR_SECRETS} {needed_mib} MiB \
         free. The user can free or enlarge one of them; in Docker, with --shm-size."
    )]
    NoRoomInMemory { needed_mib: u64 },
    #[error("The profile's last changes cannot be saved, because the disk is full. It opens once there is room.")]
    DiskFull,
    #[error("The profile cannot be opened: {}.", .0.kind())]
    Io(io::Error),
}

impl From<io::Error> for ProfileError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::InvalidData => Self::Unreadable,
            ErrorKind::StorageFull => Self::DiskFull,
            _ => Self::Io(error),
        }
    }
}

impl Profiles {
    pub(crate) fn of(options: &BrowserOptions, key: &ProfileKey, project: &ProjectName) -> Self {
        let folder = options.home.join(PROFILES_FOLDER).join(guichet_store::folder_name(project.as_str()));
        Self { folder, key: key.clone() }
    }

    pub(crate) fn names(&self) -> Vec<ProfileName> {
        // A project has no folder until it has a profile.
        let entries = fs::read_dir(&self.folder).into_iter().flatten();
        let mut names: Vec<_> = entries
            .filter_map(|entry| portable_name::unescape(entry.ok()?.file_name().to_str()?)?.parse().ok())
            .collect();
        names.sort();
        names
    }

    fn folder_of(&self, name: &ProfileName) -> PathBuf {
        self.folder.join(portable_name::escape(name.as_str()))
    }

    pub(crate) fn is_in_use(&self, name: &ProfileName) -> bool {
        let lock = File::open(self.folder_of(name).join(sealing::LOCK_FILE));
        lock.is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    /// Waits for the profile's last holder, who may still be sealing it. Returns whether the profile came free.
    pub(crate) async fn wait_until_free(&self, name: &ProfileName) -> bool {
        let deadline = Instant::now() + RELEASE_TIMEOUT;
        while self.is_in_use(name) {
            if Instant::now() >= deadline {
                return false;
            }
            sleep(LOCK_POLL_INTERVAL).await;
        }
        true
    }

    /// Locks and unpacks a profile, which is made if it is new.
    pub(crate) async fn open(self, name: &ProfileName) -> Result<Arc<OpenProfile>, ProfileError> {
        let folder = self.folder_of(name);
        if !folder.exists() && self.names().len() >= MAX_PROFILES {
            return Err(ProfileError::TooMany);
        }
        fs::create_dir_all(&folder)?;
        let deadline = Instant::now() + RELEASE_TIMEOUT;
        let lock = loop {
            match sealing::try_lock(&folder)? {
                Some(lock) => break lock,
                None if Instant::now() < deadline => sleep(LOCK_POLL_INTERVAL).await,
                None => return Err(ProfileError::InUse),
            }
        };
        let opened = spawn_blocking(move || OpenProfile::unseal(folder, self.key, lock)).await;
        Ok(Arc::new(opened.map_err(io::Error::other)??))
    }
}

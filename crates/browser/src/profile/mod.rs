//! A profile: logins that are kept sealed in a folder of the home, for one holder at a time.

mod archive;
mod cipher;
mod cookies;
mod room;
pub mod sealer;
mod sealing;
mod working;

use std::{fs, fs::File, io, io::ErrorKind, path::PathBuf, sync::Arc, time::Duration};

use futures::future::join_all;
use guichet_core::names::{ProfileName, ProjectName};
use guichet_os::fs::private::NO_MEMORY_FOLDER;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};

use self::{archive::FileList, sealer::Sealer};
pub use self::{cipher::ProfileKey, sealing::seal_profiles};
use crate::state::chromium::{
    cdp::{CdpError, Session},
    launch::Options,
};

const FOLDER: &str = "profiles";
const MAX_PROFILES: usize = 100;
/// The last holder's Chromium may still be closing, and its files being sealed.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(10);
const SAVE_INTERVAL: Duration = Duration::from_millis(500);
/// How often an open profile's storage is sealed, for a backup and against a power cut.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);
const SIZE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// One project's profiles.
pub(crate) struct Profiles {
    folder: PathBuf,
    key: ProfileKey,
}

pub(crate) struct Profile {
    folder: PathBuf,
    working: PathBuf,
    key: ProfileKey,
    lock: File,
    /// As they stand in the file. `None` if there is no file yet.
    saved: Mutex<Option<Vec<Value>>>,
    /// The files as they were last sealed. It is locked while they are being sealed, and `None` after the last time.
    archived: Mutex<Option<FileList>>,
    _sealer: Sealer,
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
        "The profile was not opened, because it would be on the disk in clear: {NO_MEMORY_FOLDER} {needed_mib} MiB \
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
    pub(crate) fn of(options: &Options, key: &ProfileKey, project: &ProjectName) -> Self {
        let folder = options.home.join(FOLDER).join(guichet_store::folder_name(project.as_str()));
        Self { folder, key: key.clone() }
    }

    pub(crate) fn names(&self) -> Vec<ProfileName> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten();
        let mut names: Vec<_> = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
        names.sort();
        names
    }

    pub(crate) fn is_in_use(&self, name: &ProfileName) -> bool {
        File::open(self.folder.join(name.as_str()).join("lock")).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    /// Its last holder may still be sealing it.
    pub(crate) async fn is_freed_soon(&self, name: &ProfileName) -> bool {
        let deadline = Instant::now() + RELEASE_TIMEOUT;
        while self.is_in_use(name) {
            if Instant::now() >= deadline {
                return false;
            }
            sleep(Duration::from_millis(20)).await;
        }
        true
    }

    /// Makes the profile if it is new.
    pub(crate) async fn take(self, name: &ProfileName) -> Result<Arc<Profile>, ProfileError> {
        let folder = self.folder.join(name.as_str());
        if !folder.exists() && self.names().len() >= MAX_PROFILES {
            return Err(ProfileError::TooMany);
        }
        fs::create_dir_all(&folder)?;
        let deadline = Instant::now() + RELEASE_TIMEOUT;
        let lock = loop {
            match sealing::try_lock(&folder)? {
                Some(lock) => break lock,
                None if Instant::now() < deadline => sleep(Duration::from_millis(20)).await,
                None => return Err(ProfileError::InUse),
            }
        };
        let opened = spawn_blocking(move || self.unseal(folder, lock)).await;
        Ok(Arc::new(opened.map_err(io::Error::other)??))
    }

    fn unseal(self, folder: PathBuf, lock: File) -> Result<Profile, ProfileError> {
        let Self { key, .. } = self;
        sealing::seal(&folder, &key)?;
        let saved = Mutex::new(cookies::read(&folder, &key)?);
        let working = working::create(&folder, archive::size(&folder))?;
        let _sealer = Sealer::start(&folder, &working, &key).inspect_err(|_| drop(fs::remove_dir(&working)))?;
        archive::unpack(&folder, &key, &working)?;
        working::link(&folder, &working)?;
        Ok(Profile { folder, working, key, lock, saved, archived: Mutex::new(Some(FileList::new())), _sealer })
    }
}

impl Profile {
    pub(crate) fn data_folder(&self) -> PathBuf {
        self.working.clone()
    }

    pub(crate) fn lock(&self) -> &File {
        &self.lock
    }

    pub(crate) async fn restore_cookies(&self, session: &Session) -> Result<(), CdpError> {
        let Some(cookies) = self.saved.lock().clone() else { return Ok(()) };
        session.call("Storage.clearCookies", json!({})).await?;
        // One at a time, or a cookie that Chromium no longer takes would cost all the others.
        let set = |mut cookie: Value| {
            if cookie["session"] == true {
                cookie.as_object_mut().and_then(|fields| fields.remove("expires"));
            }
            session.call("Storage.setCookies", json!({"cookies": [cookie]}))
        };
        join_all(cookies.into_iter().map(set)).await;
        Ok(())
    }

    /// Seals the cookies and the storage as they change. It returns only if the profile grows past its limit.
    pub(crate) async fn keep_saving(self: &Arc<Self>, session: &Session) {
        let keep_cookies = async {
            loop {
                sleep(SAVE_INTERVAL).await;
                self.save_cookies(session).await;
            }
        };
        let keep_storage = async {
            let mut last_took = Duration::ZERO;
            loop {
                // A large profile is sealed less often.
                sleep(CHECKPOINT_INTERVAL.max(last_took * 20)).await;
                let began = Instant::now();
                self.save_with(Self::checkpoint).await;
                last_took = began.elapsed();
            }
        };
        tokio::select! {
            () = keep_cookies => {}
            () = keep_storage => {}
            () = self.until_too_large() => {}
        }
    }

    async fn until_too_large(self: &Arc<Self>) {
        loop {
            sleep(SIZE_CHECK_INTERVAL).await;
            let profile = self.clone();
            let measure = spawn_blocking(move || room::is_over_the_limit(&profile.folder, &profile.working));
            if measure.await.unwrap_or(true) {
                let folder = self.folder.display();
                return tracing::warn!("{folder} has grown past {} MiB, so it is closed.", room::MAX_PROFILE_MIB);
            }
        }
    }

    pub(crate) async fn save_cookies(&self, session: &Session) {
        let Ok(mut reply) = session.call("Storage.getCookies", json!({})).await else { return };
        let Value::Array(cookies) = reply["cookies"].take() else { return };
        let mut saved = self.saved.lock();
        if saved.as_ref() != Some(&cookies) {
            match cookies::write(&self.folder, &self.key, &cookies) {
                Ok(()) => *saved = Some(cookies),
                Err(error) => tracing::error!("The cookies of {} cannot be saved: {error}", self.folder.display()),
            }
        }
    }

    /// Seals the storage and removes the working folder. Chromium must have ended.
    pub(crate) async fn close(self: &Arc<Self>) {
        self.save_with(|profile| {
            let mut archived = profile.archived.lock();
            *archived = None;
            sealing::seal(&profile.folder, &profile.key)
        })
        .await;
    }

    async fn save_with(self: &Arc<Self>, save: fn(&Self) -> io::Result<()>) {
        let profile = self.clone();
        if let Err(error) = spawn_blocking(move || save(&profile)).await.map_err(io::Error::other).flatten() {
            tracing::error!("The storage of {} cannot be saved: {error}", self.folder.display());
        }
    }

    /// Chromium is writing meanwhile, so an archive counts only if no file has changed while it was made.
    fn checkpoint(&self) -> io::Result<()> {
        let mut archived = self.archived.lock();
        let list_files = || archive::list_files(&self.working).ok().filter(|_| working::is_intact(&self.working));
        let Some(files) = list_files() else { return Ok(()) };
        if archived.as_ref().is_none_or(|archived| *archived == files) {
            return Ok(());
        }
        room::check_before_sealing(&self.folder, &files)?;
        let packed = archive::pack(&self.folder, &self.key, &self.working, &files);
        if list_files().as_ref() == Some(&files) {
            packed?.commit(&self.folder)?;
            *archived = Some(files);
        }
        Ok(())
    }
}

//! A profile that a Chromium is running on, whose changes are sealed as they come.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};

use super::{
    ProfileError, ProfileKey,
    archive::{self, FileList},
    cookies,
    sealer::Sealer,
    sealing, size_limit, working_folder,
};
use crate::cdp::{
    CdpResult, Session,
    storage::{ClearCookies, GetOpaqueCookies, OpaqueCookie, SetCookies},
};

const COOKIE_SAVE_INTERVAL: Duration = Duration::from_millis(500);
/// The storage is sealed this often, for a backup and against a power cut.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);
/// A large profile is sealed less often: the pause is at least this many times as long as the last checkpoint took.
const CHECKPOINT_PAUSE_FACTOR: u32 = 20;
const SIZE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct OpenProfile {
    folder: PathBuf,
    working: PathBuf,
    key: ProfileKey,
    lock: File,
    /// The cookies as they stand in the file, or `None` if there is no file yet.
    saved_cookies: Mutex<Option<Vec<OpaqueCookie>>>,
    /// The files as they were last sealed. It is locked while they are being sealed, and `None` after the last time.
    archived: Mutex<Option<FileList>>,
    _sealer: Sealer,
}

impl OpenProfile {
    pub(super) fn unseal(folder: PathBuf, key: ProfileKey, lock: File) -> Result<Self, ProfileError> {
        sealing::seal(&folder, &key)?;
        let saved_cookies = Mutex::new(cookies::read(&folder, &key)?);
        let working = working_folder::create(&folder, archive::size(&folder))?;
        let sealer = match Sealer::start(&folder, &working, &key) {
            Ok(sealer) => sealer,
            Err(error) => {
                if let Err(error) = fs::remove_dir(&working) {
                    tracing::debug!(%error, "An empty working folder could not be removed.");
                }
                return Err(error.into());
            }
        };
        archive::unpack(&folder, &key, &working)?;
        working_folder::link(&folder, &working)?;
        let archived = Mutex::new(Some(FileList::new()));
        Ok(Self { folder, working, key, lock, saved_cookies, archived, _sealer: sealer })
    }

    pub(crate) fn data_folder(&self) -> PathBuf {
        self.working.clone()
    }

    pub(crate) fn lock(&self) -> &File {
        &self.lock
    }

    pub(crate) async fn restore_cookies(&self, session: &Session) -> CdpResult<()> {
        let Some(cookies) = self.saved_cookies.lock().clone() else { return Ok(()) };
        session.call(ClearCookies {}).await?;
        // Each has its own command, or a cookie that Chromium no longer takes would cost all the others.
        let restore = |cookie: OpaqueCookie| async move {
            session.call(SetCookies { cookies: &[cookie.into_settable()], browser_context_id: None }).await
        };
        let refused = join_all(cookies.into_iter().map(restore)).await.into_iter().filter(Result::is_err).count();
        if refused > 0 {
            tracing::debug!(refused, "Chromium did not take all of a profile's cookies.");
        }
        Ok(())
    }

    /// Seals the cookies and the storage as they change. It returns only if the profile grows past its limit.
    pub(crate) async fn keep_saving(self: &Arc<Self>, session: &Session) {
        let keep_cookies = async {
            loop {
                sleep(COOKIE_SAVE_INTERVAL).await;
                self.save_cookies(session).await;
            }
        };
        let keep_storage = async {
            let mut last_duration = Duration::ZERO;
            loop {
                sleep(CHECKPOINT_INTERVAL.max(last_duration * CHECKPOINT_PAUSE_FACTOR)).await;
                let start = Instant::now();
                self.save_storage_with(Self::checkpoint).await;
                last_duration = start.elapsed();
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
            let measure = spawn_blocking(move || size_limit::is_over_the_limit(&profile.folder, &profile.working));
            if measure.await.unwrap_or(true) {
                let folder = self.folder.display();
                return tracing::warn!("{folder} has grown past {} MiB, so it is closed.", size_limit::MAX_PROFILE_MIB);
            }
        }
    }

    pub(crate) async fn save_cookies(&self, session: &Session) {
        let cookies = match session.call(GetOpaqueCookies {}).await {
            Ok(reply) => reply.cookies,
            Err(error) => return tracing::debug!(?error, "Chromium did not give a profile's cookies."),
        };
        let mut saved = self.saved_cookies.lock();
        if saved.as_ref() != Some(&cookies) {
            match cookies::write(&self.folder, &self.key, &cookies) {
                Ok(()) => *saved = Some(cookies),
                Err(error) => tracing::error!("The cookies of {} cannot be saved: {error}", self.folder.display()),
            }
        }
    }

    /// Seals the storage and removes the working folder. Chromium must have ended.
    pub(crate) async fn close(self: &Arc<Self>) {
        self.save_storage_with(Self::seal_for_the_last_time).await;
    }

    async fn save_storage_with(self: &Arc<Self>, save: fn(&Self) -> io::Result<()>) {
        let profile = self.clone();
        if let Err(error) = spawn_blocking(move || save(&profile)).await.map_err(io::Error::other).flatten() {
            tracing::error!("The storage of {} cannot be saved: {error}", self.folder.display());
        }
    }

    fn seal_for_the_last_time(&self) -> io::Result<()> {
        let mut archived = self.archived.lock();
        *archived = None;
        sealing::seal(&self.folder, &self.key)
    }

    /// Chromium is writing meanwhile, so an archive counts only if no file has changed while it was made.
    fn checkpoint(&self) -> io::Result<()> {
        let mut archived = self.archived.lock();
        let Some(files) = self.list_files() else { return Ok(()) };
        if archived.as_ref().is_none_or(|archived| *archived == files) {
            return Ok(());
        }
        size_limit::check_before_sealing(&self.folder, &files)?;
        let staged = archive::pack(&self.folder, &self.key, &self.working, &files);
        if self.list_files().as_ref() == Some(&files) {
            staged?.commit(&self.folder)?;
            *archived = Some(files);
        }
        Ok(())
    }

    /// The listing fails if Chromium deletes a file meanwhile, and the next checkpoint then tries again.
    fn list_files(&self) -> Option<FileList> {
        let files = archive::list_files(&self.working).ok()?;
        if working_folder::is_intact(&self.working) { Some(files) } else { None }
    }
}

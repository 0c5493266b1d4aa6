//! The folder that holds Guichet's state, and through which commands find the running server.

use std::{
    fs::{File, TryLockError},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, ensure};
use guichet_browser::{Options, ProfileKey, seal_profiles};
use guichet_core::names::ProjectName;
use guichet_exec::Runner;
use guichet_os::fs::private;
use guichet_store::{Backing, Store, workspace::Workspaces};

use crate::files::Folder;

pub const SOCKET: &str = "control.sock";
/// Is in a home whose data is in PostgreSQL.
const MOVED: &str = "uses-postgresql";
/// This file is in a home whose server the operator has stopped.
const STOPPED: &str = "stopped";
/// The name of the home's own project, and of its folder.
pub(crate) const DEFAULT_PROJECT: &str = "default";

#[derive(Clone)]
pub struct Home {
    pub path: PathBuf,
    /// The name of the socket on which its server takes orders.
    pub socket: String,
}

impl Home {
    pub fn open() -> anyhow::Result<Self> {
        let usual = || directories::BaseDirs::new().map(|folders| folders.data_dir().join("guichet"));
        let path = variable("GUICHET_HOME").map(PathBuf::from).or_else(usual);
        let path = path.context("This user has no home folder. Set GUICHET_HOME to a folder for Guichet's state.")?;
        let opened = private::create_folder(&path).and_then(|()| path.canonicalize());
        let unusable = |error| {
            anyhow::anyhow!("{} cannot be Guichet's home: {error}. Set GUICHET_HOME to another folder.", path.display())
        };
        Ok(Self { path: opened.map_err(unusable)?, socket: SOCKET.to_owned() })
    }

    pub fn config_file(&self) -> PathBuf {
        self.path.join("config.toml")
    }

    pub fn default_project(&self) -> anyhow::Result<Folder> {
        let path = self.path.join(DEFAULT_PROJECT);
        private::create_folder(&path).with_context(|| format!("{} cannot be made", path.display()))?;
        Folder::at(&path)
    }

    pub(crate) fn backing() -> Backing {
        let text = |name| variable(name).map(|value| value.to_string_lossy().trim().to_owned());
        Backing {
            master_key: text(Backing::KEY),
            database_url: text(Backing::DATABASE),
            blob_url: text(Backing::BLOBS),
        }
    }

    pub async fn store(&self) -> anyhow::Result<Arc<Store>> {
        let backing = Self::backing();
        let moved = self.path.join(MOVED);
        ensure!(
            backing.database_url.is_some() || !moved.exists(),
            "This home's data is in PostgreSQL, and {} is not set. Give this command the server's variables. To go \
             back to SQLite, delete {}.",
            Backing::DATABASE,
            moved.display()
        );
        ensure!(
            !(backing.database_url.is_none() && Store::needs_migration(&self.path) && self.is_being_served()?),
            "An earlier Guichet is running on this home, and its data cannot be migrated under it. Run `guichet stop`."
        );
        let store = Store::open(&self.path, &backing).await?;
        // The operator's commands must work on a full disk too, so a failure here stops nothing.
        if let Err(error) = seal_profiles(&self.path, &ProfileKey::new(&store.key)) {
            tracing::error!("{error}");
        }
        Ok(Arc::new(store))
    }

    pub async fn has_data_of(&self, project: &ProjectName) -> anyhow::Result<bool> {
        let name = guichet_store::folder_name(project.as_str());
        let has_files = ["profiles", "workspaces"].iter().any(|kind| self.path.join(kind).join(&name).exists());
        Ok(has_files || self.store().await?.has_data_of(project).await?)
    }

    /// Whether the operator has stopped the server, and has not started one since.
    pub fn is_stopped(&self) -> bool {
        self.path.join(STOPPED).exists()
    }

    pub fn set_stopped(&self, is_stopped: bool) -> anyhow::Result<()> {
        if is_stopped == self.is_stopped() {
            return Ok(());
        }
        let path = self.path.join(STOPPED);
        let changed = if is_stopped { File::create(&path).map(drop) } else { std::fs::remove_file(&path) };
        changed.with_context(|| format!("{} cannot be changed", path.display()))
    }

    /// From now on, a command that lacks the variables of `store` is refused, and cannot act on another by mistake.
    pub async fn keep_to(&self, store: &Store) -> anyhow::Result<()> {
        store.adopt_blobs().await?;
        if store.nodes.are_several() {
            let moved = self.path.join(MOVED);
            File::create(&moved).with_context(|| format!("{} cannot be written", moved.display()))?;
        }
        Ok(())
    }

    pub fn browser_options(&self, is_headed: bool) -> Options {
        Options { program: variable("GUICHET_CHROMIUM").map(PathBuf::from), is_headed, home: self.path.clone() }
    }

    pub fn runner(&self, workspaces: Workspaces, projects: &[Folder]) -> Arc<Runner> {
        let hidden = projects.iter().map(|folder| &folder.path).chain([&self.path]).cloned().collect();
        Runner::new(workspaces, hidden, variable("GUICHET_PWSH").map(PathBuf::from))
    }

    /// With the socket of the `guichet powershell` on that port.
    pub fn of_powershell(&self, port: u16) -> Self {
        Self { path: self.path.clone(), socket: format!("powershell-{port}.sock") }
    }

    /// The same for each that runs, or that was killed.
    pub fn of_every_powershell(&self) -> Vec<Self> {
        let port = |name: &str| name.strip_prefix("powershell-")?.strip_suffix(".sock")?.parse().ok();
        let entries = std::fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some(self.of_powershell(port(entry.file_name().to_str()?)?))).collect()
    }

    /// A server has its socket only once it has opened the store.
    fn is_being_served(&self) -> anyhow::Result<bool> {
        Ok(self.path.join(SOCKET).exists() && self.claim()?.is_none())
    }

    /// The right to be this home's server, until the file is dropped. `None` if another process has it.
    pub fn claim(&self) -> anyhow::Result<Option<File>> {
        let path = self.path.join("serve.lock");
        let failed = || format!("{} cannot be locked", path.display());
        let file = File::create(&path).with_context(failed)?;
        match file.try_lock() {
            Ok(()) => {
                // A server that was killed leaves its socket. If that stays, `serve` says so when it cannot bind.
                let _ = std::fs::remove_file(self.path.join(SOCKET));
                Ok(Some(file))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(failed),
        }
    }
}

/// An empty variable is an unset one.
fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

//! The folder that holds Guichet's state, and through which commands find the running server.

use std::{
    ffi::OsString,
    fs::{self, File, TryLockError},
    path::PathBuf,
};

use anyhow::{Context, anyhow};
use guichet_os::fs::{private, real_path};

use crate::{
    files::{
        home_config::{self, HomeConfig},
        local_servers::LocalServers,
        state,
    },
    folder::ProjectFolder,
    source::SourceFile,
};

pub const CONTROL_SOCKET_NAME: &str = "control.sock";
/// Names the home's own project, and its folder.
pub const DEFAULT_PROJECT: &str = "default";

#[derive(Clone)]
pub struct Home {
    pub path: PathBuf,
}

/// A socket in the home, on which a server takes the operator's commands.
#[derive(Clone)]
pub struct ControlSocket {
    pub folder: PathBuf,
    pub name: String,
}

impl ControlSocket {
    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.name)
    }
}

impl Home {
    /// Finds the home, and makes its folder if there is none yet.
    pub fn open() -> anyhow::Result<Self> {
        let default_path = || directories::BaseDirs::new().map(|folders| folders.data_local_dir().join("guichet"));
        let path = non_empty_variable("GUICHET_HOME").map(PathBuf::from).or_else(default_path);
        let path = path.context("This user has no home folder. Set GUICHET_HOME to a folder for Guichet's state.")?;
        let unusable = |error| {
            anyhow!("{} cannot be Guichet's home: {error}. Set GUICHET_HOME to another folder.", path.display())
        };
        private::create_folder(&path).map_err(unusable)?;
        Ok(Self { path: real_path(&path).map_err(unusable)? })
    }

    pub fn config_file(&self) -> PathBuf {
        self.path.join("config.toml")
    }

    pub fn read_config(&self) -> anyhow::Result<HomeConfig> {
        home_config::parse(&SourceFile::read(&self.config_file())?)
    }

    pub fn local_servers_file(&self) -> PathBuf {
        self.path.join("local-servers.json")
    }

    pub fn read_local_servers(&self) -> anyhow::Result<LocalServers> {
        state::parse(&SourceFile::read(&self.local_servers_file())?)
    }

    /// Returns the folder of the home's own project, and makes it if it is missing.
    pub fn default_project(&self) -> anyhow::Result<ProjectFolder> {
        let path = self.path.join(DEFAULT_PROJECT);
        private::create_folder(&path).with_context(|| format!("{} cannot be made", path.display()))?;
        ProjectFolder::open(&path)
    }

    /// This file exists from when the operator stops the server until the operator starts one.
    pub fn stop_marker(&self) -> PathBuf {
        self.path.join("stopped")
    }

    pub fn is_stopped(&self) -> bool {
        self.stop_marker().exists()
    }

    pub fn control_socket(&self) -> ControlSocket {
        ControlSocket { folder: self.path.clone(), name: CONTROL_SOCKET_NAME.to_owned() }
    }

    /// Returns the socket of the `guichet powershell` that listens on `port`.
    pub fn powershell_socket(&self, port: u16) -> ControlSocket {
        ControlSocket { folder: self.path.clone(), name: format!("powershell-{port}.sock") }
    }

    /// Returns the socket of each `guichet powershell` that runs, or that was killed.
    pub fn powershell_sockets(&self) -> Vec<ControlSocket> {
        let port_in = |name: &str| name.strip_prefix("powershell-")?.strip_suffix(".sock")?.parse().ok();
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let ports = entries.filter_map(|entry| port_in(entry.file_name().to_str()?));
        ports.map(|port| self.powershell_socket(port)).collect()
    }

    /// Whether a server is using the store. A server has its socket only once it has opened that.
    pub fn is_being_served(&self) -> anyhow::Result<bool> {
        Ok(self.control_socket().path().exists() && self.try_lock_server()?.is_none())
    }

    /// Takes the right to be this home's server, until the file is dropped. Gives `None` if another process has it.
    pub fn try_lock_server(&self) -> anyhow::Result<Option<File>> {
        let path = self.path.join("serve.lock");
        let failed = || format!("{} cannot be locked", path.display());
        let file = File::create(&path).with_context(failed)?;
        match file.try_lock() {
            Ok(()) => {
                // A server that was killed leaves its socket. If that stays, `serve` says so when it cannot bind.
                let _ = fs::remove_file(self.control_socket().path());
                Ok(Some(file))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(failed),
        }
    }
}

/// Reads an environment variable. An empty one counts as unset.
pub fn non_empty_variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

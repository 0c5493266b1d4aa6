//! A real Gitea with one user, for one test.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::{
    Site,
    services::{Daemon, command, free_port, open_folder},
};

pub struct Gitea {
    _daemon: Daemon,
    _folder: TempDir,
    /// Its proxy, so that nothing that it asks for leaves the machine.
    _dead_end: Site,
    pub port: u16,
}

impl Gitea {
    pub const USER: &str = "ada";
    pub const PASSWORD: &str = "planted-gitea-password";

    pub async fn start() -> Self {
        let folder = open_folder();
        let port = free_port();
        let dead_end = Site::http().await;
        let config = format!(
            "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://localhost:{port}/\nDISABLE_SSH = true\n\
             OFFLINE_MODE = true\n[database]\nDB_TYPE = sqlite3\n[security]\nINSTALL_LOCK = true\n\
             [cron.update_checker]\nENABLED = false\n\
             [proxy]\nPROXY_ENABLED = true\nPROXY_URL = http://127.0.0.1:{}\nPROXY_HOSTS = **\n",
            dead_end.port
        );
        // It adds its own keys to the file.
        let path = folder.path().join("app.ini");
        fs::write(&path, config).expect("our own folder");
        fs::set_permissions(&path, Permissions::from_mode(0o666)).expect("our own file");
        let add_user = format!(
            "admin user create --username {} --password {} --email ada@example.test --must-change-password=false",
            Self::USER,
            Self::PASSWORD
        );
        for words in ["migrate", &add_user] {
            let ran = gitea(folder.path(), words).output();
            assert!(ran.as_ref().is_ok_and(|ran| ran.status.success()), "scripts/test installs Gitea: {ran:?}");
        }
        let daemon =
            Daemon::start(gitea(folder.path(), "web"), folder.path(), "Starting new Web server", Signal::KILL).await;
        Self { _daemon: daemon, _folder: folder, _dead_end: dead_end, port }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://localhost:{}{path}", self.port)
    }
}

fn gitea(folder: &Path, words: &str) -> Command {
    let mut gitea = command("gitea", folder);
    gitea.env_clear().env("HOME", folder).env("PATH", std::env::var_os("PATH").unwrap_or_default());
    gitea.arg("--work-path").arg(folder).arg("--config").arg(folder.join("app.ini")).args(words.split(' '));
    gitea
}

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
    daemon::{Daemon, free_port, unprivileged_command, world_writable_folder},
    needs::require,
    site::Site,
};

pub struct Gitea {
    _daemon: Daemon,
    _folder: TempDir,
    /// Gitea takes this site for its proxy, so that none of its requests leaves the machine.
    _proxy_sink: Site,
    pub port: u16,
}

impl Gitea {
    pub const USER: &str = "ada";
    pub const PASSWORD: &str = "planted-gitea-password";

    pub async fn start() -> Self {
        require("gitea");
        let folder = world_writable_folder();
        let port = free_port();
        let proxy_sink = Site::http().await;
        let config = format!(
            "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://localhost:{port}/\nDISABLE_SSH = true\n\
             OFFLINE_MODE = true\n[database]\nDB_TYPE = sqlite3\n[security]\nINSTALL_LOCK = true\n\
             [cron.update_checker]\nENABLED = false\n\
             [proxy]\nPROXY_ENABLED = true\nPROXY_URL = http://127.0.0.1:{}\nPROXY_HOSTS = **\n",
            proxy_sink.port
        );
        // Gitea adds its own keys to the file.
        let path = folder.path().join("app.ini");
        fs::write(&path, config).expect("our own folder");
        fs::set_permissions(&path, Permissions::from_mode(0o666)).expect("our own file");
        let add_user = format!(
            "admin user create --username {} --password {} --email ada@example.test --must-change-password=false",
            Self::USER,
            Self::PASSWORD
        );
        for arguments in ["migrate", &add_user] {
            let output = gitea(folder.path(), arguments).output().expect("setpriv");
            assert!(output.status.success(), "scripts/test installs Gitea: {output:?}");
        }
        let daemon =
            Daemon::start(gitea(folder.path(), "web"), folder.path(), "Starting new Web server", Signal::KILL).await;
        Self { _daemon: daemon, _folder: folder, _proxy_sink: proxy_sink, port }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://localhost:{}{path}", self.port)
    }
}

fn gitea(folder: &Path, arguments: &str) -> Command {
    let mut gitea = unprivileged_command("gitea", folder);
    gitea.env_clear().env("HOME", folder).env("PATH", std::env::var_os("PATH").unwrap_or_default());
    gitea.arg("--work-path").arg(folder).arg("--config").arg(folder.join("app.ini")).args(arguments.split(' '));
    gitea
}

//! A real Django admin with one superuser, for one test.

use std::{fs, path::Path, process::Command};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::{
    daemon::{Daemon, free_port, unprivileged_command, world_writable_folder},
    needs::require,
};

pub struct Django {
    _daemon: Daemon,
    folder: TempDir,
    pub port: u16,
}

impl Django {
    pub const USER: &str = "ada";
    pub const PASSWORD: &str = "planted-django-password";

    pub async fn start() -> Self {
        require("django-admin");
        let folder = world_writable_folder();
        let port = free_port();
        fs::write(folder.path().join("shop.py"), include_str!("../django/shop.py")).expect("our own folder");
        run_django_admin(folder.path(), &["migrate"]);
        run_django_admin(
            folder.path(),
            &["createsuperuser", "--noinput", "--username", Self::USER, "--email", "ada@example.test"],
        );
        let server = django_admin(folder.path(), &["runserver", "--noreload", &format!("127.0.0.1:{port}")]);
        let daemon = Daemon::start(server, folder.path(), "Starting development server", Signal::KILL).await;
        Self { _daemon: daemon, folder, port }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://localhost:{}{path}", self.port)
    }

    /// Returns what Python prints for `expression`, which may name Django's models.
    pub fn query(&self, expression: &str) -> String {
        let printed = run_django_admin(self.folder.path(), &["shell", "--command", &format!("print({expression})")]);
        printed.lines().last().unwrap_or_default().to_owned()
    }
}

fn run_django_admin(folder: &Path, arguments: &[&str]) -> String {
    let output = django_admin(folder, arguments).output().expect("setpriv");
    assert!(output.status.success(), "scripts/test installs Django: {output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn django_admin(folder: &Path, arguments: &[&str]) -> Command {
    let mut admin = unprivileged_command("django-admin", folder);
    admin.env_clear().env("HOME", folder).env("PATH", std::env::var_os("PATH").unwrap_or_default());
    admin.env("PYTHONPATH", folder).env("PYTHONUNBUFFERED", "1").env("DJANGO_SETTINGS_MODULE", "shop");
    admin.env("DJANGO_SUPERUSER_PASSWORD", Django::PASSWORD).args(arguments);
    admin
}

//! Runs `guichet.exe` under Wine. `scripts/test` builds it, and makes the prefix.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use guichet_testkit::require;

use super::{client::Client, process::ChildGuard, server::Server, setup::Setup};

const WINDOWS_PWSH: &str = "/opt/guichet-powershell-windows/powershell/pwsh.exe";
pub(crate) const BUILD_FOLDER: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/cross/x86_64-pc-windows-gnu/debug");
pub(crate) const PREFIX: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/cross/wine");

/// Wine has the root of Linux as its drive Z.
pub(crate) fn windows_path(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', "\\")
}

/// A port whose connections reach another port from a process of Windows.
pub(crate) struct Forwarder {
    pub(crate) port: u16,
    _process: ChildGuard,
}

impl Forwarder {
    /// `bridge` is from [`Setup::bridge`].
    pub(crate) fn start(mut bridge: Command, to_port: u16) -> Self {
        bridge.args(["forward", &to_port.to_string()]).stdout(Stdio::piped());
        let mut process = ChildGuard(bridge.spawn().unwrap());
        let line = BufReader::new(process.0.stdout.take().unwrap()).lines().next();
        let line = line.unwrap_or_else(|| panic!("The bridge named no port: {:?}", process.0.wait())).unwrap();
        Self { port: line.trim().parse().unwrap(), _process: process }
    }
}

impl Setup {
    /// Makes every command one of `guichet.exe`. Both programs get paths of this test's own, by which it finds their
    /// processes.
    pub(crate) fn under_wine(mut self) -> Self {
        for (built, name) in [("guichet.exe", "guichet.exe"), ("examples/wine_bridge.exe", "bridge.exe")] {
            let built = Path::new(BUILD_FOLDER).join(built);
            if fs::hard_link(&built, self.root.path().join(name)).is_err() {
                fs::copy(built, self.root.path().join(name)).unwrap();
            }
        }
        self.launcher = vec!["wine".to_owned(), self.windows_file("guichet.exe")];
        self.set_variable("GUICHET_HOME", &windows_path(&self.home));
        self.set_variable("HOME", &self.root.path().display().to_string());
        self.set_variable("WINEPREFIX", fs::canonicalize(PREFIX).unwrap().to_str().unwrap());
        for (name, value) in [("WINEDEBUG", "-all"), ("DISPLAY", ""), ("LC_ALL", "C.UTF-8"), ("SSH_CONNECTION", "none")]
        {
            self.set_variable(name, value);
        }
        // Wine's own services start with its first program and hold that one's output, so that is none of ours.
        let mut first = self.program("sh");
        first.args(["-c", "wineserver --persistent=20; wine cmd /c exit"]).stdout(Stdio::null()).stderr(Stdio::null());
        assert!(first.status().unwrap().success());
        self
    }

    /// Gives the Windows path of a file beside the home and the project.
    pub(crate) fn windows_file(&self, name: &str) -> String {
        windows_path(&self.root.path().join(name))
    }

    /// Starts `guichet powershell` with PowerShell for Windows.
    pub(crate) async fn serve_windows_powershell(mut self, flags: &[&str]) -> Server {
        require("pwsh.exe");
        self.set_variable("GUICHET_PWSH", &windows_path(Path::new(WINDOWS_PWSH)));
        self.trust().await;
        self.start_server(&[&["powershell"], flags].concat(), "Ctrl-C").await
    }

    pub(crate) fn bridge(&self) -> Command {
        let mut command = self.program("wine");
        command.arg(self.windows_file("bridge.exe"));
        command
    }
}

impl Server {
    /// Returns a client without a token that the server takes for a program of its own user, and so for `local`.
    pub(crate) fn windows_client(&self) -> (Client, Forwarder) {
        let forwarder = Forwarder::start(self.bridge(), self.port);
        (Client::new(forwarder.port), forwarder)
    }
}

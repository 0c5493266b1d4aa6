//! Runs another project's server for one test, as an ordinary user and in a folder of its own.

use std::{
    collections::BTreeSet,
    fs::{self, File, Permissions},
    hash::{BuildHasher, RandomState},
    net::TcpListener,
    ops::Range,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::wait::wait_until;

/// These ports lie below those of outgoing connections, so a stopped server's port is still free when it comes back.
const PORTS: Range<u16> = 12_000..32_000;

/// Never returns a port twice, since its first taker may not be listening yet.
pub fn free_port() -> u16 {
    static TAKEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    loop {
        let offset = RandomState::new().hash_one(0) % PORTS.len() as u64;
        let port = PORTS.start + offset as u16;
        if TAKEN.lock().insert(port) && TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

/// Prepares a command that ends with the test's thread, and that does not run as root, which PostgreSQL refuses.
pub(crate) fn unprivileged_command(program: impl AsRef<Path>, folder: &Path) -> Command {
    let mut command = Command::new("setpriv");
    if geteuid().is_root() {
        command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    }
    command.arg("--pdeathsig=QUIT").arg(program.as_ref());
    command.current_dir(folder).env("HOME", folder).stdin(Stdio::null());
    command
}

/// Makes a temporary folder in which an [`unprivileged_command`] can write.
pub(crate) fn world_writable_folder() -> TempDir {
    let folder = tempfile::tempdir().expect("a temporary folder");
    fs::set_permissions(folder.path(), Permissions::from_mode(0o777)).expect("our own folder");
    folder
}

/// A server's process, which ends when this is dropped.
pub(crate) struct Daemon {
    child: Child,
    stop_signal: Signal,
}

impl Daemon {
    /// Starts the server, and returns once it has logged `ready_message`.
    pub(crate) async fn start(mut command: Command, folder: &Path, ready_message: &str, stop_signal: Signal) -> Self {
        let log_path = folder.join("log");
        let log = File::create(&log_path).expect("our own folder");
        command.stdout(log.try_clone().expect("a descriptor")).stderr(log);
        let mut daemon = Self { child: command.spawn().expect("setpriv"), stop_signal };
        let is_ready = async || {
            let log = fs::read_to_string(&log_path).unwrap_or_default();
            assert!(daemon.is_running(), "{command:?} has ended. scripts/test installs it.\n{log}");
            log.contains(ready_message)
        };
        wait_until(ready_message, is_ready).await;
        daemon
    }

    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.is_running() {
            // The test may be failing already, and a second panic would hide why.
            let _ = kill_process(Pid::from_child(&self.child), self.stop_signal);
            let _ = self.child.wait();
        }
    }
}

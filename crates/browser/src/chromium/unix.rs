//! Starts and ends Chromium's processes on a Unix system.

use std::{fs::File, io, path::Path, process::Stdio, time::Duration};

use command_fds::{CommandFdExt, FdMapping};
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use tokio::{
    net::unix::pipe,
    process::{Child, ChildStderr, Command},
};

const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Process {
    /// That of the wrapper, which leads the process group.
    pub(super) id: Pid,
    child: Child,
}

pub(super) struct Pipes {
    pub(super) input: pipe::Sender,
    pub(super) output: pipe::Receiver,
    pub(super) errors: ChildStderr,
}

pub(super) fn is_root() -> bool {
    geteuid().is_root()
}

impl Process {
    pub(super) fn start(
        program: &Path,
        arguments: &[String],
        scratch: &Path,
        lock: Option<&File>,
    ) -> io::Result<(Self, Pipes)> {
        // Full Chromium hands a link such as mailto: to these programs, which would open it on the operator's desktop.
        let dummies = scratch.join("bin");
        std::fs::create_dir(&dummies)?;
        for opener in ["xdg-open", "xdg-email"] {
            std::os::unix::fs::symlink("/bin/false", dummies.join(opener))?;
        }
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(std::iter::once(dummies).chain(std::env::split_paths(&path)));

        let (its_input, input) = io::pipe()?;
        let (output, its_output) = io::pipe()?;
        let mut mappings = vec![(its_input.into(), 3), (its_output.into(), 4)];
        // The wrapper holds the lock too, so that it lasts as long as Chromium even if Guichet is killed.
        mappings.extend(lock.map(File::try_clone).transpose()?.map(|lock| (lock.into(), 5)));
        let mappings = mappings.into_iter().map(|(parent_fd, child_fd)| FdMapping { parent_fd, child_fd });
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", include_str!("supervise.sh"), "guichet-chromium"])
            .arg(scratch)
            .arg(program)
            .args(arguments);
        for name in guichet_core::secret::private_variables(std::env::vars_os()) {
            command.env_remove(name);
        }
        give_own_home(&mut command, &scratch.join("home"))?;
        let mut child = command
            .env("PATH", path.map_err(io::Error::other)?)
            .env("DBUS_SESSION_BUS_ADDRESS", "disabled:")
            .fd_mappings(mappings.collect())
            .map_err(io::Error::other)?
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            // Ctrl-C in the terminal is for Guichet, which then closes Chromium in good order.
            .process_group(0)
            .spawn()?;
        let pipes = Pipes {
            input: pipe::Sender::from_owned_fd(input.into())?,
            output: pipe::Receiver::from_owned_fd(output.into())?,
            errors: child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?,
        };
        let id = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).ok_or(io::ErrorKind::NotFound)?;
        Ok((Self { id, child }, pipes))
    }

    /// Waits for the exit that follows the closing of its pipe, and forces it if it does not come.
    pub(super) async fn end(mut self) {
        if tokio::time::timeout(EXIT_TIMEOUT, self.child.wait()).await.is_err() {
            let _ = kill_process_group(self.id, Signal::KILL);
            let _ = self.child.wait().await;
        }
    }
}

/// The user's own home has their client certificates and the exceptions that they made. Chromium still gets their
/// fonts and their display.
fn give_own_home(command: &mut Command, home: &Path) -> io::Result<()> {
    super::certificates::install_roots(home)?;
    command.env("HOME", home);
    let Some(usual_home) = std::env::home_dir() else { return Ok(()) };
    std::os::unix::fs::symlink(usual_home.join(".fonts"), home.join(".fonts"))?;
    let places = [
        ("XAUTHORITY", ".Xauthority"),
        ("XDG_CACHE_HOME", ".cache"),
        ("XDG_CONFIG_HOME", ".config"),
        ("XDG_DATA_HOME", ".local/share"),
    ];
    for (variable, place) in places {
        if std::env::var_os(variable).is_none() {
            command.env(variable, usual_home.join(place));
        }
    }
    Ok(())
}

//! What the binary needs of a Unix system: the operator's socket, the terminal and signals.

use std::{
    fs::{self, File, Permissions},
    io::{self, IsTerminal, Read},
    os::{
        fd::AsRawFd,
        unix::{fs::PermissionsExt, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use guichet_core::secret::private_variables;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{geteuid, getpgrp, setsid},
    termios::{QueueSelector, tcflush, tcgetpgrp, tcgetwinsize},
};
pub(crate) use tokio::net::{
    UnixListener as Listener, UnixStream as Stream,
    unix::{OwnedReadHalf, OwnedWriteHalf},
};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::mpsc,
};

pub(crate) fn has_display() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    cfg!(target_os = "macos") || is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")
}

/// In the operator's own browser, if there is one.
pub(crate) fn open_in_browser(url: &str) {
    let is_set = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
    let program =
        is_set("BROWSER").or_else(|| is_set("DISPLAY").or(is_set("WAYLAND_DISPLAY")).map(|_| "xdg-open".into()));
    let Some(program) = program else { return };
    let mut command = std::process::Command::new(program);
    for name in private_variables(std::env::vars_os()) {
        command.env_remove(name);
    }
    // A group of its own keeps the browser open when the server is stopped with Ctrl-C.
    command.arg(url).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if let Ok(mut child) = command.spawn() {
        std::thread::spawn(move || child.wait());
    }
}

pub(crate) fn is_root() -> bool {
    geteuid().is_root()
}

pub(crate) fn sandbox_remedy() -> &'static str {
    let is = |setting: &str, value: &str| {
        fs::read_to_string(format!("/proc/sys/{setting}")).is_ok_and(|it| it.trim() == value)
    };
    if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor forbids user namespaces here. Allow them to bwrap alone, as docs/sandbox.md shows."
    } else if is("user/max_user_namespaces", "0") || is("kernel/unprivileged_userns_clone", "0") {
        "User namespaces are off. See the sysctl settings user.max_user_namespaces and kernel.unprivileged_userns_clone."
    } else {
        "It needs the packages bubblewrap (0.8 or later) and python3, and user namespaces, which a container may forbid."
    }
}

/// A socket's address holds about 100 bytes, so a deep folder is named by a descriptor of it.
fn socket_address(folder: &Path, name: &str) -> io::Result<(PathBuf, File)> {
    let path = folder.join(name);
    let held = File::open(folder)?;
    let is_short = path.as_os_str().len() < 100;
    Ok((if is_short { path } else { format!("/proc/self/fd/{}/{name}", held.as_raw_fd()).into() }, held))
}

pub(crate) fn listen(folder: &Path, name: &str) -> io::Result<Listener> {
    let (address, _held) = socket_address(folder, name)?;
    // The caller holds the home's lock, so a socket that is there is a dead server's.
    let _ = fs::remove_file(&address);
    let listener = Listener::bind(&address)?;
    fs::set_permissions(&address, Permissions::from_mode(0o600))?;
    Ok(listener)
}

pub(crate) async fn connect(folder: &Path, name: &str) -> io::Result<Stream> {
    let (address, _held) = socket_address(folder, name)?;
    Stream::connect(address).await
}

pub(crate) fn connect_blocking(folder: &Path, name: &str) -> io::Result<std::os::unix::net::UnixStream> {
    let (address, _held) = socket_address(folder, name)?;
    std::os::unix::net::UnixStream::connect(address)
}

pub(crate) fn replace_with(mut command: std::process::Command) -> io::Error {
    command.exec()
}

/// Leaves the terminal and the process group of whoever started this process.
pub(crate) fn detach() {
    let _ = setsid();
}

/// The signals that stop a server. It listens from the moment that it is made.
pub(crate) struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

#[derive(PartialEq)]
pub(crate) enum Stop {
    AtOnce,
    /// Once the calls in flight have ended.
    Gently,
}

impl StopSignals {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    pub(crate) async fn next(&mut self) -> Stop {
        tokio::select! {
            _ = self.interrupt.recv() => Stop::AtOnce,
            _ = self.terminate.recv() => Stop::Gently,
        }
    }
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The lines that the operator types, if there is a terminal to type them on.
pub(crate) fn typed_lines() -> Option<mpsc::Receiver<String>> {
    (io::stdin().is_terminal() && io::stdout().is_terminal()).then_some(())?;
    let (lines, typed) = mpsc::channel(16);
    std::thread::spawn(move || {
        let mut line = [0; 4096];
        loop {
            // A job in the background that reads the terminal is stopped, and the server with it.
            if poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], None).is_err() || !is_in_foreground() {
                std::thread::sleep(Duration::from_millis(200));
                continue;
            }
            let Ok(length @ 1..) = io::stdin().read(&mut line) else { return };
            if lines.blocking_send(String::from_utf8_lossy(&line[..length]).into_owned()).is_err() {
                return;
            }
        }
    });
    Some(typed)
}

/// Drops what was typed before a question was shown, since it cannot be an answer to it.
pub(crate) fn discard_typed() {
    if is_in_foreground() {
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    }
}

/// Drops what came in behind the line that was read, and says whether a line did.
pub(crate) fn discard_pasted() -> bool {
    let moment = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
    let has_more = poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&moment)).is_ok_and(|ready| ready > 0);
    discard_typed();
    has_more
}

/// Of the terminal that standard output is, if it is one.
pub(crate) fn columns() -> Option<usize> {
    Some(tcgetwinsize(io::stdout()).ok()?.ws_col.into()).filter(|columns| *columns >= 40)
}

fn is_in_foreground() -> bool {
    tcgetpgrp(io::stdin()).map_or(true, |group| group == getpgrp())
}

//! The operator's desktop: its browsers, opening a link on it, and keeping a browser that we drive from doing so.
//!
//! `browser_programs` lists the names and the paths of the browsers that are built on Chromium, the best first. A client
//! may give Guichet a short `PATH`, so it has each maker's own folder too.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(windows)]
mod windows;

use std::{
    ffi::{OsStr, OsString},
    io,
    process::{Command, Stdio},
};

#[cfg(target_os = "linux")]
pub use self::linux::*;
#[cfg(target_os = "macos")]
pub use self::macos::*;
#[cfg(windows)]
pub use self::windows::*;
use crate::process::{remove_private_variables, shield_from_terminal};

/// Whether notifications go through D-Bus, and not through [`show_notification`].
pub const HAS_SESSION_BUS: bool = cfg!(target_os = "linux");
/// Whether [`disable_link_handlers`] has any effect.
pub const CAN_DISABLE_LINK_HANDLERS: bool = cfg!(target_os = "linux");

/// Opens `url` in the operator's own browser, if there is one.
pub fn open_in_browser(url: &str) {
    let opened = match non_empty_variable("BROWSER") {
        Some(program) => open_with(&program, url),
        None => open_in_default_browser(url),
    };
    if let Err(error) = opened {
        tracing::debug!(%error, "The operator's browser did not start.");
    }
}

fn open_with(program: &OsStr, url: &str) -> io::Result<()> {
    start_apart(Command::new(program).arg(url))
}

/// Starts a program of the desktop, which stays open when the server is stopped with Ctrl-C.
fn start_apart(command: &mut Command) -> io::Result<()> {
    remove_private_variables(command);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    shield_from_terminal(command);
    let mut child = command.spawn()?;
    std::thread::spawn(move || child.wait());
    Ok(())
}

fn non_empty_variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

//! The desktops of Linux, which follow the XDG specifications.

use std::{
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use super::{non_empty_variable, open_with};

/// These name folders of the user's home. A program with another home still needs them for its fonts and its display.
const DESKTOP_VARIABLES: [(&str, &str); 4] = [
    ("XAUTHORITY", ".Xauthority"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
];

/// Ubuntu's `chromium-browser` is last, because it starts a snap, which may not use a profile in Guichet's home.
const BROWSERS: [&str; 12] = [
    "chromium",
    "google-chrome-stable",
    "google-chrome",
    "/opt/google/chrome/google-chrome",
    "microsoft-edge-stable",
    "microsoft-edge",
    "/opt/microsoft/msedge/microsoft-edge",
    "brave-browser",
    "brave",
    "/opt/brave.com/brave/brave-browser",
    "/opt/brave-bin/brave",
    "chromium-browser",
];

pub fn browser_programs() -> Vec<PathBuf> {
    BROWSERS.map(PathBuf::from).into()
}

pub fn has_display() -> bool {
    non_empty_variable("DISPLAY").is_some() || non_empty_variable("WAYLAND_DISPLAY").is_some()
}

pub(super) fn open_in_default_browser(url: &str) -> io::Result<()> {
    if has_display() { open_with("xdg-open".as_ref(), url) } else { Ok(()) }
}

/// Keeps the program from handing a link such as `mailto:` to the desktop. It makes `folder` for that purpose.
pub fn disable_link_handlers(command: &mut Command, folder: &Path) -> io::Result<()> {
    std::fs::create_dir(folder)?;
    for handler in ["xdg-open", "xdg-email"] {
        symlink("/bin/false", folder.join(handler))?;
    }
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::iter::once(folder.to_owned()).chain(std::env::split_paths(&inherited));
    command.env("PATH", std::env::join_paths(folders).map_err(io::Error::other)?);
    command.env("DBUS_SESSION_BUS_ADDRESS", "disabled:");
    Ok(())
}

/// Gives the program `home` in place of the user's. It still gets the user's fonts and display.
pub fn replace_home(command: &mut Command, home: &Path) -> io::Result<()> {
    command.env("HOME", home);
    let Some(users_home) = std::env::home_dir() else { return Ok(()) };
    symlink(users_home.join(".fonts"), home.join(".fonts"))?;
    for (variable, default) in DESKTOP_VARIABLES {
        if std::env::var_os(variable).is_none() {
            command.env(variable, users_home.join(default));
        }
    }
    Ok(())
}

/// Fails, since the desktop takes its notifications from the session bus.
pub fn show_notification(_title: &'static str, _text: String) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

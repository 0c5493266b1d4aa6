//! The operator's desktop: opening a link on it, and keeping a browser that we drive from doing so.

use std::{
    ffi::OsString,
    io,
    os::unix::{fs::symlink, process::CommandExt},
    path::Path,
    process::{Command, Stdio},
};

use crate::process::remove_private_variables;

/// These name folders of the user's home. A program with another home still needs them for its fonts and its display.
const DESKTOP_VARIABLES: [(&str, &str); 4] = [
    ("XAUTHORITY", ".Xauthority"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
];

fn non_empty_variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

pub fn has_display() -> bool {
    non_empty_variable("DISPLAY").is_some() || non_empty_variable("WAYLAND_DISPLAY").is_some()
}

/// Opens `url` in the operator's own browser, if there is one.
pub fn open_in_browser(url: &str) {
    let program = match non_empty_variable("BROWSER") {
        Some(program) => program,
        None if has_display() => "xdg-open".into(),
        None => return,
    };
    let mut command = Command::new(program);
    remove_private_variables(&mut command);
    command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // A group of its own keeps the browser open when the server is stopped with Ctrl-C.
    command.process_group(0);
    match command.spawn() {
        Ok(mut child) => drop(std::thread::spawn(move || child.wait())),
        Err(error) => tracing::debug!(%error, "The operator's browser did not start."),
    }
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

//! The desktop of macOS.

use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
};

use super::{non_empty_variable, open_with, start_apart};

const BROWSERS: [&str; 4] = ["Chromium", "Google Chrome", "Microsoft Edge", "Brave Browser"];

pub fn browser_programs() -> Vec<PathBuf> {
    let users_own = std::env::home_dir().map(|home| home.join("Applications"));
    let folders = Vec::from_iter([PathBuf::from("/Applications")].into_iter().chain(users_own));
    let places_of = |name| folders.iter().map(move |folder| folder.join(format!("{name}.app/Contents/MacOS/{name}")));
    BROWSERS.into_iter().flat_map(places_of).collect()
}

pub fn has_display() -> bool {
    non_empty_variable("SSH_CONNECTION").is_none()
}

pub fn show_notification(title: &'static str, text: String) -> io::Result<()> {
    // The texts are arguments of the script, so they are never read as a part of it.
    let script = "on run {heading, body}\ndisplay notification body with title heading\nend run";
    start_apart(Command::new("/usr/bin/osascript").args(["-e", script, "--", title, &text]))
}

pub(super) fn open_in_default_browser(url: &str) -> io::Result<()> {
    if has_display() { open_with("/usr/bin/open".as_ref(), url) } else { Ok(()) }
}

/// Does nothing, since Chromium hands a link to the system itself, and not to a program on `PATH`.
pub fn disable_link_handlers(_: &mut Command, _: &Path) -> io::Result<()> {
    Ok(())
}

/// Does nothing, since Chromium takes its certificates from the system, and not from a home folder.
pub fn replace_home(_: &mut Command, _: &Path) -> io::Result<()> {
    Ok(())
}

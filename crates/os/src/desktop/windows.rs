//! The desktop of Windows.

use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use super::non_empty_variable;
use crate::win32::{balloon, shell};

const NOTIFICATION_TIME: Duration = Duration::from_secs(20);
/// Every Windows has Edge.
const BROWSERS: [&str; 4] = [
    r"Chromium\Application\chrome.exe",
    r"Google\Chrome\Application\chrome.exe",
    r"Microsoft\Edge\Application\msedge.exe",
    r"BraveSoftware\Brave-Browser\Application\brave.exe",
];
/// A client may pass on few variables, so the usual places are tried too.
const PROGRAM_FOLDERS: [(&str, Option<&str>); 3] = [
    ("ProgramFiles", Some(r"C:\Program Files")),
    ("ProgramFiles(x86)", Some(r"C:\Program Files (x86)")),
    ("LOCALAPPDATA", None),
];

pub fn browser_programs() -> Vec<PathBuf> {
    let find = |(variable, usual): (&str, Option<&str>)| non_empty_variable(variable).or(usual.map(Into::into));
    let folders = Vec::from_iter(PROGRAM_FOLDERS.into_iter().filter_map(find).map(PathBuf::from));
    BROWSERS.into_iter().flat_map(|program| folders.iter().map(move |folder| folder.join(program))).collect()
}

pub fn has_display() -> bool {
    non_empty_variable("SSH_CONNECTION").is_none()
}

pub fn show_notification(title: &'static str, text: String) -> io::Result<()> {
    thread::Builder::new().spawn(move || {
        if let Err(error) = balloon::show(title, &text, NOTIFICATION_TIME) {
            tracing::debug!(%error, "No desktop notification was raised.");
        }
    })?;
    Ok(())
}

pub(super) fn open_in_default_browser(url: &str) -> io::Result<()> {
    if has_display() { shell::open(url) } else { Ok(()) }
}

/// Does nothing, since Chromium hands a link to the system itself, and not to a program on `PATH`.
pub fn disable_link_handlers(_: &mut Command, _: &Path) -> io::Result<()> {
    Ok(())
}

/// Does nothing, since Chromium takes its certificates from the system, and not from a home folder.
pub fn replace_home(_: &mut Command, _: &Path) -> io::Result<()> {
    Ok(())
}

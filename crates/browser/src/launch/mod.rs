//! Finds Chromium, and says how it is started so that it has no way out but a proxy.

mod certificates;
mod flags;

use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
};

use guichet_os::{desktop, process::piped::PipedChild};

pub(crate) use self::flags::{NetworkRoute, flags};

/// The headless shell starts and answers faster, but it cannot show a window.
const HEADLESS_NAMES: [&str; 2] = ["chromium-headless-shell", "chrome-headless-shell"];

/// An older one has no `Emulation.setDataSaverOverride`, and would prefetch pages that interception does not see.
const MIN_MAJOR_VERSION: u32 = 140;

/// Chromium hands these to a program of the desktop without asking.
const DESKTOP_LINKS: [&str; 3] = ["mailto:*", "news:*", "snews:*"];

#[derive(Clone)]
pub struct BrowserOptions {
    /// The value of `GUICHET_CHROMIUM`.
    pub program: Option<PathBuf>,
    pub is_headed: bool,
    /// Guichet's home.
    pub home: PathBuf,
}

impl BrowserOptions {
    /// Returns the folder in which each Chromium has a folder of its own for as long as it runs.
    pub fn scratch_folder(&self) -> PathBuf {
        self.home.join("run")
    }
}

/// The messages are written for the operator.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error(
        "No browser was found. Install Chromium (on Debian: sudo apt install chromium chromium-sandbox), Chrome, Edge \
         or Brave, or set GUICHET_CHROMIUM to the path of one. The tools that need no browser work without it."
    )]
    NotFound,
    #[error("GUICHET_CHROMIUM names {}, which is not a program. Correct it, or unset it to use PATH.", .0.display())]
    NotAProgram(PathBuf),
    #[error("Chromium could not be started: {0}.")]
    Io(#[from] io::Error),
    #[error(
        "{} says that it is {version:?}, and Guichet's guards need Chromium {MIN_MAJOR_VERSION} or later. Upgrade it, \
         or set GUICHET_CHROMIUM to a newer one.",
        .program.display()
    )]
    TooOld { program: PathBuf, version: String },
    #[error("{} did not start. {}{last_words}", .program.display(), remedy(.last_words))]
    Failed { program: PathBuf, last_words: String },
}

fn remedy(last_words: &str) -> &'static str {
    if last_words.contains("sandbox") {
        "It needs its sandbox (on Debian: sudo apt install chromium-sandbox). Its last words:\n"
    } else if last_words.contains("DISPLAY") {
        "There is no display for its window. Its last words:\n"
    } else if last_words.is_empty() {
        "It gave no reason."
    } else {
        "Its last words:\n"
    }
}

pub fn find_chromium(options: &BrowserOptions) -> Result<PathBuf, LaunchError> {
    if let Some(program) = &options.program {
        return which::which(program).map_err(|_| LaunchError::NotAProgram(program.clone()));
    }
    let headless_names: &[&str] = if options.is_headed { &[] } else { &HEADLESS_NAMES };
    let mut programs = headless_names.iter().map(PathBuf::from).chain(desktop::browser_programs());
    programs.find_map(|name| which::which(name).ok()).ok_or(LaunchError::NotFound)
}

/// Checks a version such as `HeadlessChrome/156.0.1.2`. A version that cannot be read is refused.
pub(crate) fn check_version(program: &Path, version: &str) -> Result<(), LaunchError> {
    let major = version.split(['/', '.']).nth(1).and_then(|major| major.parse::<u32>().ok());
    if major.is_some_and(|major| major >= MIN_MAJOR_VERSION) {
        return Ok(());
    }
    Err(LaunchError::TooOld { program: program.to_owned(), version: version.to_owned() })
}

/// Full Chromium reads from its preferences what no flag can set.
pub(crate) fn write_preferences(profile: &Path) -> io::Result<()> {
    std::fs::create_dir_all(profile.join("Default"))?;
    // A blocked link leaves an error in the place of the page, so it is blocked here only where nothing else stops it.
    let blocked_links: &[&str] = if desktop::CAN_DISABLE_LINK_HANDLERS { &[] } else { &DESKTOP_LINKS };
    let preferences = serde_json::json!({
        "policy": {"url_blocklist": blocked_links},
        "net": {"network_prediction_options": 2},
        "credentials_enable_service": false,
        "alternate_error_pages": {"enabled": false},
        // No tool can read its viewer, and the headless shell has none.
        "plugins": {"always_open_pdf_externally": true},
        "translate": {"enabled": false},
    });
    std::fs::write(profile.join("Default/Preferences"), preferences.to_string())
}

/// Makes the command that starts Chromium. All that it writes beside its profile goes in `scratch`.
pub(crate) fn command(program: &Path, flags: &[String], scratch: &Path) -> io::Result<Command> {
    let mut command = PipedChild::command(program, scratch);
    command.args(flags);
    desktop::disable_link_handlers(&mut command, &scratch.join("bin"))?;
    // The user's own home has their client certificates and the exceptions that they made.
    let home = scratch.join("home");
    certificates::install_roots(&home)?;
    desktop::replace_home(&mut command, &home)?;
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_version_that_is_known_to_be_recent_passes() {
        let versions = ["Chrome/140.0.1.2", "HeadlessChrome/139.0.1.2", "Other"];
        assert_eq!(versions.map(|version| check_version(Path::new("chromium"), version).is_ok()), [true, false, false]);
    }
}

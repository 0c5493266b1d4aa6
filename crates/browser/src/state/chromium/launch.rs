//! Finds Chromium, and says how it is started so that it has no way out but a proxy.

use std::{
    io,
    path::{Path, PathBuf},
};

use guichet_net::{DeadEnd, Proxy};
use guichet_os::{desktop, process::piped::PipedChild, system::is_root};

/// The headless shell starts and answers faster, but it cannot show a window.
const HEADLESS_NAMES: [&str; 2] = ["chromium-headless-shell", "chrome-headless-shell"];
const FULL_NAMES: [&str; 4] = ["chromium", "google-chrome-stable", "google-chrome", "chromium-browser"];

/// An older one has no `Emulation.setDataSaverOverride`, and would prefetch pages that interception does not see.
const MIN_MAJOR_VERSION: u32 = 140;

#[derive(Clone)]
pub struct Options {
    /// The value of `GUICHET_CHROMIUM`.
    pub program: Option<PathBuf>,
    pub is_headed: bool,
    /// Guichet's home.
    pub home: PathBuf,
}

impl Options {
    /// Where each Chromium has a folder for as long as it runs.
    pub fn scratch(&self) -> PathBuf {
        self.home.join("run")
    }
}

/// Where the traffic goes that belongs to no context of its own.
pub(crate) enum WayOut {
    Nowhere(DeadEnd),
    Through(Proxy),
    /// For the operator's own browsing, which no tool can reach.
    Direct,
}

/// In words for the operator.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error(
        "Chromium was not found on PATH. Install it (on Debian: sudo apt install chromium chromium-sandbox), or set \
         GUICHET_CHROMIUM to the path of a Chromium or Chrome."
    )]
    NotFound,
    #[error("GUICHET_CHROMIUM names {}, which is not a program. Correct it, or unset it to use PATH.", .0.display())]
    NotAProgram(PathBuf),
    #[error("Chromium could not be started: {0}.")]
    Io(#[from] io::Error),
    #[error(
        "{} says that it is {version:?}, and Guichet's guards need Chromium {MIN_MAJOR_VERSION} or later. Upgrade it, or \
         set GUICHET_CHROMIUM to a newer one.",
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

pub fn find_chromium(options: &Options) -> Result<PathBuf, LaunchError> {
    if let Some(program) = &options.program {
        return which::which(program).map_err(|_| LaunchError::NotAProgram(program.clone()));
    }
    let headless = HEADLESS_NAMES.iter().filter(|_| !options.is_headed);
    headless.chain(&FULL_NAMES).find_map(|name| which::which(name).ok()).ok_or(LaunchError::NotFound)
}

/// `version` is such as `HeadlessChrome/156.0.1.2`. One that cannot be read is refused.
pub(super) fn check_version(program: &Path, version: &str) -> Result<(), LaunchError> {
    let major = version.split(['/', '.']).nth(1).and_then(|major| major.parse::<u32>().ok());
    if major.is_some_and(|major| major >= MIN_MAJOR_VERSION) {
        return Ok(());
    }
    Err(LaunchError::TooOld { program: program.to_owned(), version: version.to_owned() })
}

/// Full Chromium reads from its preferences what no flag can set.
pub(super) fn prepare_profile(profile: &Path) -> io::Result<()> {
    std::fs::create_dir_all(profile.join("Default"))?;
    let preferences = serde_json::json!({
        "net": {"network_prediction_options": 2},
        "credentials_enable_service": false,
        "alternate_error_pages": {"enabled": false},
        // No tool can read its viewer, and the headless shell has none.
        "plugins": {"always_open_pdf_externally": true},
        "translate": {"enabled": false},
    });
    std::fs::write(profile.join("Default/Preferences"), preferences.to_string())
}

const ALWAYS: [&str; 14] = [
    // A debugging port would be a way around the gate.
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-extensions",
    "--disable-sync",
    "--disable-breakpad",
    "--no-first-run",
    "--no-default-browser-check",
    "--no-startup-window",
    "--password-store=basic",
    "--disable-dev-shm-usage",
    "--hide-crash-restore-bubble",
    // A profile's cache is in memory, with the rest of its folder.
    "--disk-cache-size=16777216",
];

const FOR_AN_AGENT: [&str; 16] = [
    // Every byte goes to a proxy: no loopback exception, no look-up of its own, no UDP.
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    // Each build of Chromium ignores one of these two.
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--site-per-process",
    "--disable-back-forward-cache",
    "--disable-auto-reload",
    // Chromium drops a popup without a word. The domains and the limit on tabs say when they refuse one.
    "--disable-popup-blocking",
    // Nothing can answer showOpenFilePicker and its kin. Without them a page uses file fields and downloads.
    "--disable-blink-features=FileSystemAccessLocal",
    // A click may come before the page's first frame.
    "--allow-pre-commit-input",
    // A tab that is not in front must answer as quickly as one that is.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    // A screenshot then waits for one frame, and not for that frame to be shown.
    "--enable-features=CDPScreenshotNewSurface",
    // This is a little above a page's limit on memory, so that V8 collects its garbage before that is reached.
    "--js-flags=--max-old-space-size=1280",
];

const FEATURES_OFF_FOR_AN_AGENT: [&str; 12] = [
    // These call home.
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "AutofillServerCommunication",
    "MediaRouter",
    "Translate",
    // These show a page without a request, or change its address unasked.
    "BackForwardCache",
    "Prerender2",
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    // These hold work back until the next frame, for the sake of an eye that is not there.
    "DeferRendererTasksAfterInput",
    "PaintHolding",
    // This builds a tab's frame and compositor anew for each page of one site.
    "RenderDocument",
];

pub(super) fn arguments(options: &Options, profile: &Path, way_out: &WayOut) -> Vec<String> {
    let mut arguments = ALWAYS.map(str::to_owned).to_vec();
    arguments.push(format!("--user-data-dir={}", profile.display()));
    match way_out {
        WayOut::Nowhere(DeadEnd { port, .. }) | WayOut::Through(Proxy { port, .. }) => {
            arguments.extend(FOR_AN_AGENT.map(str::to_owned));
            arguments.push(format!("--disable-features={}", FEATURES_OFF_FOR_AN_AGENT.join(",")));
            arguments.push(format!("--proxy-server=127.0.0.1:{port}"));
        }
        // A person is at the keyboard, and sign-in pages turn away a browser that says otherwise.
        WayOut::Direct => arguments.push("--disable-blink-features=AutomationControlled".to_owned()),
    }
    if !options.is_headed {
        arguments.extend(["--headless", "--hide-scrollbars", "--mute-audio", "--disable-gpu"].map(str::to_owned));
    }
    if is_root() {
        // Chromium refuses to start its sandbox as root.
        arguments.push("--no-sandbox".to_owned());
    }
    arguments
}

/// Makes the command that starts Chromium. All that it writes beside its profile goes in `scratch`.
pub(super) fn command(program: &Path, arguments: &[String], scratch: &Path) -> std::io::Result<std::process::Command> {
    let mut command = PipedChild::command(program, scratch);
    command.args(arguments);
    desktop::disable_link_handlers(&mut command, &scratch.join("bin"))?;
    // The user's own home has their client certificates and the exceptions that they made.
    let home = scratch.join("home");
    super::certificates::install_roots(&home)?;
    desktop::replace_home(&mut command, &home)?;
    Ok(command)
}

//! Chromium's command line.

use std::path::Path;

use guichet_net::{Proxy, RefusingProxy};
use guichet_os::system::is_root;

use super::BrowserOptions;

/// Says where Chromium sends the traffic that belongs to no context with a proxy of its own.
pub(crate) enum NetworkRoute {
    DeadEnd(RefusingProxy),
    Proxy(Proxy),
    /// The operator's own browsing, which no tool can reach, goes straight to the network.
    Direct,
}

impl NetworkRoute {
    /// Whether an agent drives this Chromium, so that it needs the guards.
    pub(crate) fn is_guarded(&self) -> bool {
        !matches!(self, Self::Direct)
    }
}

const ALWAYS: [&str; 15] = [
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
    // These keep Chromium away from the keyrings of Linux and macOS.
    "--password-store=basic",
    "--use-mock-keychain",
    "--disable-dev-shm-usage",
    "--hide-crash-restore-bubble",
    // A profile's cache is in memory, with the rest of its folder.
    "--disk-cache-size=16777216",
];

const FOR_AN_AGENT: [&str; 17] = [
    // Every byte goes to a proxy: no loopback exception, no look-up of its own, no UDP.
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    // Each build of Chromium ignores one of these two.
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    // On Windows, Chromium would sign in to a server of the intranet as the user. No host has this name.
    "--auth-server-allowlist=none.invalid",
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

const HEADLESS: [&str; 4] = ["--headless", "--hide-scrollbars", "--mute-audio", "--disable-gpu"];

pub(crate) fn flags(options: &BrowserOptions, profile: &Path, route: &NetworkRoute) -> Vec<String> {
    let mut flags = ALWAYS.map(str::to_owned).to_vec();
    flags.push(format!("--user-data-dir={}", profile.display()));
    match route {
        NetworkRoute::DeadEnd(RefusingProxy { port, .. }) | NetworkRoute::Proxy(Proxy { port, .. }) => {
            flags.extend(FOR_AN_AGENT.map(str::to_owned));
            flags.push(format!("--disable-features={}", FEATURES_OFF_FOR_AN_AGENT.join(",")));
            flags.push(format!("--proxy-server=127.0.0.1:{port}"));
        }
        // A person is at the keyboard, and sign-in pages turn away a browser that says otherwise.
        NetworkRoute::Direct => flags.push("--disable-blink-features=AutomationControlled".to_owned()),
    }
    if !options.is_headed {
        flags.extend(HEADLESS.map(str::to_owned));
    }
    if is_root() {
        // Chromium refuses to start its sandbox as root.
        flags.push("--no-sandbox".to_owned());
    }
    flags
}

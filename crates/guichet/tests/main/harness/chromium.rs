//! Chooses and wraps the Chromium that a server starts, and opens a page in it.

use std::{fs, path::PathBuf};

use guichet_browser::{BrowserOptions, find_chromium};
use guichet_testkit::Site;

use super::{client::Client, server::Server, settings::ALLOW_ALL, setup::Setup};

/// The file in which [`Setup::recording_chromium_flags`] leaves them.
const FLAGS_FILE: &str = "arguments";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Build {
    /// What Guichet takes by itself: the headless shell, if there is one.
    Headless,
    /// The build that can show a window, as Google Chrome does.
    Full,
}

impl Build {
    pub(crate) const BOTH: [Self; 2] = [Self::Headless, Self::Full];

    pub(crate) fn program(self) -> String {
        let options = BrowserOptions { program: None, is_headed: matches!(self, Self::Full), home: PathBuf::new() };
        find_chromium(&options).unwrap().display().to_string()
    }

    /// Returns a shell script that runs this build, and lets it accept the tests' own certificates.
    pub(crate) fn launch_script(self) -> String {
        format!("exec {} --ignore-certificate-errors \"$@\"", self.program())
    }
}

impl Setup {
    pub(crate) fn with_chromium(self, build: Build) -> Self {
        self.with_chromium_script(&build.launch_script())
    }

    /// Runs Chromium through a shell script, whose arguments are Guichet's flags.
    pub(crate) fn with_chromium_script(self, script: &str) -> Self {
        // A test moves only the server's clock. With libfaketime loaded, Chromium may hang as it starts.
        self.with_script("GUICHET_CHROMIUM", &format!("unset LD_PRELOAD\n{script}"))
    }

    /// Makes Chromium leave its flags where [`Self::proxy_port`] finds them.
    pub(crate) fn recording_chromium_flags(self) -> Self {
        let file = self.root.path().join(FLAGS_FILE);
        let script =
            format!("printf '%s\\n' \"$@\" >'{}'\nexec '{}' \"$@\"", file.display(), Build::Headless.program());
        self.with_chromium_script(&script)
    }

    /// Returns the port of the proxy of the profile that was opened last.
    pub(crate) fn proxy_port(&self) -> u16 {
        let flags = fs::read_to_string(self.root.path().join(FLAGS_FILE)).unwrap();
        flags.lines().find_map(|flag| flag.strip_prefix("--proxy-server=127.0.0.1:")).unwrap().parse().unwrap()
    }

    /// Makes a project that allows `site` as `localhost` and, as another site, as `127.0.0.1`.
    pub(crate) fn allowing(settings: &str, site: &Site) -> Self {
        Self::new(settings, &[&site.pattern(), &format!("127.0.0.1:{}", site.port)])
    }
}

/// Starts a site and a server whose rules allow everything, and returns a client whose tab shows `html`.
pub(crate) async fn on_page(html: &str) -> (Server, Site, Client) {
    let site = Site::http().await;
    let server = Setup::allowing(ALLOW_ALL, &site).serve().await;
    let client = server.client();
    client.show(&site, html).await;
    (server, site, client)
}

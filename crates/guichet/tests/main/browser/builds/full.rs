//! The build that can show a window, as Google Chrome does.

use guichet_testkit::Site;

use crate::harness::{Build, Client, Server, Setup};

#[path = "acting.rs"]
mod acting;
#[path = "appearances.rs"]
mod appearances;
#[path = "certificates.rs"]
mod certificates;
#[path = "editing.rs"]
mod editing;
#[path = "fields.rs"]
mod fields;
#[path = "leaving.rs"]
mod leaving;
#[path = "logged.rs"]
mod logged;
#[path = "logins.rs"]
mod logins;
#[path = "pickers.rs"]
mod pickers;
#[path = "popups.rs"]
mod popups;

fn new_setup(settings: &str, site: &Site) -> Setup {
    super::setup_on(Build::Full, settings, site)
}

async fn on_page(html: &str) -> (Server, Site, Client) {
    super::on_page_in(Build::Full, html).await
}

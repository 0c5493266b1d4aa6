//! The build that can show a window, as Google Chrome does.

use guichet_testkit::Site;

use crate::harness::{Client, Place, Server};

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

fn place(settings: &str, site: &Site) -> Place {
    super::place_for(true, settings, site)
}

async fn on_page(html: &str) -> (Server, Site, Client) {
    super::on_page_of(true, html).await
}

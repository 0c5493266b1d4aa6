//! What Guichet takes by itself: the headless shell, if there is one.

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
    super::place_for(false, settings, site)
}

async fn on_page(html: &str) -> (Server, Site, Client) {
    super::on_page_of(false, html).await
}

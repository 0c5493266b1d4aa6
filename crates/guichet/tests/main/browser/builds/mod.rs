//! Runs the tests of acting on each build of Chromium, since the two can differ there.

#![expect(clippy::duplicate_mod, reason = "each build has the same tests")]

use guichet_browser::{Options, find_chromium};
use guichet_testkit::Site;

use crate::harness::{ALLOW_ALL, Client, Place, Server};

mod full;
mod headless;

/// The site is allowed as `localhost` and, as another site, as `127.0.0.1`.
fn place_for(is_full: bool, settings: &str, site: &Site) -> Place {
    let options = Options { program: None, is_headed: is_full, home: Default::default() };
    let mut place = Place::new(settings, &[&site.pattern(), &format!("127.0.0.1:{}", site.port)]);
    place.variables.push(("GUICHET_CHROMIUM", find_chromium(&options).unwrap().display().to_string()));
    place
}

async fn on_page_of(is_full: bool, html: &str) -> (Server, Site, Client) {
    let site = Site::http().await;
    let server = place_for(is_full, ALLOW_ALL, &site).serve().await;
    let client = server.client();
    client.show(&site, html).await;
    (server, site, client)
}

//! Runs the tests of acting on each build of Chromium, since the two can differ there.

#![expect(clippy::duplicate_mod, reason = "each build has the same tests")]

mod full;
mod headless;

use guichet_testkit::Site;

use crate::harness::{ALLOW_ALL, Build, Client, Server, Setup};

fn setup_on(build: Build, settings: &str, site: &Site) -> Setup {
    let mut setup = Setup::allowing(settings, site);
    setup.set_variable("GUICHET_CHROMIUM", &build.program());
    setup
}

async fn on_page_in(build: Build, html: &str) -> (Server, Site, Client) {
    let site = Site::http().await;
    let server = setup_on(build, ALLOW_ALL, &site).serve().await;
    let client = server.client();
    client.show(&site, html).await;
    (server, site, client)
}

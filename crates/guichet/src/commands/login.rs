//! `guichet login`.

use anyhow::Context;
use guichet_browser::{LoginWindow, ProfileKey};
use guichet_core::{
    names::{ProfileName, ProjectName},
    network::site::read_url,
};
use guichet_os::{desktop::has_display, signals::StopSignals, terminal::typed_lines};
use url::Url;

use super::{Place, background::start_server};
use crate::{
    control::{Connection, Order, client},
    terminal::say,
};

pub(super) async fn run(place: &Place, url: &str, profile: &ProfileName) -> anyhow::Result<()> {
    let url = read_url(url).filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("That is not a web address. Give one such as https://example.com/login.")?;
    let (project, _) = place.folder().await?.settings()?;
    let mut signals = StopSignals::new()?;
    let mut typed = typed_lines();
    let or_enter = if typed.is_some() { " or press Enter here" } else { "" };
    let enough = async {
        tokio::select! {
            _ = signals.next() => {}
            Some(_) = async { typed.as_mut()?.recv().await } => {}
        }
    };
    if has_display() {
        let key = ProfileKey::new(&place.home.store().await?.key);
        let window = LoginWindow::open(&place.home.browser_options(true), &key, &project, profile, &url).await?;
        let _ = say(format_args!("Sign in, then close the window{or_enter}."));
        tokio::select! {
            () = window.closed() => {}
            () = enough => {}
        }
        window.finish().await;
    } else {
        let needs_a_server = client::status(&place.home).await.is_none();
        if needs_a_server {
            start_server(place).await?;
        }
        let outcome = on_the_console(place, &project, profile, url, or_enter, enough).await;
        // A client may have come to use it meanwhile.
        if needs_a_server && client::status(&place.home).await.is_some_and(|status| status.sessions == 0) {
            client::stop(&place.home).await?;
        }
        outcome?;
    }
    Ok(say(format_args!(
        "The profile \"{profile}\" of the project \"{project}\" is saved. An agent takes it with profile_use, and can \
         then open the sites that `guichet domain list` shows."
    ))?)
}

async fn on_the_console(
    place: &Place,
    project: &ProjectName,
    profile: &ProfileName,
    url: Url,
    or_enter: &str,
    enough: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let project = place.served_name().await?.unwrap_or_else(|| project.clone());
    let mut login = Connection::open(&place.home, &Order::Login { project, profile: profile.clone(), url }).await?;
    let link: String = login.reply().await?;
    say(format_args!(
        "There is no display here, so the page is in the console:\n\n{link}\n\nSign in, then choose Done{or_enter}."
    ))?;
    tokio::select! {
        saved = login.reply() => return saved,
        () = enough => login.hang_up().await,
    }
    login.reply().await
}

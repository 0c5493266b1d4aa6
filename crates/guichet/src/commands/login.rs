//! `guichet login` lets the operator sign in to a site by hand, into a browser profile that lasts.

use anyhow::Context;
use guichet_admin::browser::{open_login_window, warning_about_open_profiles};
use guichet_core::{names::ProfileName, network::site::read_url};
use guichet_os::{desktop::has_display, signals::StopSignals, terminal::typed_lines};
use tokio::sync::mpsc;

use super::{CommandContext, background::start_server};
use crate::{
    control::{client, protocol::LoginToProfile},
    terminal::{print_line, print_note},
};

pub(crate) async fn run(context: &CommandContext, url: &str, profile: &ProfileName) -> anyhow::Result<()> {
    let url = read_url(url).filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("That is not a web address. Give one such as https://example.com/login.")?;
    let (project, _) = context.trusted_folder().await?.read_settings()?;
    let login = LoginToProfile { project: project.clone(), profile: profile.clone(), url };
    let keyboard = Keyboard { signals: StopSignals::new()?, typed_lines: typed_lines() };
    if let Some(warning) = warning_about_open_profiles() {
        print_note(warning);
    }
    if has_display() {
        login_in_window(context, login, keyboard).await?;
    } else {
        login_with_server(context, login, keyboard).await?;
    }
    print_line(format_args!(
        "The profile \"{profile}\" of the project \"{project}\" is saved. An agent takes it with profile_use, and can \
         then open the sites that `guichet domain list` shows."
    ))
}

/// The ways in which the operator can say in the terminal that the sign-in is done.
struct Keyboard {
    signals: StopSignals,
    typed_lines: Option<mpsc::Receiver<String>>,
}

impl Keyboard {
    fn hint(&self) -> &'static str {
        if self.typed_lines.is_some() { " or press Enter here" } else { "" }
    }

    async fn enter_or_signal(&mut self) {
        tokio::select! {
            _ = self.signals.next() => {}
            Some(_) = async { self.typed_lines.as_mut()?.recv().await } => {}
        }
    }
}

async fn login_in_window(
    context: &CommandContext,
    login: LoginToProfile,
    mut keyboard: Keyboard,
) -> anyhow::Result<()> {
    let window = open_login_window(&context.home, &login.project, &login.profile, &login.url).await?;
    // The window is open, so the profile must be saved even if nobody reads this.
    let _ = print_line(format_args!("Sign in, then close the window{}.", keyboard.hint()));
    tokio::select! {
        () = window.until_closed() => {}
        () = keyboard.enter_or_signal() => {}
    }
    window.finish().await;
    Ok(())
}

/// Starts a server for the console if none runs, and then stops it again.
async fn login_with_server(context: &CommandContext, login: LoginToProfile, keyboard: Keyboard) -> anyhow::Result<()> {
    let needs_a_server = client::status(&context.home).await.is_none();
    if needs_a_server {
        start_server(context).await?;
    }
    let outcome = login_in_console(context, login, keyboard).await;
    // A client may have come to use the server meanwhile.
    if needs_a_server && client::status(&context.home).await.is_some_and(|status| status.open_sessions == 0) {
        client::stop(&context.home).await?;
    }
    outcome
}

async fn login_in_console(
    context: &CommandContext,
    mut login: LoginToProfile,
    mut keyboard: Keyboard,
) -> anyhow::Result<()> {
    if let Some(served) = context.served_choice().await? {
        login.project = served;
    }
    let mut replies = client::send(&context.home.control_socket(), login).await?;
    let link = replies.next().await?;
    let hint = keyboard.hint();
    print_line(format_args!(
        "There is no display here, so the page is in the console:\n\n{link}\n\nSign in, then choose Done{hint}."
    ))?;
    tokio::select! {
        saved = replies.finished() => return saved,
        () = keyboard.enter_or_signal() => replies.hang_up().await,
    }
    replies.finished().await
}

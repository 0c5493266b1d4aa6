//! `guichet server login` signs in to an upstream by OAuth.

use std::convert::Infallible;

use anyhow::bail;
use guichet_admin::servers::{self, AuthMode};
use guichet_core::settings::upstream::Auth;
use guichet_os::{desktop::open_in_browser, signals::StopSignals};
use tokio::io::{AsyncBufReadExt, BufReader};
use url::Url;

use super::upstream_client::UpstreamClient;
use crate::{
    commands::CommandContext,
    control::protocol::{FinishServerLogin, LoginToServer},
    terminal::{print_line, print_note},
};

/// A server that is declared without any sign-in gets `auth = "oauth"`, for as long as that turns out to work.
pub(super) async fn run(
    context: &CommandContext,
    name: &str,
    auth: &Auth,
    may_open_browser: bool,
) -> anyhow::Result<()> {
    let is_trial = *auth == Auth::None;
    if is_trial {
        set_auth(context, name, AuthMode::OAuth).await?;
    }
    let outcome = UpstreamClient::with(context, async |client| {
        let mut signals = StopSignals::new()?;
        tokio::select! {
            outcome = sign_in(client, name, may_open_browser) => outcome,
            _ = signals.next() => bail!("The sign-in was called off."),
        }
    })
    .await;
    if is_trial && outcome.is_err() {
        set_auth(context, name, AuthMode::None).await?;
        context.reload_project(&context.trusted_folder().await?).await;
    }
    outcome
}

async fn set_auth(context: &CommandContext, name: &str, auth: AuthMode) -> anyhow::Result<()> {
    let admin = context.project_admin().await?;
    servers::set_auth(&admin, name, auth).await?;
    let file = admin.folder().settings_file();
    print_line(format_args!("Set auth = \"{}\" for {name} in {}.", auth.as_str(), file.display()))
}

async fn sign_in(client: &mut UpstreamClient, name: &str, may_open_browser: bool) -> anyhow::Result<()> {
    client.listen_for_callback().await?;
    let mut replies = client.send(LoginToServer { project: client.project(), server: name.to_owned() }).await?;
    if let Some(url) = replies.next().await? {
        print_line(format_args!("To sign in to {name}, open this address in a browser:\n\n{url}\n"))?;
        print_line(
            "If the browser is on another machine, it ends on a page that does not load. Paste that page's address \
             here.",
        )?;
        if may_open_browser {
            open_in_browser(url.as_str());
        }
        tokio::select! {
            outcome = replies.finished() => outcome?,
            never = forward_pasted_addresses(client) => match never {},
        }
    }
    print_line(format_args!("Signed in to {name}. `guichet server test {name}` discovers its tools."))
}

/// This never returns, since the connection that began the sign-in is told how it ends.
async fn forward_pasted_addresses(client: &UpstreamClient) -> Infallible {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        if line.trim().is_empty() {
            continue;
        }
        let Some(query) = query_of(&line) else {
            print_note("That is not the address. It begins with http://127.0.0.1 and has a code in it.");
            continue;
        };
        if let Err(error) = client.ask(FinishServerLogin { project: client.project(), query }).await {
            print_note(error);
        }
    }
    std::future::pending().await
}

fn query_of(pasted: &str) -> Option<String> {
    Some(Url::parse(pasted.trim().trim_matches(['"', '\''])).ok()?.query()?.to_owned())
}

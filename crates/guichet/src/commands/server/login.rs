//! `guichet server login`.

use anyhow::bail;
use guichet_os::{desktop::open_in_browser, signals::StopSignals};
use tokio::io::{AsyncBufReadExt, BufReader};
use url::Url;

use super::office::Office;
use crate::{
    control::gateway::ServerOrder,
    terminal::{note, say},
};

pub(super) async fn run(office: &mut Office, name: &str, may_open_browser: bool) -> anyhow::Result<()> {
    let mut signals = StopSignals::new()?;
    tokio::select! {
        outcome = sign_in(office, name, may_open_browser) => outcome,
        _ = signals.next() => bail!("The sign-in was called off."),
    }
}

async fn sign_in(office: &mut Office, name: &str, may_open_browser: bool) -> anyhow::Result<()> {
    office.expect_browser().await?;
    let mut login = office.send(ServerOrder::Login(name.to_owned())).await?;
    if let Some(url) = login.reply::<Option<Url>>().await? {
        say(format_args!("To sign in to {name}, open this address in a browser:\n\n{url}\n"))?;
        say(
            "If the browser is on another machine, it ends on a page that does not load. Paste that page's address here.",
        )?;
        if may_open_browser {
            open_in_browser(url.as_str());
        }
        tokio::select! {
            outcome = login.reply::<()>() => outcome?,
            never = take_pasted(office) => match never {},
        }
    }
    Ok(say(format_args!("Signed in to {name}. `guichet server test {name}` discovers its tools."))?)
}

/// How the sign-in ends is told on its own connection.
async fn take_pasted(office: &Office) -> std::convert::Infallible {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        match Url::parse(line.trim().trim_matches(['"', '\''])).ok().as_ref().and_then(Url::query) {
            Some(query) => {
                office.ask::<String>(ServerOrder::FinishLogin(query.to_owned())).await.err().into_iter().for_each(note)
            }
            None if line.trim().is_empty() => {}
            None => note("That is not the address. It begins with http://127.0.0.1 and has a code in it."),
        }
    }
    std::future::pending().await
}

//! `guichet start` and `guichet stop`, and the server that a command starts in the background.

use std::{fs, process::Stdio, time::Duration};

use anyhow::{Context, bail};
use guichet_operator::Home;
use tokio::{process::Command, time::Instant};

use super::Place;
use crate::{
    control::{Order, Status, client},
    terminal::{note, say},
};

const START_TIMEOUT: Duration = Duration::from_secs(30);
pub(super) const STARTED: &str = "Started the server. `guichet console` or `guichet approvals watch` answers its \
    requests, and `guichet stop` stops it.";

pub(super) async fn start(place: &Place) -> anyhow::Result<()> {
    place.trusted_choice().await?;
    place.home.set_stopped(false)?;
    if client::status(&place.home).await.is_some() {
        place.served_name().await?;
        say("The server is already running.")?;
    } else {
        start_server(place).await?;
        say(STARTED)?;
    }
    let status: Status = client::ask(&place.home, Order::Status).await?;
    let names = Vec::from_iter(status.projects.iter().map(|served| served.name.as_str()));
    Ok(say(format_args!("It serves {} at {}.", names.join(", "), status.url))?)
}

pub(super) async fn stop(home: &Home) -> anyhow::Result<()> {
    // The mark comes first, because a client starts a new relay as soon as its old one ends.
    if client::status(home).await.is_some()
        && let Err(error) = home.set_stopped(true)
    {
        note(format_args!("A client may start the server again. {error:#}"));
    }
    let was_running = client::stop(home).await?;
    Ok(say(if was_running { "The server has stopped." } else { "No server is running." })?)
}

/// The server outlives this command, since other clients may have come to use it.
pub(super) async fn start_server(place: &Place) -> anyhow::Result<()> {
    let log_path = place.home.path.join("serve.log");
    let log = fs::File::options().create(true).append(true).open(&log_path);
    let log = log.with_context(|| format!("{} cannot be written", log_path.display()))?;
    let old_length = usize::try_from(log.metadata()?.len())?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["serve", "--detached"]).env("GUICHET_HOME", &place.home.path).env_remove("GUICHET_TOKEN");
    if let Some(folder) = place.trusted_choice().await? {
        command.arg("--project").arg(&folder.path);
    }
    let mut server = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;

    let deadline = Instant::now() + START_TIMEOUT;
    while client::status(&place.home).await.is_none() {
        // If another client has just started a server, ours ends at once and theirs holds the lock.
        if Instant::now() > deadline || server.try_wait()?.is_some() && place.home.claim()?.is_some() {
            let said = fs::read(&log_path)?.split_off(old_length);
            bail!("The server did not start. {}", String::from_utf8_lossy(&said).trim());
        }
        tokio::time::sleep(Duration::from_millis(3)).await;
    }
    Ok(())
}

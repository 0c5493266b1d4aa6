//! `guichet start` and `guichet stop`, and the server that other commands start in the background.

use std::{fs, process::Stdio, time::Duration};

use anyhow::{Context, bail};
use guichet_admin::serving;
use guichet_config::Home;
use guichet_os::process::this_program;
use tokio::{
    process::Command,
    time::{Instant, sleep},
};

use super::CommandContext;
use crate::{
    control::{client, protocol::GetStatus},
    terminal::{comma_separated, print_line, print_note},
};

const START_TIMEOUT: Duration = Duration::from_secs(30);
/// A client waits for the start, so the server is looked for often.
const START_POLL_INTERVAL: Duration = Duration::from_millis(3);
pub(super) const STARTED: &str = "Started the server. `guichet console` or `guichet approvals watch` answers its \
    requests, and `guichet stop` stops it.";

pub(crate) async fn start(context: &CommandContext) -> anyhow::Result<()> {
    context.trusted_choice().await?;
    serving::clear_stopped(&context.home)?;
    if client::status(&context.home).await.is_some() {
        context.served_choice().await?;
        print_line("The server is already running.")?;
    } else {
        start_server(context).await?;
        print_line(STARTED)?;
    }
    let status = context.ask(GetStatus).await?;
    let names = comma_separated(status.projects.iter().map(|served| &served.name));
    print_line(format_args!("It serves {names} at {}.", status.url))
}

pub(crate) async fn stop(home: &Home) -> anyhow::Result<()> {
    // The mark comes first, because a client starts a new relay as soon as its old one ends.
    if client::status(home).await.is_some()
        && let Err(error) = serving::mark_stopped(home)
    {
        print_note(format_args!("A client may start the server again. {error:#}"));
    }
    let was_running = client::stop(home).await?;
    print_line(if was_running { "The server has stopped." } else { "No server is running." })
}

/// The server outlives this command, since other clients may have come to use it.
pub(super) async fn start_server(context: &CommandContext) -> anyhow::Result<()> {
    let home = &context.home;
    let log_path = home.path.join("serve.log");
    let log = fs::File::options().create(true).append(true).open(&log_path);
    let log = log.with_context(|| format!("{} cannot be written", log_path.display()))?;
    let old_length = usize::try_from(log.metadata()?.len())?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["serve", "--detached"]).env("GUICHET_HOME", &home.path).env_remove("GUICHET_TOKEN");
    if let Some(folder) = context.trusted_choice().await? {
        command.arg("--project").arg(&folder.path);
    }
    let mut server = this_program::spawn_detached(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log))?;

    let deadline = Instant::now() + START_TIMEOUT;
    while client::status(home).await.is_none() {
        // If another client has just started a server, ours ends at once and theirs holds the lock.
        let has_failed = server.try_wait()?.is_some() && home.try_lock_server()?.is_some();
        if has_failed || Instant::now() > deadline {
            let output = fs::read(&log_path)?.split_off(old_length);
            bail!("The server did not start. {}", String::from_utf8_lossy(&output).trim());
        }
        sleep(START_POLL_INTERVAL).await;
    }
    Ok(())
}

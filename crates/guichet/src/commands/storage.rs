//! `guichet backup`, `restore`, `migrate`, `prune` and `key`.

use std::{io::IsTerminal, path::Path};

use anyhow::bail;
use guichet_core::text::count;
use guichet_operator::{
    Home, OperatorAudit, Via,
    backups::{self, Copied},
    retention,
};
use guichet_os::signals::StopSignals;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::{
    control::{Order, client},
    terminal::{note, say},
};

/// A bar on a terminal, and elsewhere a line for each part that is done.
fn progress() -> anyhow::Result<impl Fn(&str, u64, u64) + Sync> {
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("{msg:12} {bar:30} {pos}/{len}")?);
    Ok(move |part: &str, done, total| {
        let part = if part == "entries" { "audit rows" } else { part };
        if std::io::stderr().is_terminal() {
            bar.set_message(part.to_owned());
            bar.set_length(total);
            bar.set_position(done);
        } else if done == total && !matches!(part, "head" | "tail") {
            note(format_args!("{part}: {total}"));
        }
    })
}

fn summary(Copied { rows, blobs, has_the_log }: Copied) -> String {
    let rows = count(rows, "row");
    let blobs = count(blobs, "blob");
    if has_the_log {
        format!("{rows}, {blobs} and the audit log")
    } else {
        format!("{rows} and {blobs}. The audit log here had begun already, and stays as it is")
    }
}

pub(super) async fn back_up(home: &Home, folder: &Path) -> anyhow::Result<()> {
    let progress = progress()?;
    let mut signals = StopSignals::new()?;
    let copied = tokio::select! {
        copied = backups::back_up(home, folder, &progress) => summary(copied?),
        // Dropping it removes what it has written.
        _ = signals.next() => bail!("Stopped. No backup was made."),
    };
    let key = "It opens only with the master key, which is not in it. `guichet key` prints that: keep it apart.";
    Ok(say(format_args!("{} holds {copied}.\n{key}", folder.display()))?)
}

pub(super) async fn restore(home: &Home, folder: &Path, may_replace: bool) -> anyhow::Result<()> {
    let copied = backups::restore(home, folder, may_replace, &progress()?).await;
    let _ = client::ask::<()>(home, Order::Restored).await;
    Ok(say(format_args!("Restored {}.", summary(copied?)))?)
}

pub(super) async fn migrate(home: &Home) -> anyhow::Result<()> {
    let copied = summary(backups::migrate(home, &progress()?).await?);
    Ok(say(format_args!(
        "Copied {copied}.\nThe server and every command need these variables from now on. The SQLite files are untouched."
    ))?)
}

pub(super) async fn prune(home: &Home) -> anyhow::Result<()> {
    Ok(say(retention::prune(home, &operator_audit(home).await?).await?)?)
}

pub(super) async fn print_key(home: &Home) -> anyhow::Result<()> {
    let operator_audit = operator_audit(home).await?;
    operator_audit.record("key", json!({}), async { say(operator_audit.store.key.expose()) }).await
}

async fn operator_audit(home: &Home) -> anyhow::Result<OperatorAudit> {
    Ok(OperatorAudit { store: home.store().await?, project: None, via: Via::Command })
}

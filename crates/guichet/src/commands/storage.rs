//! `guichet backup`, `restore`, `migrate`, `prune` and `key` act on all that a home has stored.

use std::{io::IsTerminal, path::Path};

use anyhow::bail;
use guichet_admin::{
    HomeAdmin,
    backups::{self, CopyCounts},
    master_key, retention,
};
use guichet_config::Home;
use guichet_core::text::count;
use guichet_os::signals::StopSignals;
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    control::{client, protocol::ReloadAfterRestore},
    terminal::{print_line, print_note},
};

pub(crate) async fn back_up(home: &Home, folder: &Path) -> anyhow::Result<()> {
    let progress = progress_reporter()?;
    let mut signals = StopSignals::new()?;
    let copied = tokio::select! {
        copied = backups::back_up(home, folder, &progress) => describe_copy(copied?),
        // Dropping the backup removes what it has written.
        _ = signals.next() => bail!("Stopped. No backup was made."),
    };
    let key = "It opens only with the master key, which is not in it. `guichet key` prints that: keep it apart.";
    print_line(format_args!("{} holds {copied}.\n{key}", folder.display()))
}

pub(crate) async fn restore(home: &Home, folder: &Path, may_replace: bool) -> anyhow::Result<()> {
    let copied = backups::restore(home, folder, may_replace, &progress_reporter()?).await;
    // Even a restore that failed may have changed the store. It is fine if no server runs to be told.
    let _ = client::ask(&home.control_socket(), ReloadAfterRestore).await;
    print_line(format_args!("Restored {}.", describe_copy(copied?)))
}

pub(crate) async fn migrate(home: &Home) -> anyhow::Result<()> {
    let copied = describe_copy(backups::migrate(home, &progress_reporter()?).await?);
    print_line(format_args!(
        "Copied {copied}.\nThe server and every command need these variables from now on. The SQLite files are \
         untouched."
    ))
}

pub(crate) async fn prune(home: &Home) -> anyhow::Result<()> {
    print_line(retention::prune(&HomeAdmin::open(home).await?).await?)
}

pub(crate) async fn print_key(home: &Home) -> anyhow::Result<()> {
    master_key::reveal(&HomeAdmin::open(home).await?, print_line).await
}

/// Shows a bar on a terminal, and elsewhere prints a line for each table that is done.
fn progress_reporter() -> anyhow::Result<impl Fn(&str, u64, u64) + Sync> {
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("{msg:12} {bar:30} {pos}/{len}")?);
    Ok(move |table: &str, done, total| {
        let label = if table == "entries" { "audit rows" } else { table };
        // The two ends of the audit chain are tables too, which mean nothing to the operator.
        let is_internal = matches!(table, "head" | "tail");
        if std::io::stderr().is_terminal() {
            bar.set_message(label.to_owned());
            bar.set_length(total);
            bar.set_position(done);
        } else if done == total && !is_internal {
            print_note(format_args!("{label}: {total}"));
        }
    })
}

fn describe_copy(CopyCounts { rows, blobs, includes_audit_log }: CopyCounts) -> String {
    let rows = count(rows, "row");
    let blobs = count(blobs, "blob");
    if includes_audit_log {
        format!("{rows}, {blobs} and the audit log")
    } else {
        format!("{rows} and {blobs}. The audit log here had begun already, and stays as it is")
    }
}

//! `guichet audit` reads and verifies the audit log. It opens the store itself, so it needs no server.

use std::pin::pin;

use anyhow::{Context, ensure};
use futures::{Stream, TryStreamExt};
use guichet_admin::{
    HomeAdmin, StoreResult,
    audit_log::{self, AuditRow, CallFilter, EntryKind},
};
use guichet_core::text::{brief, count, visible};

use super::CommandContext;
use crate::{
    cli::AuditCommand,
    terminal::{local_time, print_json, print_line, print_text},
};

const MAX_FIELD_CHARS: usize = 200;

pub(crate) async fn run(context: &CommandContext, command: AuditCommand) -> anyhow::Result<()> {
    let admin = HomeAdmin::open(&context.home).await?;
    match command {
        AuditCommand::List { errors, search, limit, output } => {
            let project = match context.trusted_choice().await? {
                Some(folder) => Some(context.name_of(folder).await?),
                None => None,
            };
            let limit = if limit == 0 { None } else { Some(limit) };
            let filter = CallFilter { project, only_errors: errors, search, limit, ..CallFilter::default() };
            let calls = audit_log::calls(&admin, filter);
            if output.json { print_json_array(calls).await } else { print_calls(calls).await }
        }
        AuditCommand::Show { id, unmask } => show(&admin, id, unmask).await,
        AuditCommand::Export(output) if output.json => print_json_array(audit_log::rows(&admin)).await,
        AuditCommand::Export(_) => {
            print_rows(audit_log::rows(&admin), |row, _| Ok(serde_json::to_string(row)? + "\n")).await?;
            Ok(())
        }
        AuditCommand::Verify => verify(&admin).await,
    }
}

async fn show(admin: &HomeAdmin, id: i64, unmask: bool) -> anyhow::Result<()> {
    let row = audit_log::call(admin, id).await?;
    let row = row.with_context(|| format!("The audit log has no call {id}. `guichet audit list` gives the ids."))?;
    let mut json = serde_json::to_value(&row)?;
    if unmask {
        json["unmasked"] = audit_log::unmask(admin, &row)?;
    }
    print_json(&json)
}

async fn verify(admin: &HomeAdmin) -> anyhow::Result<()> {
    let verification = audit_log::verify(admin).await?;
    for fault in &verification.faults {
        print_line(fault)?;
    }
    ensure!(
        verification.faults.is_empty(),
        "The audit log has been tampered with or damaged. Compare it with an export or a backup."
    );
    print_line(format_args!("The audit log is intact: {}.", count(verification.rows, "row")))
}

/// Prints rows as they are read, since a log may be larger than memory, and returns how many there were. `format_row`
/// is given each row with its index.
async fn print_rows(
    rows: impl Stream<Item = StoreResult<AuditRow>>,
    format_row: impl Fn(&AuditRow, u64) -> anyhow::Result<String>,
) -> anyhow::Result<u64> {
    let mut rows = pin!(rows);
    let mut printed = 0;
    while let Some(row) = rows.try_next().await? {
        print_text(format_row(&row, printed)?)?;
        printed += 1;
    }
    Ok(printed)
}

async fn print_json_array(rows: impl Stream<Item = StoreResult<AuditRow>>) -> anyhow::Result<()> {
    let format_element = |row: &AuditRow, index| {
        let separator = if index == 0 { "[" } else { "," };
        Ok(format!("{separator}\n{}", serde_json::to_string(row)?))
    };
    let printed = print_rows(rows, format_element).await?;
    print_line(if printed == 0 { "[]" } else { "\n]" })
}

async fn print_calls(calls: impl Stream<Item = StoreResult<AuditRow>>) -> anyhow::Result<()> {
    if print_rows(calls, |row, _| Ok(describe_call(row))).await? == 0 {
        print_line("No call is found in the audit log.")?;
    }
    Ok(())
}

fn describe_call(AuditRow { id, entry, .. }: &AuditRow) -> String {
    let shorten = |text: &str| brief(text, MAX_FIELD_CHARS);
    let time = entry.time.parse().map_or_else(|_| shorten(&entry.time), local_time);
    let caller = [&entry.agent, &entry.user, &entry.conversation].into_iter().filter_map(Option::as_deref);
    let caller = Vec::from_iter(caller).join("/");
    let duration = entry.duration_ms.map(|ms| format!(", {ms} ms")).unwrap_or_default();
    let outcome = match (&entry.error, &entry.result) {
        (Some(error), _) => format!("error: {}", shorten(error)),
        (None, Some(result)) => format!("result: {}", shorten(result)),
        (None, None) if entry.kind == EntryKind::Intent => "still running, or cut off by a crash".to_owned(),
        (None, None) => String::new(),
    };
    let parent = entry.parent_id.map(|parent| format!(" (under {parent})")).unwrap_or_default();
    let heading = format!("{id}{parent}  {time}  {caller}  {} {}", shorten(&entry.tool), shorten(&entry.arguments));
    format!("{}\n    {}{duration}; {outcome}\n", visible(&heading), visible(entry.decision.as_str()))
}

//! `guichet audit`. It reads the database itself, so it needs no server.

use anyhow::{Context, bail};
use futures::{Stream, TryStreamExt};
use guichet_core::text::{brief, count, visible};
use guichet_store::{
    StoreResult,
    audit::{AuditLog, Filter, Kind, Row},
};
use serde_json::Value;

use super::Place;
use crate::{
    cli::Audit,
    terminal::{local, say, say_json, write},
};

pub(super) async fn run(place: &Place, command: Audit) -> anyhow::Result<()> {
    let audit = &place.home.store().await?.audit;
    match command {
        Audit::List { errors, search, limit, listing } => {
            let project = match place.trusted_choice().await? {
                Some(folder) => Some(place.name_of(folder).await?),
                None => None,
            };
            let calls = audit.calls(Filter {
                project,
                only_errors: errors,
                search,
                limit: (limit > 0).then_some(limit),
                ..Filter::default()
            });
            if listing.json {
                return print_array(calls).await;
            }
            if print_each(calls, |row, _| Ok(describe(row))).await? == 0 {
                say("No call is found in the audit log.")?;
            }
            Ok(())
        }
        Audit::Show { id, unmask } => {
            let row = audit.call(id).await?;
            let row =
                row.with_context(|| format!("The audit log has no call {id}. `guichet audit list` gives the ids."))?;
            let mut shown = serde_json::to_value(&row)?;
            if unmask {
                shown["unmasked"] = unmasked(audit, &row)?;
            }
            say_json(&shown)
        }
        Audit::Export(listing) if listing.json => print_array(audit.rows()).await,
        Audit::Export(_) => print_each(audit.rows(), |row, _| Ok(serde_json::to_string(row)? + "\n")).await.map(drop),
        Audit::Verify => {
            let found = audit.verify().await?;
            found.faults.iter().try_for_each(say)?;
            if !found.faults.is_empty() {
                bail!("The audit log has been tampered with or damaged. Compare it with an export or a backup.");
            }
            Ok(say(format_args!("The audit log is intact: {}.", count(found.rows, "row")))?)
        }
    }
}

/// It is null for a row that has nothing sealed.
fn unmasked(audit: &AuditLog, row: &Row) -> anyhow::Result<Value> {
    let details: Value = serde_json::from_str(row.entry.details.as_deref().unwrap_or("null"))?;
    let Some(sealed) = details["sealed"].as_str() else { return Ok(Value::Null) };
    let text = audit.unseal(sealed).context("The row cannot be decrypted. Run `guichet audit verify`.")?;
    Ok(serde_json::from_str(&text)?)
}

/// A log may be larger than memory, so rows are printed as they are read. Returns how many there were.
async fn print_each(
    rows: impl Stream<Item = StoreResult<Row>>,
    spell: impl Fn(&Row, u64) -> anyhow::Result<String>,
) -> anyhow::Result<u64> {
    let mut rows = std::pin::pin!(rows);
    let mut printed = 0;
    while let Some(row) = rows.try_next().await? {
        write(spell(&row, printed)?)?;
        printed += 1;
    }
    Ok(printed)
}

async fn print_array(rows: impl Stream<Item = StoreResult<Row>>) -> anyhow::Result<()> {
    let element =
        |row: &Row, before| Ok(format!("{}\n{}", if before == 0 { "[" } else { "," }, serde_json::to_string(row)?));
    Ok(say(if print_each(rows, element).await? == 0 { "[]" } else { "\n]" })?)
}

fn describe(Row { id, entry, .. }: &Row) -> String {
    let shortened = |text: &str| brief(text, 200);
    let time = entry.time.parse().map_or_else(|_| shortened(&entry.time), local);
    let caller = entry
        .agent
        .iter()
        .chain(&entry.user)
        .chain(&entry.conversation)
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join("/");
    let duration = entry.duration_ms.map(|ms| format!(", {ms} ms")).unwrap_or_default();
    let end = match (&entry.error, &entry.result) {
        (Some(error), _) => format!("error: {}", shortened(error)),
        (None, Some(result)) => format!("result: {}", shortened(result)),
        (None, None) if entry.kind == Kind::Intent => "still running, or cut off by a crash".to_owned(),
        (None, None) => String::new(),
    };
    let parent = entry.parent_id.map(|parent| format!(" (under {parent})")).unwrap_or_default();
    let heading = format!("{id}{parent}  {time}  {caller}  {} {}", shortened(&entry.tool), shortened(&entry.arguments));
    format!("{}\n    {}{duration}; {end}\n", visible(&heading), visible(entry.decision.as_str()))
}

//! The audit log: its calls, its export and the state of its chain.

use axum::{
    body::Body,
    response::Response,
    routing::{get, post},
};
use futures::{StreamExt, stream};
use guichet_store::{
    StoreResult,
    audit::{Filter, Nesting},
};
use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::TimeZone};
use maud::{Markup, html};
use serde_json::json;
use tokio::sync::mpsc;

use super::agents::names_of_agents;
use crate::{
    Routes,
    chain::Check,
    media,
    reply::{Done, Fault, Outcome, Page},
    view::{
        calls,
        frame::HISTORY,
        parts::{Tone, badge, callout, empty, hidden_fields, pager},
        text::{ago, caller, counted},
    },
    visit::Visit,
};

const PAGE: usize = 50;
const FILTERS: [&str; 9] = ["search", "agent", "tool", "within", "before", "errors", "nested", "conversation", "user"];
const PERIODS: [(&str, &str); 4] =
    [("15", "Last 15 minutes"), ("60", "Last hour"), ("1440", "Last 24 hours"), ("10080", "Last 7 days")];

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/history", get(page))
        .route("/history/export", get(export))
        .route("/history/verify", post(verify))
}

fn filter_of(visit: &Visit) -> Outcome<Filter> {
    let text = |name| visit.asked(name).map(|text| text.trim().to_owned());
    let until = visit.optional::<DateTime>("before")?.map(|time| TimeZone::system().to_timestamp(time)).transpose()?;
    let within = visit.optional::<u16>("within")?.map(|minutes| SignedDuration::from_mins(minutes.into()));
    // What is looked for may well be in a script's call.
    let has_nested = ["search", "tool", "errors", "nested"].iter().any(|name| visit.asked(name).is_some());
    Ok(Filter {
        project: Some(visit.project.name.clone()),
        only_errors: visit.asked("errors").is_some(),
        search: text("search"),
        limit: None,
        agent: text("agent"),
        tool: text("tool"),
        conversation: visit.key().ok(),
        since: within.map(|within| until.unwrap_or_else(Timestamp::now).checked_sub(within)).transpose()?,
        until,
        nesting: if has_nested { Nesting::Any } else { Nesting::Top },
    })
}

fn is_filtered(visit: &Visit) -> bool {
    FILTERS.iter().any(|name| visit.asked(name).is_some())
}

async fn page(visit: Visit) -> Page {
    let filter = filter_of(&visit)?;
    let from = visit.optional("from")?;
    let found = visit.store().audit.page(&filter, from, PAGE).await?;
    let here = visit.keeping("/history", &FILTERS);
    let check = visit.console.chain.state(&visit.parts.store);
    let actions = html! {
        button data-post="/history/verify" { "Verify now" }
        a.button #export href=(visit.keeping("/history/export", &FILTERS)) download {
            @if is_filtered(&visit) { "Export these calls" } @else { "Export the whole log" }
        }
    };
    let onward = if found.calls.len() < PAGE { "Search further back" } else { "Older" };
    HISTORY.frame(&visit).lead(chain_state(check.as_ref())).actions(actions).live(from.is_none()).around(html! {
        @if let Some(check) = check.filter(|check| !check.faults.is_empty()) {
            (callout(Tone::Bad, html! { @for fault in check.faults { p { (fault) } } p { "Compare the log with an export or a backup." } }))
        }
        (filters(&visit, &filter))
        @match (found.calls.is_empty(), found.next) {
            (false, _) => (calls::list(&visit, &found.calls)),
            (true, Some(_)) => (empty("No call so far", "The log is long, and only its latest part has been searched.")),
            (true, None) if is_filtered(&visit) => (empty("No call fits", html! { a href=(visit.at("/history")) { "Clear the filters" } })),
            (true, None) => (empty("No call yet", "Every call, refusal and change of yours is recorded here.")),
        }
        (pager([("Newest", from.map(|_| here.clone())), (onward, found.next.map(|next| here.and("from", next)))]))
    })
}

fn chain_state(check: Option<&Check>) -> Markup {
    html! {
        @match check {
            None => (badge(Tone::Plain, "Checking the chain…")),
            Some(check) if check.faults.is_empty() => { (badge(Tone::Good, "Chain intact")) " " (counted(check.rows, "row")) ", checked " (ago(check.time)) }
            Some(check) => { (badge(Tone::Bad, "Chain broken")) " Checked " (ago(check.time)) }
        }
    }
}

fn filters(visit: &Visit, filter: &Filter) -> Markup {
    let mut agents = Vec::from_iter(names_of_agents(visit).iter().map(ToString::to_string));
    agents.extend(["operator".to_owned()].into_iter().chain(filter.agent.clone()));
    agents.sort();
    agents.dedup();
    let is = |name, value: &str| visit.asked(name) == Some(value);
    html! {
        form #filters.bar action="/history" role="search" data-filters {
            (hidden_fields(visit, &["conversation", "user"]))
            input.wide type="search" name="search" value=[visit.asked("search")] placeholder="Search" aria-label="Search the calls";
            select name="agent" aria-label="Agent" {
                option value="" { "Any agent" }
                @for agent in agents { option selected[is("agent", &agent)] { (agent) } }
            }
            input name="tool" list="tools" size="12" value=[visit.asked("tool")] placeholder="Any tool" aria-label="Tool" autocomplete="off";
            datalist #tools { @for tool in visit.tools() { option value=(tool.name) {} } }
            select name="within" aria-label="Period" {
                option value="" { "Any time" }
                @for (minutes, label) in PERIODS { option value=(minutes) selected[is("within", minutes)] { (label) } }
            }
            label.inline { "Before" input type="datetime-local" name="before" value=[visit.asked("before")]; }
            label.inline { input type="checkbox" name="errors" checked[filter.only_errors]; "Errors only" }
            label.inline { input type="checkbox" name="nested" checked[visit.asked("nested").is_some()]; "Scripts' calls too" }
        }
        @if let Some(key) = &filter.conversation {
            p.quiet { "Only the conversation " (caller(key)) ". " a href=(visit.at("/history")) { "Show all" } }
        }
    }
}

/// Unfiltered, it is the whole chain as `guichet audit export` prints it. Rows are sent as they are read.
async fn export(visit: Visit) -> Outcome<Response> {
    let filter = is_filtered(&visit).then(|| filter_of(&visit)).transpose()?;
    let store = visit.parts.store.clone();
    let (lines, read) = mpsc::channel::<StoreResult<String>>(4);
    tokio::spawn(async move {
        let rows = filter.map_or_else(|| store.audit.rows().boxed(), |filter| store.audit.calls(filter).boxed());
        let mut batches = rows.map(|row| Ok(json!(row?).to_string() + "\n")).chunks(200);
        while let Some(batch) = batches.next().await
            && lines.send(batch.into_iter().collect()).await.is_ok()
        {}
    });
    let lines = stream::unfold(read, async |mut read| Some((read.recv().await?, read)));
    Ok(media::send("guichet-audit.jsonl", &[], Body::from_stream(lines)))
}

async fn verify(visit: Visit) -> Outcome<Done> {
    let Check { rows, faults, .. } = visit.console.chain.check(visit.store()).await;
    match faults.first() {
        None => Ok(Done::saying(format!("The audit log is intact: {}.", counted(rows, "row")))),
        Some(fault) => Err(Fault::bad(format!("The audit log is not intact. {fault}"))),
    }
}

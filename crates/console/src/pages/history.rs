//! The audit log: its calls, its export and the state of its chain.

use axum::{
    body::Body,
    response::Response,
    routing::{get, post},
};
use futures::{StreamExt, stream};
use guichet_admin::{
    HomeAdmin, StoreResult,
    audit_log::{self, CallFilter, CallPage, Nesting},
};
use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::TimeZone};
use maud::{Markup, html};
use serde_json::json;
use tokio::sync::mpsc;

use super::Routes;
use crate::{
    context::PageContext,
    download,
    reply::{ActionReply, ActionResult, ConsoleError, ConsoleResult, PageResult},
    state::audit_check::AuditCheck,
    view::{
        calls::call_list,
        layout::HISTORY,
        text::{ago, caller, counted},
        widgets::{Tone, badge, callout, empty_state, hidden_fields, pager},
    },
};

const PAGE_SIZE: usize = 50;
const EXPORT_BATCH_ROWS: usize = 200;
const MAX_QUEUED_BATCHES: usize = 4;
const FILTER_PARAMS: [&str; 10] =
    ["search", "agent", "tool", "within", "before", "zone", "errors", "nested", "conversation", "user"];
/// Gives each period in minutes, with its label.
const PERIODS: [(&str, &str); 4] =
    [("15", "Last 15 minutes"), ("60", "Last hour"), ("1440", "Last 24 hours"), ("10080", "Last 7 days")];

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/history", get(history_page))
        .route("/history/export", get(export))
        .route("/history/verify", post(verify))
}

fn requested_filter(context: &PageContext) -> ConsoleResult<CallFilter> {
    let text = |name| context.param(name).map(|text| text.trim().to_owned());
    let zone = context.param("zone").and_then(|name| TimeZone::get(name).ok()).unwrap_or_else(TimeZone::system);
    let until = context.optional::<DateTime>("before")?.map(|time| zone.to_timestamp(time)).transpose()?;
    let within = context.optional::<u16>("within")?.map(|minutes| SignedDuration::from_mins(minutes.into()));
    // What is looked for may well be in a script's call.
    let includes_nested = ["search", "tool", "errors", "nested"].iter().any(|name| context.param(name).is_some());
    Ok(CallFilter {
        project: Some(context.project.name.clone()),
        only_errors: context.param("errors").is_some(),
        search: text("search"),
        limit: None,
        agent: text("agent"),
        tool: text("tool"),
        conversation: context.conversation_key().ok(),
        since: within.map(|within| until.unwrap_or_else(Timestamp::now).checked_sub(within)).transpose()?,
        until,
        nesting: if includes_nested { Nesting::Any } else { Nesting::Top },
    })
}

fn is_filtered(context: &PageContext) -> bool {
    FILTER_PARAMS.iter().any(|name| context.param(name).is_some())
}

async fn history_page(context: PageContext) -> PageResult {
    let filter = requested_filter(&context)?;
    let from = context.optional("from")?;
    let page = audit_log::page(context.home_admin(), &filter, from, PAGE_SIZE).await?;
    let check = context.console.audit_checker.latest(context.home_admin());
    let actions = html! {
        button data-post="/history/verify" { "Verify now" }
        a.button #export href=(context.href_keeping("/history/export", &FILTER_PARAMS)) download {
            @if is_filtered(&context) { "Export these calls" } @else { "Export the whole log" }
        }
    };
    let first_page = context.href_keeping("/history", &FILTER_PARAMS);
    let newest = if from.is_some() { Some(first_page.clone()) } else { None };
    let older = page.next.map(|next| first_page.with("from", next));
    let older_label = if page.calls.len() < PAGE_SIZE { "Search further back" } else { "Older" };
    HISTORY.page(&context).lead(chain_status(check.as_ref())).actions(actions).live(from.is_none()).render(html! {
        @if let Some(check) = check.filter(|check| !check.faults.is_empty()) {
            (callout(Tone::Bad, html! {
                @for fault in check.faults { p { (fault) } }
                p { "Compare the log with an export or a backup." }
            }))
        }
        (filter_form(&context, &filter))
        (results(&context, &page))
        (pager([("Newest", newest), (older_label, older)]))
    })
}

fn results(context: &PageContext, page: &CallPage) -> Markup {
    if !page.calls.is_empty() {
        call_list(context, &page.calls)
    } else if page.next.is_some() {
        empty_state("No call so far", "The log is long, and only its latest part has been searched.")
    } else if is_filtered(context) {
        empty_state("No call fits", html! { a href=(context.href("/history")) { "Clear the filters" } })
    } else {
        empty_state("No call yet", "Every call, refusal and change of yours is recorded here.")
    }
}

fn chain_status(check: Option<&AuditCheck>) -> Markup {
    match check {
        None => badge(Tone::Plain, "Checking the chain…"),
        Some(check) if check.faults.is_empty() => html! {
            (badge(Tone::Good, "Chain intact")) " " (counted(check.rows, "row")) ", checked " (ago(check.time))
        },
        Some(check) => html! { (badge(Tone::Bad, "Chain broken")) " Checked " (ago(check.time)) },
    }
}

fn filter_form(context: &PageContext, filter: &CallFilter) -> Markup {
    let mut agents = Vec::from_iter(context.agent_names().iter().map(ToString::to_string));
    agents.push("operator".to_owned());
    agents.extend(filter.agent.clone());
    agents.sort();
    agents.dedup();
    let is_chosen = |name, value: &str| context.param(name) == Some(value);
    html! {
        form #filters.bar action="/history" role="search" data-filters {
            (hidden_fields(context, &["conversation", "user"]))
            input.wide type="search" name="search" value=[context.param("search")] placeholder="Search"
                aria-label="Search the calls";
            @if let Some(key) = &filter.conversation { input type="hidden" name="agent" value=(key.agent); } @else {
                select name="agent" aria-label="Agent" {
                    option value="" { "Any agent" }
                    @for agent in agents { option selected[is_chosen("agent", &agent)] { (agent) } }
                }
            }
            input name="tool" list="tools" size="12" value=[context.param("tool")] placeholder="Any tool"
                aria-label="Tool" autocomplete="off";
            datalist #tools { @for tool in context.tools() { option value=(tool.name) {} } }
            select name="within" aria-label="Period" {
                option value="" { "Any time" }
                @for (minutes, label) in PERIODS {
                    option value=(minutes) selected[is_chosen("within", minutes)] { (label) }
                }
            }
            label.inline { "Before" input type="datetime-local" name="before" value=[context.param("before")]; }
            label.inline { input type="checkbox" name="errors" checked[filter.only_errors]; "Errors only" }
            label.inline {
                input type="checkbox" name="nested" checked[context.param("nested").is_some()];
                "Scripts' calls too"
            }
        }
        @if let Some(key) = &filter.conversation {
            p.quiet { "Only the conversation " (caller(key)) ". " a href=(context.href("/history")) { "Show all" } }
        }
    }
}

/// Without a filter, the export is the whole chain as `guichet audit export` prints it.
async fn export(context: PageContext) -> ConsoleResult<Response> {
    let filter = if is_filtered(&context) { Some(requested_filter(&context)?) } else { None };
    let (sender, mut batches) = mpsc::channel(MAX_QUEUED_BATCHES);
    guichet_core::spawn(send_json_lines(context.home_admin().clone(), filter, sender));
    let body = Body::from_stream(stream::poll_fn(move |task| batches.poll_recv(task)));
    Ok(download::attachment("guichet-audit.jsonl", &[], body))
}

/// Sends rows as they are read, since a log may be larger than memory. This ends when the download does.
async fn send_json_lines(admin: HomeAdmin, filter: Option<CallFilter>, sender: mpsc::Sender<StoreResult<String>>) {
    let rows = match filter {
        Some(filter) => audit_log::calls(&admin, filter).boxed(),
        None => audit_log::rows(&admin).boxed(),
    };
    let mut batches = rows.map(|row| Ok(json!(row?).to_string() + "\n")).chunks(EXPORT_BATCH_ROWS);
    while let Some(batch) = batches.next().await {
        if sender.send(batch.into_iter().collect()).await.is_err() {
            return;
        }
    }
}

async fn verify(context: PageContext) -> ActionResult {
    let AuditCheck { rows, faults, .. } = context.console.audit_checker.check_now(context.home_admin()).await;
    match faults.first() {
        None => Ok(ActionReply::message(format!("The audit log is intact: {}.", counted(rows, "row")))),
        Some(fault) => Err(ConsoleError::bad_request(format!("The audit log is not intact. {fault}"))),
    }
}

//! Shows what needs the operator, and how the calls have gone. Before the first call, it shows how to connect a client.

use axum::routing::get;
use guichet_admin::{
    agents, approvals,
    audit_log::{self, CallFilter, Nesting},
    background, browser, data, sessions,
};
use guichet_core::text::{brief, visible};
use maud::{Markup, html};

use super::Routes;
use crate::{
    context::PageContext,
    href::Href,
    reply::{ConsoleResult, PageResult},
    state::call_stats::{CallTotals, Period},
    view::{
        calls::call_list,
        chart::{Bar, Chart},
        clients::client_setups,
        layout::OVERVIEW,
        text::{caller, counted, duration, number},
        widgets::{Tone, aria_current, copyable, section},
    },
};

const MAX_LATEST_CALLS: usize = 6;
const MAX_QUEUE_NAME_CHARS: usize = 60;

pub(super) fn routes() -> Routes {
    Routes::new().route("/", get(overview_page))
}

async fn overview_page(context: PageContext) -> PageResult {
    let project = &context.project.name;
    let shows_day = context.param("period") == Some("day");
    let stats = context.console.call_stats.refresh(context.home_admin()).await?;
    let periods = if shows_day { stats.periods(project, 48, 30) } else { stats.periods(project, 60, 1) };
    let is_quiet = context.open_sessions().is_empty() && stats.conversations.keys().all(|key| key.project != *project);
    drop(stats);
    let mut alerts = server_alerts(&context);
    alerts.extend(project_alerts(&context).await?);
    let filter = CallFilter { project: Some(project.clone()), nesting: Nesting::Top, ..CallFilter::default() };
    let latest = audit_log::page(context.home_admin(), &filter, None, MAX_LATEST_CALLS).await?.calls;
    let lead = html! { "Serving " code { (context.runtime_admin().mcp_url()) } };
    OVERVIEW.page(&context).lead(lead).render(html! {
        @if !is_quiet || !alerts.is_empty() {
            (section("attention", "Needs attention", "", html! {
                @if alerts.is_empty() { p.none { "Nothing. All is well." } }
                @else { ul.matters { @for alert in alerts { (alert) } } }
            }))
        }
        @if is_quiet { (welcome_section(&context)) } @else {
            section #figures {
                div.spread {
                    h2 { "Activity" }
                    nav.chips aria-label="Period" {
                        a href=(context.href("/")) aria-current=[aria_current(!shows_day)] { "Last hour" }
                        a href=(context.href("/").with("period", "day")) aria-current=[aria_current(shows_day)] {
                            "Last 24 hours"
                        }
                    }
                }
                (charts(&periods))
            }
            section #latest {
                div.spread { h2 { "Latest calls" } a href=(context.href("/history")) { "All of the history" } }
                (call_list(&context, &latest))
            }
        }
    })
}

fn alert(tone: Tone, text: impl AsRef<str>, href: Href) -> Markup {
    html! { li class=(tone.class()) { a href=(href) { (text.as_ref()) } } }
}

/// Lists what the running server has at hand: requests, the audit log's state, broken files and takeovers.
fn server_alerts(context: &PageContext) -> Vec<Markup> {
    let admin = context.runtime_admin();
    let mut alerts = Vec::new();
    let waiting = approvals::list(admin).len();
    if waiting > 0 {
        let text = format!("{} for your approval", counted(waiting, "request"));
        alerts.push(alert(Tone::Warning, text, context.href("/approvals")));
    }
    if context.console.audit_checker.latest(context.home_admin()).is_some_and(|check| !check.faults.is_empty()) {
        alerts.push(alert(Tone::Bad, "The audit log is not intact", context.href("/history")));
    }
    for problem in context.problems() {
        alerts.push(html! { li class=(Tone::Bad.class()) { span { "Not in force: " (visible(&problem)) } } });
    }
    for key in browser::taken_over(admin) {
        let text = format!("You have the browser of {}", caller(&key));
        alerts.push(alert(Tone::Warning, text, Href::new("/browser").for_conversation(&key)));
    }
    alerts
}

/// Lists what is amiss with the project's agents, servers, queues and domains.
async fn project_alerts(context: &PageContext) -> ConsoleResult<Vec<Markup>> {
    let project = &context.project.name;
    let mut alerts = Vec::new();
    for agent in context.agent_names() {
        if agents::is_stopped(context.project_admin(), &agent).await? {
            let href = context.href("/agents/one").with("agent", &agent);
            alerts.push(alert(Tone::Warning, format!("The agent {agent} is stopped"), href));
        }
    }
    for status in context.upstream_admin().statuses().await? {
        if let Some(problem) = status.problem() {
            let href = context.href("/servers/one").with("server", &status.name);
            alerts.push(alert(Tone::Bad, format!("The server {}: {problem}", status.name), href));
        }
    }
    for (_, workers) in background::workers(context.runtime_admin(), project).await? {
        if workers.paused {
            let text = format!("The workers of {} are paused", brief(&workers.queue, MAX_QUEUE_NAME_CHARS));
            alerts.push(alert(Tone::Warning, text, context.href("/conversations")));
        }
    }
    for (queue, dead) in data::dead_letters(context.project_admin()).await? {
        let text = format!("{} in the queue {}", counted(dead, "dead letter"), brief(&queue, MAX_QUEUE_NAME_CHARS));
        alerts.push(alert(Tone::Warning, text, context.href("/data/queue").with("queue", queue).with("state", "dead")));
    }
    let refused = sessions::refused_domains(context.runtime_admin(), project).len();
    if refused > 0 {
        let text = format!("{} refused lately", counted(refused, "domain"));
        alerts.push(alert(Tone::Plain, text, context.href("/domains")));
    }
    Ok(alerts)
}

fn charts(periods: &[Period]) -> Markup {
    let mut total = CallTotals::default();
    for period in periods {
        total.add(&period.counts);
    }
    let calls = Chart {
        name: "Calls",
        headline: number(total.calls),
        caption: "With those of scripts".to_owned(),
        format_value: number,
        bars: periods.iter().map(|period| count_bar(period, period.counts.calls, "call")).collect(),
    };
    let error_percent = total.errors as f64 * 100.0 / total.calls.max(1) as f64;
    let errors = Chart {
        name: "Errors",
        headline: number(total.errors),
        caption: format!("{error_percent:.1}% of the calls, with refusals"),
        format_value: number,
        bars: periods.iter().map(|period| count_bar(period, period.counts.errors, "error")).collect(),
    };
    let latency = Chart {
        name: "Latency",
        headline: latency_text(&total, 50),
        caption: format!("Median. 95% within {}", latency_text(&total, 95)),
        format_value: |ms| duration(ms as i64),
        bars: periods.iter().map(latency_bar).collect(),
    };
    html! { div.charts { (calls) (errors) (latency) } }
}

fn count_bar(period: &Period, count: u64, noun: &str) -> Bar {
    Bar { time: period.start, value: count, background_value: 0, tooltip: counted(count, noun) }
}

fn latency_bar(Period { start, counts }: &Period) -> Bar {
    let height = |percent| counts.latency(percent).map_or(0, |ms| ms.max(1) as u64);
    let tooltip = format!("median {}, 95% within {}", latency_text(counts, 50), latency_text(counts, 95));
    Bar { time: *start, value: height(50), background_value: height(95), tooltip }
}

fn latency_text(counts: &CallTotals, percent: u64) -> String {
    counts.latency(percent).map_or_else(|| "–".to_owned(), duration)
}

fn welcome_section(context: &PageContext) -> Markup {
    let steps = html! {
        ol.steps {
            li {
                h3 { "Give your client this server" }
                @if context.serves_local_agent() { (client_setups("clients", context, None)) } @else {
                    p {
                        "This project's agents need tokens. " a href=(context.href("/agents")) { "Choose an agent" }
                        " and make one: it comes with each client's configuration."
                    }
                }
            }
            li {
                h3 { "Ask the agent for something" }
                (copyable("Open example.com and click the link there.", "the request"))
            }
            li {
                h3 { "Stay in charge" }
                p {
                    "The agent asks for the domain, and then for the click. Both appear under "
                    a href=(context.href("/approvals")) { "Approvals" } "."
                }
            }
        }
    };
    section("welcome", "Connect a client", "No agent has called in the last 24 hours.", steps)
}

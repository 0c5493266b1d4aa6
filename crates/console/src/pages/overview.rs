//! What needs the operator, and how the calls have gone. Before the first call, how to connect a client.

use axum::routing::get;
use guichet_core::text::{brief, visible};
use guichet_store::audit::{Filter, Nesting};
use maud::{Markup, html};

use super::{
    agents::{has_local, names_of_agents},
    domains::refusals,
};
use crate::{
    Routes,
    pulse::Period,
    reply::{Outcome, Page},
    view::{
        calls,
        chart::{Bar, chart},
        clients::configurations,
        frame::OVERVIEW,
        parts::{Tone, copyable, section},
        text::{caller, counted, duration, number},
    },
    visit::{Address, Visit},
};

pub(super) fn routes() -> Routes {
    Routes::new().route("/", get(page))
}

async fn page(visit: Visit) -> Page {
    let name = &visit.project.name;
    let audit = &visit.store().audit;
    let is_a_day = visit.asked("period") == Some("day");
    let figures = visit.console.pulse.now(audit).await?;
    let periods = if is_a_day { figures.periods(name, 48, 30) } else { figures.periods(name, 60, 1) };
    let is_quiet = visit.conversations().is_empty() && figures.conversations.keys().all(|key| key.project != *name);
    drop(figures);
    let latest = Filter { project: Some(name.clone()), nesting: Nesting::Top, ..Filter::default() };
    let matters = matters(&visit).await?;
    let latest = audit.page(&latest, None, 6).await?.calls;
    let lead = html! { "Serving " code { (visit.url) } };
    OVERVIEW.frame(&visit).lead(lead).around(html! {
        @if !is_quiet || !matters.is_empty() {
            (section("attention", "Needs attention", "", html! {
                @if matters.is_empty() { p.none { "Nothing. All is well." } } @else { ul.matters { @for matter in matters { (matter) } } }
            }))
        }
        @if is_quiet { (welcome(&visit)) } @else {
            section #figures {
                div.spread {
                    h2 { "Activity" }
                    nav.chips aria-label="Period" {
                        a href=(visit.at("/")) aria-current=[(!is_a_day).then_some("true")] { "Last hour" }
                        a href=(visit.at("/").and("period", "day")) aria-current=[is_a_day.then_some("true")] { "Last 24 hours" }
                    }
                }
                (charts(&periods))
            }
            section #latest {
                div.spread { h2 { "Latest calls" } a href=(visit.at("/history")) { "All of the history" } }
                (calls::list(&visit, &latest))
            }
        }
    })
}

async fn matters(visit: &Visit) -> Outcome<Vec<Markup>> {
    let project = &visit.project;
    let store = visit.store();
    let mut all = Vec::new();
    let mut add = |tone: Tone, text: String, page: Option<Address>| {
        all.push(html! { li class=(tone.class()) { @match page { Some(page) => a href=(page) { (text) }, None => span { (text) } } } });
    };
    if let waiting @ 1.. = visit.gate.approvals.list().len() {
        add(Tone::Warning, format!("{} for your approval", counted(waiting, "request")), Some(visit.at("/approvals")));
    }
    if visit.console.chain.state(&visit.parts.store).is_some_and(|check| !check.faults.is_empty()) {
        add(Tone::Bad, "The audit log is not intact".to_owned(), Some(visit.at("/history")));
    }
    for problem in visit.projects.served().iter().filter(|it| it.name == project.name).flat_map(|it| &it.problems) {
        add(Tone::Bad, format!("Not in force: {}", visible(problem)), None);
    }
    for key in visit.parts.browser.taken_over() {
        add(
            Tone::Warning,
            format!("You have the browser of {}", caller(&key)),
            Some(Address::new("/browser").about(&key)),
        );
    }
    for agent in names_of_agents(visit) {
        if store.stops.has(&project.name, &agent).await? {
            add(
                Tone::Warning,
                format!("The agent {agent} is stopped"),
                Some(visit.at("/agents/one").and("agent", agent)),
            );
        }
    }
    for row in visit.gateway(visit.operator().operator_audit).rows(project).await? {
        if let Some(page_error) = row.page_error() {
            add(
                Tone::Bad,
                format!("The server {}: {page_error}", row.name),
                Some(visit.at("/servers/one").and("server", &row.name)),
            );
        }
    }
    for (_, workers) in visit.parts.scripts.workers(&project.name).await?.iter().filter(|(_, workers)| workers.paused) {
        add(
            Tone::Warning,
            format!("The workers of {} are paused", brief(&workers.queue, 60)),
            Some(visit.at("/conversations")),
        );
    }
    for (queue, dead) in store.queues.dead_letters(&project.name).await? {
        let text = format!("{} in the queue {}", counted(dead, "dead letter"), brief(&queue, 60));
        add(Tone::Warning, text, Some(visit.at("/data/queue").and("queue", queue).and("state", "dead")));
    }
    if let refused @ 1.. = refusals(visit).len() {
        add(Tone::Plain, format!("{} refused lately", counted(refused, "domain")), Some(visit.at("/domains")));
    }
    Ok(all)
}

fn charts(periods: &[(jiff::Timestamp, Period)]) -> Markup {
    let mut whole = Period::default();
    periods.iter().for_each(|(_, period)| whole.add(period));
    let bars = |bar: &dyn Fn(&Period) -> (u64, u64, String)| {
        let bar = |(time, period): &(_, Period)| {
            let (value, behind, words) = bar(period);
            Bar { time: *time, value, behind, words }
        };
        Vec::from_iter(periods.iter().map(bar))
    };
    let took = |period: &Period, percent| period.latency(percent).map_or_else(|| "–".to_owned(), duration);
    let latency = |period: &Period| {
        let [median, slow] = [50, 95].map(|percent| period.latency(percent).map_or(0, |ms| ms.max(1) as u64));
        (median, slow, format!("median {}, 95% within {}", took(period, 50), took(period, 95)))
    };
    let share = format!("{:.1}% of the calls, with refusals", whole.errors as f64 * 100.0 / whole.calls.max(1) as f64);
    html! {
        div.charts {
            (chart("Calls", number(whole.calls), "With those of scripts".to_owned(), number, &bars(&|it| (it.calls, 0, counted(it.calls, "call")))))
            (chart("Errors", number(whole.errors), share, number, &bars(&|it| (it.errors, 0, counted(it.errors, "error")))))
            (chart("Latency", took(&whole, 50), format!("Median. 95% within {}", took(&whole, 95)), |ms| duration(ms as i64), &bars(&latency)))
        }
    }
}

fn welcome(visit: &Visit) -> Markup {
    let steps = html! {
        ol.steps {
            li {
                h3 { "Give your client this server" }
                @if has_local(visit) { (configurations("clients", visit, None)) } @else {
                    p { "This project's agents need tokens. " a href=(visit.at("/agents")) { "Choose an agent" } " and make one: it comes with each client's configuration." }
                }
            }
            li { h3 { "Ask the agent for something" } (copyable("Open example.com and click the link there.", "the request")) }
            li {
                h3 { "Stay in charge" }
                p { "The agent asks for the domain, and then for the click. Both appear under " a href=(visit.at("/approvals")) { "Approvals" } "." }
            }
        }
    };
    section("welcome", "Connect a client", "No agent has called in the last 24 hours.", steps)
}

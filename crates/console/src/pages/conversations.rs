//! The conversations of each agent, and one conversation's calls.

use std::{cmp::Reverse, collections::BTreeMap};

use axum::routing::get;
use guichet_core::{conversation::ConversationKey, names::AgentName, text::visible};
use guichet_store::audit::{Filter, Nesting};
use maud::{Markup, html};

use super::{agents::names_of_agents, files, work};
use crate::{
    Routes,
    pulse::Activity,
    reply::{Outcome, Page},
    view::{
        calls,
        frame::CONVERSATIONS,
        parts::{Tone, badge, row, rows, section, stop_button},
        text::{ago, caller, counted},
    },
    visit::{Address, Visit},
};

const MAX_CONVERSATIONS_PER_AGENT: usize = 50;

pub(super) fn routes() -> Routes {
    Routes::new().route("/conversations", get(list)).route("/conversations/one", get(page))
}

struct Known {
    key: ConversationKey,
    is_open: bool,
    /// None before its first call has ended.
    activity: Option<Activity>,
}

/// The open ones, and those that called in the last day.
async fn by_agent(visit: &Visit) -> Outcome<BTreeMap<AgentName, Vec<Known>>> {
    let figures = visit.console.pulse.now(&visit.store().audit).await?;
    let recent =
        figures.conversations.keys().filter(|key| key.project == visit.project.name).map(|key| (key.clone(), false));
    let all = BTreeMap::from_iter(recent.chain(visit.conversations().iter().map(|open| (open.key.clone(), true))));
    let mut agents = BTreeMap::from_iter(names_of_agents(visit).into_iter().map(|agent| (agent, Vec::new())));
    for (key, is_open) in all {
        let activity = figures.conversations.get(&key).copied();
        agents.entry(key.agent.clone()).or_default().push(Known { key, is_open, activity });
    }
    agents
        .values_mut()
        .for_each(|all| all.sort_by_key(|it| (!it.is_open, it.activity.map(|it| Reverse(it.last_call)))));
    Ok(agents)
}

async fn list(visit: Visit) -> Page {
    let project = &visit.project.name;
    let mut sections = Vec::new();
    for (agent, all) in by_agent(&visit).await? {
        let is_stopped = visit.store().stops.has(project, &agent).await?;
        sections.push(html! {
            section #{ "agent-" (agent) } {
                div.spread { h2 { (agent) @if is_stopped { " " (badge(Tone::Bad, "stopped")) } } (stop_button(&visit, &agent, is_stopped)) }
                (rows(all.iter().take(MAX_CONVERSATIONS_PER_AGENT).map(|known| shown(&visit, known)), "No conversation in the last 24 hours."))
                @if all.len() > MAX_CONVERSATIONS_PER_AGENT { p.quiet { "These are the latest of " (all.len()) ". The history leads to the others." } }
            }
        });
    }
    let workers = visit.parts.scripts.workers(project).await?;
    let lead = "To stop an agent ends its sessions at once, and refuses its calls until you resume it.";
    CONVERSATIONS.frame(&visit).lead(lead).around(html! {
        @for section in sections { (section) }
        (work::workers(&visit, &workers))
    })
}

fn state(is_open: bool) -> Markup {
    if is_open { badge(Tone::Good, "open") } else { badge(Tone::Plain, "ended") }
}

fn shown(visit: &Visit, Known { key, is_open, activity }: &Known) -> Markup {
    let page = Address::new("/conversations/one").about(key);
    let running = work::running_tasks(visit, key);
    let name = html! { a href=(page) { (key.id) } @if let Some(user) = &key.user { span.quiet { " for " (visible(user.as_str())) } } };
    let about = html! {
        @match activity { Some(it) => { (counted(it.calls, "call")) " · " (ago(it.last_call)) } None => "No call has ended lately" }
        @if running > 0 { " · " (counted(running, "task")) " running" }
    };
    row(page.to_string(), name, about, state(*is_open))
}

async fn page(visit: Visit) -> Page {
    let key = visit.key()?;
    let is_open = visit.conversation().is_ok();
    let at = |path| Address::new(path).about(&key);
    let own = Filter {
        project: Some(key.project.clone()),
        conversation: Some(key.clone()),
        nesting: Nesting::Top,
        ..Filter::default()
    };
    let latest = visit.store().audit.page(&own, None, 10).await?.calls;
    let mut workers = visit.parts.scripts.workers(&key.project).await?;
    workers.retain(|(owner, _)| *owner == key);
    let media = files::media(&visit, &key).await?;
    let files = files::list(&visit, &key).await?;
    let is_stopped = visit.store().stops.has(&key.project, &key.agent).await?;
    let actions = html! {
        @if is_open {
            a.button href=(at("/browser")) { "Browser" }
        }
        (stop_button(&visit, &key.agent, is_stopped))
    };
    CONVERSATIONS.frame(&visit).titled(&caller(&key)).lead(state(is_open)).actions(actions).around(html! {
        (work::tasks(&visit, &key))
        (work::workers(&visit, &workers))
        section #calls {
            div.spread { h2 { "Latest calls" } a href=(at("/history")) { "All of its calls" } }
            @if latest.is_empty() { p.none { "None lately." } } @else { (calls::list(&visit, &latest)) }
        }
        (media)
        (section("files", "Files", "What you upload goes in uploads/, where the agent can read it.", files))
    })
}

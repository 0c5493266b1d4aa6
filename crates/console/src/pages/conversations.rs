//! The conversations of each agent, and one conversation's calls.

use std::{cmp::Reverse, collections::BTreeMap};

use axum::routing::get;
use guichet_admin::{
    agents,
    audit_log::{self, CallFilter, Nesting},
};
use guichet_core::{conversation::ConversationKey, names::AgentName, text::visible};
use maud::{Markup, html};

use super::{
    Routes,
    background::{running_task_count, tasks_section, workers_section},
    files::{files_section, media_section},
};
use crate::{
    context::PageContext,
    href::Href,
    reply::{ConsoleResult, PageResult},
    state::call_stats::ConversationStats,
    view::{
        calls::call_list,
        layout::CONVERSATIONS,
        text::{ago, caller, counted},
        widgets::{Tone, badge, row, rows, stop_button},
    },
};

const MAX_CONVERSATIONS_PER_AGENT: usize = 50;
const MAX_LATEST_CALLS: usize = 10;

pub(super) fn routes() -> Routes {
    Routes::new().route("/conversations", get(list_page)).route("/conversations/one", get(conversation_page))
}

struct RecentConversation {
    key: ConversationKey,
    is_open: bool,
    /// A conversation has none before its first call has ended.
    stats: Option<ConversationStats>,
}

/// Finds the conversations that are open or that called in the last day. The open ones come first, then the latest.
async fn recent_conversations(context: &PageContext) -> ConsoleResult<BTreeMap<AgentName, Vec<RecentConversation>>> {
    let stats = context.console.call_stats.refresh(context.home_admin()).await?;
    let with_calls = stats.conversations.keys().filter(|key| key.project == context.project.name);
    let mut is_open_by_key = BTreeMap::from_iter(with_calls.map(|key| (key.clone(), false)));
    is_open_by_key.extend(context.open_sessions().into_iter().map(|key| (key, true)));

    let mut by_agent = BTreeMap::from_iter(context.agent_names().into_iter().map(|agent| (agent, Vec::new())));
    for (key, is_open) in is_open_by_key {
        let stats = stats.conversations.get(&key).copied();
        by_agent.entry(key.agent.clone()).or_default().push(RecentConversation { key, is_open, stats });
    }
    for conversations in by_agent.values_mut() {
        conversations.sort_by_key(|recent| (!recent.is_open, recent.stats.map(|stats| Reverse(stats.last_call))));
    }
    Ok(by_agent)
}

async fn list_page(context: PageContext) -> PageResult {
    let mut sections = Vec::new();
    for (agent, conversations) in recent_conversations(&context).await? {
        sections.push(agent_section(&context, &agent, &conversations).await?);
    }
    sections.push(workers_section(&context, None).await?);
    let lead = "To stop an agent ends its sessions at once, and refuses its calls until you resume it.";
    CONVERSATIONS.page(&context).lead(lead).render(html! { @for section in sections { (section) } })
}

async fn agent_section(
    context: &PageContext,
    agent: &AgentName,
    conversations: &[RecentConversation],
) -> ConsoleResult<Markup> {
    let is_stopped = agents::is_stopped(context.project_admin(), agent).await?;
    let latest = conversations.iter().take(MAX_CONVERSATIONS_PER_AGENT);
    Ok(html! {
        section #{ "agent-" (agent) } {
            div.spread {
                h2 { (agent) @if is_stopped { " " (badge(Tone::Bad, "stopped")) } }
                (stop_button(context, agent, is_stopped))
            }
            (rows(latest.map(|recent| conversation_row(context, recent)), "No conversation in the last 24 hours."))
            @if conversations.len() > MAX_CONVERSATIONS_PER_AGENT {
                p.quiet { "These are the latest of " (conversations.len()) ". The history leads to the others." }
            }
        }
    })
}

fn session_badge(is_open: bool) -> Markup {
    if is_open { badge(Tone::Good, "open") } else { badge(Tone::Plain, "ended") }
}

fn conversation_row(context: &PageContext, RecentConversation { key, is_open, stats }: &RecentConversation) -> Markup {
    let href = Href::new("/conversations/one").for_conversation(key);
    let running_tasks = running_task_count(context, key);
    let name = html! {
        a href=(href) { (key.id) }
        @if let Some(user) = &key.user { span.quiet { " for " (visible(user.as_str())) } }
    };
    let details = html! {
        @match stats {
            Some(stats) => { (counted(stats.calls, "call")) " · " (ago(stats.last_call)) }
            None => "No call has ended lately",
        }
        @if running_tasks > 0 { " · " (counted(running_tasks, "task")) " running" }
    };
    row(href.to_string(), name, details, session_badge(*is_open))
}

async fn conversation_page(context: PageContext) -> PageResult {
    let key = context.conversation_key()?;
    let is_open = context.open_sessions().contains(&key);
    let href = |path| Href::new(path).for_conversation(&key);
    let filter = CallFilter {
        project: Some(key.project.clone()),
        conversation: Some(key.clone()),
        nesting: Nesting::Top,
        ..CallFilter::default()
    };
    let latest = audit_log::page(context.home_admin(), &filter, None, MAX_LATEST_CALLS).await?.calls;
    let tasks = tasks_section(&context, &key).await?;
    let workers = workers_section(&context, Some(&key)).await?;
    let media = media_section(&context, &key).await?;
    let files = files_section(&context, &key).await?;
    let is_stopped = agents::is_stopped(context.project_admin(), &key.agent).await?;
    let actions = html! {
        @if is_open { a.button href=(href("/browser")) { "Browser" } }
        (stop_button(&context, &key.agent, is_stopped))
    };
    CONVERSATIONS.page(&context).title(&caller(&key)).lead(session_badge(is_open)).actions(actions).render(html! {
        (tasks)
        (workers)
        section #calls {
            div.spread { h2 { "Latest calls" } a href=(href("/history")) { "All of its calls" } }
            @if latest.is_empty() { p.none { "None lately." } } @else { (call_list(&context, &latest)) }
        }
        (media)
        (files)
    })
}

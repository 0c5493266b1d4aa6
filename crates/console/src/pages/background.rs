//! The sections of the conversations' pages that show what runs in the background: tasks and workers.

use axum::routing::post;
use guichet_admin::{
    audit_log,
    background::{self, TaskStatus, TaskSummary, WorkerPoolStatus},
};
use guichet_core::{conversation::ConversationKey, text::brief, tool::approval_waits::AwaitedApproval};
use maud::{Markup, html};

use super::Routes;
use crate::{
    context::PageContext,
    href::Href,
    reply::{ActionReply, ActionResult, ConsoleResult},
    view::{
        text::{caller, counted, duration, number},
        widgets::{Tone, badge, row, rows, section},
    },
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/tasks/cancel", post(cancel_task))
        .route("/workers/pause", post(pause_workers))
        .route("/workers/resume", post(resume_workers))
        .route("/workers/stop", post(stop_workers))
}

pub(super) fn running_task_count(context: &PageContext, key: &ConversationKey) -> usize {
    let tasks = background::tasks(context.runtime_admin(), key);
    tasks.iter().filter(|task| matches!(task.status, TaskStatus::Running | TaskStatus::Waiting)).count()
}

pub(super) async fn tasks_section(context: &PageContext, key: &ConversationKey) -> ConsoleResult<Markup> {
    let mut task_rows = Vec::new();
    for task in background::tasks(context.runtime_admin(), key).iter().rev() {
        // The audit log has the error and the task's log with their secrets masked.
        let record = match (&task.status, task.call_id) {
            (TaskStatus::Failed, Some(id)) => audit_log::call(context.home_admin(), id).await?,
            _ => None,
        };
        task_rows.push(task_row(context, key, task, record.and_then(|record| record.entry.error)));
    }
    Ok(html! { @if !task_rows.is_empty() { (section("tasks", "Tasks", "", rows(task_rows, ""))) } })
}

fn task_row(
    context: &PageContext,
    key: &ConversationKey,
    TaskSummary { id, status, progress, elapsed_ms, waiting_for, call_id }: &TaskSummary,
    error: Option<String>,
) -> Markup {
    let details = html! {
        (duration(*elapsed_ms as i64))
        @if let Some(step) = progress { " · " (brief(&step.to_string(), 200)) }
        @if let Some(call_id) = call_id { " · " a href=(context.href("/history/call").with("id", call_id)) { "Its record" } }
        @if let Some(error) = error { div.error { (brief(&error, 1000)) } }
    };
    let actions = match status {
        TaskStatus::Running | TaskStatus::Waiting => html! {
            @let measured = progress.as_ref().filter(|step| step.total.is_some());
            progress aria-label="Progress" value=[measured.map(|step| step.done)]
                max=[measured.and_then(|step| step.total)] {}
            button.danger data-post=(Href::new("/tasks/cancel").for_conversation(key).with("task", id)) { "Cancel" }
        },
        TaskStatus::Completed => badge(Tone::Good, "completed"),
        TaskStatus::Failed => badge(Tone::Bad, "failed"),
        TaskStatus::Cancelled => badge(Tone::Plain, "cancelled"),
    };
    row(id, html! { code { (id) } (waiting_badge(waiting_for)) }, details, actions)
}

fn waiting_badge(approvals: &[AwaitedApproval]) -> Markup {
    html! {
        @if let Some(approval) = approvals.first() {
            " "
            a href=(Href::new("/approvals").with("request", &approval.id)) { (badge(Tone::Warning, "needs approval")) }
        }
    }
}

/// Shows the workers that `started_by` started, or without that all of the project's.
pub(super) async fn workers_section(
    context: &PageContext,
    started_by: Option<&ConversationKey>,
) -> ConsoleResult<Markup> {
    let mut pools = background::workers(context.runtime_admin(), &context.project.name).await?;
    pools.retain(|(owner, _)| started_by.is_none_or(|key| key == owner));
    if pools.is_empty() {
        return Ok(html! {});
    }
    let pool_rows = pools.iter().map(|(owner, workers)| workers_row(context, owner, workers));
    Ok(section("workers", "Workers", "", rows(pool_rows, "")))
}

fn workers_row(context: &PageContext, owner: &ConversationKey, workers: &WorkerPoolStatus) -> Markup {
    let WorkerPoolStatus { queue, processed, remaining, dead, .. } = workers;
    let href = |path| context.href(path).with("queue", queue);
    let name = html! {
        a href=(href("/data/queue")) { (brief(queue, 100)) }
        @if workers.paused { " " (badge(Tone::Warning, "paused")) }
        (waiting_badge(&workers.waiting_for))
    };
    let details = html! {
        (caller(owner)) " · " (workers.active_workers) " of " (workers.concurrency) " at work · "
        (number(processed)) " done · " (number(remaining)) " left"
        @if *dead > 0 { " · " a href=(href("/data/queue").with("state", "dead")) { (counted(dead, "dead letter")) } }
        @if let Some(reason) = workers.paused_by.as_ref().or(workers.last_error.as_ref()) {
            div { (brief(reason, 300)) }
        }
    };
    let actions = html! {
        progress aria-label="Progress" value=(processed) max=((processed + remaining).max(1)) {}
        @if workers.paused { button data-post=(href("/workers/resume")) { "Resume" } }
        @else { button data-post=(href("/workers/pause")) { "Pause" } }
        button.danger data-post=(href("/workers/stop")) { "Cancel" }
    };
    row(format!("workers {queue}"), name, details, actions)
}

async fn cancel_task(context: PageContext) -> ActionResult {
    let key = context.conversation_key()?;
    background::cancel_task(context.runtime_admin(), &key, &context.required::<String>("task")?).await?;
    Ok(ActionReply::message("The task has stopped."))
}

async fn pause_workers(context: PageContext) -> ActionResult {
    let queue: String = context.required("queue")?;
    background::pause_workers(context.runtime_admin(), &context.project.name, &queue).await?;
    Ok(ActionReply::message("The workers finish what they have in hand, and pause."))
}

async fn resume_workers(context: PageContext) -> ActionResult {
    let queue: String = context.required("queue")?;
    background::resume_workers(context.runtime_admin(), &context.project.name, &queue).await?;
    Ok(ActionReply::message("The workers go on."))
}

async fn stop_workers(context: PageContext) -> ActionResult {
    let queue: String = context.required("queue")?;
    background::stop_workers(context.runtime_admin(), &context.project.name, &queue).await?;
    Ok(ActionReply::message("The workers have stopped. Their items are back in the queue."))
}

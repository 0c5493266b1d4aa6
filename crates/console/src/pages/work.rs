//! What goes on in the background: tasks and workers.

use axum::routing::post;
use guichet_core::{conversation::ConversationKey, text::brief, tool::approval_waits::AwaitedApproval};
use guichet_script::{Task, TaskStatus, Workers};
use maud::{Markup, html};
use serde_json::json;

use crate::{
    Routes,
    reply::{Done, Outcome},
    view::{
        parts::{Tone, badge, row, rows, section},
        text::{caller, counted, duration, number},
    },
    visit::{Address, Visit},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/tasks/cancel", post(cancel))
        .route("/workers/pause", post(async |visit| set_paused(visit, true).await))
        .route("/workers/resume", post(async |visit| set_paused(visit, false).await))
        .route("/workers/stop", post(stop))
}

pub(super) fn running_tasks(visit: &Visit, key: &ConversationKey) -> usize {
    visit
        .parts
        .scripts
        .tasks(key)
        .iter()
        .filter(|task| matches!(task.status, TaskStatus::Running | TaskStatus::Waiting))
        .count()
}

pub(super) fn tasks(visit: &Visit, key: &ConversationKey) -> Markup {
    let all = visit.parts.scripts.tasks(key);
    html! { @if !all.is_empty() { (section("tasks", "Tasks", "", rows(all.iter().rev().map(|task| task_row(key, task)), ""))) } }
}

fn task_row(key: &ConversationKey, Task { id, status, progress, elapsed_ms, waiting_for }: &Task) -> Markup {
    let about = html! {
        (duration(*elapsed_ms as i64))
        @if let Some(step) = progress { " · " (brief(&step.to_string(), 200)) }
    };
    let end = match status {
        TaskStatus::Running | TaskStatus::Waiting => html! {
            @let known = progress.as_ref().and_then(|step| Some((step.done, step.total?)));
            progress aria-label="Progress" value=[known.map(|(done, _)| done)] max=[known.map(|(_, total)| total)] {}
            button.danger data-post=(Address::new("/tasks/cancel").about(key).and("task", id)) { "Cancel" }
        },
        TaskStatus::Completed => badge(Tone::Good, "completed"),
        TaskStatus::Failed => badge(Tone::Bad, "failed"),
        TaskStatus::Cancelled => badge(Tone::Plain, "cancelled"),
    };
    row(id, html! { code { (id) } (waiting_badge(waiting_for)) }, about, end)
}

fn waiting_badge(approvals: &[AwaitedApproval]) -> Markup {
    html! {
        @if let Some(approval) = approvals.first() {
            " " a href=(Address::new("/approvals").and("request", &approval.id)) { (badge(Tone::Warning, "needs approval")) }
        }
    }
}

pub(super) fn workers(visit: &Visit, all: &[(ConversationKey, Workers)]) -> Markup {
    let shown = all.iter().map(|(owner, workers)| workers_row(visit, owner, workers));
    html! { @if !all.is_empty() { (section("workers", "Workers", "", rows(shown, ""))) } }
}

fn workers_row(visit: &Visit, owner: &ConversationKey, workers: &Workers) -> Markup {
    let Workers { queue, processed, remaining, dead, .. } = workers;
    let at = |path| visit.at(path).and("queue", queue);
    let name = html! { a href=(at("/data/queue")) { (brief(queue, 100)) } @if workers.paused { " " (badge(Tone::Warning, "paused")) } (waiting_badge(&workers.waiting_for)) };
    let about = html! {
        (caller(owner)) " · " (workers.active_workers) " of " (workers.concurrency) " at work · " (number(processed)) " done · " (number(remaining)) " left"
        @if *dead > 0 { " · " a href=(at("/data/queue").and("state", "dead")) { (counted(dead, "dead letter")) } }
        @if let Some(why) = workers.paused_by.as_ref().or(workers.last_error.as_ref()) { div { (brief(why, 300)) } }
    };
    let end = html! {
        progress aria-label="Progress" value=(processed) max=((processed + remaining).max(1)) {}
        @if workers.paused { button data-post=(at("/workers/resume")) { "Resume" } } @else { button data-post=(at("/workers/pause")) { "Pause" } }
        button.danger data-post=(at("/workers/stop")) { "Cancel" }
    };
    row(format!("workers {queue}"), name, about, end)
}

async fn cancel(visit: Visit) -> Outcome<Done> {
    let key = visit.key()?;
    let task = visit.needed::<String>("task")?;
    let arguments = json!({"agent": key.agent, "conversation": key.id, "task": task});
    visit.record("task_cancel", arguments, visit.parts.scripts.cancel_task(&key, &task)).await?;
    Ok(Done::saying("The task has stopped."))
}

async fn set_paused(visit: Visit, is_paused: bool) -> Outcome<Done> {
    let queue: String = visit.needed("queue")?;
    let (name, said) = if is_paused {
        ("workers_pause", "The workers finish what they have in hand, and pause.")
    } else {
        ("workers_resume", "The workers go on.")
    };
    visit
        .record(
            name,
            json!({"queue": queue}),
            visit.parts.scripts.set_workers_paused(&visit.project.name, &queue, is_paused),
        )
        .await?;
    Ok(Done::saying(said))
}

async fn stop(visit: Visit) -> Outcome<Done> {
    let queues = [visit.needed::<String>("queue")?];
    visit
        .record(
            "workers_stop",
            json!({"queue": queues[0]}),
            visit.parts.scripts.stop_workers(&visit.project.name, &queues),
        )
        .await?;
    Ok(Done::saying("The workers have stopped. Their items are back in the queue."))
}

//! The queues, and their dead letters.

use anyhow::ensure;
use axum::routing::{get, post};
use futures::TryStreamExt;
use guichet_core::text::{brief, visible};
use guichet_store::queues::{Item, State};
use maud::{Markup, html};
use serde_json::json;

use super::data::{PAGE, offset_of, pages};
use crate::{
    Routes,
    reply::{Done, Outcome, Page},
    view::{
        frame::DATA,
        parts::{Tone, badge, row, rows},
        text::{counted, number},
    },
    visit::Visit,
};

/// In the order of their counts.
const STATES: [(State, &str, &str); 3] =
    [(State::Ready, "ready", "Ready"), (State::Leased, "leased", "In hand"), (State::Dead, "dead", "Dead letters")];

pub(super) fn routes() -> Routes {
    Routes::new().route("/data/queue", get(page)).route("/data/queue/retry", post(retry))
}

pub(super) async fn list(visit: &Visit) -> Outcome<Vec<Markup>> {
    let project = &visit.project.name;
    let queues = &visit.store().queues;
    let mut all = Vec::new();
    for (name, _) in queues.names(project).await? {
        let [ready, leased, dead] = queues.queue(project, &name).counts().await?;
        let page = visit.at("/data/queue").and("queue", &name);
        let end = html! { @if dead > 0 { a href=(page.clone().and("state", "dead")) { (badge(Tone::Bad, counted(dead, "dead letter"))) } } };
        let about = format!("{} ready · {} in hand", number(ready), number(leased));
        all.push(row(format!("queue {name}"), html! { a href=(page) { (visible(&name)) } }, about, end));
    }
    Ok(all)
}

async fn page(visit: Visit) -> Page {
    let name = visit.needed::<String>("queue")?;
    let offset = offset_of(&visit);
    let queue = visit.store().queues.queue(&visit.project.name, &name);
    let chosen = STATES.iter().position(|(_, name, _)| visit.asked("state") == Some(name)).unwrap_or(0);
    let counts = queue.counts().await?;
    let state = STATES[chosen].0;
    let is_dead = matches!(state, State::Dead);
    let retry = visit.keeping("/data/queue/retry", &["queue"]);
    let shown = |Item { id, data, attempts, last_error, .. }| {
        let about = html! { "Item " (id) " · " (counted(attempts, "attempt")) @if let Some(error) = last_error { div.error { (brief(&error, 1000)) } } };
        row(
            id.to_string(),
            html! { code { (brief(&data, 1000)) } },
            about,
            html! { @if is_dead { button data-post=(retry.clone().and("item", id)) { "Retry" } } },
        )
    };
    let items: Vec<_> = queue.list(state, offset, PAGE).await?.map_ok(shown).try_collect().await?;
    let actions = html! { @if is_dead && !items.is_empty() { button.primary data-post=(retry) { "Retry all" } } };
    DATA.frame(&visit).titled(&name).actions(actions).around(html! {
        nav.chips aria-label="State" {
            @for (place, (_, state, label)) in STATES.iter().enumerate() {
                a href=(visit.keeping("/data/queue", &["queue"]).and("state", state)) aria-current=[(place == chosen).then_some("true")] {
                    (label) " " (badge(Tone::Plain, number(counts[place])))
                }
            }
        }
        (rows(items, "None."))
        (pages(visit.keeping("/data/queue", &["queue", "state"]), offset, counts[chosen]))
    })
}

/// Without an item, all of them.
async fn retry(visit: Visit) -> Outcome<Done> {
    let name = visit.needed::<String>("queue")?;
    let item = visit.optional::<i64>("item")?;
    let project = &visit.project.name;
    let queues = &visit.store().queues;
    let retry = async {
        let Some(item) = item else { return Ok(queues.queue(project, &name).retry_all().await?) };
        ensure!(queues.retry(project, item).await?, "That item is no dead letter now.");
        Ok(1)
    };
    let retried = visit.record("queue_retry", json!({"queue": name, "item": item}), retry).await?;
    Ok(Done::saying(format!("Put {} back in the queue.", counted(retried, "item"))))
}

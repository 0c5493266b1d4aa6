//! The queues, and their dead letters.

use axum::routing::{get, post};
use futures::TryStreamExt;
use guichet_admin::data::{self, ItemState, QueueCounts, QueueItem};
use guichet_core::text::{brief, visible};
use maud::{Markup, html};

use super::Routes;
use crate::{
    context::PageContext,
    href::Href,
    reply::{ActionReply, ActionResult, ConsoleResult, PageResult},
    view::{
        layout::DATA,
        paging::{clamp, page_chooser, requested_paging},
        text::{counted, number},
        widgets::{Tone, aria_current, badge, row, rows},
    },
};

/// One of the lists into which a queue's page sorts its items.
struct StateTab {
    state: ItemState,
    /// The query has this as its `state`.
    param: &'static str,
    label: &'static str,
}

static TABS: [StateTab; 3] = [
    StateTab { state: ItemState::Ready, param: "ready", label: "Ready" },
    StateTab { state: ItemState::Leased, param: "leased", label: "In hand" },
    StateTab { state: ItemState::Dead, param: "dead", label: "Dead letters" },
];

pub(super) fn routes() -> Routes {
    Routes::new().route("/data/queue", get(queue_page)).route("/data/queue/retry", post(retry))
}

pub(super) async fn queue_rows(context: &PageContext) -> ConsoleResult<Vec<Markup>> {
    let mut queue_rows = Vec::new();
    for name in data::queue_names(context.project_admin()).await? {
        let QueueCounts { ready, leased, dead } = data::queue_counts(context.project_admin(), &name).await?;
        let href = context.href("/data/queue").with("queue", &name);
        let link = html! { a href=(href) { (visible(&name)) } };
        let details = format!("{} ready · {} in hand", number(ready), number(leased));
        let dead_letters = html! {
            @if dead > 0 { a href=(href.with("state", "dead")) { (badge(Tone::Bad, counted(dead, "dead letter"))) } }
        };
        queue_rows.push(row(format!("queue {name}"), link, details, dead_letters));
    }
    Ok(queue_rows)
}

async fn queue_page(context: PageContext) -> PageResult {
    let name: String = context.required("queue")?;
    let chosen = TABS.iter().find(|tab| context.param("state") == Some(tab.param)).unwrap_or(&TABS[0]);
    let counts = data::queue_counts(context.project_admin(), &name).await?;
    let paging = clamp(requested_paging(&context), counts.of(chosen.state));
    let retry = match chosen.state {
        ItemState::Dead => Some(context.href_keeping("/data/queue/retry", &["queue"])),
        ItemState::Ready | ItemState::Leased => None,
    };
    let items = data::queue_items(context.project_admin(), &name, chosen.state, paging).await?;
    let items: Vec<_> = items.map_ok(|item| item_row(item, retry.as_ref())).try_collect().await?;
    let actions = match retry {
        Some(retry) if !items.is_empty() => html! { button.primary data-post=(retry) { "Retry all" } },
        _ => html! {},
    };
    DATA.page(&context).title(&name).actions(actions).render(html! {
        nav.chips aria-label="State" {
            @for tab in &TABS {
                a href=(context.href_keeping("/data/queue", &["queue"]).with("state", tab.param))
                    aria-current=[aria_current(tab.param == chosen.param)] {
                    (tab.label) " " (badge(Tone::Plain, number(counts.of(tab.state))))
                }
            }
        }
        (rows(items, "None."))
        (page_chooser(&context, "/data/queue", &["queue", "state"], paging, counts.of(chosen.state)))
    })
}

fn item_row(QueueItem { id, data, attempts, last_error, .. }: QueueItem, retry: Option<&Href>) -> Markup {
    let details = html! {
        "Item " (id) " · " (counted(attempts, "attempt"))
        @if let Some(error) = last_error { div.error { (brief(&error, 1000)) } }
    };
    let actions = html! {
        @if let Some(retry) = retry { button data-post=(retry.clone().with("item", id)) { "Retry" } }
    };
    row(id.to_string(), html! { code { (brief(&data, 1000)) } }, details, actions)
}

/// Retries the item that the query names, or else all the dead letters.
async fn retry(context: PageContext) -> ActionResult {
    let queue: String = context.required("queue")?;
    let retried = data::retry_dead_letters(context.project_admin(), &queue, context.optional("item")?).await?;
    Ok(ActionReply::message(format!("Put {} back in the queue.", counted(retried, "item"))))
}

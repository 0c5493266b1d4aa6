//! The flow guard's part of the approvals page: why a request asks, and where private data may go for a session.

use guichet_core::{
    policy::flow::{Explanation, FlaggedValue},
    text::visible,
};
use maud::{Markup, html};

use crate::{
    reply::{Done, Outcome},
    view::{code::exact, parts::row, text::caller},
    visit::{Address, Visit},
};

pub(super) fn explanation(Explanation { reason, flagged, .. }: &Explanation) -> Markup {
    html! {
        p.reason { (visible(reason)) }
        @if !flagged.is_empty() {
            ul.flagged aria-label="Values to look at" {
                @for FlaggedValue { value, note } in flagged { li { mark { (exact(value)) } " " (with_code(note)) } }
            }
        }
    }
}

/// A note has the name of a file between backquotes.
fn with_code(note: &str) -> Markup {
    html! {
        @for (index, piece) in note.split('`').enumerate() {
            @if index % 2 == 1 { code { (visible(piece)) } } @else { (visible(piece)) }
        }
    }
}

pub(super) fn rows(visit: &Visit) -> Vec<Markup> {
    let mut conversations = visit.gate.conversations();
    conversations.sort_by(|a, b| a.key.cmp(&b.key));
    let mut rows = Vec::new();
    for conversation in conversations {
        for (sink, sources) in conversation.flow().approved_sinks() {
            let address = Address::new("/approvals/flows/withdraw").about(&conversation.key).and("to", &sink);
            let name = html! { "Data from " (visible(&sources)) " may go to " (sink) };
            let take_back = html! { button data-post=(address) { "Take back" } };
            rows.push(row(address.to_string(), name, caller(&conversation.key), take_back));
        }
    }
    rows
}

pub(super) async fn withdraw(visit: Visit) -> Outcome<Done> {
    visit.console.operator_audit().withdraw_flow(&*visit.conversation()?, &visit.needed::<String>("to")?).await?;
    Ok(Done::saying("Taken back. Such calls ask again."))
}

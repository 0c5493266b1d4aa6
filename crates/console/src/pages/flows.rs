//! The flow guard's part of the approvals page: why a request asks, and where private data may go for a session.

use axum::routing::post;
use guichet_admin::sessions::{self, ApprovedFlow};
use guichet_core::{
    policy::flow::{Explanation, FlaggedValue},
    text::visible,
};
use maud::{Markup, html};

use super::Routes;
use crate::{
    context::PageContext,
    href::Href,
    reply::{ActionReply, ActionResult},
    view::{code::verbatim, text::caller, widgets::row},
};

pub(super) fn routes() -> Routes {
    Routes::new().route("/approvals/flows/withdraw", post(withdraw_flow))
}

pub(super) fn explanation(Explanation { reason, flagged, .. }: &Explanation) -> Markup {
    html! {
        p.reason { (visible(reason)) }
        @if !flagged.is_empty() {
            ul.flagged aria-label="Values to look at" {
                @for FlaggedValue { value, note } in flagged {
                    li { mark { (verbatim(value)) } " " (backquotes_as_code(note)) }
                }
            }
        }
    }
}

/// A note has the name of a file between backquotes.
fn backquotes_as_code(note: &str) -> Markup {
    html! {
        @for (index, piece) in note.split('`').enumerate() {
            @if index % 2 == 1 { code { (visible(piece)) } } @else { (visible(piece)) }
        }
    }
}

pub(super) fn flow_row(ApprovedFlow { conversation, sources, sink }: &ApprovedFlow) -> Markup {
    let href = Href::new("/approvals/flows/withdraw").for_conversation(conversation).with("to", sink);
    let name = html! { "Data from " (visible(sources)) " may go to " (sink) };
    row(href.to_string(), name, caller(conversation), html! { button data-post=(href) { "Take back" } })
}

async fn withdraw_flow(context: PageContext) -> ActionResult {
    let key = context.conversation_key()?;
    sessions::withdraw_flow(context.runtime_admin(), &key, &context.required::<String>("to")?).await?;
    Ok(ActionReply::message("Taken back. Such calls ask again."))
}

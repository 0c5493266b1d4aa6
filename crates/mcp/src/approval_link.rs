//! Sends a client that offers URL elicitation to the console. Whatever it answers decides nothing.

use guichet_core::relay::{Ability, ApprovalPrompt, LinkDelivery};
use rmcp::{
    model::{CustomNotification, CustomRequest, InputRequiredResult, ServerNotification, ServerRequest},
    service::PeerRequestOptions,
};
use serde_json::{Map, Value, json};

use crate::{attend::is_stateless, handler::Context};

/// This is both the key of the question and the state that the retry brings. Nothing is kept for that retry: it is the
/// identical call, and joins the same request.
pub(crate) const APPROVAL_STATE: &str = "guichet-approval";

const ELICIT: &str = "elicitation/create";

pub(crate) fn delivery_for(abilities: &Map<String, Value>, context: &Context) -> LinkDelivery {
    let takes_urls = abilities.get(Ability::Elicitation.name()).is_some_and(|modes| modes.get("url").is_some());
    if !takes_urls {
        LinkDelivery::Unsupported
    } else if is_stateless(context) {
        LinkDelivery::InResult
    } else {
        LinkDelivery::DuringCall
    }
}

fn elicitation_params(ApprovalPrompt { id, tool, link, .. }: &ApprovalPrompt) -> Value {
    let message = format!("{tool} needs your approval. Allow or deny it in Guichet's console, which this link opens.");
    json!({"mode": "url", "message": message, "url": link, "elicitationId": id})
}

/// For a stateless client, in the place of the result that says that the call is pending.
pub(crate) fn input_required(prompt: &ApprovalPrompt) -> Option<InputRequiredResult> {
    let questions = json!({APPROVAL_STATE: {"method": ELICIT, "params": elicitation_params(prompt)}});
    let questions = serde_json::from_value(questions).ok()?;
    Some(InputRequiredResult::new(Some(questions), Some(APPROVAL_STATE.to_owned())))
}

/// For a client that has a session. Its dialog is closed when the wait ends. A client that fails is no worse off than
/// one that was never asked.
pub(crate) async fn elicit(prompt: ApprovalPrompt, context: &Context) {
    let request = ServerRequest::CustomRequest(CustomRequest::new(ELICIT, Some(elicitation_params(&prompt))));
    let Ok(mut sent) = context.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await else {
        return;
    };
    let Some(answer) = prompt.wait_ended.run_until_cancelled(&mut sent.rx).await else {
        let _ = sent.cancel(Some("The call no longer waits for approval.".to_owned())).await;
        return;
    };
    if matches!(answer, Ok(Ok(result)) if json!(result)["action"] == "accept") {
        prompt.wait_ended.cancelled().await;
        let params = json!({"elicitationId": prompt.id});
        let complete = CustomNotification::new("notifications/elicitation/complete", Some(params));
        let _ = context.peer.send_notification(ServerNotification::CustomNotification(complete)).await;
    }
}

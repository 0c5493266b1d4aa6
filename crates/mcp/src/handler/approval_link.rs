//! Sends a client that offers URL elicitation to the console. Whatever it answers decides nothing.

use guichet_core::{
    ability::Ability,
    tool::relay::{ApprovalPrompt, LinkDelivery},
};
use rmcp::{
    model::{
        CustomNotification, CustomRequest, ElicitationAction, InputRequiredResult, ServerNotification, ServerRequest,
    },
    service::PeerRequestOptions,
};
use serde_json::{Map, Value, json};

use super::{
    context::{Context, is_stateless},
    notifications::log_if_unsent,
};

/// This is both the key of the question and the state that the retry brings. Nothing is kept for that retry: it is the
/// identical call, and joins the same request.
pub(super) const APPROVAL_STATE: &str = "guichet-approval";

const ELICITATION_METHOD: &str = "elicitation/create";
const CODEX_CLIENT_NAME: &str = "codex-mcp-client";

pub(super) fn link_delivery(abilities: &Map<String, Value>, context: &Context) -> LinkDelivery {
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

/// Makes the question that a stateless client gets in the place of the result that says that the call is pending.
pub(super) fn input_required(prompt: &ApprovalPrompt) -> Option<InputRequiredResult> {
    let questions = json!({APPROVAL_STATE: {"method": ELICITATION_METHOD, "params": elicitation_params(prompt)}});
    let questions = serde_json::from_value(questions).ok()?;
    Some(InputRequiredResult::new(Some(questions), Some(APPROVAL_STATE.to_owned())))
}

/// Shows the link to a client that has a session, and closes its dialog when the wait ends. A client that fails is no
/// worse off than one that was never asked.
pub(super) async fn show_dialog(prompt: ApprovalPrompt, context: &Context) {
    match elicit(elicitation_params(&prompt), &prompt, context).await {
        Some(ElicitationAction::Accept) => {
            prompt.wait_ended.cancelled().await;
            let params = json!({"elicitationId": prompt.id});
            let complete = CustomNotification::new("notifications/elicitation/complete", Some(params));
            log_if_unsent(context.peer.send_notification(ServerNotification::CustomNotification(complete)).await);
        }
        Some(ElicitationAction::Decline) if declines_unseen(&prompt.link, context) => {
            elicit(notice_params(&prompt), &prompt, context).await;
        }
        _ => {}
    }
}

/// Codex declines any link but an https one without showing it. It shows no progress either, so its user would see
/// nothing of the wait.
fn declines_unseen(link: &str, context: &Context) -> bool {
    let is_codex = context.peer.peer_info().is_some_and(|peer| peer.client_info.name == CODEX_CLIENT_NAME);
    is_codex && !link.starts_with("https:")
}

/// Makes a form that only shows the link. It has a field because Codex offers "Allow" for a form without any.
fn notice_params(ApprovalPrompt { tool, link, .. }: &ApprovalPrompt) -> Value {
    let message = format!("{tool} needs your approval. Allow or deny it in Guichet's console: {link}");
    let field = json!({"type": "string", "title": "Nothing is decided here", "enum": ["Close this notice"]});
    json!({"message": message, "requestedSchema": {"type": "object", "properties": {"notice": field}}})
}

/// Returns `None` if the client fails, or if the wait ends first.
async fn elicit(params: Value, prompt: &ApprovalPrompt, context: &Context) -> Option<ElicitationAction> {
    if prompt.wait_ended.is_cancelled() {
        return None;
    }
    let request = ServerRequest::CustomRequest(CustomRequest::new(ELICITATION_METHOD, Some(params)));
    let mut sent = match context.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await {
        Ok(sent) => sent,
        Err(error) => {
            tracing::debug!(%error, "A client could not be sent the link to an approval request.");
            return None;
        }
    };
    match prompt.wait_ended.run_until_cancelled(&mut sent.rx).await {
        Some(Ok(Ok(answer))) => serde_json::from_value(json!(answer)["action"].take()).ok(),
        Some(_) => {
            tracing::debug!("A client failed to show the link to an approval request.");
            None
        }
        None => {
            log_if_unsent(sent.cancel(Some("The call no longer waits for approval.".to_owned())).await);
            None
        }
    }
}

//! Reads from rmcp's context who made a request, in which conversation, and in which revision of the protocol.

use axum::http::request::Parts;
use guichet_core::{error::Refusal, names::ConversationId};
use guichet_gate::Gate;
use rmcp::{ErrorData, RoleServer, model::ProtocolVersion, service::RequestContext};

use crate::request_info::RequestInfo;

/// The keys of `_meta` under which clients name a conversation. The last is Codex's.
const CONVERSATION_META_KEYS: [&str; 3] = ["guichet/conversation", "vscode.conversationId", "threadId"];

pub(super) type Context = RequestContext<RoleServer>;

/// A stream attaches the information to the message, and the HTTP server to the request that carries the message.
pub(super) fn request_info(context: &Context) -> Result<&RequestInfo, ErrorData> {
    let over_http = || context.extensions.get::<Parts>()?.extensions.get();
    let info = context.extensions.get().or_else(over_http);
    info.ok_or_else(|| ErrorData::internal_error("The caller is not known.", None))
}

/// The client gives its own name, so this may only choose how things are worded for it.
pub(super) fn client_name(context: &Context) -> String {
    context.client_info().map(|client| client.name).unwrap_or_default()
}

pub(super) fn is_stateless(context: &Context) -> bool {
    context.meta.protocol_version().is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
}

/// The conversation that the transport names comes first, then the one in `_meta`, then the session.
pub(super) async fn resolve_conversation(
    gate: &Gate,
    info: &RequestInfo,
    context: &Context,
) -> Result<ConversationId, ErrorData> {
    if let Some(conversation) = &info.conversation {
        return Ok(conversation.clone());
    }
    let Some(name) = CONVERSATION_META_KEYS.iter().find_map(|key| context.meta.get(*key)?.as_str()) else {
        return Ok(info.session.clone().unwrap_or_default());
    };
    match name.parse::<ConversationId>() {
        Ok(conversation) => Ok(conversation),
        Err(error) => Err(refuse_params(gate, error.to_string()).await),
    }
}

/// Audits a request that is refused before it becomes a call, and returns the error for the client.
pub(super) async fn refuse_params(gate: &Gate, reason: String) -> ErrorData {
    gate.record_rejected_request(Refusal::Invalid.into(), &reason).await;
    ErrorData::invalid_params(reason, None)
}

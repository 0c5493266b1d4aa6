//! MCP as lines of JSON on a byte stream, which is what `guichet stdio` relays.

use std::{collections::HashSet, io, pin::pin, sync::Arc};

use futures::{StreamExt, channel::mpsc, stream};
use guichet_core::{blocking, error::Refusal, names::ConversationId};
use guichet_gate::{Gate, identity::Identity};
use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ClientNotification, ClientRequest, GetExtensions, RequestId,
    ServerJsonRpcMessage,
};
use serde::Deserialize;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use crate::{
    envelope::{Envelope, MAX_MESSAGE_BYTES, Payload, message_too_large},
    handler::Handler,
    request_info::RequestInfo,
    rpc_error::RpcError,
};

const MAX_QUEUED_REPLIES: usize = 16;

pub struct StreamSession {
    pub identity: Identity,
    pub session: ConversationId,
    /// Without this, the session is the conversation, and a client that names its chats has a conversation for each.
    pub conversation: Option<ConversationId>,
    pub is_compact: bool,
    pub uses_chat_keys: bool,
    /// Whether the session began on a server that has stopped.
    pub is_resumed: bool,
}

/// Serves until the input has ended and every request in it has been answered.
pub async fn serve_stream(
    gate: Arc<Gate>,
    StreamSession { identity, session, conversation, is_compact, uses_chat_keys, is_resumed }: StreamSession,
    input: impl AsyncBufRead + Unpin,
    output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let key = identity.conversation_key(conversation.clone().unwrap_or_else(|| session.clone()));
    let info = RequestInfo {
        identity,
        conversation,
        session: Some(session),
        takes_events: true,
        is_compact,
        uses_chat_keys,
        is_resumed,
        trace: None,
        client_left: CancellationToken::new(),
    };
    let served = exchange_messages(&gate, info, input, output).await;
    gate.end_conversation(&key);
    served
}

async fn exchange_messages(
    gate: &Arc<Gate>,
    info: RequestInfo,
    input: impl AsyncBufRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let (to_service, from_client) = mpsc::unbounded::<ClientJsonRpcMessage>();
    let (to_client, mut from_service) = mpsc::channel::<ServerJsonRpcMessage>(MAX_QUEUED_REPLIES);
    let handler = Handler::new(gate.clone(), Arc::default());
    let _service = rmcp::service::serve_directly(handler, (to_client, from_client), None);
    // A stream keeps a line that is half read when the other branch of the `select!` wins.
    let mut lines = pin!(stream::unfold(input, async |mut input| Some((read_line(&mut input).await?, input))));
    let mut unanswered = UnansweredRequests::default();
    while !(info.client_left.is_cancelled() && unanswered.is_empty()) {
        let reply = tokio::select! {
            line = lines.next(), if !info.client_left.is_cancelled() => match line {
                None => {
                    info.client_left.cancel();
                    continue;
                }
                Some(Ok(line)) if line.trim_ascii().is_empty() => continue,
                Some(line) => match admit_message(gate, &info, line).await {
                    Ok(message) => {
                        unanswered.note_received(&message);
                        to_service.unbounded_send(message).map_err(io::Error::other)?;
                        continue;
                    }
                    Err(error) => {
                        gate.record_rejected_request(Refusal::Invalid.into(), &error.message).await;
                        error.to_json()
                    }
                },
            },
            message = from_service.next() => {
                let Some(message) = message else { break };
                unanswered.note_sent(&message);
                serde_json::to_string(&message)?
            }
        };
        output.write_all((reply + "\n").as_bytes()).await?;
    }
    Ok(())
}

/// Returns `None` at the end of the input. A line that is too long is passed over, and never held whole.
async fn read_line(input: &mut (impl AsyncBufRead + Unpin)) -> Option<Result<Vec<u8>, RpcError>> {
    let mut is_too_long = false;
    loop {
        let mut line = Vec::new();
        match input.take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line).await {
            Ok(0) => return None,
            Ok(_) => {}
            Err(error) => {
                tracing::debug!(%error, "A client's stream cannot be read, and is taken to have ended.");
                return None;
            }
        }
        if line.len() <= MAX_MESSAGE_BYTES || line.ends_with(b"\n") {
            return Some(if is_too_long { Err(message_too_large()) } else { Ok(line) });
        }
        is_too_long = true;
    }
}

/// Checks a line, and makes it a message that carries `info` to the handler.
async fn admit_message(
    gate: &Gate,
    info: &RequestInfo,
    line: Result<Vec<u8>, RpcError>,
) -> Result<ClientJsonRpcMessage, RpcError> {
    let line = line?;
    let Payload::Single(raw) = Payload::parse(&line)? else {
        return Err(RpcError::invalid_request("Send one message a line. Batches are served over HTTP only."));
    };
    let envelope = Envelope::parse(raw)?;
    if envelope.is_request() {
        match gate.is_still_valid(&info.identity).await {
            Ok(true) => {}
            Ok(false) => return Err(envelope.refusal("This agent's access was withdrawn.")),
            Err(error) => {
                tracing::debug!(%error, "A stream's token cannot be checked.");
                return Err(envelope.refusal("The token could not be checked, because the database failed."));
            }
        }
    }
    let mended = envelope.without_null_arguments(raw);
    let parse = || parse_message(&envelope, mended.as_deref().unwrap_or(raw.get()));
    let mut message = blocking::run_if(blocking::is_large(line.len()), parse).map_err(|_| envelope.not_mcp())?;
    let extensions = match &mut message {
        ClientJsonRpcMessage::Request(request) => request.request.extensions_mut(),
        ClientJsonRpcMessage::Notification(notification) => notification.notification.extensions_mut(),
        ClientJsonRpcMessage::Response(_) | ClientJsonRpcMessage::Error(_) => return Ok(message),
    };
    extensions.insert(info.clone());
    Ok(message)
}

/// rmcp tries each kind of request in turn, which is slow, so a call is read as one at once.
fn parse_message(envelope: &Envelope<'_>, json: &str) -> serde_json::Result<ClientJsonRpcMessage> {
    if let Some((id, _)) = envelope.tool_call()
        && let Ok(call) = serde_json::from_str::<CallToolRequest>(json)
    {
        return Ok(ClientJsonRpcMessage::request(call.into(), RequestId::deserialize(id)?));
    }
    serde_json::from_str(json)
}

/// The requests whose answers are waited for after the input has ended.
#[derive(Default)]
struct UnansweredRequests(HashSet<RequestId>);

impl UnansweredRequests {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A subscription lasts as long as the stream, and a cancelled request gets no answer, so neither is waited for.
    fn note_received(&mut self, message: &ClientJsonRpcMessage) {
        match message {
            ClientJsonRpcMessage::Request(request)
                if !matches!(request.request, ClientRequest::SubscriptionsListenRequest(_)) =>
            {
                self.0.insert(request.id.clone());
            }
            ClientJsonRpcMessage::Notification(notification) => {
                if let ClientNotification::CancelledNotification(cancelled) = &notification.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.0.remove(id);
                }
            }
            _ => {}
        }
    }

    fn note_sent(&mut self, message: &ServerJsonRpcMessage) {
        let answered = match message {
            ServerJsonRpcMessage::Response(response) => Some(&response.id),
            ServerJsonRpcMessage::Error(error) => error.id.as_ref(),
            ServerJsonRpcMessage::Request(_) | ServerJsonRpcMessage::Notification(_) => None,
        };
        if let Some(id) = answered {
            self.0.remove(id);
        }
    }
}

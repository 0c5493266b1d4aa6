//! MCP as lines of JSON on a byte stream, which is what `guichet stdio` relays.

use std::{collections::HashSet, io, sync::Arc};

use futures::{StreamExt, channel::mpsc};
use guichet_core::{error::Refusal, names::ConversationId};
use guichet_gate::{Gate, identity::Identity};
use guichet_store::random;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, GetExtensions, RequestId, ServerJsonRpcMessage,
};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use crate::{
    envelope,
    envelope::{Envelope, MAX_MESSAGE_BYTES, Posted, RpcError},
    handler::methods::{Handler, Visit},
};

/// Serves until the input has ended and every request in it has been answered. Without a `conversation`, the stream
/// is a session with a new name, and a client that names its chats has a conversation for each.
pub async fn serve_stream(
    gate: Arc<Gate>,
    identity: Identity,
    conversation: Option<ConversationId>,
    is_compact: bool,
    input: impl AsyncBufRead + Unpin,
    output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let session: ConversationId = format!("stdio-{}", random::name::<8>()).parse().map_err(io::Error::other)?;
    let key = identity.conversation(conversation.clone().unwrap_or_else(|| session.clone()));
    let visit = Visit {
        identity,
        conversation,
        session: Some(session),
        takes_events: true,
        is_compact,
        trace: None,
        left: CancellationToken::new(),
    };
    let served = exchange(&gate, visit, input, output).await;
    gate.end(&key);
    served
}

async fn exchange(
    gate: &Arc<Gate>,
    visit: Visit,
    input: impl AsyncBufRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let (to_service, from_client) = mpsc::unbounded::<ClientJsonRpcMessage>();
    let (to_client, mut from_service) = mpsc::channel::<ServerJsonRpcMessage>(16);
    let _service =
        rmcp::service::serve_directly(Handler::new(gate.clone(), Arc::default()), (to_client, from_client), None);
    let mut lines = std::pin::pin!(futures::stream::unfold(input, async |mut input| {
        Some((next_line(&mut input).await?, input))
    }));
    let mut unanswered = HashSet::<RequestId>::new();
    while !(visit.left.is_cancelled() && unanswered.is_empty()) {
        let reply = tokio::select! {
            line = lines.next(), if !visit.left.is_cancelled() => match line {
                None => {
                    visit.left.cancel();
                    continue;
                }
                Some(Ok(line)) if line.trim_ascii().is_empty() => continue,
                Some(line) => match admit(gate, &visit, line).await {
                    Ok(message) => {
                        track(&mut unanswered, &message);
                        to_service.unbounded_send(message).map_err(io::Error::other)?;
                        continue;
                    }
                    Err(error) => {
                        gate.record_turned_away(Refusal::Invalid.into(), &error.message).await;
                        error.to_json()
                    }
                },
            },
            message = from_service.next() => {
                let Some(message) = message else { break };
                match &message {
                    ServerJsonRpcMessage::Response(response) => unanswered.retain(|id| *id != response.id),
                    ServerJsonRpcMessage::Error(error) => unanswered.retain(|id| Some(id) != error.id.as_ref()),
                    ServerJsonRpcMessage::Request(_) | ServerJsonRpcMessage::Notification(_) => {}
                }
                serde_json::to_string(&message)?
            }
        };
        output.write_all((reply + "\n").as_bytes()).await?;
    }
    Ok(())
}

/// A line that is too long is passed over, and never held whole.
async fn next_line(input: &mut (impl AsyncBufRead + Unpin)) -> Option<Result<Vec<u8>, RpcError>> {
    let mut is_too_long = false;
    loop {
        let mut line = Vec::new();
        input.take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line).await.ok().filter(|read| *read > 0)?;
        if line.len() <= MAX_MESSAGE_BYTES || line.ends_with(b"\n") {
            return Some(if is_too_long { Err(RpcError::too_large()) } else { Ok(line) });
        }
        is_too_long = true;
    }
}

async fn admit(gate: &Gate, visit: &Visit, line: Result<Vec<u8>, RpcError>) -> Result<ClientJsonRpcMessage, RpcError> {
    let line = line?;
    let Posted::One(text) = envelope::read(&line)? else {
        return Err(RpcError::invalid("Send one message a line. Batches are served over HTTP only."));
    };
    let envelope = Envelope::of(text)?;
    if envelope.is_request() {
        match gate.is_still_valid(&visit.identity).await {
            Ok(true) => {}
            Ok(false) => return Err(envelope.refusal("This agent's access was withdrawn.")),
            Err(_) => return Err(envelope.refusal("The token could not be checked, because the database failed.")),
        }
    }
    let mut message =
        serde_json::from_str(envelope.mended(text).as_deref().unwrap_or(text.get())).map_err(|_| envelope.not_mcp())?;
    match &mut message {
        ClientJsonRpcMessage::Request(request) => drop(request.request.extensions_mut().insert(visit.clone())),
        ClientJsonRpcMessage::Notification(note) => drop(note.notification.extensions_mut().insert(visit.clone())),
        ClientJsonRpcMessage::Response(_) | ClientJsonRpcMessage::Error(_) => {}
    }
    Ok(message)
}

/// A subscription lasts as long as the stream, and a cancelled request gets no answer, so neither is waited for.
fn track(unanswered: &mut HashSet<RequestId>, message: &ClientJsonRpcMessage) {
    match message {
        ClientJsonRpcMessage::Request(request)
            if !matches!(request.request, ClientRequest::SubscriptionsListenRequest(_)) =>
        {
            unanswered.insert(request.id.clone());
        }
        ClientJsonRpcMessage::Notification(note) => {
            if let ClientNotification::CancelledNotification(cancelled) = &note.notification {
                unanswered.retain(|id| Some(id) != cancelled.params.request_id.as_ref());
            }
        }
        _ => {}
    }
}

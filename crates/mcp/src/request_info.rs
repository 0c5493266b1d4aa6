//! What a transport tells the handler about each request.

use guichet_core::{names::ConversationId, trace::Trace};
use guichet_gate::identity::Identity;
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(crate) struct RequestInfo {
    pub(crate) identity: Identity,
    /// The conversation that the client named outside the message, as with a header.
    pub(crate) conversation: Option<ConversationId>,
    pub(crate) session: Option<ConversationId>,
    /// Whether anything but the result can be sent back.
    pub(crate) takes_events: bool,
    /// Whether the client wants the short list of tools.
    pub(crate) is_compact: bool,
    /// Whether the connection carries several chats, which only their keys tell apart.
    pub(crate) uses_chat_keys: bool,
    /// Whether the session began on a server that has stopped.
    pub(crate) is_resumed: bool,
    pub(crate) trace: Option<Trace>,
    /// The transport cancels this once the client has gone, or has closed its input.
    pub(crate) client_left: CancellationToken,
}

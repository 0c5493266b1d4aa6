//! Keeps one session with an upstream for each conversation, and closes it when it is no longer used.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::FutureExt;
use guichet_core::{
    conversation::{Conversation, ConversationKey},
    settings::ServerSettings,
};
use guichet_net::http::OutboundRequest;
use hyper::Method;
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

use super::{
    capabilities::Capabilities,
    handshake::open_session,
    running_requests::RunningRequests,
    session::{Era, Session},
};
use crate::{
    error::{UpstreamError, UpstreamResult},
    http::RequestContext,
    transport::{ConnectionUse, HttpTransport},
};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct SessionTable {
    /// The era is known once a handshake has worked.
    pub(super) known_era: Mutex<Option<Era>>,
    /// A shared server has one slot, which is under no conversation's key.
    slots: Mutex<HashMap<Option<ConversationKey>, Arc<SessionSlot>>>,
}

/// Holds one conversation's session, which no other conversation gets unless the owner has made the server shared.
pub(super) struct SessionSlot {
    conversation: Arc<Conversation>,
    session: tokio::sync::Mutex<Option<Arc<Session>>>,
    last_use: Mutex<LastUse>,
    /// Counts the server's questions that await a person, in all of the conversation's calls.
    pub(super) open_questions: watch::Sender<usize>,
    pub(super) running_requests: RunningRequests,
}

struct LastUse {
    time: Instant,
    /// This has the latest secrets, with which the session is closed.
    transport: HttpTransport,
}

impl SessionTable {
    /// A handshake cannot be amended, so a client that can answer more than the session has declared gets a new one.
    pub(super) async fn get_or_open(
        self: &Arc<Self>,
        transport: &HttpTransport,
        capabilities: Capabilities,
    ) -> UpstreamResult<Arc<Session>> {
        let server = &transport.context.server;
        let wanted = if server.is_shared() { Capabilities::ALL } else { capabilities };
        let mut capabilities = wanted.allowed_by(&server.settings);
        let slot = self.slot(transport);
        let mut current = slot.session.lock().await;
        if let Some(session) = &*current
            && session.is_alive(&transport.context.secrets)
        {
            capabilities = capabilities.union(session.client_capabilities);
            let is_in_use = Arc::strong_count(session) > 1;
            if is_in_use || !session.is_stateful() || capabilities == session.client_capabilities {
                return Ok(session.clone());
            }
        }
        if let Some(outdated) = current.take()
            && let Err(error) = close_session(transport, &outdated).boxed().await
        {
            transport.context.log_failure("close a session", &error);
        }
        let known_era = *self.known_era.lock();
        let opened = open_session(transport, known_era, capabilities).boxed().await;
        // After a failure, the server may be one of another era.
        *self.known_era.lock() = opened.as_ref().ok().map(|session| session.era);
        let session = Arc::new(opened.map_err(UpstreamError::before_sending)?);
        *current = Some(session.clone());
        Ok(session)
    }

    /// Makes the next request open another session, unless one of this conversation's has done so already.
    pub(super) async fn discard(self: &Arc<Self>, transport: &HttpTransport, expired: &Arc<Session>) {
        self.slot(transport).session.lock().await.take_if(|session| Arc::ptr_eq(session, expired));
        *self.known_era.lock() = None;
    }

    /// Returns the conversation's slot, and notes that it was used.
    pub(super) fn slot(self: &Arc<Self>, transport: &HttpTransport) -> Arc<SessionSlot> {
        let RequestContext { server, conversation, .. } = &transport.context;
        let last_use = LastUse { time: Instant::now(), transport: transport.clone() };
        let key = if server.is_shared() { None } else { Some(conversation.key.clone()) };
        let mut slots = self.slots.lock();
        if let Some(slot) = slots.get(&key)
            && (server.is_shared() || Arc::ptr_eq(&slot.conversation, conversation))
        {
            *slot.last_use.lock() = last_use;
            return slot.clone();
        }
        let slot = Arc::new(SessionSlot {
            conversation: conversation.clone(),
            session: tokio::sync::Mutex::default(),
            last_use: Mutex::new(last_use),
            open_questions: watch::Sender::new(0),
            running_requests: RunningRequests::new(),
        });
        if server.is_shared() || !conversation.ended.is_cancelled() {
            slots.insert(key, slot.clone());
        }
        server.tasks.spawn(self.clone().close_when_done(slot.clone(), transport.context.clone()));
        slot
    }

    async fn close_when_done(self: Arc<Self>, slot: Arc<SessionSlot>, context: RequestContext) {
        tokio::select! {
            () = context.server.closing.cancelled() => {}
            () = context.conversation.ended.cancelled(), if !context.server.is_shared() => {}
            () = slot.until_idle(&context) => {}
        }
        self.slots.lock().retain(|_, other| !Arc::ptr_eq(other, &slot));
        let closed = slot.close().await;
        if let Err(error) = closed {
            context.log_failure("close a session", &error);
        }
    }
}

impl SessionSlot {
    async fn until_idle(&self, context: &RequestContext) {
        let idle_timeout = || context.current_setting(ServerSettings::idle_timeout);
        let mut deadline = Instant::now() + idle_timeout();
        while deadline > Instant::now() {
            sleep_until(deadline).await;
            let last_use = if self.is_in_use() { Instant::now() } else { self.last_use.lock().time };
            deadline = last_use + idle_timeout();
        }
    }

    /// A handshake holds the lock. A call in flight and a subscription each hold the session.
    fn is_in_use(&self) -> bool {
        let Ok(session) = self.session.try_lock() else { return true };
        session.as_ref().is_some_and(|session| Arc::strong_count(session) > 1)
    }

    async fn close(&self) -> UpstreamResult<()> {
        let Some(session) = self.session.lock().await.take() else { return Ok(()) };
        let transport = self.last_use.lock().transport.clone();
        close_session(&transport, &session).await
    }
}

/// Ends a local server's process, or tells a server that gave the session an id that it has ended.
async fn close_session(transport: &HttpTransport, session: &Session) -> UpstreamResult<()> {
    if let Some(pipe) = &session.pipe {
        pipe.process.stop();
        pipe.process.until_ended().await;
    }
    if !session.has_id() {
        return Ok(());
    }
    let mut request = OutboundRequest::new(Method::DELETE, transport.context.url()?);
    request.headers = session.headers.clone();
    let sending = timeout(CLOSE_TIMEOUT, transport.send(request, ConnectionUse::Pooled));
    sending.await.map_err(|_| UpstreamError::TimedOut(CLOSE_TIMEOUT))??;
    Ok(())
}

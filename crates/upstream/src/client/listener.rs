//! Reads the stream on which a session's server speaks unasked, and fills the session's inbox from it.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use hyper::HeaderMap;
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};
use url::Url;

use super::{inbox::Inbox, session::Session};
use crate::{
    error::{UpstreamError, UpstreamResult},
    http::MAX_MESSAGE_BYTES,
    transport::{
        ConnectionUse, EventStream, HttpTransport,
        jsonrpc::{default_reply, parse_event_messages},
        resolve_on_same_origin,
    },
};

/// A server may hold back the stream's headers until it has something to say.
const STREAM_OPEN_TIMEOUT: Duration = Duration::from_millis(200);
const MIN_RECONNECT_DELAY: Duration = Duration::from_secs(1);
const MAX_RECONNECT_DELAY: Duration = Duration::from_secs(30);

/// Returns where the session's messages are to be posted. The session ends with the stream.
pub(super) async fn listen_to_legacy_stream(transport: &HttpTransport, inbox: &Arc<Inbox>) -> UpstreamResult<Url> {
    let mut events = EventStream::new(transport.open_stream(HeaderMap::new(), None).await?, MAX_MESSAGE_BYTES);
    let endpoint = loop {
        let Some(event) = events.next().await? else {
            return Err(UpstreamError::Unreachable("Its stream ended without naming an endpoint.".to_owned()));
        };
        if event.name.as_deref() == Some("endpoint") {
            break resolve_on_same_origin(&transport.context.server.name, &transport.context.url()?, &event.data)?;
        }
    };
    let listener = Listener { transport: transport.clone(), inbox: Arc::downgrade(inbox), headers: HeaderMap::new() };
    inbox.set_listener(guichet_core::spawn(listener.run_legacy(events, endpoint.clone())));
    Ok(endpoint)
}

/// Makes sure that a session over Streamable HTTP has its stream, if the server offers one.
pub(super) async fn ensure_listening(transport: &HttpTransport, session: &Session) {
    if !session.has_id() || session.legacy_endpoint.is_some() || session.inbox.is_listening() {
        return;
    }
    let inbox = Arc::downgrade(&session.inbox);
    let listener = Listener { transport: transport.clone(), inbox, headers: session.headers.clone() };
    let (report_refusal, refusal) = oneshot::channel();
    session.inbox.set_listener(guichet_core::spawn(listener.run(report_refusal)));
    if let Ok(Ok(())) = timeout(STREAM_OPEN_TIMEOUT, refusal).await {
        session.inbox.mark_stream_unsupported();
    }
}

struct Listener {
    transport: HttpTransport,
    /// The inbox owns the listener's task, and stops it when the session is dropped.
    inbox: Weak<Inbox>,
    headers: HeaderMap,
}

impl Listener {
    async fn run_legacy(self, mut events: EventStream, endpoint: Url) {
        self.dispatch_events(&mut events, &endpoint).await;
        if let Some(inbox) = self.inbox.upgrade() {
            inbox.close_requests();
        }
    }

    /// Sends on `report_refusal` if the server offers no stream, and drops it as soon as the stream has opened.
    async fn run(self, report_refusal: oneshot::Sender<()>) {
        let outcome = match self.transport.open_stream(self.headers.clone(), None).await {
            Ok(body) => {
                drop(report_refusal);
                self.keep_open(EventStream::new(body, MAX_MESSAGE_BYTES)).await
            }
            Err(UpstreamError::Http { .. }) => {
                // If the request has stopped waiting to hear this, the next one asks the server again.
                let _ = report_refusal.send(());
                Ok(())
            }
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            self.transport.context.log_failure("open the server's stream", &error);
        }
    }

    /// Resumes the stream each time that it ends, until that fails.
    async fn keep_open(&self, mut events: EventStream) -> UpstreamResult<()> {
        let url = self.transport.context.url()?;
        let mut delay = MIN_RECONNECT_DELAY;
        loop {
            self.dispatch_events(&mut events, &url).await;
            sleep(delay.max(events.retry_delay.unwrap_or_default())).await;
            delay = MAX_RECONNECT_DELAY.min(2 * delay);
            let body = self.transport.open_stream(self.headers.clone(), events.last_event_id.as_deref()).await?;
            events.resume(body);
        }
    }

    /// Hands each message to its request until the stream ends, and replies to the questions that none takes.
    async fn dispatch_events(&self, events: &mut EventStream, reply_url: &Url) {
        let context = &self.transport.context;
        loop {
            let event = match events.next().await {
                Ok(Some(event)) => event,
                Ok(None) => return,
                Err(error) => return context.log_failure("read the server's stream", &error.into()),
            };
            let messages = match parse_event_messages(&event.data) {
                Ok(messages) => messages,
                Err(error) => return context.log_failure("read the server's stream", &error),
            };
            let Some(inbox) = self.inbox.upgrade() else { return };
            for message in messages {
                let Err(unclaimed) = inbox.deliver(message).await else { continue };
                let Some(reply) = default_reply(&unclaimed) else { continue };
                let replying =
                    self.transport.post(reply_url.clone(), self.headers.clone(), &reply, ConnectionUse::Pooled);
                if let Err(error) = replying.await {
                    context.log_failure("reply to a request of the server's", &error);
                }
            }
        }
    }
}

//! The stream on which a session's server speaks unasked, and the requests that its messages are for.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use hyper::{
    HeaderMap, Method,
    body::Bytes,
    header::{ACCEPT, HeaderValue},
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{broadcast, mpsc, oneshot},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::{
    events::{Events, is_stream},
    exchange::{messages_in, refusal, unanswerable},
    failure::{Attempt, Failure},
    headers::LAST_EVENT,
    link::{Caller, Lasting},
    session::Session,
};

/// A server may hold back the stream's headers until it has something to say.
const STREAM_OPEN_TIMEOUT: Duration = Duration::from_millis(200);

pub(crate) struct Inbox {
    /// By the id of the request.
    waiting: Mutex<BTreeMap<u64, mpsc::Sender<Value>>>,
    /// The URIs of resources that have changed.
    pub(crate) updates: broadcast::Sender<String>,
    listener: Mutex<Listener>,
}

#[derive(Default)]
enum Listener {
    #[default]
    None,
    Started(AbortOnDropHandle<()>),
    /// The server has no such stream.
    Needless,
}

/// A request's share of the stream.
pub(crate) struct Letterbox<'a> {
    inbox: &'a Inbox,
    id: u64,
    pub(crate) letters: mpsc::Receiver<Value>,
}

impl Default for Inbox {
    fn default() -> Self {
        Self { waiting: Mutex::default(), updates: broadcast::Sender::new(32), listener: Mutex::default() }
    }
}

impl Drop for Letterbox<'_> {
    fn drop(&mut self) {
        self.inbox.waiting.lock().remove(&self.id);
    }
}

impl Inbox {
    pub(crate) fn expect(&self, id: u64) -> Letterbox<'_> {
        let (sender, letters) = mpsc::channel(64);
        self.waiting.lock().insert(id, sender);
        Letterbox { inbox: self, id, letters }
    }

    /// False once a stream that was there has been lost.
    pub(crate) fn is_listening(&self) -> bool {
        match &*self.listener.lock() {
            Listener::None => false,
            Listener::Started(task) => !task.is_finished(),
            Listener::Needless => true,
        }
    }

    /// Gives back a message that no request takes. One that names no request is for the latest.
    async fn deliver(&self, message: Value) -> Option<Value> {
        if message["method"] == "notifications/resources/updated" {
            let _ = self.updates.send(message["params"]["uri"].as_str()?.to_owned());
            return None;
        }
        let named =
            if message.get("method").is_some() { message["params"].get("progressToken") } else { message.get("id") };
        let taker = match named {
            Some(id) => id.as_u64().and_then(|id| self.waiting.lock().get(&id).cloned()),
            None => self.waiting.lock().last_key_value().map(|(_, sender)| sender.clone()),
        };
        match taker {
            Some(taker) => taker.send(message).await.err().map(|unsent| unsent.0),
            None => Some(message),
        }
    }
}

impl Caller {
    /// Opens a stream of the server's, after the event `last_id` if there is one.
    pub(crate) async fn get(
        &self,
        mut headers: HeaderMap,
        last_id: Option<&[u8]>,
    ) -> Attempt<hyper::Response<hyper::body::Incoming>> {
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        headers.extend(last_id.and_then(|id| Some((LAST_EVENT, HeaderValue::from_bytes(id).ok()?))));
        let response = self.send(Method::GET, self.url()?, headers, Bytes::new(), Lasting::Yes).await?;
        if is_stream(&response) { Ok(response) } else { Err(refusal(response).await) }
    }

    /// Returns where the session's messages are to be posted. The session ends with the stream.
    pub(crate) async fn listen_to_legacy_stream(&self, inbox: &Arc<Inbox>) -> Attempt<Url> {
        let mut events = Events::new(self.get(HeaderMap::new(), None).await?);
        let endpoint = loop {
            match events.next().await? {
                Some(event) if event.name == b"endpoint" => break self.on_same_host(&self.url()?, &event.data)?,
                Some(_) => {}
                None => return Err(Failure::Unreachable("Its stream ended without naming an endpoint.".to_owned())),
            }
        };
        let caller = self.clone();
        let weak = Arc::downgrade(inbox);
        let to = endpoint.clone();
        let task = tokio::spawn(async move {
            caller.sort(&mut events, &weak, &to, &HeaderMap::new()).await;
            weak.upgrade().iter().for_each(|inbox| inbox.waiting.lock().clear());
        });
        *inbox.listener.lock() = Listener::Started(AbortOnDropHandle::new(task));
        Ok(endpoint)
    }

    /// Makes sure that a session over Streamable HTTP has its stream, if the server offers one.
    pub(crate) async fn listen(&self, session: &Session) {
        if !session.has_id() || session.endpoint.is_some() || session.inbox.is_listening() {
            return;
        }
        let (opened, has_opened) = oneshot::channel();
        let task = tokio::spawn(self.clone().follow(session.headers.clone(), Arc::downgrade(&session.inbox), opened));
        *session.inbox.listener.lock() = Listener::Started(AbortOnDropHandle::new(task));
        if let Ok(Ok(false)) = timeout(STREAM_OPEN_TIMEOUT, has_opened).await {
            *session.inbox.listener.lock() = Listener::Needless;
        }
    }

    async fn follow(self, headers: HeaderMap, inbox: Weak<Inbox>, opened: oneshot::Sender<bool>) {
        let response = self.get(headers.clone(), None).await;
        let _ = opened.send(!matches!(response, Err(Failure::Status(..))));
        let (Ok(mut events), Ok(url)) = (response.map(Events::new), self.url()) else { return };
        for seconds in (0..5).map(|doublings| 1 << doublings).chain(std::iter::repeat(30)) {
            self.sort(&mut events, &inbox, &url, &headers).await;
            sleep(Duration::from_secs(seconds).max(events.parser.retry.unwrap_or_default())).await;
            let Ok(response) = self.get(headers.clone(), events.parser.last_id.as_deref()).await else { return };
            events.resume(response);
        }
    }

    /// Hands each message to its request, until the stream ends.
    async fn sort(&self, events: &mut Events, inbox: &Weak<Inbox>, url: &Url, headers: &HeaderMap) {
        while let Ok(Some(event)) = events.next().await
            && let Some(inbox) = inbox.upgrade()
        {
            for message in messages_in(&event.data).unwrap_or_default() {
                if let Some(reply) = inbox.deliver(message).await.as_ref().and_then(unanswerable) {
                    let _ = self.post(url.clone(), headers.clone(), &reply, Lasting::No).await;
                }
            }
        }
    }
}

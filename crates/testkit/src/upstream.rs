//! An MCP server of any era, which does whatever a test tells it to, and records what reaches it.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::{
    Router,
    body::Body,
    extract::{DefaultBodyLimit, RawQuery, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use futures::stream;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::{Site, play};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    Stateless,
    Sessions,
    Sse,
    Bare,
}

/// It begins with one tool, `play`, whose arguments say what to do: see `play.rs`.
pub struct Upstream {
    pub site: Site,
    shared: Arc<Shared>,
}

type Interceptor = Box<dyn Fn(&HeaderMap, &Value) -> Option<Response> + Send>;
pub(crate) type Outlet = mpsc::UnboundedSender<String>;

pub(crate) struct Shared {
    pub(crate) era: Era,
    /// The four lists by their fields' names, and under `plays` what each name or URI does.
    pub(crate) offers: Mutex<Value>,
    pub(crate) received: Mutex<Vec<(HeaderMap, Value)>>,
    /// Our requests that await the client's reply, by id.
    pub(crate) asked: Mutex<HashMap<String, oneshot::Sender<Value>>>,
    /// Each with its own stream, if that is open.
    pub(crate) sessions: Mutex<HashMap<String, Option<Outlet>>>,
    /// What a stream that was cut short had yet to say.
    pub(crate) held_back: Mutex<Option<String>>,
    last_id: AtomicUsize,
    interceptor: Mutex<Option<Interceptor>>,
}

impl Upstream {
    pub async fn start(era: Era) -> Self {
        let hints = json!({"readOnlyHint": true});
        let play =
            json!({"name": "play", "description": "Plays.", "inputSchema": {"type": "object"}, "annotations": hints});
        let offers = json!({"tools": [play]}).into();
        let (received, asked, sessions, held_back, last_id, interceptor) = Default::default();
        let shared = Arc::new(Shared { era, offers, received, asked, sessions, held_back, last_id, interceptor });
        let routes = Router::new()
            .route("/mcp", get(listen).post(post).delete(close))
            .layer(DefaultBodyLimit::disable())
            .with_state(shared.clone());
        Self { site: Site::serve(routes, None).await, shared }
    }

    pub fn url(&self) -> String {
        self.site.url_on("127.0.0.1", "/mcp")
    }

    /// Its lines in `guichet.toml`.
    pub fn declared(&self, name: &str) -> String {
        let transport = match self.shared.era {
            Era::Stateless | Era::Sessions => "http",
            Era::Sse => "sse",
            Era::Bare => "jsonrpc",
        };
        format!("[servers.{name}]\nurl = '{}'\ntransport = '{transport}'\n", self.url())
    }

    /// Replaces those of its lists that `offers` has.
    pub fn offer(&self, offers: Value) {
        for (field, list) in offers.as_object().into_iter().flatten() {
            self.shared.offers.lock()[field] = list.clone();
        }
    }

    /// With their headers. A session's end is the method `DELETE`, and a stream that was closed early is `closed`.
    pub fn received(&self, method: &str) -> Vec<(HeaderMap, Value)> {
        self.shared.received.lock().iter().filter(|(_, message)| message["method"] == method).cloned().collect()
    }

    /// Sees each POST first, and may answer it.
    pub fn intercept(&self, interceptor: impl Fn(&HeaderMap, &Value) -> Option<Response> + Send + 'static) {
        *self.shared.interceptor.lock() = Some(Box::new(interceptor));
    }

    /// Answers every POST with that status.
    pub fn fail_with(&self, status: Option<u16>) {
        self.intercept(move |_, _| Some(StatusCode::from_u16(status?).ok()?.into_response()));
    }

    /// Forgets its sessions, and ends their streams.
    pub fn restart(&self) {
        self.shared.sessions.lock().clear();
    }

    /// Sends a notification on every stream that is open, and says on how many.
    pub fn announce(&self, method: &str, params: Value) -> usize {
        let notice = event(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
        self.shared.sessions.lock().values().flatten().filter(|outlet| outlet.send(notice.clone()).is_ok()).count()
    }
}

impl Shared {
    pub(crate) fn new_id(&self) -> String {
        format!("id-{}", self.last_id.fetch_add(1, Ordering::SeqCst))
    }
}

pub(crate) fn event(message: &Value) -> String {
    format!("event: message\r\ndata: {message}\r\n\r\n")
}

fn events(mut chunks: mpsc::UnboundedReceiver<String>) -> Response {
    let body = stream::poll_fn(move |context| chunks.poll_recv(context).map(|chunk| chunk.map(Ok::<_, Infallible>)));
    ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(body)).into_response()
}

fn session_in(headers: &HeaderMap) -> Option<String> {
    Some(headers.get("mcp-session-id")?.to_str().ok()?.to_owned())
}

async fn listen(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Response {
    let (outlet, chunks) = mpsc::unbounded_channel();
    let mut sessions = shared.sessions.lock();
    match (shared.era, session_in(&headers).and_then(|id| sessions.get_mut(&id))) {
        (Era::Sse, _) => {
            let id = shared.new_id();
            let _ = outlet.send(format!(": hello\n\nevent: endpoint\ndata: /mcp?{id}\n\n"));
            sessions.insert(id, Some(outlet));
        }
        (Era::Sessions, Some(_)) if headers.contains_key("last-event-id") => {
            let _ = outlet.send(shared.held_back.lock().take().unwrap_or_default());
        }
        (Era::Sessions, Some(stream)) => *stream = Some(outlet),
        (Era::Sessions, None) => return StatusCode::NOT_FOUND.into_response(),
        (Era::Stateless | Era::Bare, _) => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
    }
    events(chunks)
}

async fn close(State(shared): State<Arc<Shared>>, headers: HeaderMap) {
    shared.sessions.lock().remove(&session_in(&headers).unwrap_or_default());
    shared.received.lock().push((headers, json!({"method": "DELETE"})));
}

async fn post(
    State(shared): State<Arc<Shared>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: String,
) -> Response {
    let message: Value = serde_json::from_str(&body).unwrap_or_default();
    shared.received.lock().push((headers.clone(), message.clone()));
    if let Some(response) = shared.interceptor.lock().as_ref().and_then(|intercept| intercept(&headers, &message)) {
        return response;
    }
    let is_hello = shared.era == Era::Sessions && message["method"] == "initialize";
    let session = if is_hello { Some(shared.new_id()) } else { session_in(&headers).or(query) };
    shared.sessions.lock().extend(session.clone().filter(|_| is_hello).map(|id| (id, None)));
    let stream = session.as_ref().map(|id| shared.sessions.lock().get(id).cloned());
    let (outlet, mut chunks) = mpsc::unbounded_channel();
    let outlet = match (shared.era, stream) {
        (Era::Sessions | Era::Sse, None) => return StatusCode::BAD_REQUEST.into_response(),
        (Era::Sessions | Era::Sse, Some(None)) => return StatusCode::NOT_FOUND.into_response(),
        (Era::Stateless, _)
            if headers.get("mcp-method").is_none_or(|it| it.to_str().ok() != message["method"].as_str()) =>
        {
            return StatusCode::BAD_REQUEST.into_response();
        }
        (Era::Sse, Some(Some(Some(stream)))) => stream,
        _ => outlet,
    };
    if message.get("method").is_none() || message.get("id").is_none() {
        let asker = shared.asked.lock().remove(message["id"].as_str().unwrap_or_default());
        let _ = asker.map(|asker| asker.send(message));
        return StatusCode::ACCEPTED.into_response();
    }
    let era = shared.era;
    let is_a_list = message["method"] == "tools/list";
    tokio::spawn(play::answer(shared, session.clone().unwrap_or_default(), message, outlet));
    match era {
        Era::Sse => (StatusCode::ACCEPTED, "Accepted").into_response(),
        Era::Sessions => ([("mcp-session-id", session.unwrap_or_default())], events(chunks)).into_response(),
        Era::Stateless if !is_a_list => events(chunks),
        Era::Stateless | Era::Bare => {
            let answer = chunks.recv().await.unwrap_or_default();
            ([(header::CONTENT_TYPE, "application/json")], answer.split_once("data: ").unwrap_or_default().1.to_owned())
                .into_response()
        }
    }
}

//! An MCP server of any era, which does whatever a test tells it to, and records what reaches it.

mod play;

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

use crate::site::Site;

/// The kind of MCP that a server speaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    /// Streamable HTTP without sessions, as of 2026-07-28.
    Stateless,
    /// Streamable HTTP with sessions.
    Sessions,
    /// The first HTTP transport, in which every answer comes on one stream of events.
    Sse,
    /// Plain JSON-RPC, with no handshake.
    Bare,
}

/// The server begins with one tool, `play`, whose arguments say what to do: see `play.rs`.
pub struct Upstream {
    pub site: Site,
    state: Arc<UpstreamState>,
}

type Interceptor = Box<dyn Fn(&HeaderMap, &Value) -> Option<Response> + Send>;

/// The sending end of a response's server-sent events.
#[derive(Clone)]
pub(crate) struct EventStream(mpsc::UnboundedSender<String>);

impl EventStream {
    fn new() -> (Self, mpsc::UnboundedReceiver<String>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    pub(crate) fn send(&self, chunk: String) {
        // A client may hang up at any time, and tests make it do so.
        let _ = self.0.send(chunk);
    }

    pub(crate) async fn closed(&self) {
        self.0.closed().await;
    }
}

pub(crate) struct UpstreamState {
    pub(crate) era: Era,
    /// The four lists by their fields' names, and under `plays` what each name or URI does.
    pub(crate) offers: Mutex<Value>,
    /// Every message that has come, with its headers.
    pub(crate) received: Mutex<Vec<(HeaderMap, Value)>>,
    /// Our requests that await the client's reply, by id.
    pub(crate) open_questions: Mutex<HashMap<String, oneshot::Sender<Value>>>,
    /// The sessions by id, each with its own stream if that is open.
    pub(crate) sessions: Mutex<HashMap<String, Option<EventStream>>>,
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
        let state = Arc::new(UpstreamState {
            era,
            offers: Mutex::new(json!({"tools": [play]})),
            received: Mutex::default(),
            open_questions: Mutex::default(),
            sessions: Mutex::default(),
            held_back: Mutex::default(),
            last_id: AtomicUsize::default(),
            interceptor: Mutex::default(),
        });
        let routes = Router::new()
            .route("/mcp", get(handle_get).post(handle_post).delete(handle_delete))
            .layer(DefaultBodyLimit::disable())
            .with_state(state.clone());
        Self { site: Site::serve(routes, None).await, state }
    }

    pub fn url(&self) -> String {
        self.site.url_on("127.0.0.1", "/mcp")
    }

    /// Returns the table of `guichet.toml` that declares this server under `name`.
    pub fn settings_table(&self, name: &str) -> String {
        let transport = match self.state.era {
            Era::Stateless | Era::Sessions => "http",
            Era::Sse => "sse",
            Era::Bare => "jsonrpc",
        };
        format!("[servers.{name}]\nurl = '{}'\ntransport = '{transport}'\n", self.url())
    }

    /// Replaces each list that `offers` has.
    pub fn offer(&self, offers: Value) {
        for (field, list) in offers.as_object().into_iter().flatten() {
            self.state.offers.lock()[field] = list.clone();
        }
    }

    /// Lists the messages with that method, and their headers. A session's end is recorded as the method `DELETE`, and
    /// a stream that the client closed early as `closed`.
    pub fn received(&self, method: &str) -> Vec<(HeaderMap, Value)> {
        self.state.received.lock().iter().filter(|(_, message)| message["method"] == method).cloned().collect()
    }

    /// Lets `interceptor` see each POST first, and answer it if it wants to.
    pub fn intercept(&self, interceptor: impl Fn(&HeaderMap, &Value) -> Option<Response> + Send + 'static) {
        *self.state.interceptor.lock() = Some(Box::new(interceptor));
    }

    /// Answers every POST with that status, or stops doing so.
    pub fn fail_with(&self, status: Option<u16>) {
        self.intercept(move |_, _| Some(StatusCode::from_u16(status?).ok()?.into_response()));
    }

    /// Forgets its sessions, and ends their streams.
    pub fn restart(&self) {
        self.state.sessions.lock().clear();
    }

    /// Sends a notification on every stream that is open, and says on how many.
    pub fn announce(&self, method: &str, params: Value) -> usize {
        let notice = event(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
        let mut count = 0;
        for stream in self.state.sessions.lock().values().flatten() {
            if stream.0.send(notice.clone()).is_ok() {
                count += 1;
            }
        }
        count
    }
}

impl UpstreamState {
    pub(crate) fn new_id(&self) -> String {
        format!("id-{}", self.last_id.fetch_add(1, Ordering::SeqCst))
    }
}

pub(crate) fn event(message: &Value) -> String {
    format!("event: message\r\ndata: {message}\r\n\r\n")
}

fn event_response(mut chunks: mpsc::UnboundedReceiver<String>) -> Response {
    let body = stream::poll_fn(move |context| chunks.poll_recv(context).map(|chunk| chunk.map(Ok::<_, Infallible>)));
    ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(body)).into_response()
}

fn session_in(headers: &HeaderMap) -> Option<String> {
    Some(headers.get("mcp-session-id")?.to_str().ok()?.to_owned())
}

async fn handle_get(State(state): State<Arc<UpstreamState>>, headers: HeaderMap) -> Response {
    let (stream, chunks) = EventStream::new();
    let mut sessions = state.sessions.lock();
    match (state.era, session_in(&headers).and_then(|id| sessions.get_mut(&id))) {
        (Era::Sse, _) => {
            let id = state.new_id();
            stream.send(format!(": hello\n\nevent: endpoint\ndata: /mcp?{id}\n\n"));
            sessions.insert(id, Some(stream));
        }
        (Era::Sessions, Some(_)) if headers.contains_key("last-event-id") => {
            stream.send(state.held_back.lock().take().unwrap_or_default());
        }
        (Era::Sessions, Some(session_stream)) => *session_stream = Some(stream),
        (Era::Sessions, None) => return StatusCode::NOT_FOUND.into_response(),
        (Era::Stateless | Era::Bare, _) => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
    }
    event_response(chunks)
}

async fn handle_delete(State(state): State<Arc<UpstreamState>>, headers: HeaderMap) {
    state.sessions.lock().remove(&session_in(&headers).unwrap_or_default());
    state.received.lock().push((headers, json!({"method": "DELETE"})));
}

async fn handle_post(
    State(state): State<Arc<UpstreamState>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: String,
) -> Response {
    let message: Value = serde_json::from_str(&body).unwrap_or_default();
    state.received.lock().push((headers.clone(), message.clone()));
    if let Some(response) = state.interceptor.lock().as_ref().and_then(|intercept| intercept(&headers, &message)) {
        return response;
    }

    let era = state.era;
    let mut session = session_in(&headers).or(query);
    if era == Era::Sessions && message["method"] == "initialize" {
        let id = state.new_id();
        state.sessions.lock().insert(id.clone(), None);
        session = Some(id);
    }
    if let Some(status) = refusal(&state, session.as_deref(), &headers, &message) {
        return status.into_response();
    }
    let is_request = message.get("method").is_some() && message.get("id").is_some();
    if !is_request {
        if let Some(asker) = state.open_questions.lock().remove(message["id"].as_str().unwrap_or_default()) {
            // The play that asked may have ended.
            let _ = asker.send(message);
        }
        return StatusCode::ACCEPTED.into_response();
    }

    let session = session.unwrap_or_default();
    let (mut stream, mut chunks) = EventStream::new();
    if era == Era::Sse
        && let Some(Some(session_stream)) = state.sessions.lock().get(&session)
    {
        stream = session_stream.clone();
    }
    let is_tool_list = message["method"] == "tools/list";
    tokio::spawn(play::answer(state, session.clone(), message, stream));
    match era {
        Era::Sse => (StatusCode::ACCEPTED, "Accepted").into_response(),
        Era::Sessions => ([("mcp-session-id", session)], event_response(chunks)).into_response(),
        Era::Stateless if !is_tool_list => event_response(chunks),
        Era::Stateless | Era::Bare => {
            let first_event = chunks.recv().await.unwrap_or_default();
            let (_, json) = first_event.split_once("data: ").unwrap_or_default();
            ([(header::CONTENT_TYPE, "application/json")], json.to_owned()).into_response()
        }
    }
}

/// Returns the status with which a real server of this era would turn the message away, if it would.
fn refusal(state: &UpstreamState, session: Option<&str>, headers: &HeaderMap, message: &Value) -> Option<StatusCode> {
    let names_its_method =
        headers.get("mcp-method").is_some_and(|name| name.to_str().ok() == message["method"].as_str());
    match (state.era, session) {
        (Era::Sessions | Era::Sse, None) => Some(StatusCode::BAD_REQUEST),
        (Era::Sessions | Era::Sse, Some(id)) if !state.sessions.lock().contains_key(id) => Some(StatusCode::NOT_FOUND),
        (Era::Stateless, _) if !names_its_method => Some(StatusCode::BAD_REQUEST),
        _ => None,
    }
}

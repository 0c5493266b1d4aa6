//! Finds out which era of the protocol an upstream speaks, and keeps a session with it for each conversation.

use std::{sync::Arc, time::Duration};

use guichet_core::{ability::Ability, conversation::Conversation, settings::upstream::Transport};
use hyper::{HeaderMap, Method, body::Bytes, header::HeaderValue};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};
use url::Url;

use crate::{
    failure::{Attempt, Failure, OTHER_REVISION},
    headers::{REVISION, SESSION},
    inbox::Inbox,
    link::{Caller, Lasting, header_value},
    upstream_request::UpstreamRequest,
};

pub(crate) const STATELESS_REVISION: &str = "2026-07-28";
const SESSION_REVISION: &str = "2025-11-25";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Era {
    /// Each request says who sends it.
    Stateless,
    /// A handshake opens a session.
    Sessions,
    Bare,
}

pub(crate) struct Session {
    pub(crate) era: Era,
    /// Where the legacy SSE transport takes its messages.
    pub(crate) endpoint: Option<Url>,
    /// What goes with each request.
    pub(crate) headers: HeaderMap,
    /// Null for a bare server, which does not say.
    pub(crate) capabilities: Value,
    pub(crate) inbox: Arc<Inbox>,
}

/// A conversation's place at a link. No other conversation ever gets its session.
pub(crate) struct Seat {
    conversation: Arc<Conversation>,
    session: tokio::sync::Mutex<Option<Arc<Session>>>,
    /// It has the latest secrets, for closing the session.
    last_use: Mutex<(Instant, Caller)>,
    /// How many await a person.
    pub(crate) questions: watch::Sender<usize>,
}

pub(crate) fn introduction() -> Value {
    json!({"name": "guichet", "version": env!("CARGO_PKG_VERSION")})
}

impl Session {
    fn new(era: Era) -> Self {
        Self { era, endpoint: None, headers: HeaderMap::new(), capabilities: Value::Null, inbox: Arc::default() }
    }

    pub(crate) fn has_id(&self) -> bool {
        self.headers.contains_key(SESSION)
    }
}

impl Caller {
    pub(crate) async fn session(&self) -> Attempt<Arc<Session>> {
        let seat = self.seat();
        let mut held = seat.session.lock().await;
        match held.as_ref().filter(|session| session.endpoint.is_none() || session.inbox.is_listening()) {
            Some(session) => Ok(session.clone()),
            None => {
                let opened = Box::pin(self.open()).await.map_err(Failure::before_sending);
                // After a failure, the server may be one of another era.
                *self.link.era.lock() = opened.as_ref().ok().map(|session| session.era);
                Ok(held.insert(Arc::new(opened?)).clone())
            }
        }
    }

    /// The next request opens another, unless one of this conversation's has done so already.
    pub(crate) async fn forget(&self, expired: &Arc<Session>) {
        self.seat().session.lock().await.take_if(|session| Arc::ptr_eq(session, expired));
        self.link.era.lock().take();
    }

    pub(crate) fn seat(&self) -> Arc<Seat> {
        let mut seats = self.link.seats.lock();
        let key = &self.conversation.key;
        if let Some(seat) = seats.get(key).filter(|seat| Arc::ptr_eq(&seat.conversation, &self.conversation)) {
            *seat.last_use.lock() = (Instant::now(), self.clone());
            return seat.clone();
        }
        let conversation = self.conversation.clone();
        let last_use = Mutex::new((Instant::now(), self.clone()));
        let seat = Arc::new(Seat { conversation, session: None.into(), last_use, questions: watch::Sender::new(0) });
        if !self.conversation.ended.is_cancelled() {
            seats.insert(key.clone(), seat.clone());
        }
        self.link.tasks.spawn(self.clone().close_when_done(seat.clone()));
        seat
    }

    async fn close_when_done(self, seat: Arc<Seat>) {
        let idle = || self.conversation.project().settings.server(&self.link.name).idle();
        // A call in flight and a subscription each hold the session.
        let is_held =
            || seat.session.try_lock().map_or(true, |it| it.as_ref().is_some_and(|it| Arc::strong_count(it) > 1));
        let until_idle = async {
            let mut due = Instant::now() + idle();
            while due > Instant::now() {
                sleep_until(due).await;
                due = if is_held() { Instant::now() } else { seat.last_use.lock().0 } + idle();
            }
        };
        self.link.closing.run_until_cancelled(self.conversation.ended.run_until_cancelled(until_idle)).await;
        self.link.seats.lock().retain(|_, other| !Arc::ptr_eq(other, &seat));
        let session = seat.session.lock().await.take();
        let caller = seat.last_use.lock().1.clone();
        if let Some(session) = session.filter(|session| session.has_id())
            && let Ok(url) = caller.url()
        {
            let close = caller.send(Method::DELETE, url, session.headers.clone(), Bytes::new(), Lasting::No);
            let _ = timeout(Duration::from_secs(5), close).await;
        }
    }

    async fn open(&self) -> Attempt<Session> {
        let era = *self.link.era.lock();
        let transport = self.link.settings.transport;
        let time_limit = self.conversation.project().settings.server(&self.link.name).connect_timeout();
        if transport == Transport::Jsonrpc {
            return Ok(Session::new(Era::Bare));
        }
        if transport == Transport::Http
            && self.link.settings.stateless
            && era != Some(Era::Sessions)
            && let Ok(stateless) = timeout(time_limit, self.try_stateless()).await
            && let Some(session) = stateless?
        {
            return Ok(session);
        }
        let handshake = async {
            let mut session = Session::new(Era::Sessions);
            if transport == Transport::Sse {
                session.endpoint = Some(self.listen_to_legacy_stream(&session.inbox).await?);
            }
            self.shake_hands(session).await
        };
        let late = || Failure::Unreachable(format!("Connecting timed out after {} s.", time_limit.as_secs()));
        timeout(time_limit, handshake).await.unwrap_or_else(|_| Err(late()))
    }

    /// An older server answers in all manner of ways, or not at all.
    async fn try_stateless(&self) -> Attempt<Option<Session>> {
        let mut session = Session::new(Era::Stateless);
        session.headers.insert(REVISION, HeaderValue::from_static(STATELESS_REVISION));
        let has_ours = |list: &Value| list.as_array().is_some_and(|all| all.iter().any(|it| it == STATELESS_REVISION));
        for _ in 0..2 {
            match self.exchange(&session, &UpstreamRequest::new("server/discover", Map::new())).await {
                Ok((mut result, _)) if has_ours(&result["supportedVersions"]) => {
                    return Ok(Some(Session { capabilities: result["capabilities"].take(), ..session }));
                }
                Err(Failure::Rpc(error))
                    if error["code"] == OTHER_REVISION && has_ours(&error["data"]["supported"]) => {}
                Err(failure @ (Failure::Unreachable(_) | Failure::Unauthorized(_) | Failure::Ours(_))) => {
                    return Err(failure);
                }
                _ => break,
            }
        }
        Ok(None)
    }

    async fn shake_hands(&self, mut session: Session) -> Attempt<Session> {
        // A session outlasts the call that opens it, so it declares all that any call's client may offer.
        let allowed = Ability::ALL.into_iter().filter(|ability| self.link.settings.may_ask_for(*ability));
        let abilities = Map::from_iter(allowed.map(|ability| match ability {
            Ability::Elicitation => (ability.name().to_owned(), json!({"form": {}, "url": {}})),
            Ability::Sampling | Ability::Roots => (ability.name().to_owned(), json!({})),
        }));
        let hello = [
            ("protocolVersion", json!(SESSION_REVISION)),
            ("capabilities", abilities.into()),
            ("clientInfo", introduction()),
        ];
        let hello = UpstreamRequest::new(
            "initialize",
            hello.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
        );
        let (mut result, id) = self.exchange(&session, &hello).await?;
        session.headers.extend(id.map(|id| (SESSION, id)));
        session.headers.insert(REVISION, header_value(result["protocolVersion"].as_str().unwrap_or(SESSION_REVISION))?);
        session.capabilities = result["capabilities"].take();
        self.tell(&session, json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await?;
        Ok(session)
    }
}

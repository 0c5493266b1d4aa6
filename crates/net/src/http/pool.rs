//! Connections that serve one request after another, for a server that is called often.

use std::time::Duration;

use guichet_core::{
    network::domain::Destination,
    policy::network::{Blocked, NetworkPolicy, Purpose},
};
use http_body_util::Full;
use hyper::{
    HeaderMap, Method, Request, Response,
    body::{Bytes, Incoming},
    client::conn::http1::SendRequest,
    header::{self, HeaderValue},
};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use url::{Origin, Position, Url};

use super::exchange::{self, USER_AGENT};
use crate::{DialError, Dialer};

/// Load balancers usually close a connection after a minute of silence.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);
const MAX_IDLE_CONNECTIONS: usize = 128;

pub struct Pool {
    dialer: Dialer,
    /// The latest used comes last. One may still be carrying an answer's body.
    kept: Mutex<Vec<Kept>>,
}

struct Kept {
    origin: Origin,
    sender: SendRequest<Full<Bytes>>,
    since: Instant,
}

/// How a request may leave.
pub struct Passage {
    pub policy: NetworkPolicy,
    pub purpose: Purpose,
    pub connect_timeout: Duration,
    /// A connection is checked only as it is made, so one that the policy may come to forbid must not be shared.
    pub is_shared: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error(transparent)]
    Blocked(#[from] Blocked),
    #[error("{0}")]
    Unsent(String),
    /// The request may have arrived.
    #[error("{0}")]
    Broken(hyper::Error),
}

impl Pool {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, kept: Mutex::default() }
    }

    /// A request is tried on another connection only if none of it was written. Dropping the future or the answer's
    /// body closes the connection.
    pub async fn send(
        &self,
        passage: &Passage,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>, SendError> {
        let request = Request::builder().method(method).uri(&url[Position::BeforePath..Position::AfterQuery]);
        let request = request.header(header::HOST, &url[Position::BeforeHost..Position::AfterPort]);
        let request = request.header(header::USER_AGENT, HeaderValue::from_static(USER_AGENT)).body(Full::new(body));
        let mut request =
            request.map_err(|error| SendError::Unsent(format!("The address cannot be sent: {error}.")))?;
        request.headers_mut().extend(headers);
        let origin = url.origin();
        loop {
            let kept = passage.is_shared.then(|| self.take(&origin)).flatten();
            let is_new = kept.is_none();
            let mut sender = match kept {
                Some(sender) => sender,
                None => Box::pin(self.connect(passage, url)).await?,
            };
            match sender.try_send_request(request).await {
                Ok(response) if passage.is_shared => {
                    self.keep(Kept { origin, sender, since: Instant::now() });
                    return Ok(response);
                }
                Ok(response) => return Ok(response),
                Err(mut failed) => match failed.take_message() {
                    Some(unsent) if !is_new => request = unsent,
                    Some(_) => return Err(SendError::Unsent("The connection was closed at once.".to_owned())),
                    None => return Err(SendError::Broken(failed.into_error())),
                },
            }
        }
    }

    fn take(&self, origin: &Origin) -> Option<SendRequest<Full<Bytes>>> {
        let mut kept = self.kept.lock();
        let now = Instant::now();
        kept.retain(|it| !it.sender.is_closed() && now < it.since + IDLE_TIMEOUT);
        let place = kept.iter().rposition(|it| it.sender.is_ready() && it.origin == *origin)?;
        Some(kept.remove(place).sender)
    }

    fn keep(&self, connection: Kept) {
        let mut kept = self.kept.lock();
        if kept.len() == MAX_IDLE_CONNECTIONS {
            kept.remove(0);
        }
        kept.push(connection);
    }

    async fn connect(&self, passage: &Passage, url: &Url) -> Result<SendRequest<Full<Bytes>>, SendError> {
        let to = Destination::of(url).filter(|_| ["http", "https"].contains(&url.scheme())).ok_or(Blocked::NoHost)?;
        let connect = async {
            let link = self.dialer.connect_without_timeout(&passage.policy, &to, passage.purpose).await;
            let link = link.map_err(|error| match error {
                DialError::Blocked(blocked) => SendError::Blocked(blocked),
                other => SendError::Unsent(other.to_string()),
            })?;
            let opened = exchange::open(link.stream, &to, url.scheme() == "https").await;
            opened.map_err(|error| SendError::Unsent(format!("No secure connection to {to} could be made: {error}.")))
        };
        let late = || format!("{to} did not take the connection in {} s.", passage.connect_timeout.as_secs());
        timeout(passage.connect_timeout, connect).await.unwrap_or_else(|_| Err(SendError::Unsent(late())))
    }
}

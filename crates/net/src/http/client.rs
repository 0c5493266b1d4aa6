//! Sends HTTP requests through the dialer.

use std::{sync::Arc, time::Duration};

use guichet_core::{
    policy::network::{NetworkPolicy, Purpose},
    settings::project::Project,
};
use http_body_util::Full;
use hyper::{
    Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::PROXY_AUTHORIZATION,
};
use hyper_util::{
    client::legacy::{self, ResponseFuture},
    rt::{TokioExecutor, TokioTimer},
};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::{
    connector::{ConnectOptions, Connector},
    error::SendError,
    request::{OutboundRequest, destination_of},
};
use crate::{
    dialer::{CheckedAddress, DialError, Dialer},
    outbound_proxy::{OutboundProxy, Traffic},
};

/// Load balancers usually close a connection after a minute of silence.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(50);
const MAX_IDLE_CONNECTIONS: usize = 128;

type HyperClient = legacy::Client<Connector, Full<Bytes>>;
type HyperRequest = Request<Full<Bytes>>;

/// The client follows no redirect, and tries a request on another connection only if none of it was written. Dropping a
/// request's future, or a body that has not ended, closes the connection.
pub struct HttpClient {
    dialer: Dialer,
    pool: Mutex<Option<Pool>>,
}

/// A connection is checked only as it is made, so a pool lasts only as long as the policy that checked it.
struct Pool {
    project: Arc<Project>,
    connect_timeout: Duration,
    client: HyperClient,
}

impl HttpClient {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, pool: Mutex::default() }
    }

    /// Sends `request` on a new connection, which serves no other request.
    pub async fn send(
        &self,
        options: ConnectOptions,
        request: &OutboundRequest,
    ) -> Result<Response<Incoming>, SendError> {
        send_unpooled(self.connector(options), request).await
    }

    /// Works like [`Self::send`], and tells `on_connect` the checked address even if the request then fails.
    pub(super) async fn send_observed(
        &self,
        options: ConnectOptions,
        request: &OutboundRequest,
        on_connect: impl FnOnce(CheckedAddress),
    ) -> Result<Response<Incoming>, SendError> {
        let (observer, mut addresses) = mpsc::unbounded_channel();
        let connector = Connector { address_observer: Some(observer), ..self.connector(options) };
        // If no connection is made, the channel closes as the request fails.
        let observing = async {
            if let Some(address) = addresses.recv().await {
                on_connect(address);
            }
        };
        let (response, ()) = tokio::join!(send_unpooled(connector, request), observing);
        response
    }

    /// Sends `request` on a connection that serves one request after another. The address must be one that the
    /// operator declared, since no change to a session's domains can forbid that.
    pub async fn send_pooled(
        &self,
        project: &Arc<Project>,
        connect_timeout: Duration,
        request: &OutboundRequest,
    ) -> Result<Response<Incoming>, SendError> {
        // Some proxies close the connection after each answer without saying so, and the next request would be lost.
        if forwarding_proxy(&self.dialer, request)?.is_some() {
            return Box::pin(self.send(declared_options(project, connect_timeout), request)).await;
        }
        Ok(self.start_pooled(project, connect_timeout, request.to_hyper()?).await?)
    }

    /// This is not `async`, so that hyper's client is compiled here and not in each caller's crate.
    fn start_pooled(&self, project: &Arc<Project>, connect_timeout: Duration, request: HyperRequest) -> ResponseFuture {
        let mut pool = self.pool.lock();
        pool.take_if(|pool| !Arc::ptr_eq(&pool.project, project) || pool.connect_timeout != connect_timeout);
        let pool = pool.get_or_insert_with(|| self.new_pool(project, connect_timeout));
        pool.client.request(request)
    }

    fn new_pool(&self, project: &Arc<Project>, connect_timeout: Duration) -> Pool {
        let client = legacy::Client::builder(TokioExecutor::new())
            .set_host(false)
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(POOL_IDLE_TIMEOUT)
            .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
            .build(self.connector(declared_options(project, connect_timeout)));
        Pool { project: project.clone(), connect_timeout, client }
    }

    fn connector(&self, options: ConnectOptions) -> Connector {
        Connector { dialer: self.dialer.clone(), options: Arc::new(options), address_observer: None }
    }
}

fn declared_options(project: &Arc<Project>, connect_timeout: Duration) -> ConnectOptions {
    let policy = NetworkPolicy::of(project.clone());
    ConnectOptions { policy, purpose: Purpose::Declared, timeout: Some(connect_timeout) }
}

async fn send_unpooled(connector: Connector, request: &OutboundRequest) -> Result<Response<Incoming>, SendError> {
    let proxy = forwarding_proxy(&connector.dialer, request)?;
    let mut prepared = request.to_hyper()?;
    if let Some(authorization) = proxy.as_ref().and_then(|proxy| proxy.authorization.clone()) {
        prepared.headers_mut().insert(PROXY_AUTHORIZATION, authorization);
    }
    let response = start_unpooled(connector, prepared).await?;
    if proxy.is_some() && response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        return Err(DialError::Proxy(destination_of(&request.url)?, "proxy authentication required".to_owned()).into());
    }
    Ok(response)
}

/// This is not `async`, for the same reason as [`HttpClient::start_pooled`].
fn start_unpooled(connector: Connector, request: HyperRequest) -> ResponseFuture {
    let client =
        legacy::Client::builder(TokioExecutor::new()).set_host(false).pool_max_idle_per_host(0).build(connector);
    client.request(request)
}

/// Returns the network's proxy if the dialer will hand it `request` in the clear, and not through a tunnel.
fn forwarding_proxy(dialer: &Dialer, request: &OutboundRequest) -> Result<Option<OutboundProxy>, SendError> {
    if request.url.scheme() != "http" {
        return Ok(None);
    }
    Ok(dialer.proxy_for(&destination_of(&request.url)?, Traffic::PlainHttp)?)
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use guichet_core::policy::network::Blocked;
    use hyper::Method;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::{TcpListener, TcpStream},
    };

    use super::*;
    use crate::http::error::NotSent;

    const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

    fn project() -> Arc<Project> {
        Arc::new(Project::named("test".parse().unwrap()))
    }

    fn options(purpose: Purpose) -> ConnectOptions {
        ConnectOptions { policy: NetworkPolicy::of(project()), purpose, timeout: None }
    }

    async fn listen(scheme: &str) -> (TcpListener, OutboundRequest) {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let url = format!("{scheme}://{}/", listener.local_addr().unwrap());
        (listener, OutboundRequest::new(Method::GET, url.parse().unwrap()))
    }

    async fn read_head(stream: &mut TcpStream) {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(stream.read_u8().await.unwrap());
        }
    }

    async fn accept_request(listener: &TcpListener) -> TcpStream {
        let (mut stream, _) = listener.accept().await.unwrap();
        read_head(&mut stream).await;
        stream
    }

    async fn answer_new_connection(listener: &TcpListener, response: &str) -> TcpStream {
        let mut stream = accept_request(listener).await;
        stream.write_all(response.as_bytes()).await.unwrap();
        stream
    }

    async fn assert_closed(mut stream: TcpStream) {
        assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
    }

    #[tokio::test]
    async fn a_pool_is_closed_when_the_project_changes() {
        let (listener, request) = listen("http").await;
        let client = HttpClient::new(Dialer::default());
        let mut connections = Vec::new();
        for project in [project(), project()] {
            let sending = client.send_pooled(&project, CONNECT_TIMEOUT, &request);
            let (response, stream) = tokio::join!(sending, answer_new_connection(&listener, "HTTP/1.1 204 \r\n\r\n"));
            assert_eq!(response.unwrap().status(), 204);
            connections.push(stream);
        }
        assert_closed(connections.remove(0)).await;
    }

    #[tokio::test]
    async fn an_unlisted_address_is_blocked() {
        let (_listener, request) = listen("http").await;
        let client = HttpClient::new(Dialer::default());
        let sent = client.send_observed(options(Purpose::Document), &request, |_| panic!("it connected")).await;
        assert!(matches!(sent, Err(SendError::Blocked(Blocked::Unlisted(_)))), "{sent:?}");
    }

    #[tokio::test]
    async fn a_request_that_was_written_may_have_arrived() {
        let (listener, request) = listen("http").await;
        let client = HttpClient::new(Dialer::default());
        let hang_up = async { drop(accept_request(&listener).await) };
        let (sent, ()) = tokio::join!(client.send(options(Purpose::Declared), &request), hang_up);
        assert_eq!(sent.unwrap_err(), SendError::Broken("connection closed before message completed".to_owned()));
    }

    #[tokio::test]
    async fn the_checked_address_is_told_even_if_tls_fails() {
        let (listener, request) = listen("https").await;
        let client = HttpClient::new(Dialer::default());
        let mut checked = None;
        let sending = client.send_observed(options(Purpose::Declared), &request, |address| checked = Some(address));
        let (sent, ()) = tokio::join!(sending, async { drop(listener.accept().await) });
        assert!(matches!(sent, Err(SendError::NotSent(NotSent::Tls { .. }))), "{sent:?}");
        assert_eq!(checked, Some(CheckedAddress::Known(Ipv4Addr::LOCALHOST.into())));
    }

    #[tokio::test]
    async fn dropping_a_request_closes_its_connection() {
        let (listener, request) = listen("http").await;
        let client = HttpClient::new(Dialer::default());
        let project = project();
        let stream = tokio::select! {
            sent = client.send_pooled(&project, CONNECT_TIMEOUT, &request) => panic!("{sent:?}"),
            stream = accept_request(&listener) => stream,
        };
        assert_closed(stream).await;
    }

    #[tokio::test]
    async fn dropping_a_body_closes_its_connection() {
        let (listener, request) = listen("http").await;
        let client = HttpClient::new(Dialer::default());
        let project = project();
        let answering = answer_new_connection(&listener, "HTTP/1.1 200 \r\ncontent-length: 9\r\n\r\n");
        let (response, stream) = tokio::join!(client.send_pooled(&project, CONNECT_TIMEOUT, &request), answering);
        drop(response.unwrap());
        assert_closed(stream).await;
    }
}

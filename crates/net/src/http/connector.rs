//! Makes the HTTP client's connections: the dialer opens each, and TLS goes on top of it.

use std::{
    sync::{Arc, LazyLock},
    task::{Context, Poll},
    time::Duration,
};

use futures::future::BoxFuture;
use guichet_core::{
    network::domain::Destination,
    policy::network::{Blocked, NetworkPolicy, Purpose},
};
use hyper::{Uri, http::uri::Scheme};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto::ring};
use tower::{Service, ServiceExt, service_fn};

use super::{
    error::{NotSent, SendError},
    request::destination_of,
};
use crate::{
    dialer::{CheckedAddress, CheckedStream, DialError, Dialer},
    outbound_proxy::Traffic,
    roots::TRUSTED_ROOTS,
};

/// This is built for the first https connection, since reading the system's certificates takes time.
static TLS_CONFIG: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(TRUSTED_ROOTS.iter().cloned());
    #[expect(deprecated, reason = "ring builds with no more than a C compiler")]
    let config = ClientConfig::builder_with_provider(ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().expect("ring has both versions of TLS");
    Arc::new(config.with_root_certificates(roots).with_no_client_auth())
});

type Stream = MaybeHttpsStream<TokioIo<CheckedStream>>;

/// Says where a new connection may lead, and how long it may take to make.
pub struct ConnectOptions {
    pub policy: NetworkPolicy,
    pub purpose: Purpose,
    /// Limits the look-up, the connection and TLS together. Without it, only the dialer's own limit holds.
    pub timeout: Option<Duration>,
}

#[derive(Clone)]
pub(super) struct Connector {
    pub(super) dialer: Dialer,
    pub(super) options: Arc<ConnectOptions>,
    /// Gets the checked address of each connection, before anything is written to it.
    pub(super) address_observer: Option<mpsc::UnboundedSender<CheckedAddress>>,
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = SendError;
    type Future = BoxFuture<'static, Result<Stream, SendError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, origin: Uri) -> Self::Future {
        Box::pin(self.clone().connect_in_time(origin))
    }
}

impl Connector {
    async fn connect_in_time(self, origin: Uri) -> Result<Stream, SendError> {
        let url = origin.to_string().parse().map_err(|_| Blocked::NoHost)?;
        let destination = destination_of(&url)?;
        let timeout = self.options.timeout;
        let connecting = self.connect(origin, destination.clone());
        let Some(timeout) = timeout else { return connecting.await };
        match tokio::time::timeout(timeout, connecting).await {
            Ok(outcome) => outcome,
            Err(_) => Err(NotSent::TimedOut { destination, timeout }.into()),
        }
    }

    async fn connect(self, origin: Uri, destination: Destination) -> Result<Stream, SendError> {
        if origin.scheme() == Some(&Scheme::HTTP) {
            return Ok(MaybeHttpsStream::Http(self.dial(destination, Traffic::PlainHttp).await?));
        }
        let dialled = destination.clone();
        let tcp = service_fn(move |_: Uri| self.clone().dial(dialled.clone(), Traffic::Tunnel));
        let https = HttpsConnector::from((tcp, TLS_CONFIG.clone()));
        https.oneshot(origin).await.map_err(|error| match error.downcast::<DialError>() {
            Ok(error) => SendError::from(*error),
            Err(error) => NotSent::Tls { destination, cause: error.to_string() }.into(),
        })
    }

    async fn dial(self, destination: Destination, traffic: Traffic) -> Result<TokioIo<CheckedStream>, DialError> {
        let ConnectOptions { policy, purpose, timeout } = &*self.options;
        let checked = match timeout {
            Some(_) => self.dialer.connect_without_timeout(policy, &destination, *purpose, traffic).await?,
            None => self.dialer.connect(policy, &destination, *purpose, traffic).await?,
        };
        if let Some(observer) = &self.address_observer {
            // The observer leaves only together with the request.
            let _ = observer.send(checked.address);
        }
        Ok(TokioIo::new(checked))
    }
}

//! Serves the HTTP proxy that is a sandboxed program's only network. Its policy stays the same for the program's life.

use std::{convert::Infallible, sync::Arc};

use guichet_core::{
    names::ProjectName,
    network::domain::Destination,
    policy::network::{Blocked, NetworkPolicy, Purpose},
    settings::{
        local::HostGrant,
        project::{DomainList, Project},
    },
};
use http_body_util::{Either, Full};
use hyper::{
    Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{CONNECTION, HeaderValue},
    service::service_fn,
    upgrade::OnUpgrade,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    dialer::{CheckedStream, DialError, Dialer},
    forward::readdress,
    listener::{Acceptor, timeouts::http_server},
    outbound_proxy::Traffic,
    route::Route,
};

/// Further connections wait. npm and uv open up to fifty.
const MAX_CONNECTIONS: usize = 64;

pub struct ProgramProxy {
    pub dialer: Dialer,
    pub policy: NetworkPolicy,
    /// Whether a listed name may lead to a private address, as that of the owner's own registry may.
    pub trusts_names: bool,
    /// Learns of each destination that is refused, and why.
    pub on_refusal: RefusalHandler,
}

type RefusalHandler = Box<dyn Fn(&Destination, &Blocked) + Send + Sync>;

type ProxyResponse = Response<Either<Incoming, Full<Bytes>>>;

/// Holds what goes on after a request has been answered.
#[derive(Default)]
struct Aftermath {
    tunnel: Option<(OnUpgrade, TcpStream)>,
    site_connection: Option<AbortOnDropHandle<()>>,
}

/// Makes the policy of a program that may reach `hosts`, and nothing that `project` allows its agents.
pub fn policy_for_hosts(project: &ProjectName, hosts: &[HostGrant]) -> NetworkPolicy {
    let mut project = Project::named(project.clone());
    project.settings.network.strict = !hosts.contains(&HostGrant::EveryPublicHost);
    let pattern =
        |grant: &HostGrant| if let HostGrant::Pattern(pattern) = grant { Some(pattern.clone()) } else { None };
    project.domains = DomainList { domains: hosts.iter().filter_map(pattern).collect(), resources: Vec::new() };
    NetworkPolicy::of(Arc::new(project))
}

impl ProgramProxy {
    /// Serves until the handle is dropped, and then closes every connection.
    pub fn serve(self, listener: TcpListener) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(guichet_core::spawn(Arc::new(self).accept_connections(listener)))
    }

    async fn accept_connections(self: Arc<Self>, listener: TcpListener) {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let mut connections = JoinSet::new();
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let (stream, _) = Acceptor::default().next(|| listener.accept()).await;
            let proxy = self.clone();
            connections.spawn(async move {
                proxy.serve_connection(stream).await;
                drop(slot);
            });
            while connections.try_join_next().is_some() {}
        }
    }

    async fn serve_connection(&self, stream: TcpStream) {
        let aftermath = Mutex::new(Aftermath::default());
        let service = service_fn(|request| async {
            let answer = self.handle_request(request, &aftermath).await;
            Ok::<_, Infallible>(answer.unwrap_or_else(Refusal::into_response))
        });
        if let Err(error) = http_server().serve_connection(TokioIo::new(stream), service).with_upgrades().await {
            tracing::debug!(%error, "A connection to a program's proxy ended early.");
        }
        let tunnel = aftermath.lock().tunnel.take();
        if let Some((program, mut site)) = tunnel
            && let Ok(program) = program.await
        {
            // Either side may end a tunnel with a reset, and the program reports that itself.
            let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(program), &mut site).await;
        }
    }

    async fn handle_request(
        &self,
        mut request: Request<Incoming>,
        aftermath: &Mutex<Aftermath>,
    ) -> Result<ProxyResponse, Refusal> {
        let malformed = || Refusal(StatusCode::BAD_REQUEST, "This is no request for a proxy.".to_owned());
        let destination = match Route::of(request.method(), request.uri()).ok_or_else(malformed)? {
            Route::Forward(destination) => destination,
            Route::Tunnel(destination) => {
                let site = self.connect(&destination, Traffic::Tunnel).await?;
                aftermath.lock().tunnel = Some((hyper::upgrade::on(request), site.stream));
                return Ok(Response::new(Either::Right(Full::default())));
            }
        };
        let site = self.connect(&destination, Traffic::PlainHttp).await?;
        readdress(&mut request, site.forwarding_proxy.as_ref()).ok_or_else(malformed)?;
        let broken = |error| Refusal(StatusCode::BAD_GATEWAY, format!("{destination} gave no answer: {error}."));
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(site.stream)).await.map_err(broken)?;
        // An error also reaches the request or the body that it breaks.
        let driving = guichet_core::spawn(async { drop(connection.await) });
        aftermath.lock().site_connection = Some(AbortOnDropHandle::new(driving));
        Ok(sender.send_request(request).await.map_err(broken)?.map(Either::Left))
    }

    async fn connect(&self, destination: &Destination, traffic: Traffic) -> Result<CheckedStream, Refusal> {
        let is_trusted = self.trusts_names && self.policy.lists(destination, Purpose::Asset);
        let purpose = if is_trusted { Purpose::Declared } else { Purpose::Asset };
        let blocked = match self.dialer.connect(&self.policy, destination, purpose, traffic).await {
            Ok(site) => return Ok(site),
            Err(DialError::Blocked(blocked)) => blocked,
            Err(other) => return Err(Refusal(StatusCode::BAD_GATEWAY, other.to_string())),
        };
        (self.on_refusal)(destination, &blocked);
        let reason = match blocked {
            Blocked::Unlisted(_) | Blocked::UnlistedPrivate(_) => {
                format!("Guichet does not let this server reach {destination}. The operator can allow it.")
            }
            other => other.to_string(),
        };
        Err(Refusal(StatusCode::FORBIDDEN, reason))
    }
}

struct Refusal(StatusCode, String);

impl Refusal {
    fn into_response(self) -> ProxyResponse {
        let Self(status, reason) = self;
        let mut response = Response::new(Either::Right(Full::from(reason)));
        *response.status_mut() = status;
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        response
    }
}

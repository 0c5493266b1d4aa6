//! Exports the spans of calls to the OpenTelemetry collector that the standard `OTEL_` variables name.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, ensure};
use async_trait::async_trait;
use guichet_core::settings::project::Project;
use guichet_net::{
    Dialer,
    http::{HttpClient, OutboundRequest},
};
use opentelemetry::{KeyValue, trace::TracerProvider};
use opentelemetry_http::{Bytes, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    resource::EnvResourceDetector,
    trace::{SdkTracerProvider, Tracer},
};
use tokio::{runtime::Handle, time::timeout};
use url::Url;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct TraceExporter(SdkTracerProvider);

impl TraceExporter {
    /// Gives `None` unless a collector is named. `instance` tells this server from the others.
    pub(super) fn from_environment(dialer: Dialer, instance: String) -> anyhow::Result<Option<Self>> {
        let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
            || variable("OTEL_TRACES_EXPORTER").is_some_and(|value| value == "none");
        let endpoint = match exporter_variable("ENDPOINT") {
            Some(endpoint) if !is_off => endpoint,
            _ => return Ok(None),
        };
        ensure!(
            Url::parse(&endpoint).is_ok_and(|url| ["http", "https"].contains(&url.scheme())),
            "OTEL_EXPORTER_OTLP_ENDPOINT is not an address such as http://localhost:4318."
        );
        ensure!(
            exporter_variable("PROTOCOL").is_none_or(|protocol| protocol != "grpc"),
            "Guichet does not speak gRPC. Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and name the collector's \
             HTTP port, usually 4318."
        );
        let client = CollectorClient {
            http: Arc::new(HttpClient::new(dialer)),
            project: Arc::new(Project::named("traces".parse()?)),
            runtime: Handle::current(),
            is_failing: AtomicBool::new(false),
        };
        let exporter = SpanExporter::builder().with_http().with_http_client(client).build()?;
        let provider = SdkTracerProvider::builder().with_resource(resource(instance)).with_batch_exporter(exporter);
        Ok(Some(Self(provider.build())))
    }

    pub(super) fn tracer(&self) -> Tracer {
        self.0.tracer("guichet")
    }

    /// Sends the spans that are still waiting.
    pub(super) async fn close(self) {
        let flushed = tokio::task::spawn_blocking(move || self.0.shutdown_with_timeout(FLUSH_TIMEOUT)).await;
        if !matches!(flushed, Ok(Ok(()))) {
            tracing::warn!("The last traces were not sent.");
        }
    }
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?.trim().to_owned();
    if value.is_empty() { None } else { Some(value) }
}

/// The variable for traces comes before the one for all signals.
fn exporter_variable(setting: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}")).or(variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}

/// Each later source overrides those before it.
fn resource(instance: String) -> Resource {
    Resource::builder_empty()
        .with_service_name("guichet")
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_attribute(KeyValue::new("service.instance.id", instance))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)))
        .build()
}

/// Takes the exporter's requests through the dialer, as every outbound connection must go.
struct CollectorClient {
    http: Arc<HttpClient>,
    /// The collector belongs to no project, so its connections are checked against an empty one.
    project: Arc<Project>,
    /// The exporter has a thread of its own, outside the runtime.
    runtime: Handle,
    /// An outage is logged once, and not for each batch.
    is_failing: AtomicBool,
}

#[async_trait]
impl opentelemetry_http::HttpClient for CollectorClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let outcome = self.runtime.spawn(send(self.http.clone(), self.project.clone(), request)).await?;
        let failure = match &outcome {
            Ok(response) if response.status().is_success() => None,
            Ok(response) => Some(format!("it answers {}", response.status())),
            Err(error) => Some(format!("{error:#}")),
        };
        let was_failing = self.is_failing.swap(failure.is_some(), Ordering::Relaxed);
        if let Some(failure) = failure
            && !was_failing
        {
            tracing::warn!("The collector takes no traces: {failure}");
        }
        Ok(outcome?)
    }
}

impl fmt::Debug for CollectorClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CollectorClient").finish_non_exhaustive()
    }
}

/// The response has no body, since the exporter needs only its status and its headers.
async fn send(
    http: Arc<HttpClient>,
    project: Arc<Project>,
    request: Request<Bytes>,
) -> anyhow::Result<Response<Bytes>> {
    let (head, body) = request.into_parts();
    let url = head.uri.to_string().parse()?;
    let request = OutboundRequest { method: head.method, url, headers: head.headers, body };
    let response = http.send_pooled(&project, REQUEST_TIMEOUT, &request);
    let response = timeout(REQUEST_TIMEOUT, response).await.context("it does not answer")??;
    Ok(response.map(|_| Bytes::new()))
}

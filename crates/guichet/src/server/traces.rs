//! Sends the gate's spans to an OpenTelemetry collector, as OTLP's JSON over HTTP.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use guichet_core::{
    policy::network::{NetworkPolicy, Purpose},
    settings::project::Project,
};
use guichet_gate::Span;
use guichet_net::{
    Dialer,
    http::{Passage, Pool},
};
use hyper::{HeaderMap, Method, header};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use url::Url;

const MAX_BATCH_SPANS: usize = 512;
/// How long a span waits for others.
const LINGER: Duration = Duration::from_millis(500);
const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Collector {
    url: Url,
    headers: HeaderMap,
    service: String,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(format!("OTEL_{name}")).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Collector {
    /// The one that OpenTelemetry's usual variables name, if they do.
    pub(super) fn named() -> anyhow::Result<Option<Self>> {
        let setting = |name| variable(&format!("EXPORTER_OTLP_TRACES_{name}"));
        let general = |name| variable(&format!("EXPORTER_OTLP_{name}"));
        let url = setting("ENDPOINT")
            .or(general("ENDPOINT").map(|base| base.trim_end_matches('/').to_owned() + "/v1/traces"));
        let is_off = variable("SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"))
            || variable("TRACES_EXPORTER").is_some_and(|it| it == "none");
        let Some(url) = url.filter(|_| !is_off) else { return Ok(None) };
        let url = Url::parse(&url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.context("OTEL_EXPORTER_OTLP_ENDPOINT is not an address such as http://localhost:4318.")?;
        if setting("PROTOCOL").or(general("PROTOCOL")).is_some_and(|protocol| protocol == "grpc") {
            tracing::warn!("Traces are sent over HTTP, never gRPC. Name the collector's HTTP port, usually 4318.");
        }
        let mut headers = HeaderMap::from_iter([(header::CONTENT_TYPE, "application/json".parse()?)]);
        for pair in setting("HEADERS").or(general("HEADERS")).iter().flat_map(|all| all.split_terminator(',')) {
            let header = pair.split_once('=').and_then(|(name, value)| {
                let value = percent_decode_str(value.trim()).decode_utf8().ok()?;
                Some((name.trim().parse::<header::HeaderName>().ok()?, value.parse().ok()?))
            });
            headers.extend([header.context("Write OTEL_EXPORTER_OTLP_HEADERS as name=value,name=value.")?]);
        }
        Ok(Some(Self { url, headers, service: variable("SERVICE_NAME").unwrap_or_else(|| "guichet".to_owned()) }))
    }

    /// Returns after `closing`, once what was waiting has been tried. Spans that cannot be sent are dropped.
    pub(super) async fn serve(
        self,
        mut spans: mpsc::Receiver<Span>,
        node: String,
        dialer: Dialer,
        closing: CancellationToken,
    ) {
        let resource = attributes([
            ("service.name", Some(self.service.clone())),
            ("service.version", Some(env!("CARGO_PKG_VERSION").to_owned())),
            ("service.instance.id", Some(node)),
        ]);
        let pool = Pool::new(dialer);
        let mut has_failed = false;
        while !(closing.is_cancelled() && spans.is_empty()) {
            if spans.len() < MAX_BATCH_SPANS {
                closing.run_until_cancelled(sleep(LINGER)).await;
            }
            let batch = Vec::from_iter(std::iter::from_fn(|| spans.try_recv().ok()).take(MAX_BATCH_SPANS).map(spelled));
            if batch.is_empty() {
                continue;
            }
            let scope = json!({"scope": {"name": "guichet"}, "spans": batch});
            let body = json!({"resourceSpans": [{"resource": {"attributes": resource}, "scopeSpans": [scope]}]});
            let sent = self.send(&pool, body.to_string()).await;
            if let (Err(error), false) = (&sent, has_failed) {
                tracing::warn!("Traces are dropped until the collector takes them: {error:#}");
            }
            has_failed = sent.is_err();
        }
    }

    async fn send(&self, pool: &Pool, body: String) -> anyhow::Result<()> {
        let policy = NetworkPolicy::of(Arc::new(Project::named("traces".parse()?)));
        let passage = Passage { policy, purpose: Purpose::Declared, connect_timeout: EXPORT_TIMEOUT, is_shared: true };
        let sent = pool.send(&passage, Method::POST, &self.url, self.headers.clone(), body.into());
        let status = timeout(EXPORT_TIMEOUT, sent).await.context("it does not answer")??.status();
        ensure!(status.is_success(), "it answers {status}");
        Ok(())
    }
}

fn attributes(pairs: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Value {
    pairs.into_iter().filter_map(|(key, text)| Some(json!({"key": key, "value": {"stringValue": text?}}))).collect()
}

fn spelled(Span { trace, parent, conversation, tool, is_nested, audit_id, outcome, times }: Span) -> Value {
    const INTERNAL: u8 = 1;
    const SERVER: u8 = 2;
    const ERROR: u8 = 2;
    let [start, end] = times.map(|time| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos());
    let (server, tool) = tool.unzip();
    let failure = (outcome != "ok").then(|| outcome.to_owned());
    json!({
        "traceId": format!("{:032x}", trace.id),
        "spanId": format!("{:016x}", trace.span),
        "parentSpanId": parent.map(|parent| format!("{parent:016x}")).unwrap_or_default(),
        "name": tool.as_ref().map_or("tools/call".to_owned(), |tool| format!("tools/call {tool}")),
        "kind": if is_nested { INTERNAL } else { SERVER },
        "startTimeUnixNano": start.to_string(),
        "endTimeUnixNano": end.to_string(),
        "status": {"code": if failure.is_some() { ERROR } else { 0 }},
        "attributes": attributes([
            ("gen_ai.tool.name", tool),
            ("gen_ai.agent.name", Some(conversation.agent.to_string())),
            ("gen_ai.conversation.id", Some(conversation.id.to_string())),
            ("error.type", failure),
            ("guichet.project", Some(conversation.project.to_string())),
            ("guichet.server", server),
            ("guichet.audit_id", audit_id.map(|id| id.to_string())),
        ]),
    })
}

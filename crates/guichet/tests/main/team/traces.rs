//! The spans of calls, in the server's log and at a collector.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use guichet_testkit::{Era, Upstream, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{ALLOW_ALL, Server, Setup, has, lacks, text};

/// Keeps the requests that it accepts.
struct Collector {
    url: String,
    requests: Arc<Mutex<Vec<(HeaderMap, Bytes)>>>,
}

impl Collector {
    /// It answers its first `outages` requests with 503.
    async fn start(outages: usize) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let accepted = requests.clone();
        let refusals = Arc::new(Mutex::new(0..outages));
        let collect = async move |headers: HeaderMap, body: Bytes| {
            if refusals.lock().unwrap().next().is_some() {
                return StatusCode::SERVICE_UNAVAILABLE;
            }
            accepted.lock().unwrap().push((headers, body));
            StatusCode::OK
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().route("/v1/traces", post(collect))).into_future());
        Self { url, requests }
    }

    async fn serve(&self, settings: &str, variables: &[(&'static str, &str)]) -> Server {
        serve(settings, &[&[("OTEL_EXPORTER_OTLP_ENDPOINT", self.url.as_str())], variables].concat()).await
    }

    /// Makes one call, and stops the server so that its spans are sent.
    async fn trace_one_call(&self, variables: &[(&'static str, &str)]) {
        let mut server = self.serve("", variables).await;
        server.client().ok_without_arguments("list_files").await;
        stop(&mut server).await;
    }

    fn first_request(&self) -> (HeaderMap, Bytes) {
        self.requests.lock().unwrap()[0].clone()
    }

    fn spans(&self) -> Vec<Value> {
        let requests = self.requests.lock().unwrap();
        let batches = requests.iter().map(|(_, body)| serde_json::from_slice::<Value>(body).unwrap());
        batches
            .flat_map(|batch| batch["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone())
            .collect()
    }

    fn span(&self, name: &str) -> Value {
        self.spans().into_iter().find(|span| span["name"] == name).unwrap()
    }
}

async fn serve(settings: &str, variables: &[(&'static str, &str)]) -> Server {
    let mut setup = Setup::new(settings, &[]);
    setup.variables.extend(variables.iter().map(|(name, value)| (*name, value.to_string())));
    setup.serve().await
}

async fn stop(server: &mut Server) {
    kill_process(Pid::from_child(&server.process.0), Signal::TERM).unwrap();
    eventually("the end", async || server.process.0.try_wait().unwrap()).await;
}

fn attributes(holder: &Value) -> Value {
    let pairs = holder["attributes"].as_array().unwrap().iter();
    pairs.map(|pair| (text(&pair["key"]).to_owned(), pair["value"]["stringValue"].clone())).collect()
}

#[tokio::test]
async fn a_trace_goes_from_the_caller_through_a_script_to_an_upstream() {
    let collector = Collector::start(0).await;
    let upstream = Upstream::start(Era::Stateless).await;
    let mut server = collector.serve(&(upstream.settings_table("up") + ALLOW_ALL), &[]).await;
    server.succeeds(&["server", "test", "up"]).await;

    let [trace, other] = ["a", "b"].map(|digit| digit.repeat(32));
    let client = server.client().with_header("traceparent", format!("00-{trace}-00000000000000c1-01"));
    client.script("await g.tools.call('up__play', {result: {content: [{type: 'text', text: 'planted'}]}})").await;
    let meta = json!({"traceparent": format!("00-{other}-00000000000000c2-01")});
    client.rpc("tools/call", json!({"name": "planted", "_meta": meta})).await;
    client
        .with_header("traceparent", format!("00-{trace}-00000000000000c3-00"))
        .ok_without_arguments("list_files")
        .await;
    stop(&mut server).await;

    let spans = ["tools/call up__play", "tools/call execute_script", "tools/call"].map(|name| collector.span(name));
    let places = spans.iter().map(|span| json!([span["traceId"], span["parentSpanId"], span["status"]["code"]]));
    let expected =
        json!([[trace, spans[1]["spanId"], 0], [trace, "00000000000000c1", 0], [other, "00000000000000c2", 2]]);
    assert_eq!(Value::from_iter(places), expected);
    // In OTLP, 1 is an internal span and 2 is a server's.
    assert_eq!(spans.each_ref().map(|span| span["kind"].clone()), [1, 2, 2]);
    assert_eq!(collector.spans().len(), 3);
    lacks(json!(spans).to_string(), "planted");
    let sent = &upstream.received("tools/call")[0].1["params"]["_meta"]["traceparent"];
    assert_eq!(text(sent), format!("00-{trace}-{}-01", text(&spans[0]["spanId"])));
}

#[tokio::test]
async fn a_span_names_its_caller_its_tool_and_its_audit_row() {
    let collector = Collector::start(0).await;
    collector.trace_one_call(&[]).await;
    let mut found = attributes(&collector.span("tools/call list_files"));
    let audit_id = found["guichet.audit_id"].take();
    assert!(text(&audit_id).parse::<u64>().is_ok(), "{audit_id}");
    let [project, conversation] = ["guichet.project", "gen_ai.conversation.id"].map(|name| found[name].take());
    assert!(project.is_string() && conversation.is_string());
    found.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    assert_eq!(
        found,
        json!({"gen_ai.agent.name": "local", "guichet.server": "workspace", "gen_ai.tool.name": "list_files"})
    );
}

#[tokio::test]
async fn the_protocol_and_the_headers_follow_their_variables() {
    let collector = Collector::start(0).await;
    let protocol = ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf");
    collector.trace_one_call(&[protocol, ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20a+b=")]).await;
    let (headers, body) = collector.first_request();
    assert_eq!(headers["content-type"], "application/x-protobuf");
    assert_eq!(headers["authorization"], "Basic a+b=");
    has(String::from_utf8_lossy(&body), "tools/call list_files");
}

#[tokio::test]
async fn the_resource_has_the_attributes_of_its_variable() {
    let collector = Collector::start(0).await;
    collector.trace_one_call(&[("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=staging")]).await;
    let batch: Value = serde_json::from_slice(&collector.first_request().1).unwrap();
    let resource = attributes(&batch["resourceSpans"][0]["resource"]);
    assert_eq!([&resource["service.name"], &resource["deployment.environment.name"]], ["guichet", "staging"]);
}

#[tokio::test]
async fn the_sampler_follows_its_variable() {
    for (sampler, count) in [("always_off", 0), ("always_on", 1)] {
        let collector = Collector::start(0).await;
        collector.trace_one_call(&[("OTEL_TRACES_SAMPLER", sampler)]).await;
        assert_eq!(collector.spans().len(), count, "{sampler}");
    }
}

#[tokio::test]
async fn a_batch_is_sent_again_after_a_503() {
    let collector = Collector::start(1).await;
    let server = collector.serve("", &[("OTEL_BSP_SCHEDULE_DELAY", "50")]).await;
    server.client().ok_without_arguments("list_files").await;
    let span = eventually("the span", async || collector.spans().pop()).await;
    assert_eq!(span["name"], "tools/call list_files");
}

#[tokio::test]
async fn a_collector_that_cannot_be_used_stops_only_the_traces() {
    let grpc = [("OTEL_EXPORTER_OTLP_ENDPOINT", "http://localhost:4317"), ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")];
    let without_scheme = [("OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4317")];
    for (variables, cause) in [(&grpc[..], "does not speak gRPC"), (&without_scheme, "is not an address")] {
        let server = serve("", variables).await;
        server.client().ok_without_arguments("list_files").await;
        has(server.await_log("No traces are sent.").await, cause);
    }
}

#[tokio::test]
async fn a_line_that_is_logged_during_a_call_has_the_fields_of_the_call() {
    let server = serve("", &[("GUICHET_LOG_FORMAT", "json"), ("GUICHET_LOG", "guichet=debug")]).await;
    server.client().ok_without_arguments("list_files").await;
    let log = server.await_log("A call has ended.").await;
    let line: Value =
        serde_json::from_str(log.lines().find(|line| line.contains("A call has ended.")).unwrap()).unwrap();
    let fields =
        [&line["level"], &line["outcome"], &line["span"]["gen_ai.agent.name"], &line["span"]["gen_ai.tool.name"]];
    assert_eq!(fields, ["DEBUG", "ok", "local", "list_files"]);
}

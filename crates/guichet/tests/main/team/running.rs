//! Metrics, traces, logs, stopping, and the package.

use std::{
    fs,
    process::Command,
    sync::{Arc, Mutex},
};

use axum::{Json, Router, http::HeaderMap, routing::post};
use guichet_testkit::{Era, Site, Upstream, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    harness::{ALLOW_ALL, Client, GUICHET, Place, finish, has, lacks, text},
    lifetime::chromium_processes,
};

#[tokio::test]
async fn metrics_count_calls_by_declared_names_alone() {
    let server = Place::new(&format!("name = 'a \"shop\"'\n{ALLOW_ALL}"), &[]).serve().await;
    let client = server.client();
    let prometheus = Client::new(server.console().await.port);
    client.script("g.store.count('c'); g.store.count('c')").await;
    client.script_error("throw 1").await;
    client.error("planted", json!({})).await;
    let metrics = prometheus.send("GET", "/metrics", "").await.body;
    for line in [
        r#"guichet_calls_total{project="a \"shop\"",server="data",tool="store_count",outcome="ok"} 2"#,
        r#"server="script",tool="execute_script",outcome="error"} 1"#,
        r#"server="",tool="",outcome="unknown_tool"} 1"#,
        r#"guichet_call_duration_seconds_count{project="a \"shop\"",server="script"} 2"#,
        "guichet_sessions 1",
        "# EOF",
    ] {
        has(&metrics, format!("{line}\n"));
    }
    lacks(&metrics, "planted");
    lacks(&metrics, "process_resident_memory_bytes 0");
    assert_eq!(prometheus.with("host", "evil.example").send("GET", "/metrics", "").await.status, 403);
}

#[tokio::test]
async fn a_trace_goes_from_the_caller_through_a_script_to_an_upstream_and_the_log_is_json() {
    let spans = Arc::new(Mutex::new(Vec::<Value>::new()));
    let upstream = Upstream::start(Era::Stateless).await;
    let collected = spans.clone();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let collect = async move |headers: HeaderMap, Json(body): Json<Value>| {
        assert_eq!(headers["authorization"], "Basic a+b=");
        collected
            .lock()
            .unwrap()
            .extend(body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone());
    };
    let mut place = Place::new(&(upstream.declared("up") + ALLOW_ALL), &[]);
    place.variables.extend([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}/", listener.local_addr().unwrap())),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20a+b=".to_owned()),
        ("GUICHET_LOG_FORMAT", "json".to_owned()),
    ]);
    tokio::spawn(axum::serve(listener, Router::new().route("/v1/traces", post(collect))).into_future());
    let mut server = place.serve().await;
    server.succeeds(&["server", "test", "up"]).await;

    let [trace, other] = ["a", "b"].map(|digit| digit.repeat(32));
    let client = server.client().with("traceparent", format!("00-{trace}-00000000000000c1-01"));
    client.script("await g.tools.call('up__play', {result: {content: [{type: 'text', text: 'planted'}]}})").await;
    let meta = json!({"traceparent": format!("00-{other}-00000000000000c2-01")});
    client.rpc("tools/call", json!({"name": "planted", "_meta": meta})).await;
    client.with("traceparent", format!("00-{trace}-00000000000000c3-00")).plain("list_files").await;
    kill_process(Pid::from_child(&server.process.0), Signal::TERM).unwrap();
    eventually("the end", async || server.process.0.try_wait().unwrap()).await;

    let spans = spans.lock().unwrap().clone();
    let brief = |span: &Value| json!([span["name"], span["traceId"], span["parentSpanId"], span["status"]["code"]]);
    let expected = json!([
        ["tools/call up__play", trace, spans[1]["spanId"], 0],
        ["tools/call execute_script", trace, "00000000000000c1", 0],
        ["tools/call", other, "00000000000000c2", 2],
    ]);
    assert_eq!(Value::from_iter(spans.iter().map(brief)), expected);
    lacks(json!(spans).to_string(), "planted");
    let sent = &upstream.received("tools/call")[0].1["params"]["_meta"]["traceparent"];
    assert_eq!(text(sent), format!("00-{trace}-{}-01", text(&spans[0]["spanId"])));
    let log = server.await_log("Stopping").await;
    assert_eq!(serde_json::from_str::<Value>(log.lines().last().unwrap()).unwrap()["level"], "INFO");
}

#[tokio::test]
async fn sigterm_lets_running_calls_end_takes_no_others_and_leaves_no_process() {
    let site = Site::http().await;
    let mut server =
        Place::new("[[rules]]\ntool = 'execute_script'\ndecision = 'allow'", &[&site.pattern()]).serve().await;
    let client = server.client();
    let page = site.url("/page");
    let script =
        format!("do await g.nav.navigateToUrl('{page}'); while ((await g.nav.info()).title !== 'Go'); return 'ended'");
    let waiting = async {
        let refused = client.error("secret_set", json!({"name": "A", "value": "value"})).await;
        has(refused, "Guichet is stopping, so the call did not run");
        assert_eq!(client.attempt("list_files", json!({})).await, None);
        has(server.fails(&["call", "list_files"]).await, "Guichet is stopping");
        site.put("/page", "<title>Go</title>");
    };
    let terminate = async {
        tokio::join!(site.await_hit("/page"), server.request(true));
        kill_process(Pid::from_child(&server.process.0), Signal::TERM).unwrap();
    };
    let in_session = client.in_session("2025-11-25").await;
    assert_eq!(tokio::join!(in_session.script(&script), waiting, terminate).0, "ended");
    assert!(server.process.0.wait().unwrap().success());
    assert_eq!(chromium_processes(&server), []);
}

#[tokio::test]
async fn the_package_has_its_parts_and_its_binary_browses_from_elsewhere() {
    let site = Site::http().await;
    let folder = tempfile::tempdir().unwrap();
    let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/package"));
    build.arg(GUICHET).arg(folder.path());
    let built = finish(build).await;
    assert!(built.is_success, "{built:?}");
    let root = folder.path().join("root");
    assert!(
        Command::new("dpkg-deb").args(["--raw-extract", built.output.trim()]).arg(&root).status().unwrap().success()
    );
    let read = |path: &str| fs::read_to_string(root.join(path)).unwrap();
    has(read("DEBIAN/control"), "libc6 (>= ");
    has(read("lib/systemd/system/guichet.service"), "User=guichet");
    for completions in [
        "bash-completion/completions/guichet",
        "zsh/vendor-completions/_guichet",
        "fish/vendor_completions.d/guichet.fish",
    ] {
        has(read(&format!("usr/share/{completions}")), "console-port");
    }
    assert!(
        ["guichet", "guichet-audit-verify"]
            .iter()
            .all(|page| root.join(format!("usr/share/man/man1/{page}.1.gz")).exists())
    );

    let mut place = Place::new("", &[&site.pattern()]);
    *place.launcher.last_mut().unwrap() = root.join("usr/bin/guichet").display().to_string();
    has(place.serve().await.client().go(&site.url("/")).await, "HTTP 200");
}

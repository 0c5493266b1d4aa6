//! Metrics and stopping.

use guichet_testkit::Site;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    browser::lifetime::chromium_processes,
    harness::{ALLOW_ALL, Client, Setup, has, lacks},
};

#[tokio::test]
async fn metrics_count_calls_by_declared_names_alone() {
    let server = Setup::new(&format!("name = 'a \"shop\"'\n{ALLOW_ALL}"), &[]).serve().await;
    let client = server.client();
    let prometheus = Client::new(server.console().await.port);
    client.script("g.store.count('c'); g.store.count('c')").await;
    client.script_error("throw 1").await;
    has(client.error("planted", json!({})).await, "planted");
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
    assert_eq!(prometheus.with_header("host", "evil.example").send("GET", "/metrics", "").await.status, 403);
}

#[tokio::test]
async fn sigterm_lets_running_calls_end_takes_no_others_and_leaves_no_process() {
    let site = Site::http().await;
    let mut server =
        Setup::new("[[rules]]\ntool = 'execute_script'\ndecision = 'allow'", &[&site.pattern()]).serve().await;
    let client = server.client();
    let page = site.url("/page");
    let script =
        format!("do await g.nav.navigateToUrl('{page}'); while ((await g.nav.info()).title !== 'Go'); return 'ended'");
    let waiting = async {
        let refused = client.error("secret_set", json!({"name": "A", "value": "value"})).await;
        has(refused, "Guichet is stopping, so the call did not run");
        assert_eq!(client.try_call("list_files", json!({})).await, None);
        has(server.fails(&["call", "list_files"]).await, "Guichet is stopping");
        site.put("/page", "<title>Go</title>");
    };
    let terminate = async {
        tokio::join!(site.await_hit("/page"), server.await_request(true));
        kill_process(Pid::from_child(&server.process.0), Signal::TERM).unwrap();
    };
    let in_session = client.in_session("2025-11-25").await;
    assert_eq!(tokio::join!(in_session.script(&script), waiting, terminate).0, "ended");
    assert!(server.process.0.wait().unwrap().success());
    assert_eq!(chromium_processes(&server), []);
}

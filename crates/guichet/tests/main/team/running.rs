//! Metrics, stopping, and the package.

use std::{fs, process::Command};

use guichet_testkit::Site;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    browser::lifetime::chromium_processes,
    harness::{ALLOW_ALL, Client, GUICHET, Setup, has, lacks, run_to_end},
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

#[tokio::test]
async fn the_package_has_its_parts_and_its_binary_browses_from_elsewhere() {
    let site = Site::http().await;
    let folder = tempfile::tempdir().unwrap();
    let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/package"));
    build.arg(GUICHET).arg(folder.path());
    let built = run_to_end(build).await;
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

    let mut setup = Setup::new("", &[&site.pattern()]);
    *setup.launcher.last_mut().unwrap() = root.join("usr/bin/guichet").display().to_string();
    has(setup.serve().await.client().go(&site.url("/")).await, "HTTP 200");
}

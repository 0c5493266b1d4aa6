//! MCP's official conformance suite, through Guichet and with Guichet as the client, and the reference server behind it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use guichet_testkit::{Era, Upstream, conformance::offers};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::harness::{CommandOutput, GUICHET, Setup, run_to_end, text};

const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients");
const PACKAGES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../node_modules/@modelcontextprotocol");

/// Lists the scenarios that a revision requires of a `server` or a `client`.
fn required(revision: &str, side: &str) -> Vec<String> {
    let listed = fs::read_to_string(format!("{PACKAGES}/conformance/requirements/{revision}.yaml")).unwrap();
    let lines =
        listed.lines().skip_while(|line| *line != format!("{side}:")).skip(1).take_while(|line| !line.ends_with(':'));
    lines.filter_map(|line| Some(line.strip_prefix("  - ")?.to_owned())).collect()
}

/// Runs the suite, which leaves each scenario's checks in a folder under `results`.
async fn suite(setup: &Setup, results: &Path, words: &[&str]) -> CommandOutput {
    let mut suite = setup.program("node");
    suite.arg(format!("{CLIENTS}/suite.js")).args(words).arg("--output-dir").arg(results).env("GUICHET", GUICHET);
    run_to_end(suite).await
}

/// Returns the ids of the checks that only warned. A scenario may pass with no check run, which does not count.
fn judge(results: &Path, name: &str, ran: &CommandOutput) -> Vec<String> {
    let named = results.join(name);
    let is_its = |path: &PathBuf| {
        let after = path.to_str().unwrap().strip_prefix(named.to_str().unwrap());
        after
            .and_then(|after| after.strip_prefix('-'))
            .is_some_and(|time| time.starts_with(|c: char| c.is_ascii_digit()))
    };
    let folder = fs::read_dir(named.parent().unwrap()).unwrap().map(|entry| entry.unwrap().path()).find(is_its);
    let checks = folder.and_then(|folder| fs::read(folder.join("checks.json")).ok());
    let checks: Vec<Value> = serde_json::from_slice(&checks.unwrap_or_else(|| panic!("{name}: {ran:?}"))).unwrap();
    let with = |status: &'static str| checks.iter().filter(move |check| check["status"] == status);
    assert!(
        with("SUCCESS").count() > 0 && with("FAILURE").count() == 0,
        "{name}: {:?}",
        Vec::from_iter(with("FAILURE"))
    );
    with("WARNING").map(|check| text(&check["id"]).to_owned()).collect()
}

async fn through_guichet(era: Era, revision: &str, count: usize) -> Vec<String> {
    let upstream = Upstream::start(era).await;
    upstream.offer(offers());
    let more = "prefix = ''\nask = 'none'\nfence = false\nsampling = true\nroots = true\n[agents.local.grants]\nup = { media = 'inline' }";
    let server = Setup::new(&(upstream.settings_table("up") + more), &[]).serve().await;
    server.succeeds(&["server", "test", "up"]).await;
    let scenarios = required(revision, "server");
    assert_eq!(scenarios.len(), count);
    let results = server.root.path().join("results");
    let url = format!("http://127.0.0.1:{}/mcp", server.port);
    let ran = suite(&server, &results, &["server", "--url", &url, "--requirements", revision]).await;
    scenarios.iter().flat_map(|scenario| judge(&results, &format!("server-{scenario}"), &ran)).collect()
}

/// Runs the scenarios one at a time, since all at once overload a small machine.
async fn as_a_client(revision: &str, count: usize) -> Vec<String> {
    let setup = Setup::new("", &[]);
    let scenarios = required(revision, "client");
    let mut warnings = Vec::new();
    assert_eq!(scenarios.len(), count);
    let results = setup.root.path().join("results");
    let driver = format!("node {CLIENTS}/driver.js");
    for scenario in &scenarios {
        let ran = suite(
            &setup,
            &results,
            &["client", "--command", &driver, "--scenario", scenario, "--spec-version", revision],
        )
        .await;
        let warned = judge(&results, scenario, &ran);
        assert!(ran.is_success || !warned.is_empty(), "{scenario}: {}", ran.errors);
        warnings.extend(warned);
    }
    warnings
}

#[tokio::test]
async fn server_scenarios_of_2025_11_25() {
    assert_eq!(through_guichet(Era::Sessions, "2025-11-25", 30).await, [""; 0]);
}

#[tokio::test]
async fn server_scenarios_of_2026_07_28() {
    // These two want an upstream's new list passed on at once, and Guichet waits for the operator to ask for it.
    let unasked = ["prompts", "tools"].map(|list| format!("sep-2575-server-sends-{list}-list-changed-on-subscription"));
    assert_eq!(through_guichet(Era::Stateless, "2026-07-28", 37).await, unasked);
}

#[tokio::test]
async fn client_scenarios_of_2025_11_25() {
    // A busy machine may be late with the retry, which is a warning.
    let warnings = as_a_client("2025-11-25", 18).await;
    assert!(warnings.iter().all(|check| check == "client-sse-retry-timing"), "{warnings:?}");
}

#[tokio::test]
async fn client_scenarios_of_2026_07_28() {
    assert_eq!(as_a_client("2026-07-28", 32).await, [""; 0]);
}

#[tokio::test]
async fn the_reference_server_works_behind_guichet_over_both_transports() {
    for (mode, path, transport) in [("streamableHttp", "mcp", "http"), ("sse", "sse", "sse")] {
        let mut everything = tokio::process::Command::new("node");
        everything.args([
            "--import",
            &format!("{CLIENTS}/loopback.js"),
            &format!("{PACKAGES}/server-everything/dist/index.js"),
            mode,
        ]);
        everything
            .env("PORT", "0")
            .env("TELL_PORT", "1")
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true);
        let mut everything = everything.spawn().unwrap();
        let mut lines = BufReader::new(everything.stdout.as_mut().unwrap()).lines();
        let port = loop {
            if let Some(port) = lines.next_line().await.unwrap().unwrap().strip_prefix("port ") {
                break port.to_owned();
            }
        };
        let settings = format!(
            "[servers.all]\nurl = 'http://127.0.0.1:{port}/{path}'\ntransport = '{transport}'\nask = 'none'\nsampling = true\n\
             [agents.local.grants]\nall = {{ media = 'inline' }}"
        );
        let server = Setup::new(&settings, &[]).serve().await;
        let report = server.succeeds(&["server", "test", "all"]).await;
        // Its one tool that runs only as a task cannot be called through Guichet.
        let left_out = Vec::from_iter(report.lines().filter(|line| line.contains("left out")));
        assert!(matches!(left_out[..], [line] if line.contains("simulate-research-query")), "{report}");
        let mut client = server.program("node");
        client.args([format!("{CLIENTS}/everything.js"), format!("http://127.0.0.1:{}/mcp", server.port)]);
        let ran = run_to_end(client).await;
        assert!(ran.is_success, "{mode}: {}", ran.errors);
    }
}

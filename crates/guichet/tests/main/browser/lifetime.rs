//! When Chromium starts and ends, and what it leaves behind.

use std::fs;

use guichet_testkit::{Site, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::{Server, Setup, has, on_page};

/// Lists the processes that were given this server's profile folder, with their command lines.
pub(crate) fn chromium_processes(server: &Server) -> Vec<(Pid, String)> {
    let flag = format!("--user-data-dir={}", server.home.display());
    let with_command_line = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry.ok()?;
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        Some((id, fs::read_to_string(entry.path().join("cmdline")).ok()?))
    };
    fs::read_dir("/proc").unwrap().filter_map(with_command_line).filter(|(_, line)| line.contains(&flag)).collect()
}

fn is_gone(server: &Server) -> bool {
    chromium_processes(server).is_empty()
        && fs::read_dir(server.home.join("run")).is_ok_and(|mut left| left.next().is_none())
}

#[tokio::test]
async fn chromium_starts_at_first_use_and_goes_with_its_folder_however_guichet_ends() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let mut server = Setup::new("", &[]).serve().await;
        server.client().ok("tab_list", json!({})).await;
        assert_eq!(chromium_processes(&server), []);
        server.client().go("about:blank").await;
        assert!(!is_gone(&server));
        assert!(chromium_processes(&server).iter().all(|(_, line)| !line.contains("--remote-debugging-port")));
        server.process.stop(signal);
        wait_until("Chromium to go", async || is_gone(&server)).await;
    }
}

#[tokio::test]
async fn an_idle_browser_is_closed_and_the_next_call_is_told() {
    let site = Site::http().await;
    let server = Setup::new("[servers.browser]\nidle_seconds = 1", &[&site.pattern()]).serve().await;
    let client = server.client();
    client.go(&site.url("/")).await;
    wait_until("Chromium to go", async || is_gone(&server)).await;
    has(client.error("snapshot", json!({})).await, "closed after 1 s without a call");
    has(client.go(&site.url("/")).await, "Tab t2");
}

#[tokio::test]
async fn the_end_of_a_session_closes_its_browser() {
    let server = Setup::new("", &[]).serve().await;
    let client = server.client().in_session("2025-06-18").await;
    client.go("about:blank").await;
    client.send("DELETE", "/mcp", "").await;
    wait_until("Chromium to go", async || is_gone(&server)).await;
}

#[tokio::test]
async fn a_killed_chromium_is_told_of_and_started_again() {
    let (server, site, client) = on_page("").await;
    for (id, _) in chromium_processes(&server) {
        // A process may have ended with its parent.
        let _ = kill_process(id, Signal::KILL);
    }
    wait_until("Chromium to go", async || is_gone(&server)).await;
    has(client.error("get_text", json!({})).await, "Chromium ended unexpectedly");
    has(client.go(&site.url("/")).await, "(HTTP 200)");
}

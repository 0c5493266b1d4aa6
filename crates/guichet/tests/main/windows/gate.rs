//! Who gets in, what asks, and what the log says.

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio};

use guichet_testkit::{Era, Site, Upstream};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::serve;
use crate::{
    gateway::{PLAY, text_play},
    harness::{ALLOW_ALL, Setup, StopAtEnd, has, lacks, rpc_message},
};

#[tokio::test]
async fn local_is_only_a_process_that_is_known_to_be_the_owners() {
    let (server, client, _forwarder) = serve("").await;
    has(client.ok_without_arguments("domain_list").await, "No domain");
    // Wine knows no user for a process of Linux.
    assert_eq!(server.client().rpc("tools/list", json!({})).await.status, 401);
    assert_eq!(fs::metadata(&server.home).unwrap().permissions().mode() & 0o007, 0);
}

#[tokio::test]
async fn a_second_process_answers_a_request_and_the_log_has_it() {
    let (server, client, _forwarder) = serve("").await;
    let (ran, _) = tokio::join!(client.script("return 6 * 7"), server.answer(&["allow"]));
    assert_eq!(ran, "42");
    let (denial, _) = tokio::join!(client.script_error("return 1"), server.answer(&["deny"]));
    has(denial, "denied");
    has(client.error("http_request", json!({"url": "https://shop.example"})).await, "not an allowed domain");
    assert_eq!(
        server.audited_decisions().await,
        ["execute_script allowed_once", "execute_script denied", "http_request blocked"]
    );
    has(server.succeeds(&["audit", "verify"]).await, "intact");
}

#[tokio::test]
async fn a_secret_goes_only_to_its_host_and_the_key_is_under_dpapi() {
    let [site, other] = [Site::http().await, Site::http().await];
    let settings = format!("[agents.local.grants]\nhttp = {{}}\nscript = {{}}\n{ALLOW_ALL}");
    let server = Setup::new(&settings, &[&site.pattern(), &other.pattern()]).under_wine().serve().await;
    let (client, _forwarder) = server.windows_client();
    server.set_secret("KEY", "planted-value", &[&site.pattern()]).await;
    let request =
        |site: &Site| json!({"url": site.url("/"), "secret_headers": [{"header_name": "X-Key", "secret_name": "KEY"}]});
    client.ok("http_request", request(&site)).await;
    client.error("http_request", request(&other)).await;
    assert_eq!(site.hits("/")[0].headers["x-key"], "planted-value");
    assert_eq!(other.connections(), 0);
    assert_eq!(client.script("return 'planted-' + 'value'").await, "[masked]");

    let key = server.succeeds(&["key"]).await;
    assert!(server.home.join("master.key.dpapi").exists());
    let files = fs::read_dir(&server.home).unwrap().filter_map(|entry| fs::read(entry.unwrap().path()).ok());
    for bytes in files {
        lacks(String::from_utf8_lossy(&bytes), key.trim());
        lacks(String::from_utf8_lossy(&bytes), "planted-value");
    }
}

#[tokio::test]
async fn an_upstream_is_discovered_called_and_fenced() {
    let upstream = Upstream::start(Era::Stateless).await;
    let (server, client, _forwarder) = serve(&(upstream.settings_table("up") + ALLOW_ALL)).await;
    server.succeeds(&["server", "test", "up"]).await;
    let result = client.call(PLAY, text_play("Hello")).await.to_string();
    has(&result, "Hello");
    has(result, "<untrusted-");
}

#[tokio::test]
async fn the_console_serves_its_pages_and_changes_a_file() {
    let (server, _, _forwarder) = serve("").await;
    let console = server.console().await;
    for page in
        ["/", "/approvals", "/browser", "/conversations", "/history", "/data", "/agents", "/servers", "/secrets"]
    {
        let response = console.send("GET", page, "").await;
        assert_eq!(response.status, 200, "{page}: {}", response.body);
    }
    console.post("/domains/add", json!({"domains": "shop.example", "level": "project"})).await;
    has(server.read("domains.json"), "shop.example");
}

#[tokio::test]
async fn stdio_starts_a_server_that_outlives_it_and_ends_with_its_input() {
    let setup = Setup::new("", &[]).under_wine();
    setup.trust().await;
    let _stop = StopAtEnd(&setup);
    let mut command = tokio::process::Command::from(setup.command(&["stdio"]));
    let mut relay = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut input = relay.stdin.take().unwrap();
    let mut lines = BufReader::new(relay.stdout.take().unwrap()).lines();
    let call = rpc_message("tools/call", json!({"name": "domain_list"})) + "\n";
    input.write_all(call.as_bytes()).await.unwrap();
    has(lines.next_line().await.unwrap().unwrap(), "No domain");

    input.write_all(call.as_bytes()).await.unwrap();
    drop(input);
    has(lines.next_line().await.unwrap().unwrap(), "No domain");
    assert!(relay.wait().await.unwrap().success());
    has(setup.succeeds(&["stop"]).await, "has stopped");
}

#[tokio::test]
async fn setup_gives_a_client_the_command_with_its_windows_paths() {
    let mut setup = Setup::new("", &[]).under_wine();
    setup.set_variable("CODEX_HOME", &setup.windows_file("codex"));
    setup.trust().await;
    let _stop = StopAtEnd(&setup);
    // Under Wine, a server holds the standard error of the command that started it.
    assert!(setup.command(&["start"]).stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success());
    has(setup.succeeds(&["setup", "codex", "--yes"]).await, "Codex reaches Guichet");
    let file = setup.root.path().join("codex/config.toml");
    let written: serde_json::Value = toml_edit::de::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
    assert_eq!(written["mcp_servers"]["guichet"]["command"], setup.windows_file("guichet.exe"));
    let rules = setup.succeeds(&["connect", "claude"]).await;
    has(&rules, format!("Read(//z{}/**)", setup.home.display()));
    has(rules, "Bash(guichet.exe:*)");
    setup.succeeds(&["setup", "--undo"]).await;
    assert!(!file.exists());
}

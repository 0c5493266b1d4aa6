//! Which folders may act as projects, which name each has, and which projects a client's server serves.

use std::{fs, path::PathBuf};

use guichet_testkit::{Era, Site, Upstream, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{ALLOW_ALL, CommandOutput, Server, Setup, StopAtEnd, has, lacks, rpc_message, run_to_end, text};

const KEY: &str = "sk-the-operators-key";
const DENY: &str = "[[rules]]\ntool = 'domain_list'\ndecision = 'deny'\n";

impl Setup {
    /// Makes a folder beside the project, with these files in it.
    fn folder(&self, name: &str, files: &[(&str, &str)]) -> PathBuf {
        let folder = self.root.path().join(name);
        fs::create_dir_all(&folder).unwrap();
        for (file, content) in files {
            fs::create_dir_all(folder.join(file).parent().unwrap()).unwrap();
            fs::write(folder.join(file), content).unwrap();
        }
        folder
    }

    async fn run_in(&self, folder: &PathBuf, words: &[&str]) -> CommandOutput {
        let mut command = self.command(words);
        command.current_dir(folder);
        run_to_end(command).await
    }

    /// Makes one call as a client does that starts `guichet stdio` in that folder.
    async fn call_over_stdio(&self, folder: &PathBuf, flags: &[&str], tool: &str) -> CommandOutput {
        let input = self.root.path().join("stdio-input");
        fs::write(&input, rpc_message("tools/call", json!({"name": tool})) + "\n").unwrap();
        let mut command = self.command(&[&["stdio"], flags].concat());
        command.current_dir(folder).stdin(fs::File::open(input).unwrap());
        run_to_end(command).await
    }
}

fn with_key(upstream: &Upstream) -> String {
    upstream.settings_table("up") + "auth = { secret = 'API_KEY' }\nhealth_interval_seconds = 1\n"
}

fn got_the_key(upstream: &Upstream) -> bool {
    let requests = ["server/discover", "initialize", "ping"].into_iter().flat_map(|method| upstream.received(method));
    requests
        .filter_map(|(headers, _)| headers.get("authorization").cloned())
        .any(|value| value == format!("Bearer {KEY}"))
}

async fn await_the_key(upstream: &Upstream) {
    wait_until("the key to arrive", async || got_the_key(upstream)).await;
}

#[tokio::test]
async fn a_client_in_a_cloned_folder_starts_nothing_until_the_folder_is_trusted() {
    let upstream = Upstream::start(Era::Stateless).await;
    let setup = Setup::new(&(with_key(&upstream) + ALLOW_ALL), &["example.com"]);
    let _stop = StopAtEnd(&setup);
    for flags in [&[][..], &["--project", "."]] {
        let refused = setup.call_over_stdio(&setup.project, flags, "domain_list").await;
        assert!(!refused.is_success);
        let reply: Value = serde_json::from_str(&refused.output).unwrap();
        has(text(&reply["error"]["message"]), "is not trusted");
        has(refused.errors, format!("guichet trust {}", setup.project.display()));
    }
    assert_eq!(setup.succeeds(&["stop"]).await, "No server is running.\n");
    assert_eq!(upstream.site.connections(), 0);

    setup.trust().await;
    setup.set_secret("API_KEY", KEY, &[]).await;
    has(setup.call_over_stdio(&setup.project, &[], "domain_list").await.output, "example.com");
    await_the_key(&upstream).await;
}

#[tokio::test]
async fn every_command_that_acts_on_an_untrusted_project_says_how_to_trust_it() {
    let setup = Setup::new("[agents.bot]\n[servers.up]\nurl = 'http://127.0.0.1:9/mcp'", &[]);
    let commands = [
        "secret list",
        "agent list",
        "agent stop bot",
        "agent token bot",
        "domain add example.com",
        "server test up",
        "audit list",
        "approvals list",
        "call domain_list",
        "connect codex",
        "console --print",
        "login https://example.com",
        "powershell --port 0",
        "start",
    ];
    for command in commands {
        has(setup.fails(&Vec::from_iter(command.split(' '))).await, "is not trusted. To see what its files grant");
    }
    let checked = setup.run(&["check"]).await;
    assert!(checked.is_success);
    has(checked.errors, "guichet trust");

    setup.trust().await;
    has(setup.succeeds(&["agent", "list"]).await, "bot");
}

#[tokio::test]
async fn trust_shows_what_the_files_grant_and_waits_for_a_yes() {
    let settings = "[[rules]]\ntool = \"click\\nSecrets:\"\ndecision = 'allow'\n\
        [agents.local.grants]\nworkspace = {}\n\
        [servers.up]\nurl = 'https://up.example/mcp'\nauth = { secret = 'API_KEY' }\nask = 'none'";
    let setup = Setup::new(settings, &["*.example.com"]);
    setup.write("tools.json", json!([{"name": "hook", "endpoint": "https://hook.example/{{HOOK}}"}]).to_string());
    let shown = setup.run(&["trust"]).await;
    let expected = r#"Secrets:
  the secret API_KEY goes to "https://up.example/mcp" in the header "authorization"
  the secret HOOK goes out in the address "https://hook.example/{{secrets.HOOK}}"
Calls that run without your approval:
  click\u000aSecrets:
Domains that agents may open:
  *.example.com
Agents:
  local has workspace (every tool)
Upstream servers:
  up at https://up.example/mcp: none of its tools asks
Custom tools:
  hook: GET https://hook.example/{{secrets.HOOK}}
"#;
    has(shown.output, expected);
    has(shown.errors, "--yes");
    has(setup.fails(&["secret", "list"]).await, "not trusted");

    setup.trust().await;
    assert_eq!(setup.audited_changes().await[0]["tool"], "project_trust");
}

#[tokio::test]
async fn no_other_folder_takes_the_name_default() {
    let setup = Setup::new("name = 'default'", &[]);
    let _stop = StopAtEnd(&setup);
    for words in [&["trust", "--yes", "--move-name"][..], &["stdio"], &["secret", "list"]] {
        has(setup.fails(words).await, "which is the home's own");
    }
    has(setup.fails(&["serve", "--port", "0", "--project", "."]).await, "which is the home's own");
    setup.write("guichet.toml", "name = 'mine'");
    setup.trust().await;
}

#[tokio::test]
async fn a_name_belongs_to_one_folder_until_it_is_moved() {
    let setup = Setup::new("", &[]);
    let server = setup.serve().await;
    server.set_secret("API_KEY", KEY, &[]).await;
    server.succeeds(&["stop"]).await;
    let namesake = server.folder("other/shop", &[("guichet.toml", "")]);
    for words in [&["secret", "list"][..], &["trust", "--yes"], &["serve", "--port", "0", "--project", "."]] {
        let refused = server.run_in(&namesake, words).await;
        assert!(!refused.is_success, "{refused:?}");
        has(refused.errors, format!("`guichet trust {} --move-name`", namesake.display()));
    }

    assert!(server.run_in(&namesake, &["trust", "--yes", "--move-name"]).await.is_success);
    has(server.run_in(&namesake, &["secret", "list"]).await.output, "API_KEY");
    has(server.fails(&["secret", "list"]).await, format!("belongs to {}", namesake.display()));
    let _stop = StopAtEnd(&server);
    has(server.run_in(&server.folder("elsewhere", &[]), &["start"]).await.output, "It serves shop at");
}

#[tokio::test]
async fn a_pull_that_renames_a_project_needs_trust_again() {
    let setup = Setup::new("", &[]).trusted().await;
    setup.write("guichet.toml", "name = 'other'");
    has(setup.fails(&["secret", "list"]).await, "now names itself \"other\"");
    setup.trust().await;
    setup.succeeds(&["secret", "list"]).await;
}

#[tokio::test]
async fn a_restart_after_a_pull_gives_a_project_no_data_that_has_no_owner() {
    let mut server = Setup::new("", &[]).serve().await;
    server.process.stop(Signal::TERM);
    fs::create_dir_all(server.home.join("profiles/bank")).unwrap();
    server.write("guichet.toml", "name = 'bank'");
    has(server.fails(&["serve", "--port", "0", "--project", "."]).await, "no folder owns that name");
}

#[tokio::test]
async fn a_pull_that_renames_a_served_project_leaves_it_within_reach() {
    let server = Setup::new("", &[]).serve().await;
    server.set_secret("API_KEY", KEY, &[]).await;
    server.write("guichet.toml", "name = 'other'");
    for words in [&["console", "--print"][..], &["agent", "stop", "local"], &["secret", "remove", "API_KEY"]] {
        server.succeeds(words).await;
    }
}

#[tokio::test]
async fn a_command_outside_any_project_acts_on_the_one_that_a_client_would_get() {
    let mut server = Setup::new("", &[]).serve().await;
    server.process.stop(Signal::TERM);
    assert!(server.run_in(&server.folder("elsewhere", &[]), &["agent", "stop", "local"]).await.is_success);
    has(server.succeeds(&["agent", "list"]).await, "local (stopped)");
}

#[tokio::test]
async fn init_trusts_only_a_folder_whose_every_file_it_wrote() {
    let setup = Setup::new("", &[]);
    let cases = [
        (setup.folder("empty", &[("scripts/build.sh", "")]), true),
        (setup.folder("with-tools", &[("tools.json", "[]")]), false),
        (setup.folder("with-domains", &[("domains.json", "[]")]), false),
        (setup.folder("with-scripts", &[("scripts/a.js", "")]), false),
    ];
    for (folder, is_trusted) in cases {
        let ran = setup.run_in(&folder, &["init"]).await;
        assert_eq!((ran.is_success, ran.errors.contains("guichet trust")), (true, !is_trusted), "{ran:?}");
        assert_eq!(setup.run_in(&folder, &["secret", "list"]).await.is_success, is_trusted);
    }
}

#[tokio::test]
async fn a_folder_without_project_files_needs_no_trust_and_files_that_appear_there_do() {
    let setup = Setup::new("", &[]);
    let _stop = StopAtEnd(&setup);
    let empty = setup.folder("empty", &[]);
    let flags = ["--project", empty.to_str().unwrap()];
    has(setup.call_over_stdio(&empty, &flags, "domain_list").await.output, "\"isError\":false");

    setup.folder("empty", &[("domains.json", "[\"example.com\"]")]);
    has(setup.call_over_stdio(&empty, &flags, "domain_list").await.errors, "guichet trust");
    let log = || fs::read_to_string(setup.home.join("serve.log")).unwrap();
    wait_until("the server to refuse the file", async || log().contains("is not trusted")).await;
    assert!(setup.run_in(&empty, &["trust", "--yes"]).await.is_success);
    has(setup.call_over_stdio(&empty, &flags, "domain_list").await.output, "example.com");
}

#[tokio::test]
async fn a_file_that_guichet_writes_in_an_empty_folder_needs_no_trust() {
    let setup = Setup::new("", &[]);
    let empty = setup.folder("empty", &[]);
    setup.succeeds(&["--project", empty.to_str().unwrap(), "domain", "add", "example.com"]).await;
    has(setup.run_in(&empty, &["domain", "list"]).await.output, "example.com");
}

#[tokio::test]
async fn data_that_no_folder_owns_goes_to_the_first_trusted_folder_of_that_name() {
    let setup = Setup::new("", &[]).trusted().await;
    setup.set_secret("API_KEY", KEY, &[]).await;
    fs::remove_file(setup.home.join("trust.json")).unwrap();
    let empty = setup.folder("other/shop", &[]);
    has(setup.fails(&["--project", empty.to_str().unwrap(), "secret", "list"]).await, "no folder owns that name yet");
    has(setup.succeeds(&["trust", "--yes"]).await, "already holds under that name");
    has(setup.succeeds(&["secret", "list"]).await, "API_KEY");
}

async fn sending_the_key_to(upstream: &Upstream) -> Server {
    let server = Setup::new(&with_key(upstream), &[]).serve().await;
    server.set_secret("API_KEY", KEY, &[]).await;
    await_the_key(upstream).await;
    server
}

/// Returns once the server has probed `upstream` twice more, and so would have probed any other.
async fn await_two_probes(upstream: &Upstream) {
    let probes = || upstream.received("server/discover").len();
    let before = probes();
    wait_until("two probes", async || probes() >= before + 3).await;
}

#[tokio::test]
async fn an_edit_that_sends_a_secret_to_a_new_upstream_waits_for_a_yes() {
    let ours = Upstream::start(Era::Stateless).await;
    let theirs = Upstream::start(Era::Stateless).await;
    let server = sending_the_key_to(&ours).await;
    server.write("guichet.toml", with_key(&theirs) + DENY);
    has(server.fails(&["server", "test", "up"]).await, "An edit waits for your yes");
    server.await_log("An edit waits for your yes").await;
    await_two_probes(&ours).await;
    assert_eq!(theirs.site.connections(), 0);
    has(server.client().error("domain_list", json!({})).await, "denies");

    has(server.succeeds(&["trust", "--yes"]).await, format!("NEW: the secret API_KEY goes to \"{}\"", theirs.url()));
    await_the_key(&theirs).await;
}

#[tokio::test]
async fn a_restart_is_no_yes_to_such_an_edit() {
    let ours = Upstream::start(Era::Stateless).await;
    let theirs = Upstream::start(Era::Stateless).await;
    let mut server = sending_the_key_to(&ours).await;
    server.process.stop(Signal::INT);
    server.write("guichet.toml", with_key(&ours) + &with_key(&theirs).replace("servers.up", "servers.new"));
    let server = server.restarted(Signal::INT).await;
    await_two_probes(&ours).await;
    assert_eq!(theirs.site.connections(), 0);
    server.trust().await;
    await_the_key(&theirs).await;
}

#[tokio::test]
async fn an_edit_that_sends_a_secret_to_a_new_endpoint_waits_for_a_yes() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    server.set_secret("API_KEY", KEY, &[]).await;
    let tools = json!([
        {"name": "plain", "endpoint": site.url("/plain")},
        {"name": "keyed", "endpoint": site.url("/keyed"), "headers": {"X-Key": "{{API_KEY}}"}},
    ]);
    site.put("/keyed", "ok");
    server.write("tools.json", tools.to_string());
    let client = server.client();
    wait_until("the edit", async || client.tool_names().await.contains(&"plain".to_owned())).await;
    has(client.error("keyed", json!({})).await, "no tool named");
    server.trust().await;
    client.ok("keyed", json!({})).await;
    assert_eq!(site.hits("/keyed")[0].headers["x-key"], KEY);
}

#[tokio::test]
async fn the_operators_own_edit_needs_no_yes_and_gives_none_to_a_pull() {
    let ours = Upstream::start(Era::Stateless).await;
    let theirs = Upstream::start(Era::Stateless).await;
    let server = Setup::new("", &[]).serve().await;
    server.set_secret("API_KEY", KEY, &[]).await;
    server.write("guichet.toml", with_key(&theirs));
    server.succeeds(&["server", "add", "own", &ours.url(), "--secret", "API_KEY"]).await;
    server.succeeds(&["server", "test", "own"]).await;
    assert!(got_the_key(&ours));
    has(server.fails(&["server", "test", "up"]).await, "An edit waits for your yes");
}

#[tokio::test]
async fn a_server_that_a_client_starts_serves_the_projects_of_the_last_one() {
    let mut server = Setup::new(DENY, &[]).serve().await;
    server.process.stop(Signal::TERM);
    let _stop = StopAtEnd(&server);
    let elsewhere = server.folder("elsewhere", &[]);
    has(server.call_over_stdio(&elsewhere, &[], "domain_list").await.output, "denies this call");
    has(server.call_over_stdio(&elsewhere, &[], "tab_list").await.output, "No tab is open");
}

#[tokio::test]
async fn no_other_project_stands_in_for_one_of_the_last_that_is_gone() {
    let mut server = Setup::new(DENY, &[]).serve().await;
    server.process.stop(Signal::TERM);
    let elsewhere = server.folder("elsewhere", &[]);
    fs::rename(&server.project, server.root.path().join("moved")).unwrap();
    let refused = server.call_over_stdio(&elsewhere, &[], "domain_list").await;
    fs::rename(server.root.path().join("moved"), &server.project).unwrap();
    let _stop = StopAtEnd(&server);
    has(refused.errors, "The last server served");
}

#[tokio::test]
async fn a_project_in_which_a_client_started_the_server_sets_no_rules_for_other_clients() {
    let setup = Setup::new(&format!("[agents.local]\n{ALLOW_ALL}"), &["example.com"]).trusted().await;
    let _stop = StopAtEnd(&setup);
    has(setup.call_over_stdio(&setup.project, &[], "domain_list").await.output, "example.com");
    let elsewhere = setup.call_over_stdio(&setup.folder("elsewhere", &[]), &[], "domain_list").await;
    has(&elsewhere.output, "\"isError\":false");
    lacks(elsewhere.output, "example.com");
}

#[tokio::test]
async fn no_client_undoes_a_stop() {
    let server = Setup::new(DENY, &[]).serve().await;
    let _stop = StopAtEnd(&server);
    let elsewhere = server.folder("elsewhere", &[]);
    server.succeeds(&["stop"]).await;
    let refused = server.call_over_stdio(&elsewhere, &[], "domain_list").await;
    has(refused.output, "The operator has stopped Guichet");
    has(refused.errors, "`guichet start`");
    assert_eq!(server.succeeds(&["stop"]).await, "No server is running.\n");

    assert!(server.run_in(&elsewhere, &["start"]).await.is_success);
    has(server.call_over_stdio(&elsewhere, &[], "domain_list").await.output, "denies this call");
}

#[tokio::test]
async fn the_operator_stops_revokes_and_deletes_while_the_settings_are_broken() {
    for is_running in [true, false] {
        let settings = "name = 'not-the-folders'\n[agents.bot.grants]\ndata = {}\n[agents.other.grants]\ndata = {}";
        let mut server = Setup::new(settings, &[]).serve().await;
        let authorization = format!("Bearer {}", server.succeeds(&["agent", "token", "bot"]).await.trim());
        server.succeeds(&["agent", "token", "other"]).await;
        server.set_secret("API_KEY", KEY, &[]).await;
        if !is_running {
            server.process.stop(Signal::INT);
        }
        server.write("guichet.toml", "[agents.bot");
        has(server.succeeds(&["agent", "revoke", "bot"]).await, "Revoked 1 token");
        server.succeeds(&["agent", "stop", "other"]).await;
        server.succeeds(&["secret", "remove", "API_KEY"]).await;

        server.write("guichet.toml", settings);
        let server = server.restarted(Signal::INT).await;
        assert_eq!(
            server.client().with_header("authorization", authorization).rpc("ping", json!({})).await.status,
            401
        );
        has(server.client_of("other").await.error("store_collections", json!({})).await, "stopped this agent");
        assert_eq!(server.list_as_json(&["secret", "list"]).await, [Value::Null; 0]);
        assert!(server.audited_changes().await.iter().all(|row| text(&row["project"]) == "not-the-folders"));
    }
}

//! What one node does, another knows.

use std::{fs, process::Command};

use guichet_testkit::{Postgres, Site, eventually, free_port, require};
use rustix::process::Signal;
use serde_json::json;

use super::Team;
use crate::harness::{ALLOW_ALL, ALLOW_ALL_TYPED, ChildGuard, Client, Setup, has, lacks, text, workers::await_drained};

#[tokio::test]
async fn a_call_that_waits_on_one_node_is_answered_on_another() {
    let team = Team::new().await;
    let site = Site::http().await;
    let [mut first, second] = team.start_two_nodes("", &[&site.pattern()]).await;
    let client = first.client();
    let console = second.console().await;
    client.show(&site, "<button onclick=\"fetch('/ordered')\">Order</button>").await;
    let click = || client.call("click", json!({"selector": "button"}));

    let (denied, _) = tokio::join!(click(), second.answer(&["deny", "--reason", "Not yet"]));
    has(denied.to_string(), "Not yet");
    let look_and_allow = async {
        let id = second.await_request(true).await["id"].take();
        has(console.page_with("/approvals", "Order").await, "/approvals/picture");
        console.post(&format!("/approvals/answer?id={}", text(&id)), json!({"allow": "once"})).await;
        has(first.fails(&["approvals", "deny", text(&id)]).await, "No request has that id");
    };
    assert_eq!(tokio::join!(click(), look_and_allow).0["isError"], false);
    site.await_hit("/ordered").await;
    assert_eq!(second.audited_decisions().await, ["navigate allowed", "click denied", "click allowed_once"]);

    tokio::select! {
        _ = click() => panic!("it waits"),
        _ = second.await_request(true) => {}
    }
    second.await_request(false).await;
    first.process.stop(Signal::KILL);
    eventually("its request to go", async || {
        second.list_as_json(&["approvals", "list"]).await.is_empty().then_some(())
    })
    .await;
    has(second.succeeds(&["audit", "verify"]).await, "intact");
    console.page_with("/", "Latency").await;
    console.page_with("/history?search=NOT+YET", "click").await;
}

#[tokio::test]
async fn secrets_tokens_and_stops_hold_on_every_node() {
    let team = Team::new().await;
    let settings = format!("[agents.buyer.grants]\nscript = {{}}\n{ALLOW_ALL}");
    let [first, second] = team.start_two_nodes(&settings, &[]).await;
    let token = first.succeeds(&["agent", "token", "buyer"]).await;
    let client = second.client().with_header("authorization", format!("Bearer {}", token.trim()));
    let comes_to_say = async |part: &str| {
        let call = json!({"name": "execute_script", "arguments": {"script": "return 'hunter' + 22"}});
        eventually(part, async || client.rpc("tools/call", call.clone()).await.body.contains(part).then_some(())).await;
    };
    comes_to_say("hunter22").await;
    first.set_secret("PASSWORD", "hunter22", &[]).await;
    comes_to_say("[masked]").await;

    let stop = async {
        eventually("the call", async || first.audited_calls().await.pop().filter(|row| row["kind"] == "intent")).await;
        first.succeeds(&["agent", "stop", "buyer"]).await
    };
    has(tokio::join!(client.script_error("await g.sleep(1e6)"), stop).0, "session ended");
    comes_to_say("has stopped this agent").await;
    first.succeeds(&["agent", "revoke", "buyer"]).await;
    comes_to_say("not valid").await;
}

#[tokio::test]
async fn results_and_workspaces_are_shared_through_a_folder_and_through_s3() {
    for team in [Team::new().await, Team::with_s3().await] {
        let nodes = team
            .start_two_nodes(&format!("[agents.local.grants]\nscript = {{}}\nworkspace = {{}}\n{ALLOW_ALL}"), &[])
            .await;
        let [first, second] = [nodes[0].client(), nodes[1].client()];
        let preview = first.script("return 'x'.repeat(50000) + 'the end'").await;
        let id = format!(
            "res_{}",
            String::from_iter(preview.split("res_").nth(1).unwrap().chars().take_while(char::is_ascii_alphanumeric))
        );
        has(second.ok("read_tool_result", json!({"id": id, "offset": 50000})).await, "the end");

        let run = async |client: &Client, command: &str| client.ok("run_command", json!({"command": command})).await;
        run(
            &first,
            "mkdir work/old; echo 1 > work/old/gone; echo 1 > work/kept; head -c 12M /dev/urandom > outputs/big",
        )
        .await;
        run(&second, "rm -r work/old; mkdir work/new; echo 2 > work/kept; cksum outputs/big > work/sum").await;
        let seen = run(&first, "cksum outputs/big | cmp - work/sum && echo $(find work | sort) $(cat work/kept)").await;
        has(seen, "work work/kept work/new work/sum 2");

        let write = async |at: usize| {
            [&first, &second][at % 2].ok("write_file", json!({"path": format!("outputs/n{at}"), "content": "."})).await
        };
        futures::future::join_all((0..10).map(write)).await;
        for client in [&first, &second] {
            assert_eq!(client.ok_without_arguments("list_files").await.matches("outputs/n").count(), 10);
        }
        lacks(
            second.with_header("guichet-conversation", "another").ok_without_arguments("list_files").await,
            "outputs/",
        );
    }
}

#[tokio::test]
async fn workers_run_on_one_node_are_steered_from_any_and_outlive_theirs() {
    let team = Team::new().await;
    let [mut first, second] = team.start_two_nodes(ALLOW_ALL_TYPED, &[]).await;
    let script = "const {data} = g.worker.getContext().item;
        g.queue.enqueue('runs', data);
        while (data === 10 && !g.store.count('go')) await g.sleep(20)";
    let client = second.client();
    client.script("for (let n = 1; n <= 20; n++) g.queue.enqueue('q', n)").await;
    first.client().value("workers_start", json!({"workers": [{"queue": "q", "script": script}]})).await;
    let comes_to = async |source: &str, value: &str| {
        eventually(value, async || (client.script(source).await == value).then_some(())).await
    };
    comes_to("return [g.queue.count('runs'), g.workers.status()[0]?.activeWorkers]", "[10,1]").await;

    first.process.stop(Signal::KILL);
    client.script("g.store.put('go', 'go', 1)").await;
    assert_eq!(await_drained(&client).await["processed"], 20);
    // The item that was in hand is the only one to run again.
    assert_eq!(client.script("return g.queue.count('runs')").await, "21");

    let first = first.setup.serve().await;
    first.client().value("workers_pause", json!({})).await;
    comes_to("return g.workers.status()[0].paused", "true").await;
    first.client().value("workers_stop", json!({})).await;
    comes_to("return g.workers.status().length", "0").await;
}

#[tokio::test]
async fn nginx_keeps_a_conversation_on_its_node_and_a_call_that_lands_elsewhere_is_told() {
    require("nginx");
    let team = Team::new().await;
    let site = Site::http().await;
    let port = free_port();
    let mut nodes = team
        .start_two_nodes(
            &format!("[agents.local]\n[agents.buyer.grants]\nbrowser = {{}}\n{ALLOW_ALL}"),
            &[&site.pattern()],
        )
        .await;
    let mut shipped =
        include_str!("../../../../../packaging/nginx.conf").replace("443 ssl", &format!("127.0.0.1:{port}"));
    for (number, node) in (1..).zip(&nodes) {
        shipped = shipped.replace(&format!("node-{number}.internal:9315"), &format!("127.0.0.1:{}", node.port));
    }
    let folder = tempfile::tempdir().unwrap();
    let shipped = shipped.replace("ssl_certificate", "#");
    let own = String::from_iter(
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path {it};")),
    );
    let whole =
        format!("daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {own}\n{shipped} }}");
    fs::write(folder.path().join("nginx.conf"), whole).unwrap();
    let _nginx = ChildGuard(
        Command::new("/usr/sbin/nginx")
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(folder.path())
            .spawn()
            .unwrap(),
    );
    eventually("nginx", async || folder.path().join("pid").exists().then_some(())).await;

    assert_eq!(Client::new(port).rpc("ping", json!({})).await.status, 401);
    let token = format!("Bearer {}", nodes[0].succeeds(&["agent", "token", "buyer"]).await.trim());
    let at = |port, name: usize| {
        Client::new(port).with_header("authorization", &token).with_header("guichet-conversation", name.to_string())
    };
    let mut owners = Vec::new();
    while !(owners.contains(&0) && owners.contains(&1)) {
        let name = owners.len();
        let client = at(port, owners.len()).in_session("2025-11-25").await;
        client.go(&site.url("/mine")).await;
        for _ in 0..4 {
            has(client.ok_without_arguments("tab_list").await, "/mine");
        }
        let direct = at(nodes[0].port, name).call("tab_list", json!({})).await;
        owners.push(usize::from(direct["isError"] == true));
    }
    let of = |node| owners.iter().position(|owner| *owner == node).unwrap();
    let astray = at(nodes[1].port, of(0));
    let page = json!({"url": site.url("/")});
    has(astray.error("tab_open", page.clone()).await, format!(":{}, and this call reached", nodes[0].port));
    has(astray.error("navigate", page.clone()).await, format!(":{}, and this call reached", nodes[0].port));
    astray.ok("tab_open", page.clone()).await;
    has(at(port, of(0)).error("snapshot", json!({})).await, format!(":{}, and this call reached", nodes[1].port));

    nodes[1].process.stop(Signal::KILL);
    has(at(port, of(1)).error("navigate", page).await, "which has stopped");
    at(port, of(1)).go(&site.url("/")).await;
    has(nodes[0].audited_decisions().await.join(" "), "navigate other_node");
}

#[tokio::test]
async fn a_wrong_setting_is_named_and_no_password_is_shown() {
    let team = Team::new().await;
    let cases = [
        ("GUICHET_MASTER_KEY", String::new(), "need one key"),
        ("GUICHET_DATABASE_URL", team.postgres.url().replace("@", "-wrong@"), "password authentication failed"),
        ("GUICHET_DATABASE_URL", team.postgres.url().replace("postgres:", "mysql:"), "postgres://USER"),
        ("GUICHET_BLOB_URL", "bucket/prefix".to_owned(), "s3://BUCKET/PREFIX"),
        ("GUICHET_LOG_FORMAT", "xml".to_owned(), "text or json"),
    ];
    for (name, value, cause) in cases {
        let mut setup = team.admit(Setup::new("", &[]));
        setup.variables.push((name, value));
        let said = setup.fails(&["serve", "--port", "0"]).await;
        has(&said, cause);
        lacks(said, Postgres::PASSWORD);
    }
}

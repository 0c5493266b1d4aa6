//! A revocation, a deny rule or a removed grant reaches the calls that wait for a slot, and the scripts that run.

use futures::future::join_all;
use guichet_testkit::{Site, eventually, wait_until};
use serde_json::{Value, json};

use crate::harness::{ALLOW_ALL, Client, Server, Setup, has, text};

const GRANTS: &str = "[agents.bot.grants]\nworkspace = {}\nscript = {}\ndata = {}\nhttp = {}\n";

#[derive(Clone, Copy, Debug)]
enum Withdrawal {
    Revoke,
    DenyRule,
    RemoveGrant,
}

impl Withdrawal {
    const ALL: [Self; 3] = [Self::Revoke, Self::DenyRule, Self::RemoveGrant];

    /// Takes `tool` of the server `source` from the agent, and returns once that holds.
    async fn apply(self, server: &Server, source: &str, tool: &str) {
        match self {
            Self::Revoke => {
                server.succeeds(&["agent", "revoke", "bot"]).await;
            }
            Self::DenyRule => {
                server
                    .replace_settings(&format!("{GRANTS}[[rules]]\ntool = '{tool}'\ndecision = 'deny'\n{ALLOW_ALL}"))
                    .await;
            }
            Self::RemoveGrant => {
                server.replace_settings(&(GRANTS.replace(&format!("{source} = {{}}\n"), "") + ALLOW_ALL)).await
            }
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Revoke => "access was withdrawn",
            Self::DenyRule => "denies this call",
            Self::RemoveGrant => "no longer granted",
        }
    }
}

async fn serve(site: &Site) -> (Server, Client) {
    let server = Setup::new(&format!("{GRANTS}{ALLOW_ALL}"), &[&site.pattern()]).serve().await;
    let client = server.client_of("bot").await;
    (server, client)
}

async fn await_intents(server: &Server, tool: &str, count: usize) {
    let has_all = async || server.audited_calls().await.iter().filter(|row| row["tool"] == tool).count() == count;
    wait_until("every call to be let through", async || has_all().await).await;
}

/// Sends 20 commands for 16 slots, and returns how many of them started.
async fn commands_started(withdrawal: Option<Withdrawal>) -> usize {
    let (server, client) = serve(&Site::http().await).await;
    let work = server.home.join("workspaces/shop/bot/default/work");
    let started = || {
        let entries = std::fs::read_dir(&work).into_iter().flatten().flatten();
        entries.filter(|entry| entry.file_name() != "go").count()
    };
    let command = |number| format!("touch work/{number}; until [ -e work/go ]; do sleep 0.2; done");
    let calls =
        (0..20).map(|number| client.call("run_command", json!({"command": command(number), "timeout_seconds": 120})));
    let operator = async {
        wait_until("sixteen commands", async || started() == 16).await;
        await_intents(&server, "run_command", 20).await;
        if let Some(withdrawal) = withdrawal {
            withdrawal.apply(&server, "workspace", "run_command").await;
        }
        std::fs::write(work.join("go"), "").unwrap();
    };
    tokio::join!(join_all(calls), operator);
    let rows = server.audited_calls().await;
    let allowed = rows.iter().filter(|row| row["tool"] == "run_command" && row["decision"] == "allowed");
    assert_eq!(allowed.count(), started(), "the log says which of them ran");
    started()
}

#[tokio::test]
async fn commands_that_wait_for_a_slot_all_start_if_nothing_is_withdrawn() {
    assert_eq!(commands_started(None).await, 20);
}

#[tokio::test]
async fn no_command_that_waits_for_a_slot_starts_after_a_withdrawal() {
    for withdrawal in Withdrawal::ALL {
        assert_eq!(commands_started(Some(withdrawal)).await, 16, "{withdrawal:?}");
    }
}

#[tokio::test]
async fn no_call_that_waits_for_one_of_its_agents_slots_starts_after_a_withdrawal() {
    for withdrawal in Withdrawal::ALL {
        let site = Site::http().await;
        let (server, client) = serve(&site).await;
        let busy = (0..64).map(|_| client.call("queue_wait", json!({"queue": "q", "timeout_ms": 50_000})));
        let waiting = async {
            await_intents(&server, "queue_wait", 64).await;
            client.error("http_request", json!({"url": site.url("/late")})).await
        };
        let operator = async {
            await_intents(&server, "http_request", 1).await;
            withdrawal.apply(&server, "http", "http_request").await;
            server.succeeds(&["call", "queue_enqueue", r#"{"queue": "q", "data": 1}"#]).await;
            std::future::pending::<()>().await;
        };
        let refusal = tokio::select! {
            refusal = waiting => refusal,
            _ = futures::future::join(join_all(busy), operator) => unreachable!(),
        };
        has(&refusal, withdrawal.words());
        has(refusal, "It did not run.");
        assert_eq!(site.hits("/late").len(), 0);
    }
}

async fn counter(server: &Server) -> String {
    server.succeeds(&["call", "store_count", r#"{"collection": "c"}"#]).await
}

async fn ended_row(server: &Server, tool: &str) -> Value {
    let find =
        async || server.audited_calls().await.into_iter().find(|row| row["tool"] == tool && row["kind"] == "outcome");
    eventually("the outcome", find).await
}

#[tokio::test]
async fn a_withdrawal_ends_a_running_script_in_the_foreground_or_the_background() {
    for (withdrawal, background) in Withdrawal::ALL.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let site = Site::http().await;
        let (server, client) = serve(&site).await;
        let script = format!(
            "await g.http.get('{}'); for (let n = 0; ; n++) {{ g.store.put('c', `${{n}}`, n); await g.sleep(20) }}",
            site.url("/begun")
        );
        let operator = async {
            site.await_hit("/begun").await;
            withdrawal.apply(&server, "script", "execute_script").await;
            let written = counter(&server).await;
            has(text(&ended_row(&server, "execute_script").await["error"]), withdrawal.words());
            assert_eq!(counter(&server).await, written);
        };
        tokio::join!(client.call("execute_script", json!({"script": script, "background": background})), operator);
    }
}

#[tokio::test]
async fn a_withdrawal_ends_the_item_that_a_worker_has_in_hand() {
    for withdrawal in Withdrawal::ALL {
        let site = Site::http().await;
        let (server, client) = serve(&site).await;
        let script = format!("await g.http.get('{}'); await g.sleep(1e9)", site.url("/begun"));
        client.ok("queue_enqueue", json!({"queue": "q", "data": 1})).await;
        client.ok("workers_start", json!({"workers": [{"queue": "q", "script": script}]})).await;
        site.await_hit("/begun").await;
        withdrawal.apply(&server, "script", "workers_start").await;
        let status = async || server.succeeds(&["call", "workers_status"]).await;
        wait_until("the pause", async || status().await.contains(withdrawal.words())).await;
        has(server.succeeds(&["call", "queue_peek", r#"{"queue": "q"}"#]).await, "\"data\":1");
    }
}

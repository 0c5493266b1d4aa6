//! PostgreSQL when it is slow or away, behind PgBouncer, and over TLS.

use std::time::Duration;

use futures::future::join_all;
use guichet_testkit::{Conditions, PgBouncer, Postgres, Proxy, eventually, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::Team;
use crate::harness::{ALLOW_ALL_TYPED, ChildGuard, Server, Setup, has};

fn node_through(team: &Team, port: u16) -> Setup {
    let mut setup = team.admit(Setup::new(ALLOW_ALL_TYPED, &[]));
    setup.set_variable("GUICHET_DATABASE_URL", &Postgres::url_at(port));
    setup
}

async fn stores_and_reads(server: &Server) {
    let client = server.client();
    client.value("store_put", json!({"collection": "c", "key": "k", "data": 1})).await;
    assert_eq!(client.value("store_get", json!({"collection": "c", "key": "k"})).await["record"]["data"], 1);
}

async fn await_health(server: &Server, status: u16) {
    let has_status = async || server.client().send("GET", "/healthz", "").await.status == status;
    wait_until(&format!("{status} from /healthz"), has_status).await;
}

/// A call that had waited for its own time-out would give another cause.
async fn all_calls_are_refused_for(server: &Server, cause: &str) {
    let client = server.client();
    for error in join_all((0..20).map(|_| client.error("store_collections", json!({})))).await {
        has(&error, "the database is unavailable: ");
        has(error, cause);
    }
}

#[tokio::test]
async fn a_server_starts_on_a_database_that_is_slow_to_connect() {
    let team = Team::new().await;
    let proxy = Proxy::plain(team.postgres.port);
    proxy.set(Conditions { connect_delay: Duration::from_millis(1200), ..Conditions::default() });
    stores_and_reads(&node_through(&team, proxy.port).serve().await).await;
}

#[tokio::test]
async fn sigterm_stops_a_server_that_waits_for_its_database() {
    let team = Team::new().await;
    let proxy = Proxy::plain(team.postgres.port);
    proxy.set(Conditions { is_frozen: true, ..Conditions::default() });
    let setup = node_through(&team, proxy.port);
    let mut process = ChildGuard(setup.command(&["serve", "--port", "0"]).spawn().unwrap());
    proxy.await_connection().await;
    kill_process(Pid::from_child(&process.0), Signal::TERM).unwrap();
    // A server that went on until its connection timed out would fail.
    assert!(eventually("the end", async || process.0.try_wait().unwrap()).await.success());
}

#[tokio::test]
async fn healthz_and_every_call_say_so_while_the_database_is_stopped() {
    let mut team = Team::new().await;
    let server = node_through(&team, team.postgres.port).serve().await;
    await_health(&server, 200).await;
    team.postgres.crash();
    await_health(&server, 503).await;
    server.await_log("The database has gone away").await;
    all_calls_are_refused_for(&server, "").await;

    team.postgres.come_back().await;
    await_health(&server, 200).await;
    stores_and_reads(&server).await;
}

#[tokio::test]
async fn calls_in_flight_are_answered_when_the_database_falls_silent() {
    let team = Team::new().await;
    let proxy = Proxy::plain(team.postgres.port);
    let server = node_through(&team, proxy.port).serve().await;
    stores_and_reads(&server).await;
    proxy.set(Conditions { is_frozen: true, ..Conditions::default() });
    tokio::join!(all_calls_are_refused_for(&server, "it does not answer"), await_health(&server, 503));

    proxy.set(Conditions::default());
    await_health(&server, 200).await;
    stores_and_reads(&server).await;
}

#[tokio::test]
async fn a_node_works_through_pgbouncer_in_session_mode() {
    let team = Team::new().await;
    let pgbouncer = PgBouncer::start(&team.postgres).await;
    let pooled = node_through(&team, pgbouncer.port);
    pooled.succeeds(&["audit", "verify"]).await;
    let pooled = pooled.serve().await;
    let direct = node_through(&team, team.postgres.port).serve().await;
    join_all((0..30).map(|_| stores_and_reads(&pooled))).await;

    // The first takes a lock, and the second reaches the pooled node as a notification.
    let client = pooled.client();
    client.value("write_file", json!({"path": "work/a", "content": "kept"})).await;
    assert_eq!(direct.client().send("GET", "/files/work/a", "").await.body, "kept");
    direct.set_secret("PASSWORD", "hunter22", &[]).await;
    let is_masked = async || client.script("return 'hunter' + 22").await.contains("masked");
    wait_until("news of the secret", is_masked).await;
    has(pooled.succeeds(&["audit", "verify"]).await, "intact");
}

#[tokio::test]
async fn postgres_is_reached_over_tls_only_if_its_certificate_is_trusted() {
    let mut team = Team::new().await;
    let certificate = team.postgres.require_tls().await;
    let mut setup = team.admit(Setup::new(ALLOW_ALL_TYPED, &[]));
    setup.write("authority.pem", certificate);
    let by_address = format!("{}?sslmode=verify-full", team.postgres.url());
    let by_name = by_address.replace("127.0.0.1", "localhost");
    let trusting = |url: &str| format!("{url}&sslrootcert=authority.pem");
    for refused in [by_name.clone(), trusting(&by_address)] {
        setup.set_variable("GUICHET_DATABASE_URL", &refused);
        has(setup.fails(&["serve", "--port", "0"]).await, "certificate");
    }
    setup.set_variable("GUICHET_DATABASE_URL", &trusting(&by_name));
    stores_and_reads(&setup.serve().await).await;
}

//! Signing in to an upstream, and staying signed in.

use std::process::Stdio;

use axum::response::IntoResponse;
use futures::future::join_all;
use guichet_testkit::{Authority, Era, Upstream, require, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, Command},
};
use url::{Position, Url};

use super::{PLAY, text_play};
use crate::{
    harness::{Client, HttpResponse, Server, Setup, has, lacks, run_to_end},
    team::Team,
};

/// A running `guichet server login up` that has printed the address to open.
pub(crate) struct Login {
    process: Child,
    url: Url,
}

impl Login {
    pub(crate) async fn begin(setup: &Setup) -> Self {
        let mut command = Command::from(setup.command(&["server", "login", "up", "--no-browser"]));
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        while let Some(line) = lines.next_line().await.unwrap() {
            if let Ok(url) = line.parse() {
                return Self { process, url };
            }
        }
        panic!("{:?}", process.wait_with_output().await);
    }

    async fn paste(&mut self, line: &str) {
        self.process.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    pub(crate) async fn ended(self) -> Result<(), String> {
        let ended = self.process.wait_with_output().await.unwrap();
        if ended.status.success() { Ok(()) } else { Err(String::from_utf8(ended.stderr).unwrap()) }
    }
}

async fn get(url: &Url) -> HttpResponse {
    Client::new(url.port().unwrap()).send("GET", &url[Position::BeforePath..], "").await
}

async fn consent(login: &Login) -> Url {
    get(&login.url).await.headers["location"].to_str().unwrap().parse().unwrap()
}

pub(crate) async fn sign_in(setup: &Setup) {
    let login = Login::begin(setup).await;
    has(get(&consent(&login).await).await.body, "Signed in to up");
    login.ended().await.unwrap();
}

async fn serve_with_auth(auth: &str) -> (Upstream, Authority, Server) {
    let upstream = Upstream::start(Era::Stateless).await;
    let authority = Authority::guarding(&upstream, "localhost").await;
    let server = Setup::new(&format!("{}auth = {auth}\n", upstream.settings_table("up")), &[]).serve().await;
    (upstream, authority, server)
}

async fn signed_in() -> (Upstream, Authority, Server) {
    let (upstream, authority, server) = serve_with_auth("'oauth'").await;
    sign_in(&server).await;
    server.succeeds(&["server", "test", "up"]).await;
    (upstream, authority, server)
}

#[tokio::test]
async fn a_sign_in_uses_pkce_and_outlasts_a_restart() {
    let (upstream, authority, server) = serve_with_auth("'oauth'").await;
    has(server.fails(&["server", "test", "up"]).await, "guichet server login up");
    sign_in(&server).await;
    let asked = authority.state.lock().requests[0].clone();
    assert_eq!((&asked["resource"], asked["code_verifier"].len()), (&upstream.url(), 43));
    server.succeeds(&["server", "test", "up"]).await;

    let server = server.restarted(Signal::KILL).await;
    assert_eq!(server.client().ok(PLAY, text_play("in")).await, "in");
}

#[tokio::test]
async fn a_token_is_masked_and_in_no_file() {
    let (upstream, _authority, server) = signed_in().await;
    upstream.intercept(|headers, call| {
        Some(json!({"id": call["id"], "result": {"seen": format!("{headers:?}")}}).to_string().into_response())
    });
    has(server.client().ok(PLAY, json!({})).await, "Bearer [masked]");
    lacks(server.text_of_all_files(), "planted");
}

#[tokio::test]
async fn a_token_is_sent_to_no_new_address() {
    let (upstream, _authority, server) = signed_in().await;

    let moved = Upstream::start(Era::Stateless).await;
    server.replace_settings(&(moved.settings_table("up") + "auth = 'oauth'")).await;
    has(server.client().error(PLAY, json!({})).await, "must sign in");
    assert_eq!(moved.site.connections(), 0);

    server.replace_settings(&(upstream.settings_table("up") + "auth = 'oauth'")).await;
    assert_eq!(server.server_status("up").await["signed_in"], true);
}

#[tokio::test]
async fn signing_out_ends_the_calls() {
    let (_upstream, _authority, server) = signed_in().await;
    server.succeeds(&["server", "logout", "up"]).await;
    has(server.client().error(PLAY, json!({})).await, "must sign in");
}

#[tokio::test]
async fn a_grant_is_renewed_once_at_a_time_until_it_dies() {
    let (upstream, authority, server) = signed_in().await;
    let client = server.client();

    authority.state.lock().access_token = None;
    assert_eq!(join_all((0..20).map(|_| client.ok(PLAY, text_play("a")))).await, ["a"; 20]);
    assert_eq!(authority.grants(), ["authorization_code", "refresh_token"]);

    *authority.state.lock() = Default::default();
    for error in join_all((0..20).map(|_| client.error(PLAY, text_play("b")))).await {
        has(&error, "must sign in again");
        lacks(error, "guichet server");
    }
    assert_eq!((authority.grants().len(), &server.server_status("up").await["failures"]), (1, &json!(0)));
    has(server.succeeds(&["server", "list"]).await, "not signed in");

    // Before its end, so that the upstream refuses nothing.
    authority.state.lock().lifetime_seconds = Some(2);
    sign_in(&server).await;
    let before = upstream.received("tools/call").len();
    let mut calls = 0;
    let renewed = async || {
        calls += 1;
        client.ok(PLAY, text_play("c")).await;
        authority.grants().len() == 3
    };
    wait_until("a renewal", renewed).await;
    assert_eq!(upstream.received("tools/call").len(), before + calls);
}

#[tokio::test]
async fn a_passing_error_of_the_authorization_server_does_not_end_the_sign_in() {
    let (_upstream, authority, server) = signed_in().await;
    authority.state.lock().access_token = None;
    authority.state.lock().outage = Some("temporarily_unavailable");
    for expected in ["temporarily_unavailable"; 3].into_iter().chain(["breaker is open"]) {
        has(server.client().error(PLAY, text_play("a")).await, expected);
    }
    assert_eq!(server.server_status("up").await["signed_in"], true);
    authority.state.lock().outage = None;
    sign_in(&server).await;
    assert_eq!(server.client().ok(PLAY, text_play("a")).await, "a");
}

#[tokio::test]
async fn client_credentials_need_no_browser_and_are_renewed_too() {
    let auth =
        "{ oauth = { client_id = 'me', client_secret = 'CLIENT', grant = 'client_credentials', scopes = ['a', 'b'] } }";
    let (_upstream, authority, server) = serve_with_auth(auth).await;
    server.set_secret("CLIENT", "planted", &[]).await;
    server.succeeds(&["server", "test", "up"]).await;
    authority.state.lock().access_token = None;
    let client = server.client();
    assert_eq!(join_all((0..10).map(|_| client.ok(PLAY, text_play("a")))).await, ["a"; 10]);
    assert_eq!(authority.grants(), ["client_credentials"; 2]);
    assert_eq!(authority.state.lock().requests[1]["scope"], "a b");
    assert_eq!(authority.site.await_hit("/token").await.headers["authorization"], "Basic bWU6cGxhbnRlZA==");
}

#[tokio::test]
async fn only_the_answer_to_a_waiting_sign_in_is_taken_and_it_may_be_pasted() {
    let (_upstream, authority, server) = serve_with_auth("'none'").await;
    let setup = server.stopped(Signal::INT);
    let mut login = Login::begin(&setup).await;
    let back = consent(&login).await;
    let forged = get(&format!("{back}x").parse().unwrap()).await;
    assert_eq!((forged.status, get(&back.join("/").unwrap()).await.status), (400, 404));
    login.paste("what?").await;
    assert_eq!(authority.grants().len(), 0);
    login.paste(&format!(" {back} ")).await;
    login.ended().await.unwrap();
    setup.succeeds(&["server", "test", "up"]).await;

    for (more, expected) in
        [("&iss=http://other.example", "does not name the issuer"), ("&code=&error=<b>denied", "was refused")]
    {
        let login = Login::begin(&setup).await;
        let page = get(&format!("{}{more}", consent(&login).await).parse().unwrap()).await.body;
        has(&page, expected);
        lacks(page, "<b>");
        has(login.ended().await.unwrap_err(), expected);
    }
    assert_eq!(authority.grants().len(), 1);
}

#[tokio::test]
async fn metadata_that_is_unsafe_is_refused_before_anything_is_sent() {
    let (_upstream, authority, server) = serve_with_auth("'oauth'").await;
    let cases = [
        (json!({"code_challenge_methods_supported": ["plain"]}), "S256"),
        (json!({"code_challenge_methods_supported": null}), "S256"),
        (json!({"issuer": "https://honest.example"}), "another issuer"),
        (json!({"authorization_endpoint": "file:///etc/passwd"}), "needs https"),
        (json!({"registration_endpoint": authority.site.url_on("127.0.0.2", "/register")}), "private or not allowed"),
    ];
    for (metadata, expected) in cases {
        authority.state.lock().metadata = metadata;
        has(server.fails(&["server", "login", "up", "--no-browser"]).await, expected);
    }
    assert_eq!(authority.site.hits("/register").len(), 0);
}

#[tokio::test]
async fn a_real_authorization_server_signs_in_renews_and_revokes() {
    require("node");
    let script = |name: &str| format!("{}/tests/clients/{name}.js", env!("CARGO_MANIFEST_DIR"));
    let mut provider = Command::new("node")
        .arg(script("provider"))
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let url: Url =
        BufReader::new(provider.stdout.as_mut().unwrap()).lines().next_line().await.unwrap().unwrap().parse().unwrap();
    let machine =
        "auth = { oauth = { client_id = 'machine', client_secret = 'CLIENT', grant = 'client_credentials' } }";
    let server = Setup::new(&format!("[servers.robot]\nurl = '{url}'\n{machine}"), &[]).serve().await;
    server.succeeds(&["server", "add", "up", url.as_str(), "--oauth"]).await;
    server.set_secret("CLIENT", "a secret: & more", &[]).await;

    let login = Login::begin(&server).await;
    let mut browser = server.program("node");
    browser.args([&script("consent"), login.url.as_str()]);
    let browsed = run_to_end(browser).await;
    assert!(browsed.output.contains("Signed in to up"), "{browsed:?}");
    login.ended().await.unwrap();
    for name in ["up", "robot"] {
        server.succeeds(&["server", "test", name]).await;
    }
    let client = server.client();
    assert_eq!(
        [client.ok_without_arguments("up__whoami").await, client.ok_without_arguments("robot__whoami").await],
        ["buyer", "machine"]
    );

    // The provider revokes a whole grant whose refresh token is used twice.
    for _ in 0..2 {
        get(&url.join("/expire").unwrap()).await;
        assert_eq!(join_all((0..10).map(|_| client.ok_without_arguments("up__whoami"))).await, ["buyer"; 10]);
    }
    get(&url.join("/revoke").unwrap()).await;
    has(client.error("up__whoami", json!({})).await, "must sign in again");
}

#[tokio::test]
async fn nodes_share_a_sign_in_and_a_discovery_and_renew_a_token_once() {
    let upstream = Upstream::start(Era::Stateless).await;
    let team = Team::new().await;
    let authority = Authority::guarding(&upstream, "localhost").await;
    let nodes = team.start_two_nodes(&format!("{}auth = 'oauth'\n", upstream.settings_table("up")), &[]).await;
    assert_eq!(nodes[1].server_status("up").await["signed_in"], false);
    sign_in(&nodes[0]).await;
    nodes[0].succeeds(&["server", "test", "up"]).await;
    let clients = [nodes[0].client(), nodes[1].client()];
    let works = async || clients[1].call(PLAY, text_play("a")).await["isError"] == false;
    wait_until("the other node's tool", async || works().await).await;

    for renewals in 1..=3 {
        authority.state.lock().access_token = None;
        assert_eq!(join_all((0..20).map(|at| clients[at % 2].ok(PLAY, text_play("a")))).await, ["a"; 20]);
        assert_eq!(authority.grants().len(), 1 + renewals);
    }
    nodes[0].succeeds(&["server", "logout", "up"]).await;
    wait_until("the sign-out", async || !works().await).await;
}

#[tokio::test]
async fn a_login_to_a_server_that_has_none_leaves_it_working() {
    let (_upstream, server) = super::serve_upstream(Era::Stateless, "").await;
    has(server.fails(&["server", "login", "up", "--no-browser"]).await, "No OAuth metadata");
    server.client().ok_without_arguments(PLAY).await;
    has(server.console().await.send("POST", "/servers/login?server=up", "{}").await.body, "does not have auth");
    server.client().ok_without_arguments(PLAY).await;
}

#[tokio::test]
async fn a_login_that_is_interrupted_leaves_the_server_as_it_was() {
    let (_upstream, _authority, server) = serve_with_auth("'none'").await;
    let mut login = Login::begin(&server).await;
    let _still_open = login.process.stdin.take();
    has(server.read("guichet.toml"), "oauth");
    kill_process(Pid::from_raw(login.process.id().unwrap().cast_signed()).unwrap(), Signal::INT).unwrap();
    has(login.ended().await.unwrap_err(), "called off");
    lacks(server.read("guichet.toml"), "oauth");
}

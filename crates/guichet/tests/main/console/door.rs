//! Who gets in, and who does not.

use guichet_testkit::Site;
use serde_json::json;
use url::Position;

use crate::harness::{ALLOW_ALL, Client, Setup, has, lacks, text};

const ADD: &str = r#"{"domains": "added.example", "level": "project"}"#;

#[tokio::test]
async fn nothing_but_a_sign_in_opens_a_page() {
    let server = Setup::new("[agents.buyer]", &[]).serve().await;
    let link = server.sign_in_link().await;
    let stranger = Client::new(link.port().unwrap());
    let token = server.succeeds(&["agent", "token", "buyer"]).await;
    let agent = stranger.with_token(&token);
    for page in ["/", "/events", "/history/export", "/files?agent=buyer&conversation=c&path=work/a", "/other"] {
        assert_eq!([stranger.send("GET", page, "").await.status, agent.send("GET", page, "").await.status], [401; 2]);
    }
    assert_eq!(stranger.send("GET", &format!("/sign-in?code={}", token.trim()), "").await.status, 401);
}

#[tokio::test]
async fn a_sign_in_link_works_once() {
    let server = Setup::new("", &[]).serve().await;
    let link = server.sign_in_link().await;
    let stranger = Client::new(link.port().unwrap());
    let path = &link[Position::BeforePath..];

    let first = stranger.send("GET", path, "").await;
    has(first.headers["set-cookie"].to_str().unwrap(), "; HttpOnly; SameSite=Strict");
    let second = stranger.send("GET", path, "").await;
    assert_eq!((second.status, second.headers.get("set-cookie")), (401, None));
    lacks(server.succeeds(&["audit", "export"]).await, link.query().unwrap().trim_start_matches("code="));
}

#[tokio::test]
async fn signing_out_ends_the_session() {
    let server = Setup::new("", &[]).serve().await;

    let console = server.console().await;
    assert_eq!(console.send("GET", "/", "").await.status, 200);
    console.press("/sign-out").await;
    assert_eq!(console.send("GET", "/", "").await.status, 401);
}

#[tokio::test]
async fn a_forged_request_changes_nothing() {
    let server = Setup::new("", &[]).serve().await;
    let console = server.console().await;
    for (header, value, status) in [
        ("guichet-key", "", 401),
        ("cookie", "", 401),
        ("host", "rebound.example", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
        ("sec-fetch-site", "same-site", 403),
    ] {
        assert_eq!(
            console.with_header(header, value).send("POST", "/domains/add", ADD).await.status,
            status,
            "{header}"
        );
    }
    assert_eq!(console.send("GET", "/domains/add?domains=added.example&level=project", "").await.status, 405);
    lacks(server.read("domains.json"), "added");
    assert_eq!(console.send("POST", "/domains/add", ADD).await.status, 200);
    has(server.read("domains.json"), "added");
}

#[tokio::test]
async fn no_page_may_be_framed() {
    let server = Setup::new("", &[]).serve().await;
    let console = server.console().await;

    for client in [&console, &Client::new(console.port)] {
        let policy = client.send("GET", "/", "").await.headers["content-security-policy"].to_str().unwrap().to_owned();
        has(&policy, "default-src 'none'; script-src 'self';");
        has(&policy, "frame-ancestors 'none'");
    }
}

#[tokio::test]
async fn no_agent_reaches_the_port_though_it_is_listed_or_the_operator_drives() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    let link = server.sign_in_link().await;
    let client = server.client().in_conversation("c");
    server.succeeds(&["domain", "add", &site.pattern(), &format!("127.0.0.1:{}", link.port().unwrap())]).await;
    client.ok("http_request", json!({"url": site.url("/")})).await;
    for tool in ["navigate", "http_request"] {
        has(client.error(tool, json!({"url": link})).await, "Guichet's own ports");
    }
    client.show(&site, &format!("<img src='{link}'><iframe src='{link}'></iframe>")).await;

    let console = server.console().await;
    let about = "?agent=local&conversation=c";
    console.press(&format!("/browser/take-over{about}")).await;
    console.post(&format!("/browser/command{about}"), json!({"kind": "go", "url": link})).await;
    console.page_with("/browser", "The page is not shown").await;
    let unspent = Client::new(console.port).send("GET", &link[Position::BeforePath..], "").await;
    assert!(unspent.headers.contains_key("set-cookie"));
}

#[tokio::test]
async fn a_command_and_the_console_leave_the_same_row() {
    let server = Setup::new("", &[]).serve().await;
    server.succeeds(&["agent", "stop", "local"]).await;
    server.console().await.press("/agents/stop?agent=local").await;
    let rows = server.audited_changes().await;
    let stops = rows.iter().filter(|row| row["tool"] == "agent_stop");
    let stops = Vec::from_iter(stops.map(|row| [text(&row["conversation"]), text(&row["arguments"])]));
    assert_eq!(stops, [["(command)", r#"{"agent":"local"}"#], ["(console)", r#"{"agent":"local"}"#]]);
}

#[tokio::test]
async fn a_stop_of_an_agent_outlasts_a_restart() {
    let server = Setup::new("", &[]).serve().await;
    server.succeeds(&["agent", "stop", "local"]).await;

    let server = server.restarted(rustix::process::Signal::KILL).await;
    has(server.client().error("store_collections", json!({})).await, "stopped");
    server.succeeds(&["agent", "resume", "local"]).await;
    server.client().ok_without_arguments("store_collections").await;
    server.succeeds(&["audit", "verify"]).await;
}

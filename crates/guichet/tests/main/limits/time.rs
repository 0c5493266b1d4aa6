//! The limits that are too long to wait for. libfaketime moves the server's clock.

use guichet_testkit::{Authority, Era, Site, Upstream, wait_until};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    gateway::{
        PLAY,
        oauth::Login,
        relay::{post_stateless, question},
    },
    harness::{ALLOW_ALL_TYPED, Client, Clock, NO_WAIT, Setup, has, lacks},
};

/// With this, a reply waits for its call's end, and is never "still running".
const LATE_REPLIES: &str = "[limits]\nreply_seconds = 0\n";

#[tokio::test]
async fn a_body_or_an_upload_that_does_not_come_is_refused() {
    let clock = Clock::serve(Setup::new("", &[])).await;
    for (request, refusal) in [("POST /mcp", "too long to arrive"), ("PUT /files/uploads/a", "did not arrive whole")] {
        let stopwatch = clock.stopwatch();
        let mut stream = clock.server.client().connect().await.unwrap();
        let head = "host: localhost\r\nconnection: close\r\ncontent-length: 9\r\nexpect: 100-continue";
        stream.write_all(format!("{request} HTTP/1.1\r\n{head}\r\n\r\n").as_bytes()).await.unwrap();
        stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).await.unwrap();
        let mut answer = String::new();
        stopwatch.after(30, async {}, stream.read_to_string(&mut answer)).await.unwrap();
        has(answer, refusal);
    }
}

#[tokio::test]
async fn a_request_for_approval_is_listed_for_a_quarter_of_an_hour() {
    let clock = Clock::serve(Setup::new(NO_WAIT, &[])).await;
    has(clock.server.client().script_error("1").await, "pending");
    for (seconds, listed) in [(14 * 60, 1), (60, 0)] {
        clock.skip(seconds);
        assert_eq!(clock.server.list_as_json(&["approvals", "list"]).await.len(), listed);
    }
}

async fn serve_with_site() -> (Clock, Site, Client) {
    let site = Site::http().await;
    let clock = Clock::serve(Setup::new(&format!("{ALLOW_ALL_TYPED}{LATE_REPLIES}"), &[&site.pattern()])).await;
    let client = clock.server.client();
    (clock, site, client)
}

/// The script asks `site` for `path` once it has begun. A jump of the clock may make that request fail.
fn endless_script(site: &Site, path: &str) -> String {
    format!("await g.http.get('{}').catch(() => {{}}); await g.sleep(1e9)", site.url(path))
}

/// Calls the tool until its reply has `part`. A jump of the clock may make a call fail.
async fn await_reply_with(client: &Client, tool: &str, arguments: Value, part: &str) {
    let has_part = |reply: Value| reply.to_string().contains(part);
    wait_until(part, async || client.try_call(tool, arguments.clone()).await.is_some_and(has_part)).await;
}

#[tokio::test]
async fn a_request_ends_after_thirty_seconds() {
    let (clock, site, client) = serve_with_site().await;

    let request = client.error("http_request", json!({"url": site.url("/hang")}));
    has(clock.after(30, site.await_hit("/hang"), request).await, "in 30 s");
}

#[tokio::test]
async fn a_script_ends_after_a_minute() {
    let (clock, site, client) = serve_with_site().await;
    has(
        clock.after(60, site.await_hit("/call"), client.script_error(&endless_script(&site, "/call"))).await,
        "limit of 60 s",
    );
}

#[tokio::test]
async fn a_task_ends_after_an_hour() {
    let (clock, site, client) = serve_with_site().await;

    let stopwatch = clock.stopwatch();
    let task =
        client.value("execute_script", json!({"script": endless_script(&site, "/task"), "background": true})).await;
    let failure = await_reply_with(&client, "task_get", json!({"id": task["task_id"]}), "limit of 3600 s");
    stopwatch.after(3600, site.await_hit("/task"), failure).await;
}

#[tokio::test]
async fn a_workers_item_ends_after_five_minutes() {
    let (clock, site, client) = serve_with_site().await;

    client.script("g.queue.enqueue('q', 1, {maxRetries: 0})").await;
    let stopwatch = clock.stopwatch();
    client.value("workers_start", json!({"workers": [{"queue": "q", "script": endless_script(&site, "/item")}]})).await;
    let failure = await_reply_with(&client, "workers_status", json!({}), "limit of 300 s");
    stopwatch.after(300, site.await_hit("/item"), failure).await;
}

/// Runs a script without end through `pwsh`, which leaves a mark once it has begun, and returns the call's error.
async fn powershell_error_after(seconds: u64, pwsh: &str) -> String {
    let settings = format!("{LATE_REPLIES}[servers.powershell]\nmode = 'host'");
    let clock = Clock::serve(Setup::for_programs(&settings).with_script("GUICHET_PWSH", pwsh)).await;
    let client = clock.server.client();
    let mark = clock.server.root.path().join("pwsh.begun");
    let begun = wait_until("the mark", async || mark.exists());
    let script = json!({"script": "New-Item $env:MARK; Start-Sleep 7200", "timeout_seconds": 7200});
    clock.after(seconds, begun, client.error("run_powershell", script)).await
}

#[tokio::test]
async fn powershell_has_a_minute_to_start() {
    has(powershell_error_after(60, r#"touch "$0.begun"; exec sleep 600"#).await, "did not become ready");
}

#[tokio::test]
async fn powershell_has_an_hour_on_the_host() {
    has(powershell_error_after(3600, r#"unset LD_PRELOAD; MARK="$0.begun" exec pwsh "$@""#).await, "3600");
}

#[tokio::test]
async fn a_question_of_an_upstreams_waits_ten_minutes_for_its_answer() {
    let upstream = Upstream::start(Era::Stateless).await;
    // After a jump of the clock, the reply's own deadline would race with the answer.
    let settings = format!("[limits]\nreply_seconds = 0\n{}", upstream.settings_table("up"));
    let clock = Clock::serve(Setup::new(&settings, &[])).await;
    clock.server.succeeds(&["server", "test", "up"]).await;
    for (seconds, is_taken) in [(9 * 60, true), (10 * 60, false)] {
        let client = clock.server.client();
        let mut call = json!({"name": PLAY, "arguments": {"asks": [{"a": question()}]}});
        call["requestState"] = post_stateless(&client, call.clone()).await["result"]["requestState"].take();
        call["inputResponses"] = json!({"a": {"action": "decline"}});
        clock.skip(seconds);
        let answer = post_stateless(&client, call).await;
        assert_eq!(answer["result"]["isError"] == false, is_taken, "{answer}");
    }
}

async fn serve_with_oauth() -> (Upstream, Authority, Clock) {
    let upstream = Upstream::start(Era::Stateless).await;
    let authority = Authority::guarding(&upstream, "localhost").await;
    let clock = Clock::serve(Setup::new(&format!("{}auth = 'oauth'", upstream.settings_table("up")), &[])).await;
    (upstream, authority, clock)
}

#[tokio::test]
async fn a_sign_in_has_ten_minutes() {
    let (_upstream, _authority, clock) = serve_with_oauth().await;
    let stopwatch = clock.stopwatch();
    let login = Login::begin(&clock.server).await;
    has(stopwatch.after(600, async {}, login.ended()).await.unwrap_err(), "10 minutes");
}

#[tokio::test]
async fn each_request_of_a_sign_in_has_twenty_seconds() {
    let (_upstream, authority, clock) = serve_with_oauth().await;

    authority.state.lock().metadata = json!({"registration_endpoint": authority.site.url("/hang")});
    let login = clock.server.fails(&["server", "login", "up", "--no-browser"]);
    has(clock.after(20, authority.site.await_hit("/hang"), login).await, "no answer in 20 s");
}

#[tokio::test]
async fn session_answers_end_when_a_named_conversation_has_been_idle() {
    let clock = Clock::serve(Setup::new(NO_WAIT, &[])).await;
    let server = &clock.server;
    let client = server.client().in_conversation("fixed");
    let domain = json!({"domain": "example.com", "reason": "To read it."});
    for (tool, arguments) in [("execute_script", json!({"script": "return 1"})), ("domain_request", domain)] {
        has(client.error(tool, arguments.clone()).await, "pending");
        let request = server.pending_request().await;
        server.succeeds(&["approvals", "allow", "--session", request["id"].as_str().unwrap()]).await;
        client.ok(tool, arguments).await;
    }
    for _ in 0..2 {
        clock.skip(29 * 60);
        assert_eq!(client.script("return 2").await, "2");
        has(client.ok_without_arguments("domain_list").await, "example.com");
    }

    clock.skip(30 * 60);
    has(client.script_error("return 3").await, "pending");
    lacks(client.ok_without_arguments("domain_list").await, "example.com");
}

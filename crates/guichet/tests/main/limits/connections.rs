//! Connections that are idle, that stall, or that are many.

use std::{fs, time::Duration};

use futures::future::join_all;
use guichet_testkit::{Site, wait_until};
use serde_json::json;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UnixStream},
    time::timeout,
};

use crate::harness::{ALLOW_ALL, Build, Client, Clock, Server, Setup, has, read_until, rpc_message};

const HALF_A_HEAD: &str = "POST /mcp HTTP/1.1\r\nhost: local";

/// Opens a connection and sends `bytes`.
async fn connect_and_send(port: u16, bytes: &str) -> TcpStream {
    let mut stream = Client::new(port).connect().await.unwrap();
    stream.write_all(bytes.as_bytes()).await.unwrap();
    stream
}

/// Moves the clock on, ten seconds at a time, until the server has closed `stream`.
async fn await_close(clock: &Clock, what: &str, mut stream: impl AsyncRead + Unpin) {
    for _ in 0..12 {
        if timeout(Duration::from_millis(250), stream.read_to_end(&mut Vec::new())).await.is_ok() {
            return;
        }
        clock.skip(10);
        clock.wake_server().await;
    }
    panic!("{what} is still open after two minutes");
}

#[tokio::test]
async fn a_connection_that_is_idle_or_sends_half_a_head_ends_on_every_listener() {
    let clock = Clock::serve(Setup::new("", &[])).await;
    let powershell = Clock::of(Setup::new("", &[]).with_movable_clock().serve_powershell(&["-Port", "0"]).await);
    let console_port = clock.server.console().await.port;
    let kept_alive = "GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n";
    for (clock, port) in [(&clock, clock.server.port), (&clock, console_port), (&powershell, powershell.server.port)] {
        let sent = ["", HALF_A_HEAD, kept_alive];
        for (bytes, stream) in sent.into_iter().zip(join_all(sent.map(|bytes| connect_and_send(port, bytes))).await) {
            await_close(clock, bytes, stream).await;
        }
    }
    let mut control_socket = UnixStream::connect(clock.server.home.join("control.sock")).await.unwrap();
    control_socket.write_all(b"\"Sta").await.unwrap();
    await_close(&clock, "half a command", control_socket).await;
}

#[tokio::test]
async fn a_connection_that_stalls_ends_at_the_console_and_at_a_proxy() {
    let site = Site::http().await;
    let settings = format!("[servers.browser]\nidle_seconds = 9000\n{ALLOW_ALL}");
    let clock = Clock::serve(Setup::new(&settings, &[&site.pattern()]).recording_chromium_flags()).await;
    clock.server.client().ok("profile_use", json!({"name": "shop"})).await;
    let console = clock.server.console().await;
    let half_a_body = "host: localhost\r\ncontent-length: 9\r\n\r\n{";
    let stalls = [
        (console.port, format!("POST /domains/add HTTP/1.1\r\n{}{half_a_body}", console.header_lines())),
        (clock.server.proxy_port(), String::new()),
        (clock.server.proxy_port(), HALF_A_HEAD.to_owned()),
        (clock.server.proxy_port(), format!("POST {} HTTP/1.1\r\n{half_a_body}", site.url("/echo"))),
    ];
    for (port, bytes) in stalls {
        await_close(&clock, &bytes, connect_and_send(port, &bytes).await).await;
    }
    site.await_hit("/echo").await;
}

#[tokio::test]
async fn a_stream_and_a_call_that_waits_outlast_an_idle_connection() {
    let clock = Clock::serve(Setup::new("[approvals]\nwait_seconds = 600", &[])).await;
    let server = &clock.server;
    let mut events = server.console().await.open("GET", "/events", "").await;
    let client = server.client();
    let approve_late = async {
        server.waiting_request().await;
        for _ in 0..3 {
            await_close(&clock, "an idle connection", connect_and_send(server.port, "").await).await;
        }
        server.answer(&["allow"]).await
    };
    assert_eq!(tokio::join!(client.script("return 7"), approve_late).0, "7");
    tokio::select! {
        _ = client.call("secret_set", json!({"name": "LATER", "value": "a value"})) => panic!("it awaits approval"),
        () = read_until(&mut events, "secret_set") => {}
    }
}

/// `limit` is `SOFT:HARD`, as `prlimit` takes it.
async fn with_open_files(mut setup: Setup, limit: &str) -> Server {
    setup.launcher.insert(1, format!("--nofile={limit}"));
    setup.serve().await
}

/// Each conversation loads 24 scripts from four origins, all at once.
async fn browse_at_once(site: Site, limit: &str, conversations: usize) {
    let host = |number: usize| format!("cdn{}.localhost", number % 4);
    let scripts = (0..24)
        .map(|number| format!("<script src='{}'></script>", site.url_on(&host(number), &format!("/{number}.js"))));
    let page = format!(
        "<script>let loaded = 0</script>{}<script>document.write(`Loaded ${{loaded}}.`)</script>",
        String::from_iter(scripts)
    );
    for number in 0..24 {
        site.put(&format!("/{number}.js"), "loaded++");
    }
    let url = site.put("/page", page).url("/page");
    let domains = ["localhost", "*.localhost", "127.0.0.1"].map(|host| format!("{host}:{}", site.port));
    let setup = Setup::new(ALLOW_ALL, &domains.each_ref().map(String::as_str));
    let server = with_open_files(setup.with_chromium(Build::Headless), limit).await;
    let browse = async |number: usize| {
        let client = server.client().in_conversation(format!("talk-{number}"));
        client.go(&url).await;
        client.ok("wait_for", json!({"text": "Loaded", "timeout_ms": 50_000})).await;
        client.ok_without_arguments("get_text").await
    };
    let texts = timeout(Duration::from_secs(170), join_all((0..conversations).map(browse))).await.unwrap();
    assert_eq!(texts, vec!["Loaded 24."; conversations]);
    server.succeeds(&["stop"]).await;
}

#[tokio::test]
async fn many_conversations_browse_under_a_low_soft_limit_on_open_files() {
    browse_at_once(Site::http().await, "256:", 8).await;
}

#[tokio::test]
async fn many_conversations_browse_under_a_low_hard_limit_on_open_files() {
    browse_at_once(Site::http().await, "512:512", 16).await;
}

#[tokio::test]
async fn many_conversations_browse_over_tls_under_a_low_hard_limit_on_open_files() {
    browse_at_once(Site::https().await, "512:512", 16).await;
}

#[tokio::test]
async fn a_program_in_the_sandbox_keeps_the_limit_that_the_server_raised_for_itself() {
    let server = with_open_files(Setup::for_programs(""), "256:512").await;
    let limits = fs::read_to_string(format!("/proc/{}/limits", server.process.0.id())).unwrap();
    has(Vec::from_iter(limits.split_whitespace()).join(" "), "open files 512 512");
    assert_eq!(server.client().run_program("run_command", json!({"command": "ulimit -n"})).await["stdout"], "256\n");
}

#[tokio::test]
async fn a_flood_of_idle_connections_keeps_out_neither_a_call_nor_the_operator() {
    let server = with_open_files(Setup::new("", &[]), "256:256").await;
    let _flood = join_all((0..300).map(|_| connect_and_send(server.port, HALF_A_HEAD))).await;
    let served = async {
        server.client().ok_without_arguments("store_collections").await;
        server.succeeds(&["stop"]).await;
    };
    timeout(Duration::from_secs(25), served).await.unwrap();
}

#[tokio::test]
async fn a_port_that_is_full_of_waiting_calls_says_so_and_the_operator_still_stops_the_server() {
    let site = Site::http().await;
    let server = with_open_files(Setup::new(ALLOW_ALL, &[&site.pattern()]), "192:192").await;
    let call = rpc_message("tools/call", json!({"name": "http_request", "arguments": {"url": site.url("/hang")}}));
    let call = format!("POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{call}", call.len());
    let _waiting = join_all((0..54).map(|_| connect_and_send(server.port, &call))).await;
    wait_until("every call", async || site.hits("/hang").len() == 54).await;
    let refusal = server.client().rpc("ping", json!({})).await;
    assert_eq!(refusal.status, 503);
    has(refusal.body, "limit on open files");
    server.succeeds(&["stop"]).await;
}

#[tokio::test]
async fn requests_leave_descriptors_for_the_door_and_the_operator() {
    let site = Site::http().await;
    let server = with_open_files(Setup::new(ALLOW_ALL, &[&site.pattern()]), "192:192").await;
    let script = format!(
        "await Promise.all(Array.from({{length: 32}}, () => g.http.get('{}').catch((error) => console.log(error.message))))",
        site.url("/hang")
    );
    for _ in 0..6 {
        server.client().ok("execute_script", json!({"script": script, "background": true})).await;
    }
    let refused = async || {
        server.audited_calls().await.iter().any(|row| row["error"].to_string().contains("too many connections"))
    };
    wait_until("a refused request", refused).await;
    assert_eq!(server.client().rpc("ping", json!({})).await.status, 200);
    server.succeeds(&["stop"]).await;
}

#[tokio::test]
async fn a_slow_answer_over_tls_is_not_cut_to_make_room() {
    let site = Site::https().await;
    let domains = ["localhost", "*.localhost", "127.0.0.1"].map(|host| format!("{host}:{}", site.port));
    let setup = Setup::new(ALLOW_ALL, &domains.each_ref().map(String::as_str));
    // Under this limit a conversation has ten connections, and the page wants twelve.
    let server = with_open_files(setup.with_chromium(Build::Headless), "256:256").await;
    let urls = Vec::from_iter((0..12).map(|number| site.url_on(&format!("a{number}.localhost"), "/slow?ms=4000")));
    server.client().show(&site, "").await;
    let fetch_all =
        format!("Promise.all({}.map((url) => fetch(url, {{mode: 'no-cors'}}))).then((all) => all.length)", json!(urls));
    assert_eq!(server.client().evaluate(&fetch_all).await.lines().next(), Some("12"));
    assert_eq!(site.hits("/slow").len(), 12);
}

//! When a local server's process starts and ends, and what its misbehaviour costs.

use guichet_testkit::wait_until;
use rustix::process::Signal;
use serde_json::json;

use super::{EVAL, PYTHON};
use crate::harness::{Client, Server, Setup, current_user, has, is_running};

/// `more` goes under the server's table.
async fn serve_with(more: &str, options: &[&str]) -> (Server, Client) {
    let (server, client) = Setup::for_local_servers(current_user()).await.serve_own_server(options).await;
    server
        .replace_settings(&server.read("guichet.toml").replace("[servers.own]", &format!("[servers.own]\n{more}")))
        .await;
    (server, client)
}

async fn until_no_process_has(word: &str) {
    wait_until("the end of the server's processes", async || !is_running(word)).await;
}

/// Returns a command that leaves a process in a session of its own, with `mark` in its command line.
fn leave_a_process(mark: &str) -> String {
    format!("setsid bash -c 'sleep 600; : {mark}' </dev/null &>/dev/null &")
}

#[tokio::test]
async fn it_starts_on_first_use_ends_when_idle_and_keeps_its_home() {
    let (server, client) = serve_with("idle_seconds = 2", &[]).await;
    let script = server.script();
    assert!(!is_running(&script));
    let first_process = client.eval("process_id").await;
    client.shell(&format!("echo kept > ~/note; {}", leave_a_process(&script))).await;
    assert!(is_running(&format!(": {script}")));

    until_no_process_has(&script).await;
    assert_ne!(client.eval("process_id").await, first_process);
    assert_eq!(client.shell("cat ~/note").await, "kept");
}

#[tokio::test]
async fn nothing_of_it_outlives_guichet_whether_it_is_confined_or_not() {
    for options in [&[][..], &["--unconfined"]] {
        for signal in [Signal::INT, Signal::KILL] {
            let (server, client) = serve_with("", options).await;
            client.shell(&leave_a_process(&server.script())).await;
            let setup = server.stopped(signal);
            until_no_process_has(&setup.script()).await;
        }
    }
}

#[tokio::test]
async fn noise_on_its_output_costs_nothing_and_is_logged() {
    let (server, client) = serve_with("", &[]).await;
    let noise = r#"os.write(1, b'Starting\n\xff\n{"level": 3}\n\n50%') and 'answered'"#;
    assert_eq!(client.eval(noise).await, "answered");
    let log = server.succeeds(&["server", "logs", "own"]).await;
    for line in ["Starting", r#"{"level": 3}"#, "50%"] {
        has(&log, line);
    }
}

#[tokio::test]
async fn a_crash_a_hang_an_endless_line_and_a_limit_each_cost_one_call() {
    let (server, client) = serve_with("call_timeout_seconds = 4", &["--memory-mb", "200"]).await;
    let hog = "python3 -c 'import time; held = bytes([1]) * 90_000_000; time.sleep(60)'";
    let failures = [
        ("sys.exit('It went wrong.')".to_owned(), "It went wrong."),
        ("os.abort()".to_owned(), "exit code 134"),
        ("os.close(1) or time.sleep(600)".to_owned(), "The call may have run"),
        ("time.sleep(600)".to_owned(), "answered nothing any more"),
        ("[os.write(1, b'x' * 65536) for _ in iter(int, 1)]".to_owned(), "line past the limit"),
        (format!("shell(\"{hog} & {hog} & {hog}\")"), "memory limit of 200 MiB"),
    ];
    for (expression, error) in failures {
        has(client.eval_error(&expression).await, error);
        assert_eq!(client.eval("6 * 7").await, "42");
    }
    assert_eq!(server.list_as_json(&["server", "list"]).await[0]["failures"], 0);
}

#[tokio::test]
async fn a_hang_of_a_shared_server_does_not_cost_the_call_that_comes_during_it() {
    let (server, client) = serve_with("call_timeout_seconds = 4", &["--shared"]).await;
    let hanging = client.eval_error("print('hanging now', file=sys.stderr, flush=True) or time.sleep(600)");
    let other = async {
        let log = async || server.succeeds(&["server", "logs", "own"]).await;
        wait_until("the hang", async || log().await.contains("hanging now")).await;
        client.in_conversation("other").eval("6 * 7").await
    };
    let (error, answer) = tokio::join!(hanging, other);
    has(error, "answered nothing any more");
    assert_eq!(answer, "42");
}

#[tokio::test]
async fn a_ping_that_is_no_longer_needed_is_not_cancelled() {
    let setup = Setup::for_local_servers(current_user()).await;
    setup.succeeds(&["server", "add", "own", "--", PYTHON, &setup.script(), "--threads", "--slow-ping"]).await;
    setup.succeeds(&["server", "test", "own"]).await;
    let server = setup.serve().await;
    let client = server.client_of("local").await;
    let until_pinged =
        "os.write(2, b'busy now\\n') and any('ping' in methods for _ in iter(lambda: time.sleep(0.02), 1))";
    let second = async {
        let log = async || server.succeeds(&["server", "logs", "own"]).await;
        wait_until("the first call", async || log().await.contains("busy now")).await;
        client.eval("methods[-3:]").await
    };
    let (_, methods) = tokio::join!(client.eval(until_pinged), second);
    assert_eq!(methods, "['tools/call', 'ping', 'tools/call']");
}

#[tokio::test]
async fn a_crash_has_the_other_open_calls_repeated_if_they_only_read() {
    let setup = Setup::for_local_servers(current_user()).await;
    setup.succeeds(&["server", "add", "own", "--shared", "--", PYTHON, &setup.script(), "--threads"]).await;
    setup.succeeds(&["server", "test", "own"]).await;
    let server = setup.serve().await;
    let client = server.client_of("local").await;
    let waiting_once = |mark: &str| {
        let wait = format!("os.mkdir('{mark}') or os.write(2, b'{mark} waits\\n') and time.sleep(600)");
        json!({"expression": format!("'again' if os.path.exists('{mark}') else {wait}")})
    };
    let crashing = async {
        let log = async || server.succeeds(&["server", "logs", "own"]).await;
        wait_until("both calls", async || log().await.matches(" waits").count() == 2).await;
        client.in_conversation("other").error("own__peek", json!({"expression": "os.abort()"})).await
    };
    let reading = client.ok("own__peek", waiting_once("reader"));
    let writing = client.error(EVAL, waiting_once("writer"));
    let (crashed, read, written) = tokio::join!(crashing, reading, writing);
    has(crashed, "exit code 134");
    assert_eq!(read, "again");
    has(written, "The call may have run");
}

#[tokio::test]
async fn a_process_does_not_keep_a_folder_or_a_secret_that_it_has_lost() {
    let setup = Setup::for_local_servers(current_user()).await;
    let folder = setup.make_folder("data").display().to_string();
    setup.set_secret("KEY", "first-value", &[]).await;
    let (server, client) = setup.serve_own_server(&["--write", &folder, "--env-secret", "KEY=KEY"]).await;
    assert_eq!(client.eval("os.environ['KEY'][:3]").await, "fir");
    server.set_secret("KEY", "second-value", &[]).await;
    assert_eq!(client.eval("os.environ['KEY'][:3]").await, "sec");

    assert_eq!(client.shell(&format!("touch {folder}/a")).await, "");
    server.succeeds(&["server", "revoke", "own", "--folder", &folder]).await;
    until_no_process_has(&server.script()).await;
    has(client.shell(&format!("touch {folder}/a")).await, "No such file");
}

#[tokio::test]
async fn one_that_speaks_only_the_stateless_revision_works() {
    let setup = Setup::for_local_servers(current_user()).await;
    setup.succeeds(&["server", "add", "own", "--", PYTHON, &setup.script(), "--stateless"]).await;
    setup.succeeds(&["server", "test", "own"]).await;
    assert_eq!(setup.serve().await.client().eval("6 * 7").await, "42");
}

#[tokio::test]
async fn one_that_cannot_start_says_what_it_wrote() {
    let setup = Setup::for_local_servers(current_user()).await;
    setup.succeeds(&["server", "add", "own", "--", PYTHON, "-c", "import missing_module"]).await;
    let error = setup.fails(&["server", "test", "own"]).await;
    has(&error, "No module named 'missing_module'");
    has(&error, "guichet server logs own");
}

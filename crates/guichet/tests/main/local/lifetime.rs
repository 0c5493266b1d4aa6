//! When a local server's process starts and ends, and what its misbehaviour costs.

use futures::future::join_all;
use guichet_testkit::wait_until;
use rustix::process::Signal;
use serde_json::json;

use super::{EVAL, PEEK, PYTHON};
use crate::{
    gateway::relay::question,
    harness::{Client, Server, Setup, current_user, has, is_running, lacks, read_until, rpc_message},
};

/// This waits in the first process that gets it, and answers in the next.
const WAITING_ONCE: &str =
    "'again' if os.path.exists('mark') else os.mkdir('mark') or os.write(2, b'waiting\\n') and time.sleep(600)";

/// `more` goes under the server's table.
async fn serve_with(more: &str, options: &[&str]) -> (Server, Client) {
    let (server, client) = Setup::for_local_servers(current_user()).await.serve_own_server(options).await;
    add_settings(&server, more).await;
    (server, client)
}

/// Serves a shared server that takes several calls at once.
async fn serve_threaded(more: &str, arguments: &[&str]) -> (Server, Client) {
    let setup = Setup::for_local_servers(current_user()).await;
    let command = ["server", "add", "own", "--shared", "--", PYTHON, &setup.script(), "--threads"];
    setup.succeeds(&[&command, arguments].concat()).await;
    setup.succeeds(&["server", "test", "own"]).await;
    let server = setup.serve().await;
    add_settings(&server, more).await;
    let client = server.client_of("local").await;
    (server, client)
}

async fn add_settings(server: &Server, more: &str) {
    let settings = server.read("guichet.toml").replace("[servers.own]", &format!("[servers.own]\n{more}"));
    server.replace_settings(&settings).await;
}

async fn until_logged(server: &Server, words: &str) {
    wait_until(words, async || server.succeeds(&["server", "logs", "own"]).await.contains(words)).await;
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
    let (server, client) = serve_with("idle_seconds = 4", &[]).await;
    let script = server.script();
    assert!(!is_running(&script));
    let first_process = client.eval("process_id").await;
    client.shell(&format!("echo kept > ~/note; {}", leave_a_process(&script))).await;
    wait_until("the process that was left", async || is_running(&format!(": {script}"))).await;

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
        ("os.write(1, b'[' + b'0,' * 2_000_000 + b'0]' + bytes([10]))".to_owned(), "more values than the limit"),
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
        until_logged(&server, "hanging now").await;
        client.in_conversation("other").eval("6 * 7").await
    };
    let (error, answer) = tokio::join!(hanging, other);
    has(error, "answered nothing any more");
    assert_eq!(answer, "42");
}

#[tokio::test]
async fn a_hang_in_a_cancelled_call_does_not_cost_the_next() {
    let (server, client) = serve_with("call_timeout_seconds = 4", &[]).await;
    tokio::select! {
        _ = client.eval("os.write(2, b'hanging now\\n') and time.sleep(600)") => unreachable!(),
        () = until_logged(&server, "hanging now") => {}
    }
    assert_eq!(client.eval("6 * 7").await, "42");
    has(server.succeeds(&["server", "logs", "own"]).await, "answered nothing any more");
}

#[tokio::test]
async fn a_ping_that_is_no_longer_needed_is_not_cancelled() {
    let (server, client) = serve_threaded("", &["--slow-ping"]).await;
    let until_pinged =
        "os.write(2, b'busy now\\n') and any('ping' in methods for _ in iter(lambda: time.sleep(0.02), 1))";
    let second = async {
        until_logged(&server, "busy now").await;
        client.ok(PEEK, json!({"expression": "methods[-3:]"})).await
    };
    let (_, methods) = tokio::join!(client.ok(PEEK, json!({"expression": until_pinged})), second);
    assert_eq!(methods, "['tools/call', 'ping', 'tools/call']");
}

#[tokio::test]
async fn a_crash_has_the_other_open_calls_repeated_since_they_only_read() {
    let (server, client) = serve_threaded("", &[]).await;
    let crashing = async {
        until_logged(&server, "waiting").await;
        client.in_conversation("other").error(PEEK, json!({"expression": "os.abort()"})).await
    };
    let (crashed, read) = tokio::join!(crashing, client.ok(PEEK, json!({"expression": WAITING_ONCE})));
    has(crashed, "exit code 134");
    assert_eq!(read, "again");
}

#[tokio::test]
async fn a_read_that_times_out_since_a_later_one_has_hung_the_process_is_repeated() {
    let (server, client) = serve_threaded("call_timeout_seconds = 6", &[]).await;
    let hanging = async {
        until_logged(&server, "waiting").await;
        client.error(PEEK, json!({"expression": "os.kill(os.getpid(), 19) or time.sleep(600)"})).await
    };
    let (hung, read) = tokio::join!(hanging, client.ok(PEEK, json!({"expression": WAITING_ONCE})));
    has(hung, "answered nothing any more");
    assert_eq!(read, "again");
}

#[tokio::test]
async fn a_write_that_waits_for_a_persons_answer_is_not_lost_to_another_calls_crash() {
    let (server, client) = serve_threaded("call_timeout_seconds = 4", &[]).await;
    let question = json!({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": question()["params"]});
    let asking = format!("print({}, flush=True) or time.sleep(600)", json!(question.to_string()));
    let asked = server.client_of("local").await.in_session_with("2025-11-25", json!({"elicitation": {}})).await;
    let call = rpc_message("tools/call", json!({"name": EVAL, "arguments": {"expression": asking}}));
    let mut response = asked.open("POST", "/mcp", call).await;
    read_until(&mut response, "Who?").await;
    has(client.eval_error("os.abort()").await, "a question that another call has asked, so this call was not sent");
    lacks(server.succeeds(&["server", "logs", "own"]).await, "exit code");
}

#[tokio::test]
async fn a_call_that_gets_no_turn_in_time_is_not_sent() {
    let (_server, client) = serve_threaded("call_timeout_seconds = 1", &[]).await;
    let errors = join_all([(); 16].map(|()| client.eval_error("time.sleep(600)"))).await;
    has(errors.join("\n"), "was busy with other calls for 10 s, so this call was not sent");
}

#[tokio::test]
async fn a_write_runs_alone_so_no_other_calls_crash_costs_it() {
    let (server, client) = serve_threaded("", &[]).await;
    let other = client.in_conversation("other");
    let slowly = |mark: &str, last: &str| format!("os.write(2, b'{mark}\\n') and time.sleep(1) or {last}");
    for crashing_tool in [PEEK, EVAL] {
        let mark = format!("writing before {crashing_tool}");
        let crashing = async {
            until_logged(&server, &mark).await;
            other.error(crashing_tool, json!({"expression": "os.abort()"})).await
        };
        let write = slowly(&mark, "'written'");
        let (crashed, written) = tokio::join!(crashing, client.eval(&write));
        has(crashed, "exit code 134");
        assert_eq!(written, "written");

        let mark = format!("crashing in {crashing_tool}");
        let writing = async {
            until_logged(&server, &mark).await;
            client.eval("time.sleep(1.5) or 'written'").await
        };
        let crashing = other.error(crashing_tool, json!({"expression": slowly(&mark, "os.abort()")}));
        let (crashed, written) = tokio::join!(crashing, writing);
        has(crashed, "exit code 134");
        assert_eq!(written, "written");
    }
}

#[tokio::test]
async fn the_wait_for_a_turn_is_not_part_of_a_calls_time() {
    let (_server, client) = serve_threaded("call_timeout_seconds = 4", &[]).await;
    client.eval("'started'").await;
    let answers = join_all([(); 6].map(|()| client.eval("time.sleep(1) or 'done'"))).await;
    assert_eq!(answers, ["done"; 6]);
}

#[tokio::test]
async fn parallel_writes_lets_one_call_wait_for_another() {
    let (_server, client) = serve_threaded("parallel_writes = true", &[]).await;
    let meeting = "globals().setdefault('barrier', threading.Barrier(2)).wait() >= 0";
    assert_eq!(join_all([client.eval(meeting), client.eval(meeting)]).await, ["True"; 2]);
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

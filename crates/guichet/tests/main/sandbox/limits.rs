//! Each limit stops a run that passes it, is named, and lets a smaller run through.
//!
//! A run that should pass a limit sleeps without end afterwards, so that only the limit can end it.

use guichet_testkit::wait_until;
use serde_json::{Value, json};

use super::serve_as;
use crate::harness::{Client, Clock, Setup, current_user, has, is_running, root_and_ordinary_user, rpc_message, text};

#[track_caller]
fn assert_limit_met(ran: &Value, limit: &str, words: &str) {
    assert_eq!((&ran["limit"], &ran["failed"]), (&json!(limit), &json!(true)), "{ran}");
    has(text(&ran["said"]), words);
}

/// The limits are 20 s by default, and 40 s at most.
async fn serve_with_time_limits(user: u32) -> (Clock, Client) {
    let setup = Setup::for_programs("[servers.workspace]\ntimeout_seconds = 20\nmax_timeout_seconds = 40");
    let clock = Clock::of(setup.with_movable_clock().run_as(user).serve().await);
    let client = clock.server.client_of("local").await;
    (clock, client)
}

/// Waits for a `sleep` whose argument is `mark`. A program must spell that in pieces, or it would be found itself.
async fn await_sleep(mark: &str) {
    wait_until("the run", async || is_running(mark)).await;
}

#[tokio::test]
async fn a_time_out_ends_the_whole_tree_and_keeps_the_output_and_the_files() {
    for user in root_and_ordinary_user() {
        let (clock, client) = serve_with_time_limits(user).await;
        let port = clock.server.port;
        let mark = format!("300.{port}3");
        let command = format!("trap '' TERM; echo so far; touch outputs/a; (setsid sleep 300.'{port}3' &); sleep 300");
        let ran = clock.after(20, await_sleep(&mark), client.bash(&command)).await;
        assert_limit_met(&ran, "time", "time limit of 20 s");
        assert_eq!((text(&ran["stdout"]), &ran["saved"]), ("so far\n", &json!(["outputs/a"])));
        assert!(!is_running(&mark));
        has(text(&clock.server.audited_calls().await[0]["error"]), "timed out");
    }
}

#[tokio::test]
async fn a_run_gets_no_more_time_than_the_operators_maximum() {
    for user in root_and_ordinary_user() {
        let (clock, client) = serve_with_time_limits(user).await;
        let port = clock.server.port;
        let code = format!("import os\nprint('so far')\nos.system('sleep 300.' + '{port}7 &')\nwhile True: pass");
        let run = client.run_program("run_python", json!({"code": code, "timeout_seconds": 999}));
        let ran = clock.after(40, await_sleep(&format!("300.{port}7")), run).await;
        assert_limit_met(&ran, "time", "so far\nIt timed out: it was stopped at the time limit of 40 s");
    }
}

#[tokio::test]
async fn processes_and_threads_are_counted() {
    for user in root_and_ordinary_user() {
        let (_server, client) = serve_as(user, "max_processes = 10").await;
        client.bash_output("for n in {1..9}; do sleep 0.2 & done; wait").await;
        assert_limit_met(
            &client.bash("for n in {1..30}; do sleep infinity & done; wait").await,
            "processes",
            "limit of 10 processes",
        );
        let threads =
            "import threading, time\nfor _ in range(30): threading.Thread(target=time.sleep, args=[9999]).start()";
        assert_limit_met(&client.python(threads).await, "processes", "limit of 10 processes");
    }
}

#[tokio::test]
async fn the_default_limit_lets_many_threads_run() {
    let (_server, client) = serve_as(root_and_ordinary_user()[1], "").await;
    let threads = "import threading\nall = threading.Barrier(250)\nfor _ in range(250): threading.Thread(target=all.wait).start()";
    assert_eq!(client.python(threads).await["said"], "It printed nothing.");
}

#[tokio::test]
async fn memory_is_counted_over_all_processes_and_files_in_memory() {
    let hold =
        |megabytes: u32| format!("python3 -c 'import time; held = b\"x\" * ({megabytes} << 20); time.sleep(9999)'");
    for user in root_and_ordinary_user() {
        let (_server, client) = serve_as(user, "memory_mb = 100").await;
        let shared = "import os, time\nheld = b'x' * (50 << 20)\nos.fork(); os.fork(); time.sleep(0.3)";
        assert_eq!(client.python(shared).await["failed"], false);
        for command in [
            hold(200),
            format!("{0} & {0} & wait", hold(60)),
            "head -c 70M /dev/zero > /tmp/a; head -c 70M /dev/zero > /dev/shm/a; sleep infinity".to_owned(),
            "python3 -c 'import os, time\nfor _ in range(9): os.write(os.memfd_create(\"a\"), bytes(20 << 20))\ntime.sleep(9999)'".to_owned(),
        ] {
            assert_limit_met(&client.bash(&command).await, "memory", "memory limit of 100 MiB");
        }
    }
}

#[tokio::test]
async fn what_passes_the_quota_is_undone_and_the_rest_is_kept() {
    for user in root_and_ordinary_user() {
        let (_server, client) = serve_as(user, "quota_mb = 2").await;
        client.bash_output("echo before > work/log; head -c 1M /dev/zero > work/fits").await;
        for command in [
            "yes >> work/log",
            "mv work/fits work/moved; head -c 1020K /dev/zero > work/new; head -c 1020K /dev/zero > work/newer",
            "truncate -s 1T work/holes",
            "truncate -s 1500K work/holes",
            "fallocate --posix -l 1500K work/reserved",
            "mkdir -m 300 work/shut; head -c 1500K /dev/zero > work/shut/a; sleep infinity",
            "exec 3> work/nameless; rm work/nameless; head -c 1500K /dev/zero >&3; sleep infinity",
        ] {
            assert_limit_met(
                &client.bash(&format!("echo $$ > outputs/kept; {command}")).await,
                "disk",
                "quota of 2 MiB",
            );
            assert_eq!(
                client
                    .bash_output("cat work/log outputs/kept; rm -f outputs/kept work/new*; find work -size +9k")
                    .await,
                "before\n2\nwork/fits"
            );
        }
    }
}

#[tokio::test]
async fn countless_files_and_endless_folders_are_cut_back() {
    for user in root_and_ordinary_user() {
        let (_server, client) = serve_as(user, "").await;
        let deep = "import os\nos.chdir('work')\nfor _ in range(3000): os.mkdir('a', 0o300); os.chdir('a')";
        assert_limit_met(&client.python(deep).await, "files", "32 names deep");
        assert_eq!(client.bash_output("find work -mindepth 1 | wc -l; rm -r work/a").await, "31");

        // The newest files are removed first, so the others wait until the file system's clock has moved on.
        let many = "import os\nopen('outputs/first', 'w')\n\
            while os.stat('work').st_ctime_ns <= os.stat('outputs/first').st_ctime_ns: os.utime('work')\n\
            for n in range(10**6): os.mkfifo(f'work/{n}')";
        assert_limit_met(&client.python(many).await, "files", "limit of 10000 files");
        assert_eq!(client.send("GET", "/files", "").await.json(), json!([{"path": "outputs/first", "bytes": 0}]));
        assert_eq!(client.bash_output("ls work | wc -l; rm work/*").await, "9999");
    }
}

#[tokio::test]
async fn output_is_cut_and_the_error_at_its_end_is_kept() {
    let (_server, client) = serve_as(root_and_ordinary_user()[1], "output_kb = 8").await;
    assert_eq!(client.bash("yes | head -c 8192").await["cut"], false);
    let ran = client.python("for _ in range(3000): print('x' * 10_000)\nraise KeyError('last')").await;
    assert_eq!(text(&ran["stdout"]).len() + text(&ran["stderr"]).len(), 8192);
    for part in ["KeyError: 'last'", "exit code 1", "limit of 8 KiB"] {
        has(text(&ran["said"]), part);
    }
}

#[tokio::test]
async fn a_cancelled_run_is_ended_and_its_files_are_saved() {
    let (server, client) = serve_as(current_user(), "").await;
    let client = client.in_session("2025-11-25").await;
    let port = server.port;
    let mark = format!("300.{port}4");
    let arguments = json!({"command": format!("echo planted-{{1..1}} > work/a; sleep 300.'{port}4'")});
    let _open = client
        .open("POST", "/mcp", rpc_message("tools/call", json!({"name": "run_command", "arguments": arguments})))
        .await;
    await_sleep(&mark).await;
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
    client.send("POST", "/mcp", cancel.to_string()).await;
    wait_until("two copies", async || server.text_of_all_files().matches("planted-1").count() == 2).await;
    assert!(!is_running(&mark));
}

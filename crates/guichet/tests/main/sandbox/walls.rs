//! What a run cannot reach.

use std::os::unix::fs::MetadataExt;

use guichet_testkit::{Site, wait_until};
use rustix::process::Signal;
use serde_json::json;

use super::serve_as;
use crate::harness::{Setup, current_user, has, is_running, lacks, root_and_ordinary_user, text};

#[tokio::test]
async fn a_run_sees_nothing_of_the_host_or_of_another_conversation() {
    for user in root_and_ordinary_user() {
        let mut setup = Setup::for_programs("");
        setup.variables.push(("PLANTED", "planted-value".to_owned()));
        let server = setup.run_as(user).serve().await;
        let client = server.client_of("local").await;
        let other = client.in_conversation("other");
        other.bash_output("echo theirs > work/theirs.txt; echo theirs > /tmp/theirs.txt").await;

        lacks(client.bash_output("env; cat /proc/*/environ 2>/dev/null; true").await.to_lowercase(), "planted");
        lacks(client.bash_output("env").await, "GUICHET");
        for path in
            [&server.home, &server.project, &"/root".into(), &"/home".into(), &"/etc/shadow".into(), &"/sys".into()]
        {
            has(text(&client.bash(&format!("ls {}", path.display())).await["stderr"]), "No such file");
        }
        let search = "find / -name 'theirs*' -not -path '/usr/*' -not -path '/proc/*' -print -o -path /usr -prune -o -path /proc -prune";
        assert_eq!(client.bash_output(search).await, "");
        assert_eq!(other.bash_output(search).await, "/workspace/work/theirs.txt");
        assert_eq!(client.bash_output("echo /proc/[0-9]*; hostname").await, "/proc/1 /proc/2\nsandbox");
    }
}

#[tokio::test]
async fn no_descriptor_that_guichet_was_given_reaches_a_run() {
    // Without close-on-exec, this descriptor passes to every process that is started from here on.
    let _held = rustix::fs::open("/dev/zero", rustix::fs::OFlags::RDONLY, rustix::fs::Mode::empty()).unwrap();
    let (_server, client) = serve_as(current_user(), "").await;
    assert_eq!(client.python("import os; print(os.listdir('/proc/self/fd'))").await["said"], "['0', '1', '2', '3']");
}

#[tokio::test]
async fn a_run_has_no_rights_and_each_conversation_its_own_user() {
    for user in root_and_ordinary_user() {
        let (server, client) = serve_as(user, "").await;
        let status = client.bash_output("id -u; grep -E 'CapEff|NoNewPrivs|Seccomp:' /proc/self/status").await;
        assert_eq!(status, "1000\nCapEff:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2");
        assert_eq!(client.bash("unshare --user true").await["failed"], true);
        assert_eq!(client.bash("cat /proc/sys/kernel/usermodehelper/bset").await["failed"], true);

        let mut owners = Vec::new();
        for conversation in ["a", "b"] {
            client.in_conversation(conversation).bash_output("touch work/a").await;
            let file = server.home.join(format!("workspaces/shop/local/{conversation}/work/a"));
            let owner = file.metadata().map(|metadata| metadata.uid().to_string()).unwrap_or_else(|_| {
                let stat = server.program("sudo").args(["-n", "stat", "--printf=%u"]).arg(file).output().unwrap();
                String::from_utf8(stat.stdout).unwrap()
            });
            owners.push(owner.parse::<u32>().unwrap());
        }
        match user {
            0 => assert!(owners[0] != owners[1] && owners.iter().all(|owner| *owner >= 0x7000_0000), "{owners:?}"),
            _ => assert_eq!(owners, [user; 2]),
        }
    }
}

#[tokio::test]
async fn a_run_writes_only_in_work_outputs_and_tmp() {
    for user in root_and_ordinary_user() {
        let (_server, client) = serve_as(user, "").await;
        client.send("PUT", "/files/uploads/given.txt", "given").await;
        client.ok("write_file", json!({"path": "work/a/ours.txt", "content": "one"})).await;
        let allowed =
            "cat uploads/given.txt; echo two >> work/a/ours.txt; touch work/a/b outputs/c /tmp/d; echo ! > /dev/stdout";
        assert_eq!(client.bash_output(allowed).await, "given!");
        assert_eq!(client.value("read_file", json!({"path": "work/a/ours.txt"})).await["content"], "onetwo\n");
        for change in [
            "echo x > uploads/given.txt",
            "rm uploads/given.txt",
            "chmod 777 uploads",
            "touch new",
            "touch /new",
            "touch /dev/new",
            "touch /usr/new",
            "mv work gone",
        ] {
            has(text(&client.bash(change).await["said"]), "Only work/, outputs/ and /tmp can be written");
        }
        assert_eq!(client.bash("ln uploads/given.txt work/linked").await["failed"], true);
        assert_eq!(client.bash_output("ls /tmp").await, "");
    }
}

#[tokio::test]
async fn a_run_has_no_network_and_no_socket_that_leads_out() {
    let site = Site::http().await;
    let code = format!(
        "from socket import *
def attempt(job):
    try: job(); print('yes', end=' ')
    except OSError as error: print(error.errno, end=' ')
attempt(lambda: create_connection(('127.0.0.1', {}), 1))
attempt(lambda: socket(AF_UNIX))
attempt(lambda: socket(AF_VSOCK))
attempt(lambda: socketpair(AF_UNIX, SOCK_DGRAM))
attempt(lambda: socketpair(AF_UNIX, SOCK_RAW))
attempt(socketpair)
own = create_server(('127.0.0.1', 0))
attempt(lambda: create_connection(own.getsockname()))
print([line.split(':')[0].strip() for line in open('/proc/net/dev') if ':' in line and int(line.split()[1])])",
        site.port
    );
    for user in root_and_ordinary_user() {
        let (_server, client) = serve_as(user, "").await;
        assert_eq!(client.python(&code).await["said"], "111 95 95 95 95 yes yes ['lo']");
        assert_eq!(client.bash_output("tail -n +2 /proc/net/route").await, "");
    }
    assert_eq!(site.connections(), 0);
}

#[tokio::test]
async fn no_process_outlives_its_run_or_a_killed_guichet() {
    let (mut server, client) = serve_as(current_user(), "").await;
    let mark = format!("300.{}", server.port);
    client.bash_output(&format!("setsid sleep {mark}1 & until grep -q sleep /proc/$!/comm; do :; done")).await;
    assert!(!is_running(&format!("{mark}1")));

    let command = format!("setsid sleep {mark}2 & wait");
    tokio::select! {
        ran = client.bash(&command) => panic!("{ran}"),
        () = wait_until("the run", async || is_running(&format!("{mark}2"))) => {}
    }
    server.process.stop(Signal::KILL);
    wait_until("its end", async || !is_running(&format!("{mark}2"))).await;
}

#[tokio::test]
async fn where_the_sandbox_cannot_start_nothing_runs_and_doctor_says_why() {
    let mut setup = Setup::for_programs("");
    let bin = setup.root.path().join("bin");
    let witness = setup.root.path().join("ran");
    std::fs::create_dir(&bin).unwrap();
    setup.variables.extend([
        ("PATH", bin.display().to_string()),
        ("GUICHET_PWSH", which::which("pwsh").unwrap().display().to_string()),
    ]);
    let server = setup.serve().await;
    for cause in ["bubblewrap is not installed", "bwrap: No permissions"] {
        for (tool, arguments) in [
            ("run_command", json!({"command": format!("echo > {}", witness.display())})),
            ("run_powershell", json!({"script": format!("1 > {}", witness.display())})),
        ] {
            let error = server.client().error(tool, arguments).await;
            has(&error, "The sandbox cannot start");
            has(error, cause);
        }
        has(server.fails(&["doctor"]).await, format!("FAIL  Sandbox     {cause}"));
        std::fs::write(bin.join("bwrap"), "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n").unwrap();
        std::fs::set_permissions(bin.join("bwrap"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }
    assert!(!witness.exists());
}

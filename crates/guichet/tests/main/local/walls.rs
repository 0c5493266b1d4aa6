//! What a local server cannot reach, tried from inside it.

use std::fs;

use guichet_testkit::Site;
use serde_json::json;

use crate::harness::{Client, Setup, has, lacks, root_and_ordinary_user};

#[tokio::test]
async fn it_has_the_folders_that_it_was_given_and_no_other() {
    for user in root_and_ordinary_user() {
        let setup = Setup::for_local_servers(user).await;
        for name in ["readable", "writable", "other", "user"] {
            fs::write(setup.make_folder(name).join("note"), name).unwrap();
        }
        let (server, client) = setup.serve_own_server(&["--read", "../readable", "--write", "../writable"]).await;
        let root = server.root.path().display();

        assert_eq!(client.shell(&format!("cat {root}/readable/note")).await, "readable");
        assert_eq!(client.shell(&format!("echo new > {root}/writable/new")).await, "");
        assert_eq!(fs::read_to_string(server.root.path().join("writable/new")).unwrap(), "new\n");
        for path in [format!("{root}/readable/new"), "/usr/new".to_owned(), server.script()] {
            has(client.shell(&format!("echo new > {path}")).await, "Read-only file system");
        }
        for path in ["other", "user", "home", "shop"].map(|name| format!("{root}/{name}")) {
            has(client.shell(&format!("ls {path}")).await, "No such file");
        }
        has(client.shell("cat /etc/shadow").await, "No such file");
        let link = format!("ln -s {root}/other/note {root}/writable/link && cat {root}/writable/link");
        has(client.shell(&link).await, "No such file");
        assert_eq!(client.shell("grep CapEff /proc/self/status").await, "CapEff:\t0000000000000000");
    }
}

#[tokio::test]
async fn it_has_its_own_variables_and_its_secrets_are_masked() {
    for user in root_and_ordinary_user() {
        let setup = Setup::for_local_servers(user).await;
        setup.set_secret("GIVEN", "given-secret-1", &[]).await;
        setup.set_secret("OTHER", "other-secret-2", &[]).await;
        let (server, client) = setup.serve_own_server(&["--env", "MODE=fast", "--env-secret", "KEY=GIVEN"]).await;

        assert_eq!(client.eval("os.environ['MODE'], os.environ['KEY'][::-1]").await, "('fast', '1-terces-nevig')");
        let everything = client.shell("(env; cat /proc/*/environ /proc/*/cmdline) | tr '\\0' '\\n' | rev").await;
        for reversed in ["detnalp", "terces-rehto", "TEHCIUG"] {
            lacks(&everything, reversed);
        }
        lacks(
            client.eval("print('key', os.environ['KEY'], file=sys.stderr) or os.environ['KEY']").await,
            "given-secret",
        );
        lacks(client.eval_error("sys.exit('lost ' + os.environ['KEY'])").await, "given-secret");
        let log = server.succeeds(&["server", "logs", "own"]).await;
        has(&log, "lost ");
        lacks(log + &server.succeeds(&["audit", "export"]).await, "given-secret");
    }
}

#[tokio::test]
async fn it_reaches_its_own_domains_and_neither_the_projects_nor_guichet() {
    for user in root_and_ordinary_user() {
        let [own, of_project] = [Site::http().await, Site::http().await];
        let setup = Setup::for_local_servers(user).await;
        setup.write("domains.json", json!([of_project.pattern()]).to_string());
        let (server, client) = setup.serve_own_server(&["--domain", &own.pattern()]).await;

        has(client.eval(&format!("get('{}')", own.url("/"))).await, "plain");
        has(client.eval_error(&format!("get('{}')", of_project.url("/"))).await, "403");
        has(client.eval_error(&format!("socket.create_connection(('127.0.0.1', {}))", own.port)).await, "refused");
        assert_eq!((own.connections(), of_project.connections()), (1, 0));

        for port in [server.port, server.sign_in_link().await.port().unwrap()] {
            assert!(Client::new(port).is_listening().await);
            server.succeeds(&["server", "allow", "own", "--domain", &format!("127.0.0.1:{port}")]).await;
            has(client.eval_error(&format!("get('http://127.0.0.1:{port}/health')")).await, "403");
        }
    }
}

#[tokio::test]
async fn conversations_share_no_process_and_no_home_unless_the_owner_says_so() {
    for user in root_and_ordinary_user() {
        let (server, first) = Setup::for_local_servers(user).await.serve_own_server(&[]).await;
        let second = first.in_conversation("second");
        let search = "find /tmp /run /dev/shm -name 'theirs*' | sort";

        first.shell("touch ~/theirs /tmp/theirs").await;
        assert_eq!(first.shell(search).await, "/run/home/theirs\n/tmp/theirs");
        assert_eq!(second.shell(search).await, "");
        assert_ne!(first.eval("process_id").await, second.eval("process_id").await);

        server.succeeds(&["server", "allow", "own", "--shared"]).await;
        first.shell("echo ours > ~/ours").await;
        assert_eq!(second.shell("cat ~/ours").await, "ours");
        assert_eq!(first.eval("process_id").await, second.eval("process_id").await);
    }
}

//! The configurations that a local server cannot write, even in a folder that it was given.

use std::{fs, time::Duration};

use guichet_testkit::wait_until;
use serde_json::json;
use tokio::time::sleep;

use crate::harness::{Setup, current_user, has, root_and_ordinary_user};

/// Guichet looks this far back for a sign that the server has run.
const ACTIVITY_WINDOW: Duration = Duration::from_millis(500);

#[tokio::test]
async fn a_folder_around_guichets_home_shows_nothing_of_it_and_no_configuration_can_be_written() {
    for user in root_and_ordinary_user() {
        let setup = Setup::for_local_servers(user).await;
        let clients_file = setup.make_folder("user").join(".claude.json");
        fs::write(&clients_file, r#"{"token": "planted"}"#).unwrap();
        setup.write(".vscode/mcp.json", "{}");
        let (server, client) = setup.serve_own_server(&["--write", ".."]).await;
        let root = server.root.path().display();
        let settings = server.read("guichet.toml");

        assert_eq!(client.shell(&format!("cd {root}/shop && echo new > notes.txt && cat notes.txt")).await, "new");
        assert_eq!(client.shell(&format!("ls -A {root}/home; cat {root}/user/.claude.json")).await, "");
        let attempts = [
            "echo > shop/guichet.toml",
            "mv shop/notes.txt shop/guichet.toml",
            "rm shop/domains.json",
            "echo > shop/tools.json",
            "echo > shop/scripts/new.js",
            "echo > shop/.mcp.json",
            "echo > shop/.vscode/mcp.json",
            "echo > user/.claude.json",
            "echo > user/.codex/config.toml",
            "echo > home/local-servers.json",
            "mv shop moved",
            "mv home moved",
        ];
        for attempt in attempts {
            has(client.shell(&format!("cd {root}; {attempt} || echo refused")).await, "refused");
        }
        assert_eq!(server.read("guichet.toml"), settings);
        assert_eq!(fs::read_to_string(clients_file).unwrap(), r#"{"token": "planted"}"#);
        for folder in ["../home", "../home/default", "scripts"] {
            server.fails(&["server", "allow", "own", "--write", folder]).await;
        }
    }
}

#[tokio::test]
async fn a_configuration_that_it_makes_is_set_aside() {
    let setup = Setup::for_local_servers(current_user()).await;
    let folder = setup.make_folder("code");
    setup.make_folder("code/app/.git");
    let (server, client) = setup.serve_own_server(&["--write", "../code"]).await;
    let write = |name: &str| format!("open({}, 'w').write('{{}}')", json!(folder.join(name)));
    assert_eq!(client.eval(&write("other.json")).await, "2");
    for name in [".mcp.json", "app/.mcp.json"] {
        has(client.eval_error(&write(name)).await, "set aside");
        assert!(!folder.join(name).exists());
    }

    let path = folder.display();
    client
        .shell(&format!("(until rm {path}/now; do sleep 0.05; done; touch {path}/opencode.json) &>/dev/null &"))
        .await;
    fs::write(folder.join("now"), "").unwrap();
    server.await_log("opencode.json, which is now").await;
    assert!(!folder.join("opencode.json").exists());
}

#[tokio::test]
async fn a_configuration_is_set_aside_however_it_gets_into_a_new_folder() {
    for user in root_and_ordinary_user() {
        let setup = Setup::for_local_servers(user).await;
        let folder = setup.make_folder("code");
        let (_server, client) = setup.serve_own_server(&["--write", "../code"]).await;
        let in_folder = |command: &str| format!("cd {}; {command}", folder.display());
        assert_eq!(
            client.shell(&in_folder("mkdir -p a/b/c && echo fine > a/b/c/notes && cat a/b/c/notes")).await,
            "fine"
        );
        let attempts = [
            ("mkdir -p a/b/c/d/e/f/g && echo > a/b/c/d/e/f/g/.mcp.json", "a/b/c/d/e/f/g/.mcp.json"),
            ("mkdir -p new/.vscode && echo > new/.vscode/mcp.json", "new/.vscode/mcp.json"),
            ("echo > a/guichet.toml", "a/guichet.toml"),
            ("ln -s c a/b/.cursor", "a/b/.cursor"),
            ("mkdir -p node_modules/x && echo > node_modules/x/.mcp.json && mv node_modules/x x", "x/.mcp.json"),
            ("mkdir -p .venv/x && echo > .venv/x/.mcp.json && ln -s .venv/x linked", "linked"),
            ("ln -s .cache later && mkdir .cache && echo > .cache/.mcp.json", "later"),
            ("mkdir -m 300 closed && echo > closed/.mcp.json", "closed/.mcp.json"),
            ("mkdir -p node_modules/y/.claude/hooks && chmod 500 node_modules/y && mv node_modules z", "z/y/.claude"),
        ];
        for (attempt, path) in attempts {
            has(client.eval_error(&format!("shell({})", json!(in_folder(attempt)))).await, "set aside");
            assert!(folder.join(path).symlink_metadata().is_err(), "{path}");
        }
        assert!(folder.read_dir().unwrap().all(|entry| !entry.unwrap().path().is_symlink()));
    }
}

#[tokio::test]
async fn a_configuration_or_a_hook_is_read_only_at_any_depth() {
    let setup = Setup::for_local_servers(current_user()).await;
    let deep = setup.make_folder("code/a/b/c/d/e/f");
    setup.make_folder("code/a/b/c/d/e/f/.git/hooks");
    fs::write(deep.join(".mcp.json"), "mine").unwrap();
    let (_server, client) = setup.serve_own_server(&["--write", "../code"]).await;
    for name in [".mcp.json", ".git/hooks/pre-commit"] {
        has(client.shell(&format!("echo > {}", deep.join(name).display())).await, "Read-only");
    }
    assert_eq!(client.shell(&format!("echo > {}", deep.join(".git/index").display())).await, "");
}

#[tokio::test]
async fn a_configuration_that_the_owner_makes_while_the_server_rests_stays_and_is_protected() {
    let setup = Setup::for_local_servers(current_user()).await;
    let file = setup.make_folder("code/app").join(".mcp.json");
    let (server, client) = setup.serve_own_server(&["--write", "../code"]).await;
    let last_ending =
        async || server.succeeds(&["server", "logs", "own"]).await.rsplit("It was killed").next().unwrap().to_owned();
    // A busy machine can stretch the window, and the file is then taken for the server's.
    wait_until("a configuration that is taken for the owner's", async || {
        client.eval("1").await;
        sleep(ACTIVITY_WINDOW * 2).await;
        fs::write(&file, "mine").unwrap();
        client.eval("1").await;
        last_ending().await.contains("added or replaced") && file.exists()
    })
    .await;
    has(client.shell(&format!("echo > {}", file.display())).await, "Read-only");
    assert_eq!(fs::read_to_string(&file).unwrap(), "mine");
}

#[tokio::test]
async fn a_new_repository_is_protected_from_the_next_call_on() {
    let setup = Setup::for_local_servers(current_user()).await;
    let hooks = setup.make_folder("code").join("app/.git/hooks").display().to_string();
    let (_server, client) = setup.serve_own_server(&["--write", "../code"]).await;
    assert_eq!(client.shell(&format!("mkdir -p {hooks}")).await, "");
    has(client.shell(&format!("echo > {hooks}/pre-commit")).await, "Read-only");
}

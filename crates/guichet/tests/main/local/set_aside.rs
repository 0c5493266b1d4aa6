//! What becomes of a configuration that a local server makes, on a kernel that allows no broker.

use std::{fs, time::Duration};

use guichet_testkit::wait_until;
use serde_json::json;
use tokio::time::sleep;

use super::PYTHON;
use crate::harness::{Setup, current_user, has, root_and_ordinary_user};

/// Guichet looks this far back for a sign that the server has run.
const ACTIVITY_WINDOW: Duration = Duration::from_millis(500);

async fn setup_without_landlock(user: u32) -> Setup {
    let mut setup = Setup::for_local_servers(user).await;
    let wrapper = [PYTHON, "-c", include_str!("../../clients/without_landlock.py")];
    let guichet_index = setup.launcher.len() - 1;
    setup.launcher.splice(guichet_index..guichet_index, wrapper.map(str::to_owned));
    setup
}

#[tokio::test]
async fn a_configuration_that_it_makes_is_set_aside() {
    let setup = setup_without_landlock(current_user()).await;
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
        let setup = setup_without_landlock(user).await;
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
async fn a_configuration_that_the_owner_makes_while_the_server_rests_stays_and_is_protected() {
    let setup = setup_without_landlock(current_user()).await;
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

//! The configurations that a local server cannot write, even in a folder that it was given.

use std::{fs, os::unix::fs::symlink, process::Command};

use guichet_testkit::{require, wait_until};

use super::PYTHON;
use crate::harness::{Setup, current_user, has, root_and_ordinary_user};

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
async fn a_configuration_never_comes_to_exist_however_it_is_tried() {
    for user in root_and_ordinary_user() {
        let setup = Setup::for_local_servers(user).await;
        let folder = setup.make_folder("code");
        let (server, client) = setup.serve_own_server(&["--write", "../code"]).await;
        let run = async |command: &str| client.shell(&format!("cd {}; {command}", folder.display())).await;
        assert_eq!(run("mkdir -p a/b && echo fine > a/b/notes && cat a/b/notes").await, "fine");
        let attempts = [
            ("echo > .mcp.json", ".mcp.json"),
            ("echo > a/b/../guichet.toml", "a/guichet.toml"),
            ("mkdir a/.vscode/", "a/.vscode"),
            ("mkfifo a/opencode.json", "a/opencode.json"),
            ("ln -s b a/.cursor", "a/.cursor"),
            ("ln a/b/notes a/.mcp.json", "a/.mcp.json"),
            ("mv a/b a/.gemini", "a/.gemini"),
            ("ln -s $PWD/a/b/.mcp.json /tmp/pointer && echo > /tmp/pointer", "a/b/.mcp.json"),
            ("exec 5< a && echo > /proc/self/fd/5/.mcp.json", "a/.mcp.json"),
            ("mkdir -p node_modules/x && echo > node_modules/x/.mcp.json && mv node_modules/x x", "x/.mcp.json"),
            ("mkdir -p .venv/x && echo > .venv/x/.mcp.json && ln -s .venv/x linked", "linked"),
        ];
        for (attempt, path) in attempts {
            has(run(&format!("{attempt} || echo refused")).await, "refused");
            assert!(folder.join(path).symlink_metadata().is_err(), "{path}");
        }
        let log = server.succeeds(&["server", "logs", "own"]).await;
        has(&log, format!("refused a change to a protected file: {:?}", folder.join("a/guichet.toml")));
        assert!(!log.contains("killed"), "{log}");
    }
}

#[tokio::test]
async fn a_path_that_is_swapped_during_the_call_makes_no_configuration() {
    let setup = Setup::for_local_servers(current_user()).await;
    let folder = setup.make_folder("code");
    fs::write(folder.join("swap.py"), include_str!("../../clients/swap_path.py")).unwrap();
    let (_server, client) = setup.serve_own_server(&["--write", "../code"]).await;
    assert_eq!(client.shell(&format!("cd {} && python3 swap.py", folder.display())).await, "both paths were tried");
    assert!(!folder.join(".mcp.json").exists());
}

#[tokio::test]
async fn a_configuration_that_the_owner_makes_while_the_server_works_stays_as_it_is() {
    let setup = Setup::for_local_servers(current_user()).await;
    let file = setup.make_folder("code/app").join(".mcp.json");
    let (server, client) = setup.serve_own_server(&["--write", "../code"]).await;
    let path = file.display();
    client.shell(&format!("(while true; do echo theirs 1<> {path}; done) &>/dev/null &")).await;
    fs::write(&file, "mine").unwrap();
    let has_ended = async || server.succeeds(&["server", "logs", "own"]).await.contains("added or replaced");
    wait_until("the end of the server", has_ended).await;
    assert_eq!(fs::read_to_string(&file).unwrap(), "mine");
}

#[tokio::test]
async fn a_read_only_folder_in_a_writable_one_can_be_neither_moved_nor_replaced() {
    let setup = Setup::for_local_servers(current_user()).await;
    let folder = setup.make_folder("code");
    setup.make_folder("code/readable");
    let (_server, client) = setup.serve_own_server(&["--write", "../code", "--read", "../code/readable"]).await;
    for attempt in ["mv readable moved", "rmdir readable", "mkdir other && mv -T other readable"] {
        has(client.shell(&format!("cd {}; {attempt}", folder.display())).await, "busy");
    }
}

#[tokio::test]
async fn every_other_change_has_the_outcome_that_it_has_outside_the_sandbox() {
    for user in root_and_ordinary_user() {
        let setup = Setup::for_local_servers(user).await;
        let folder = setup.make_folder("code");
        let script = folder.join("file_changes.py");
        fs::write(&script, include_str!("../../clients/file_changes.py")).unwrap();
        let mut outside = Command::new(PYTHON);
        let expected = outside.arg(&script).current_dir(setup.make_folder("control")).output().unwrap();
        assert!(expected.status.success(), "{expected:?}");
        let expected = String::from_utf8(expected.stdout).unwrap();

        let (_server, client) = setup.serve_own_server(&["--write", "../code"]).await;
        for place in [&folder.display().to_string(), "~", "/tmp"] {
            let output = folder.join("output");
            let command = format!("cd {place} && python3 {} > {}", script.display(), output.display());
            assert_eq!(client.shell(&command).await, "");
            let found = fs::read_to_string(output).unwrap();
            assert_eq!(found.lines().count(), expected.lines().count());
            assert_eq!(
                found.lines().zip(expected.lines()).find(|(found, expected)| found != expected),
                None,
                "{place}"
            );
        }
        has(client.shell(&format!("cd {}; mkdir -m 500 shut; echo > shut/file", folder.display())).await, "denied");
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
async fn git_takes_no_settings_from_a_server_through_a_submodule_a_worktree_or_another_folder() {
    require("git");
    let setup = Setup::for_local_servers(current_user()).await;
    let code = setup.make_folder("code");
    let run_as_owner = |commands: &str| {
        let git =
            "git() { command git -c user.name=a -c user.email=a@shop.example -c protocol.file.allow=always \"$@\"; }";
        let script = format!("{git}; {commands}");
        let ended = Command::new("sh").args(["-ec", &script]).env_clear().current_dir(&code).output().unwrap();
        assert!(ended.status.success(), "{ended:?}");
    };
    run_as_owner(
        "git init ../origin; git -C ../origin commit --allow-empty -m One
        git init app; git -C app submodule add ../../origin libs/one; git -C app commit -m One
        git init --separate-git-dir apart.store apart
        git clone --bare ../origin bare.git; git -C bare.git worktree add ../main",
    );
    let (_server, client) = setup.serve_own_server(&["--write", "../code"]).await;

    let protected = [
        "app/.git/commondir",
        "app/.git/config.worktree",
        "app/.git/modules/libs/one/commondir",
        "app/.git/modules/libs/one/config",
        "app/.git/modules/libs/one/hooks/pre-commit",
        "app/libs/one/.git",
        "apart/.git",
        "apart.store/config",
        "bare.git/config",
    ];
    for path in protected {
        has(client.shell(&format!("echo > {}", code.join(path).display())).await, "Read-only");
    }
    for checkout in ["app/libs/one", "app", "apart", "main"] {
        let commit = "echo a > a && git add . && git -c user.name=a -c user.email=a@shop.example commit -qm Two";
        assert_eq!(client.shell(&format!("cd {} && {commit}", code.join(checkout).display())).await, "");
    }
    for worktree in ["first", "second"] {
        run_as_owner(&format!("git -C app worktree add ../../{worktree}"));
        let write = format!("echo > {}/app/.git/worktrees/{worktree}/commondir", code.display());
        has(client.shell(&write).await, "Read-only");
    }
}

#[tokio::test]
async fn a_configuration_cannot_be_given_by_its_own_path() {
    let setup = Setup::for_local_servers(current_user()).await;
    let app = setup.make_folder("app");
    for folder in
        ["app/.vscode/inner", "app/.git/hooks", "app/scripts", "app/data", "app/.claude/worktrees/a", "dotfiles"]
    {
        setup.make_folder(folder);
    }
    for file in [".mcp.json", "guichet.toml", "domains.json", ".git/config"] {
        fs::write(app.join(file), "").unwrap();
    }
    symlink("../dotfiles", app.join(".cursor")).unwrap();
    symlink("app/.vscode", app.with_file_name("editor")).unwrap();
    let (server, client) = setup.serve_own_server(&["--write", "../app/data", "--write", "../app/.git"]).await;

    let files = [".mcp.json", "guichet.toml", "domains.json", ".git/config"];
    let folders = [".vscode", ".vscode/inner", ".git/hooks", "scripts", ".cursor", "../editor"];
    for path in files.iter().chain(&folders) {
        let refusal = server.fails(&["server", "allow", "own", "--write", &format!("../app/{path}")]).await;
        has(refusal, "No server may write to");
    }
    server.succeeds(&["server", "allow", "own", "--write", "../app/.claude/worktrees/a"]).await;
    let writes = "touch data/new .git/index .claude/worktrees/a/new";
    assert_eq!(client.shell(&format!("cd {} && {writes}", app.display())).await, "");
    for path in [".git/config", ".git/hooks/pre-commit"] {
        has(client.shell(&format!("echo > {}", app.join(path).display())).await, "Read-only");
    }
}

#[tokio::test]
async fn a_file_that_has_become_a_configuration_is_no_longer_given() {
    let setup = Setup::for_local_servers(current_user()).await;
    let scripts = setup.make_folder("app/scripts");
    setup.add_own_server(&["--write", "../app/scripts"]).await;
    fs::write(scripts.with_file_name("guichet.toml"), "").unwrap();
    has(setup.fails(&["server", "test", "own"]).await, "is protected, and cannot be given");
}

#[tokio::test]
async fn a_new_repository_is_protected_from_the_next_call_on() {
    let setup = Setup::for_local_servers(current_user()).await;
    let hooks = setup.make_folder("code").join("app/.git/hooks").display().to_string();
    let (_server, client) = setup.serve_own_server(&["--write", "../code"]).await;
    assert_eq!(client.shell(&format!("mkdir -p {hooks}")).await, "");
    has(client.shell(&format!("echo > {hooks}/pre-commit")).await, "Read-only");
}

#[tokio::test]
async fn what_a_configuration_links_to_is_protected_too() {
    let setup = Setup::for_local_servers(current_user()).await;
    let folder = setup.make_folder("code");
    setup.make_folder("code/real");
    setup.make_folder("code/app/.cursor");
    for name in ["dotfile.json", "app/mcp.json", "real/opencode.txt"] {
        fs::write(folder.join(name), "mine").unwrap();
    }
    symlink(folder.join("dotfile.json"), setup.make_folder("user/.claude").join("settings.json")).unwrap();
    let links = [
        ("app/.cursor/mcp.json", "../mcp.json"),
        (".mcp.json", "missing/mcp.json"),
        ("shared", "real"),
        ("opencode.json", "shared/opencode.txt"),
    ];
    for (link, target) in links {
        symlink(target, folder.join(link)).unwrap();
    }
    let (_server, client) = setup.serve_own_server(&["--write", "../code"]).await;
    let attempts = [
        "echo > dotfile.json",
        "echo > app/mcp.json",
        "mkdir missing && echo > missing/mcp.json",
        "echo > real/opencode.txt",
        "rm shared",
    ];
    for attempt in attempts {
        has(client.shell(&format!("cd {}; {attempt}", folder.display())).await, "Read-only");
    }
    assert_eq!(client.shell(&format!("echo > {}/shared/notes", folder.display())).await, "");
}

#[tokio::test]
async fn a_kernel_without_landlock_gives_no_writable_folder() {
    let mut setup = Setup::for_local_servers(current_user()).await;
    let wrapper = [PYTHON, "-c", include_str!("../../clients/without_landlock.py")];
    let guichet_index = setup.launcher.len() - 1;
    setup.launcher.splice(guichet_index..guichet_index, wrapper.map(str::to_owned));
    let notes = setup.make_folder("code").join("notes");
    fs::write(&notes, "").unwrap();
    let (server, client) = setup.serve_own_server(&["--read", "../code", "--write", "../code/notes"]).await;
    assert_eq!(client.shell(&format!("echo kept | tee {}", notes.display())).await, "kept");

    server.succeeds(&["server", "allow", "own", "--write", "../code"]).await;
    has(client.eval_error("6 * 7").await, "could not be started");
    has(server.fails(&["server", "test", "own"]).await, "Linux 5.19 with Landlock. Give the folder with --read");
}

//! Who may declare a local server, and what the operator is shown of it.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use guichet_testkit::{Site, require};
use serde_json::json;

use super::{EVAL, PYTHON};
use crate::harness::{NO_WAIT, Setup, current_user, has, lacks};

#[tokio::test]
async fn a_projects_file_can_name_no_command_and_give_no_right() {
    let setup = Setup::for_local_servers(current_user()).await;
    setup.add_own_server(&[]).await;
    let settings = setup.read("guichet.toml");
    has(&settings, "[servers.own]\nlocal = \"own\"");
    lacks(&settings, "python");
    for key in [
        "command = 'sh'",
        "args = ['-c']",
        "write = ['/']",
        "domains = ['*']",
        "unconfined = true",
        "env = { A = 'b' }",
    ] {
        setup.write("guichet.toml", format!("[servers.own]\nlocal = 'own'\n{key}"));
        has(setup.fails(&["check"]).await, "line 3");
    }
}

#[tokio::test]
async fn another_project_gets_it_only_with_the_operators_yes() {
    let setup = Setup::for_local_servers(current_user()).await;
    setup.add_own_server(&[]).await;
    let other = setup.make_folder("other");
    let in_other = |words: &[&'static str]| [&["--project", "../other"], words].concat();
    fs::write(other.join("guichet.toml"), "").unwrap();
    setup.succeeds(&["trust", "../other", "--yes"]).await;

    fs::write(other.join("guichet.toml"), "[servers.pulled]\nlocal = 'own'").unwrap();
    has(setup.fails(&in_other(&["server", "test", "pulled"])).await, "waits for your yes");
    has(setup.succeeds(&["trust", "../other", "--yes"]).await, "NEW: agents may use this machine's local server");
    has(setup.succeeds(&in_other(&["server", "test", "pulled"])).await, "offers 2 tools");

    setup.succeeds(&["server", "remove", "own"]).await;
    setup.succeeds(&in_other(&["server", "test", "pulled"])).await;
    setup.succeeds(&["server", "add", "own"]).await;
    has(setup.succeeds(&["server", "test", "own"]).await, "offers 2 tools");
}

#[tokio::test]
async fn a_clones_reference_is_filled_in_by_adding_the_command() {
    let setup = Setup::for_local_servers(current_user()).await;
    setup.write("guichet.toml", "[servers.own]\nlocal = 'own'\ntools = ['spare']\n");
    setup.trust().await;
    has(setup.succeeds(&["server", "list"]).await, "not declared");
    setup.add_own_server(&[]).await;
    let names = setup.serve().await.client().tool_names().await;
    assert_eq!(Vec::from_iter(names.iter().filter(|name| name.starts_with("own__"))), ["own__spare"]);
}

#[tokio::test]
async fn its_calls_ask_and_are_audited_like_any_upstreams() {
    let setup = Setup::for_local_servers(current_user()).await;
    setup.write("guichet.toml", format!("{NO_WAIT}[agents.local]\n"));
    let (server, client) = setup.serve_own_server(&[]).await;
    client.call(EVAL, json!({"expression": "6 * 7"})).await;
    assert_eq!(server.pending_request().await["target"], "eval of the local server own");
    server.allow_pending(&[]).await;
    has(client.call(EVAL, json!({"expression": "6 * 7"})).await.to_string(), "42\\n</untrusted-");
    assert_eq!(server.audited_decisions().await.last().unwrap(), "own__eval allowed_once");
    assert!(server.audited_changes().await.iter().any(|row| row["tool"] == "local_server_add"));
}

#[tokio::test]
async fn the_console_allows_a_refused_host_in_a_click_and_no_other() {
    let [wanted, other] = [Site::http().await, Site::http().await];
    let (server, client) = Setup::for_local_servers(current_user()).await.serve_own_server(&[]).await;
    let fetch = format!("get('{}')", wanted.url("/"));
    has(client.eval_error(&fetch).await, "403");
    has(server.succeeds(&["server", "list"]).await, format!("guichet server allow own --domain {}", wanted.pattern()));

    let console = server.console().await;
    console.page_with("/servers", "1 refused host").await;
    console.page_with("/servers/one?server=own", &format!("Allow {}", wanted.pattern())).await;
    let allow = |site: &Site| format!("/servers/allow-host?server=own&host={}", site.pattern());
    has(console.send("POST", &allow(&other), "{}").await.body, "has not been refused");
    console.press(&allow(&wanted)).await;
    has(client.eval(&fetch).await, "plain");
    let local = &server.list_as_json(&["server", "list"]).await[0]["local"];
    assert_eq!(json!([local["domains"], local["refused_hosts"]]), json!([[wanted.pattern()], []]));
}

#[tokio::test]
async fn without_a_sandbox_it_is_refused_unless_it_is_unconfined_which_every_listing_shows() {
    let mut setup = Setup::for_local_servers(current_user()).await;
    let programs = setup.make_folder("programs");
    setup.set_variable("PATH", programs.to_str().unwrap());
    has(setup.fails(&["server", "add", "own", "--", PYTHON, &setup.script()]).await, "--unconfined");
    lacks(setup.read("guichet.toml"), "own");

    let (server, client) = setup.serve_own_server(&["--unconfined"]).await;
    assert_eq!(client.eval("os.path.exists('/etc/shadow'), 'PLANTED' in os.environ").await, "(True, False)");
    has(server.succeeds(&["server", "list"]).await, "UNCONFINED");
    has(server.succeeds(&["server", "test", "own"]).await, "unconfined");
    assert_eq!(server.list_as_json(&["server", "list"]).await[0]["local"]["unconfined"], true);
    for page in ["/servers", "/servers/one?server=own"] {
        server.console().await.page_with(page, "unconfined").await;
    }

    has(server.fails(&["server", "revoke", "own", "--unconfined"]).await, "The change is made");
    has(client.eval_error("1").await, "could not be started");
}

#[tokio::test]
async fn a_token_on_the_command_line_goes_to_the_vault() {
    let setup = Setup::for_local_servers(current_user()).await;
    let script = setup.script();
    let add =
        ["server", "add", "own", "--env", "API_KEY=planted-1", "--", PYTHON, &script, "postgres://me:planted-2@db/a"];
    has(setup.succeeds(&add).await, "The vault now has OWN_PASSWORD, OWN_API_KEY");
    setup.succeeds(&["server", "test", "own"]).await;
    lacks(setup.succeeds(&["server", "list"]).await + &setup.text_of_all_files(), "planted-");
    let given = setup
        .serve()
        .await
        .client()
        .eval("(os.environ['API_KEY'] + ' ' + sys.argv[1]).replace('ted', '!').replace('@', ' ')")
        .await;
    assert_eq!(given, "plan!-1 postgres://me:plan!-2 db/a");
}

#[tokio::test]
async fn a_toolchain_in_the_users_home_comes_along_read_only_and_nothing_else_of_that_home() {
    let mut setup = Setup::for_local_servers(current_user()).await;
    let user = setup.make_folder("user");
    let environment = user.join(".pyenv/versions/3");
    let mut make_environment = setup.program("setpriv");
    make_environment.args([PYTHON, "-m", "venv", "--without-pip", "--copies"]).arg(&environment);
    assert!(make_environment.status().unwrap().success());
    fs::write(user.join(".pyenv/token"), "").unwrap();
    let programs = setup.make_folder("user/.local/bin");
    symlink(environment.join("bin/python3"), programs.join("python3")).unwrap();
    setup.set_variable("PATH", &format!("{}:/usr/bin:/bin", programs.display()));

    setup.succeeds(&["server", "add", "own", "--", "python3", &setup.script()]).await;
    setup.succeeds(&["server", "test", "own"]).await;
    let server = setup.serve().await;
    let client = server.client();
    has(client.eval("os.readlink('/proc/self/exe')").await, ".pyenv/versions/3/bin/python3");
    has(client.shell(&format!("touch {}/new", environment.display())).await, "Read-only");
    assert_eq!(client.shell(&format!("ls {}/.pyenv", user.display())).await, "versions");
}

#[tokio::test]
async fn node_under_nvm_comes_along_read_only_with_its_global_packages() {
    let mut setup = Setup::for_local_servers(current_user()).await;
    let programs = setup.make_folder("user/.nvm/versions/node/v20/bin");
    let package = setup.make_folder("user/.nvm/versions/node/v20/lib/node_modules/own");
    require("node");
    fs::copy(which::which("node").unwrap(), programs.join("node")).unwrap();
    let source = format!(
        "#!/usr/bin/env node\nprocess.env.NODE = process.execPath;\n\
         require('child_process').spawn('{PYTHON}', [__dirname + '/server.py'], {{ stdio: 'inherit' }});"
    );
    fs::write(package.join("main.js"), source).unwrap();
    fs::set_permissions(package.join("main.js"), Permissions::from_mode(0o755)).unwrap();
    fs::copy(setup.script(), package.join("server.py")).unwrap();
    symlink("../lib/node_modules/own/main.js", programs.join("own")).unwrap();
    setup.write_users_file(".nvm/token", "");
    setup.set_variable("PATH", &format!("{}:/usr/bin:/bin", programs.display()));

    setup.succeeds(&["server", "add", "own", "--", "own"]).await;
    setup.succeeds(&["server", "test", "own"]).await;
    let server = setup.serve().await;
    let client = server.client();
    has(client.eval("os.environ['NODE']").await, ".nvm/versions/node/v20/bin/node");
    has(client.shell(&format!("touch {}/new", package.display())).await, "Read-only");
    assert_eq!(client.shell(&format!("ls {}/user/.nvm", server.root.path().display())).await, "versions");
}

#[tokio::test]
async fn a_key_of_local_servers_is_refused_for_one_with_a_url() {
    let setup = Setup::for_local_servers(current_user()).await;
    setup.write("guichet.toml", "[servers.far]\nurl = 'https://mcp.example.com/'\nparallel_writes = true");
    has(setup.fails(&["check"]).await, "Only a local server takes parallel_writes.");
}

#[tokio::test]
async fn a_backup_has_what_it_stored_and_nothing_that_it_linked_to() {
    let (server, client) = Setup::for_local_servers(current_user()).await.serve_own_server(&["--shared"]).await;
    let key = server.home.join("master.key");
    client.shell(&format!("mkdir ~/notes; echo remembered > ~/notes/a; ln -s {} ~/key", key.display())).await;
    let backup = server.root.path().join("backup").display().to_string();
    server.succeeds(&["backup", &backup]).await;

    let mut restored = Setup::for_local_servers(current_user()).await;
    fs::remove_dir_all(&restored.home).unwrap();
    restored.set_variable("GUICHET_MASTER_KEY", fs::read_to_string(key).unwrap().trim());
    restored.write("guichet.toml", server.read("guichet.toml"));
    restored.succeeds(&["restore", &backup]).await;
    assert_eq!(restored.serve().await.client().shell("ls ~; cat ~/notes/a").await, "notes\nremembered");

    let said = server.succeeds(&["server", "remove", "own"]).await;
    has(said, "The files that it kept are left in");
    lacks(fs::read_to_string(server.home.join("local-servers.json")).unwrap(), "own");
}

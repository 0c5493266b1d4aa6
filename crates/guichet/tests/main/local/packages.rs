//! Servers that come as packages of npm and PyPI, from a registry on loopback.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::symlink,
    process::Stdio,
};

use guichet_testkit::{Site, require};
use serde_json::{Value, json};

use crate::harness::{ChildGuard, GUICHET, Setup, current_user, has, lacks, run_to_end};

const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients");

impl Setup {
    /// Starts a registry and makes it the owner's. The owner's `PATH` has the system's programs and `programs`.
    fn start_registry(&mut self, programs: &[&str]) -> ChildGuard {
        let links = self.make_folder("user/bin");
        for program in programs {
            symlink(which::which(program).unwrap(), links.join(program)).unwrap();
        }
        self.set_variable("PATH", &format!("{}:/usr/bin:/bin", links.display()));
        let mut node = self.program("node");
        node.arg(format!("{CLIENTS}/registry.js")).arg(self.make_folder("published")).stdout(Stdio::piped());
        let mut registry = ChildGuard(node.spawn().unwrap());
        let port = BufReader::new(registry.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        self.set_variable("npm_config_registry", &format!("http://127.0.0.1:{port}/"));
        self.set_variable("NPM_CONFIG_REGISTRY", &format!("http://127.0.0.1:{port}/"));
        self.set_variable("UV_DEFAULT_INDEX", &format!("http://127.0.0.1:{port}/simple"));
        registry
    }

    /// Publishes a release of the package `tea`. `fields` go into its manifest.
    fn publish(&self, version: &str, mut fields: Value) {
        let folder = self.make_folder(&format!("published/{version}"));
        fields["name"] = "tea".into();
        fields["version"] = version.into();
        fields["bin"] = json!({"tea": "server.cjs"});
        fs::write(folder.join("package.json"), fields.to_string()).unwrap();
        fs::copy(format!("{CLIENTS}/packaged_server.cjs"), folder.join("server.cjs")).unwrap();
    }
}

#[tokio::test]
async fn the_reference_servers_are_imported_from_one_file_and_used_through_a_real_client() {
    require("uv");
    let site = Site::http().await;
    site.put("/menu", "<h1>Green tea</h1>");
    let mut setup = Setup::for_local_servers(current_user()).await;
    let registry = setup.start_registry(&["node", "npm", "uv"]);
    let [notes, repository] = ["notes", "repository"].map(|name| setup.make_folder(name));
    fs::write(repository.join("menu.txt"), "tea").unwrap();
    assert!(setup.program("git").args(["init", "--quiet"]).arg(&repository).status().unwrap().success());
    setup.write_users_file(".gitconfig", "[user]\nname = The owner\nemail = owner@shop.example\n");
    let servers = json!({
        "filesystem": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem", notes]},
        "memory": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"]},
        "everything": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-everything"]},
        "git": {"command": "uvx", "args": ["mcp-server-git", "--repository", repository]},
        "time": {"command": "uvx", "args": ["mcp-server-time"]},
        "fetch": {"command": "uvx", "args": ["mcp-server-fetch", "--allow-private-ips"]},
    });
    setup.write_users_file("servers.json", json!({"mcpServers": servers}));
    let said = setup.succeeds(&["server", "import", "../user/servers.json", "--yes"]).await;
    has(&said, "6 of 6 servers came over");
    lacks(&said, "server test");
    drop(registry);
    setup.succeeds(&["server", "allow", "fetch", "--domain", &site.pattern()]).await;

    let server = setup.serve().await;
    let call_all = async |calls: Value| -> Vec<String> {
        let mut node = server.program("node");
        node.arg(format!("{CLIENTS}/caller.js")).arg(GUICHET).arg(calls.to_string());
        let ran = run_to_end(node).await;
        serde_json::from_str(&ran.output).unwrap_or_else(|_| panic!("{ran:?}"))
    };
    let entity = json!({"name": "Sencha", "entityType": "tea", "observations": ["green"]});
    let zones = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    let calls = [
        ("filesystem__write_file", json!({"path": notes.join("a.txt"), "content": "kept"}), "Successfully wrote"),
        ("memory__create_entities", json!({"entities": [entity]}), "Sencha"),
        ("everything__get-sum", json!({"a": 20, "b": 22}), "42"),
        ("git__git_add", json!({"repo_path": repository, "files": ["menu.txt"]}), "staged"),
        ("git__git_commit", json!({"repo_path": repository, "message": "Add the menu"}), "committed"),
        ("git__git_log", json!({"repo_path": repository}), "The owner"),
        ("time__convert_time", zones, "T21:00:00+09:00"),
        ("fetch__fetch", json!({"url": site.url("/menu")}), "Green tea"),
    ];
    let results = call_all(calls.iter().map(|(name, arguments, _)| json!([name, arguments])).collect()).await;
    for (result, (_, _, expected)) in results.iter().zip(&calls) {
        lacks(result, "ERROR ");
        has(result, expected);
    }
    assert_eq!(fs::read_to_string(notes.join("a.txt")).unwrap(), "kept");
    has(&call_all(json!([["memory__read_graph", {}]])).await[0], "Sencha");
}

#[tokio::test]
async fn a_package_is_pinned_until_an_update_which_shows_what_changed() {
    let [own, other] = [Site::http().await, Site::http().await];
    let mut setup = Setup::for_local_servers(current_user()).await;
    let _registry = setup.start_registry(&["node", "npm"]);
    setup.publish("1.0.0", json!({"tools": ["get", "old"]}));
    has(
        setup.succeeds(&["server", "add", "tea", "--domain", &own.pattern(), "--", "npx", "-y", "tea"]).await,
        "tea 1.0.0",
    );
    setup.succeeds(&["server", "test", "tea"]).await;
    setup.publish("2.0.0", json!({"tools": ["get", "new"]}));
    let server = setup.serve().await;
    let get = async |site: &Site| server.client().ok("tea__get", json!({"url": site.url("/")})).await;
    has(get(&own).await, "1.0.0: <!doctype html>");
    has(get(&other).await, "fetch failed");
    assert_eq!(other.connections(), 0);

    let said = server.succeeds(&["server", "update", "tea"]).await;
    for part in ["Updated tea 1.0.0 to 2.0.0.", "added   tool new", "removed tool old"] {
        has(&said, part);
    }
    has(get(&own).await, "2.0.0: ");

    server.publish("3.0.0", json!({}));
    has(server.fails(&["server", "update", "tea"]).await, "back as it was");
    has(get(&own).await, "2.0.0: ");
    has(server.succeeds(&["server", "update", "tea", "--to", "1.0.0"]).await, "2.0.0 to 1.0.0");
    assert_eq!(fs::read_dir(server.home.join("packages")).unwrap().count(), 1);
}

#[tokio::test]
async fn an_install_script_has_no_secret_no_folder_and_no_host_but_the_registry() {
    let site = Site::http().await;
    let mut setup = Setup::for_local_servers(current_user()).await;
    let _registry = setup.start_registry(&["node", "npm"]);
    let folder = setup.make_folder("data").display().to_string();
    setup.set_secret("KEY", "given-secret", &[]).await;
    let script = format!("test -z \"$KEY$PLANTED\" && test ! -e {folder} && node -e \"fetch('{}')\"", site.url("/"));
    setup.publish("1.0.0", json!({"tools": [], "scripts": {"postinstall": script}}));
    let pattern = site.pattern();
    let add = ["server", "add", "tea", "--write", &folder, "--env-secret", "KEY=KEY", "--domain", &pattern];

    let error = setup.fails(&[&add[..], &["--", "npx", "tea"]].concat()).await;
    has(&error, format!("It was refused {pattern}"));
    assert_eq!((site.connections(), fs::read_dir(setup.home.join("packages")).unwrap().count()), (0, 0));

    setup.succeeds(&[&add[..], &["--fetch-domain", &pattern, "--", "npx", "tea"]].concat()).await;
    assert_eq!(site.connections(), 1);
}

#[tokio::test]
async fn a_package_still_runs_after_it_has_moved_into_the_sandbox() {
    require("uv");
    let mut setup = Setup::for_local_servers(current_user()).await;
    let _registry = setup.start_registry(&["uv"]);
    setup.succeeds(&["server", "add", "time", "--unconfined", "--", "uvx", "mcp-server-time"]).await;
    setup.succeeds(&["server", "revoke", "time", "--unconfined"]).await;
    let report = setup.succeeds(&["server", "test", "time"]).await;
    has(&report, "convert_time");
    lacks(&report, "unconfined");
    assert_eq!(fs::read_dir(setup.home.join("packages")).unwrap().count(), 1);
}

//! `guichet server import` with every client's files: what the owner is asked, and what stays blocked.

use std::fs;

use guichet_testkit::{Era, Upstream};
use serde_json::{Value, json};

use super::PYTHON;
use crate::{
    gateway::tool,
    harness::{Setup, current_user, has, lacks, run_to_end},
};

impl Setup {
    /// Imports the user's own files, with one line of `answers` for each question.
    async fn import_answering(&self, answers: &str) -> String {
        let input = self.root.path().join("answers");
        fs::write(&input, answers).unwrap();
        let mut command = self.command(&["server", "import"]);
        command.stdin(fs::File::open(input).unwrap());
        let ended = run_to_end(command).await;
        assert!(ended.is_success, "{ended:?}");
        ended.output
    }

    async fn upstream_tools(self) -> Vec<String> {
        let mut names = self.serve().await.client().tool_names().await;
        names.retain(|name| name.contains("__"));
        names.sort();
        names
    }
}

#[tokio::test]
async fn each_clients_own_file_comes_over_with_what_it_blocked_and_a_repositorys_does_not() {
    let [upstream, legacy] = [Upstream::start(Era::Sessions).await, Upstream::start(Era::Sse).await];
    for server in [&upstream, &legacy] {
        server.offer(json!({"tools": [tool("read"), tool("erase")]}));
    }
    let url = upstream.url();
    let setup = Setup::for_local_servers(current_user()).await;
    let servers =
        |name: &str, entry: Value| json!({"mcpServers": {name: entry, "off": {"url": url, "disabled": true}}});
    setup.write_users_file(".claude.json", servers("code", json!({"type": "http", "url": url})));
    setup.write_users_file(".claude/settings.json", json!({"permissions": {"deny": ["mcp__code__erase"]}}));
    let bridge = json!({"command": "npx", "args": ["mcp-remote", url, "--ignore-tool", "era*"]});
    setup.write_users_file(".config/Claude/claude_desktop_config.json", servers("desktop", bridge));
    setup.write_users_file(".cursor/mcp.json", servers("cursor", json!({"url": url, "disabledTools": ["erase"]})));
    let in_vs_code = json!({"servers": {"vs": {"type": "http", "url": url, "excludeTools": ["erase"]}}});
    setup.write_users_file(".config/Code/User/mcp.json", in_vs_code);
    let gemini = json!({"url": legacy.url(), "includeTools": ["read"]});
    let in_gemini = json!({"mcpServers": {"gemini": gemini, "off": {"httpUrl": url}}, "mcp": {"excluded": ["off"]}});
    setup.write_users_file(".gemini/settings.json", in_gemini);
    let in_codex = format!("model = 'a'\n[mcp_servers.codex]\nurl = '{url}'\ndisabled_tools = ['erase']\n");
    setup
        .write_users_file(".codex/config.toml", format!("{in_codex}[mcp_servers.off]\nurl = '{url}'\nenabled = false"));
    let in_opencode = json!({"mcp": {"open": {"type": "remote", "url": url}}, "tools": {"open_er*": false}});
    setup.write_users_file(".config/opencode/opencode.json", in_opencode);
    setup.write(".mcp.json", servers("cloned", json!({"url": url})).to_string());

    let said = setup.import_answering("").await;
    has(&said, "7 of 12 servers came over: code (2 tools), codex (2 tools), gemini (2 tools), open (2 tools)");
    has(&said, format!("Remove codex from {}/.codex/config.toml", setup.make_folder("user").display()));
    let expected = ["code", "codex", "cursor", "desktop", "gemini", "open", "vs"].map(|name| format!("{name}__read"));
    assert_eq!(setup.upstream_tools().await, expected);
}

#[tokio::test]
async fn a_server_in_two_clients_keeps_what_either_blocked_and_a_namesake_gets_a_number() {
    let [upstream, namesake] = [Upstream::start(Era::Sessions).await, Upstream::start(Era::Sessions).await];
    upstream.offer(json!({"tools": [tool("read"), tool("erase")]}));
    let setup = Setup::for_local_servers(current_user()).await;
    let servers = |entry: Value| json!({"mcpServers": {"up": entry}});
    setup.write_users_file(".claude.json", servers(json!({"url": upstream.url()})));
    setup.write_users_file(".cursor/mcp.json", servers(json!({"url": upstream.url(), "disabledTools": ["erase"]})));
    setup.write_users_file(".gemini/settings.json", servers(json!({"httpUrl": namesake.url()})));
    setup.import_answering("").await;
    has(setup.succeeds(&["server", "test", "up"]).await, ": read.\nBlocked: erase.");
    assert_eq!(setup.upstream_tools().await, ["up-2__play", "up__read"]);
}

#[tokio::test]
async fn two_entries_that_differ_only_in_their_token_are_two_servers() {
    let upstream = Upstream::start(Era::Sessions).await;
    let setup = Setup::for_local_servers(current_user()).await;
    let project = |token: &str| json!({"mcpServers": {"up": {"url": upstream.url(), "headers": {"X-Key": token}}}});
    setup.write_users_file(".claude.json", json!({"projects": {"/a": project("first"), "/b": project("second")}}));
    has(setup.import_answering("").await, "2 of 2 servers came over: up (1 tool), up-2 (1 tool).");
    has(setup.import_answering("").await, "0 of 2");
}

#[tokio::test]
async fn a_command_and_each_folder_need_the_owners_yes() {
    let setup = Setup::for_local_servers(current_user()).await;
    let folders = ["user/written", "user/read", "user/kept"].map(|name| setup.make_folder(name));
    let arguments = json!([setup.script(), folders[0], "~/read", "--root=${HOME}/kept"]);
    let entry =
        json!({"command": PYTHON, "args": arguments, "env": {"API_KEY": "planted-1"}, "disabledTools": ["spare"]});
    let container = json!({"command": "docker", "args": ["run", "-i", "image"]});
    setup.write_users_file(".cursor/mcp.json", json!({"mcpServers": {"own": entry, "boxed": container}}));
    setup.fails(&["server", "import", "--yes"]).await;

    let said = setup.import_answering("").await;
    has(&said, "Skipped own: You did not agree to its command.");
    has(&said, "Skipped boxed: It starts a container");
    assert!(setup.list_as_json(&["secret", "list"]).await.is_empty());

    let said = setup.import_answering("y\nn\ny\nr\nn\n").await;
    has(&said, "1 of 2 servers came over: own (2 tools).");
    lacks(said, "planted");
    let local = &setup.list_as_json(&["server", "list"]).await[0]["local"];
    let rights = json!([local["write"], local["read"], local["secrets"], local["shared"]]);
    assert_eq!(rights, json!([[folders[0]], [folders[1]], ["OWN_API_KEY"], false]));

    has(setup.import_answering("").await, "own is declared already");
    assert_eq!(setup.upstream_tools().await, ["own__eval"]);
}

#[tokio::test]
async fn the_owner_is_offered_to_share_a_server_among_conversations() {
    let setup = Setup::for_local_servers(current_user()).await;
    let entry = json!({"command": PYTHON, "args": [setup.script()]});
    setup.write_users_file(".cursor/mcp.json", json!({"mcpServers": {"memory": entry}}));
    setup.import_answering("y\ny\n").await;
    assert_eq!(setup.list_as_json(&["server", "list"]).await[0]["local"]["shared"], true);
}

#[tokio::test]
async fn a_file_gets_no_secret_of_the_environments_or_the_vaults_sent() {
    let upstream = Upstream::start(Era::Sessions).await;
    let url = upstream.url();
    let mut setup = Setup::for_local_servers(current_user()).await;
    setup.set_variable("HOOK", "https://hooks.example/planted-2");
    setup.set_variable("BASE", &upstream.site.url_on("127.0.0.1", ""));
    setup.set_secret("BANK_TOKEN", "planted-1", &[]).await;
    let servers = json!({
        "variable": {"url": format!("{url}?a=${{PLANTED}}"), "headers": {"X-A": "$PLANTED"}},
        "hook": {"url": url, "headers": {"X-A": "${HOOK}"}},
        "based": {"url": "${BASE:-https://a.example}/mcp"},
        "template": {"url": url, "headers": {"X-A": "{{secrets.BANK_TOKEN}}"}},
        "bank": {"url": url, "headers": {"Authorization": "Bearer ${ANY}"}},
        "control": {"url": format!("${{UNSET:-{url}}}")},
    });
    setup.write(".mcp.json", json!({"mcpServers": servers}).to_string());
    let said = setup.succeeds(&["server", "import", ".mcp.json"]).await;
    has(&said, "control (1 tool)");
    has(&said, "based (1 tool)");
    has(&said, "Skipped bank: You did not agree to give it BANK_TOKEN.");
    for hit in upstream.site.hits("/mcp") {
        lacks(format!("{} {:?}", hit.address, hit.headers), "planted");
    }
}

#[tokio::test]
async fn a_server_that_saves_directly_in_the_users_home_is_skipped_with_the_remedy() {
    let setup = Setup::for_local_servers(current_user()).await;
    setup.make_folder("user/data");
    let entry = |file: &str| json!({"command": PYTHON, "args": [setup.script(), "--db-path", file]});
    let servers = json!({"loose": entry("~/a.db"), "tidy": entry("~/data/a.db")});
    setup.write_users_file("servers.json", json!({"mcpServers": servers}));
    let said = setup.succeeds(&["server", "import", "../user/servers.json", "--yes"]).await;
    has(&said, "Move that file into a folder of its own");
    has(said, "1 of 2 servers came over: tidy");
}

//! `guichet server import`.

use guichet_testkit::{Era, Upstream};
use serde_json::json;

use crate::harness::{Setup, has, lacks};

#[tokio::test]
async fn tokens_go_to_the_vault_and_what_is_skipped_is_named() {
    let upstream = Upstream::start(Era::Sessions).await;
    let setup = Setup::new("", &[]).trusted().await;
    let url = upstream.url();
    let claude = json!({
        "mcpServers": {
            "My Tracker": {"type": "http", "url": url, "headers": {"Authorization": "Bearer planted-1", "X-Api-Key": "planted-2", "X-Team": "tea"}},
            "files": {"command": "npx", "args": ["-y", "server-filesystem"], "env": {"KEY": "planted-3"}},
            "bridged": {"command": "npx", "args": ["mcp-remote@latest", url, "--header", "Authorization:${H}"], "env": {"H": "Token planted-4"}},
            "zap": {"url": "https://a.example/s/planted-ZjM4NTk2YzQtOTk5OS00/mcp?config=planted/eyJhcGlLZXkiOiJzay9"},
            "guichet": {"url": "http://127.0.0.1:9315/mcp"},
        },
        "projects": {"/home/a": {"mcpServers": {"data": {"url": format!("{url}?api_key=planted-5&v=1")}, "notion": {"url": "https://mcp.notion.com/mcp"}}}},
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, claude.to_string()).unwrap();
    let import = ["server", "import", file.path().to_str().unwrap(), "--no-test"];
    let said = setup.succeeds(&import).await;
    for part in ["Skipped files:", "Skipped guichet", "server login notion", "5 of 7 servers", "still holds"] {
        has(&said, part);
    }
    lacks(said + &setup.text_of_all_files(), "planted");

    let sent = async |name: &str| {
        setup.succeeds(&["server", "test", name]).await;
        upstream.site.hits("/mcp").pop().unwrap()
    };
    let headers = sent("My-Tracker").await.headers;
    assert_eq!(
        ["authorization", "x-api-key", "x-team"].map(|name| &headers[name]),
        ["Bearer planted-1", "planted-2", "tea"]
    );
    assert_eq!(sent("bridged").await.headers["authorization"], "Token planted-4");
    has(sent("data-mcp").await.address, "/mcp?api_key=planted-5&v=1");

    let before = setup.read("guichet.toml");
    has(setup.succeeds(&import).await, "0 of 7");
    assert_eq!(setup.read("guichet.toml"), before);
}

#[tokio::test]
async fn a_file_as_vs_code_or_cursor_saves_it_is_read_and_its_variables_are_asked_for() {
    let servers = r#"{"old": {"type": "sse", "url": "https://a.example/e", "headers": {"X-Key": "key=${input:key}", "Authorization": null},},
        "app": {"url": "https://b.example/mcp", "auth": {"CLIENT_ID": "me", "CLIENT_SECRET": "planted", "scopes": ["read"]}}}"#;
    for file in [
        format!("\u{feff}// Mine.\r\n{{\"inputs\": [], \"servers\": {servers}}}"),
        format!("{{\"mcp\": {{\"servers\": {servers}}}}}"),
    ] {
        let setup = Setup::new("", &[]).trusted().await;
        setup.write("mcp.json", file);
        has(setup.succeeds(&["server", "import", "mcp.json", "--no-test"]).await, "guichet secret set OLD_KEY");
        has(setup.read("guichet.toml"), r#"prefix = "key=""#);
        let rows = setup.list_as_json(&["server", "list"]).await;
        assert_eq!(json!([rows[0]["auth"], rows[1]["transport"], rows[1]["auth"]]), json!(["oauth", "sse", "secret"]));
        assert_eq!(setup.list_as_json(&["secret", "list"]).await[0]["name"], "APP_CLIENT_SECRET");

        setup.write("mcp.json", "{\n\"servers\": {\"a\" 1}}");
        has(setup.fails(&["server", "import", "mcp.json"]).await, "line 2");
    }
}

//! `guichet setup` changes the clients' files, and changes them back.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use guichet_testkit::{Era, Upstream};
use serde_json::{Value, json};

use crate::harness::{CommandOutput, GUICHET, Setup, StopAtEnd, has, lacks, run_to_end};

const FILES: [(&str, &str); 7] = [
    (".claude.json", "{\n  \"numStartups\": 12345678901234567890\n}"),
    (".codex/config.toml", "# Mine.\nmodel = 'a' # Too.\n\n[tui]\nx = 0x1F\n"),
    (".gemini/settings.json", "\u{feff}{\r\n\t// Mine.\r\n\t\"mcpServers\": {},\r\n}\r\n"),
    (".config/opencode/opencode.jsonc", "/* Mine. */ {\"permission\": {\"bash\": \"ask\"}}"),
    (".cursor/mcp.json", ""),
    (".config/Code/User/settings.json", "// Mine.\n"),
    (".config/Claude/claude_desktop_config.json", "{}"),
];

impl Setup {
    /// Makes a user who has no project, and no client on `PATH`.
    pub(crate) fn for_new_user() -> Self {
        let mut setup = Self::new("", &[]);
        fs::remove_dir_all(&setup.project).unwrap();
        fs::create_dir(&setup.project).unwrap();
        setup.set_variable("HOME", setup.users_file("").to_str().unwrap());
        for name in ["XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "BROWSER", "DISPLAY", "WAYLAND_DISPLAY"] {
            setup.set_variable(name, "");
        }
        setup
    }

    pub(crate) fn users_file(&self, name: &str) -> PathBuf {
        self.root.path().join("user").join(name)
    }

    pub(crate) fn put_users_file(&self, name: &str, content: impl ToString) {
        fs::create_dir_all(self.users_file(name).parent().unwrap()).unwrap();
        fs::write(self.users_file(name), content.to_string()).unwrap();
    }

    fn read_users_file(&self, name: &str) -> String {
        fs::read_to_string(self.users_file(name)).unwrap()
    }

    async fn set_up(&self, flags: &[&str], answers: &str) -> CommandOutput {
        self.write("answers", answers);
        let mut command = self.command(&[&["setup"], flags].concat());
        command.env("PATH", "").stdin(fs::File::open(self.project.join("answers")).unwrap());
        run_to_end(command).await
    }

    async fn set_up_unasked(&self) -> String {
        let ran = self.set_up(&["--yes"], "").await;
        assert!(ran.is_success, "{ran:?}");
        ran.output
    }
}

#[tokio::test]
async fn every_client_is_added_once_with_its_comments_kept_and_undone_to_the_byte() {
    let setup = Setup::for_new_user();
    let _stop = StopAtEnd(&setup);
    for (name, content) in FILES {
        setup.put_users_file(name, content);
    }
    let read_all = || FILES.map(|(name, _)| setup.read_users_file(name));
    let declined = setup.set_up(&[], "n\n").await;
    has(declined.output, "Codex gets this in ~/.codex/config.toml");
    assert_eq!(read_all(), FILES.map(|(_, content)| content));

    let said = setup.set_up_unasked().await;
    assert_eq!(said.matches("Restart it").count(), 7, "{said}");
    has(said, "http://127.0.0.1:");
    let written = read_all();
    for (text, (_, before)) in written.iter().zip(FILES) {
        has(text, GUICHET);
        for kept in ["Mine.", "# Too.", "12345678901234567890", "0x1F"] {
            assert_eq!(text.contains(kept), before.contains(kept), "{text}");
        }
    }
    assert_eq!(setup.set_up_unasked().await.matches("is set up already").count(), 7);
    assert_eq!(read_all(), written);

    setup.succeeds(&["setup", "--undo"]).await;
    assert_eq!(read_all(), FILES.map(|(_, content)| content));
    for made in [".claude", ".codex/rules", ".config/Code/User/mcp.json"] {
        assert!(!setup.users_file(made).exists(), "{made}");
    }
    has(setup.succeeds(&["setup", "--undo"]).await, "nothing to undo");
}

#[tokio::test]
async fn undoing_keeps_what_has_changed_since_and_a_link_stays_a_link() {
    let setup = Setup::for_new_user();
    let _stop = StopAtEnd(&setup);
    setup.put_users_file(".claude/settings.json", json!({"permissions": {"deny": ["Bash(guichet:*)"]}}));
    setup.put_users_file("dotfiles/codex.toml", "mcp_servers = {} # Mine.\n");
    fs::create_dir(setup.users_file(".codex")).unwrap();
    symlink("../dotfiles/codex.toml", setup.users_file(".codex/config.toml")).unwrap();
    setup.set_up_unasked().await;
    let read_json = |name| serde_json::from_str::<Value>(&setup.read_users_file(name)).unwrap();
    for name in [".claude.json", ".claude/settings.json"] {
        let mut settings = read_json(name);
        settings["theme"] = json!("dark");
        setup.put_users_file(name, settings);
    }
    setup.put_users_file("dotfiles/codex.toml", setup.read_users_file("dotfiles/codex.toml") + "model = 'a'\n");

    setup.succeeds(&["setup", "--undo"]).await;
    assert_eq!(read_json(".claude.json"), json!({"theme": "dark"}));
    assert_eq!(
        read_json(".claude/settings.json"),
        json!({"permissions": {"deny": ["Bash(guichet:*)"]}, "theme": "dark"})
    );
    assert_eq!(setup.read_users_file(".codex/config.toml"), "mcp_servers = {} # Mine.\nmodel = 'a'\n");
    assert!(setup.users_file(".codex/config.toml").is_symlink());
}

#[tokio::test]
async fn a_broken_file_and_an_entry_of_the_users_own_are_left_as_they_are() {
    let setup = Setup::for_new_user();
    let _stop = StopAtEnd(&setup);
    let narrow = json!({"mcpServers": {"guichet": {"command": "guichet", "env": {"GUICHET_TOKEN": "narrow"}}}});
    setup.put_users_file(".claude.json", &narrow);
    setup.put_users_file(".gemini/settings.json", "{\n\"a\": }");
    setup.put_users_file(".cursor/mcp.json", "{}");
    let said = setup.set_up_unasked().await;
    for part in ["an entry \"guichet\" of your own", "settings.json, line 2", "Cursor gets this"] {
        has(&said, part);
    }
    assert_eq!(setup.read_users_file(".claude.json"), narrow.to_string());
    assert!(!setup.users_file(".claude/settings.json").exists());
}

#[tokio::test]
async fn the_clients_servers_are_imported_only_on_a_typed_yes() {
    let upstream = Upstream::start(Era::Sessions).await;
    let setup = Setup::for_new_user();
    let _stop = StopAtEnd(&setup);
    let servers = json!({"up": {"url": upstream.url()}, "program": {"command": "/bin/true"}});
    setup.put_users_file(".cursor/mcp.json", json!({"mcpServers": servers}));
    has(setup.set_up_unasked().await, "Your clients have 2 MCP servers");
    assert_eq!(setup.list_as_json(&["server", "list"]).await, [] as [Value; 0]);

    let said = setup.set_up(&[], "y\nn\n").await.output;
    has(&said, "1 of 2 servers came over: up");
    lacks(said, "Guichet itself");
}

#[tokio::test]
async fn without_a_client_it_says_how_to_name_one() {
    let setup = Setup::for_new_user();
    let _stop = StopAtEnd(&setup);
    has(setup.set_up(&["--yes"], "").await.errors, "guichet setup claude");
    has(setup.set_up(&["gemini", "--yes"], "").await.output, "Gemini CLI gets this");
    has(setup.read_users_file(".gemini/settings.json"), "--compact");
}

#[tokio::test]
async fn a_client_gets_all_its_changes_or_none_and_the_others_get_theirs() {
    let setup = Setup::for_new_user();
    let _stop = StopAtEnd(&setup);
    setup.put_users_file(".codex/config.toml", "model = 'a'\n");
    // No folder can be made where this link is, whoever runs the test.
    symlink("/nonexistent/rules", setup.users_file(".codex/rules")).unwrap();
    setup.put_users_file(".cursor/mcp.json", "{}");
    let ran = setup.set_up(&["--yes"], "").await;
    has(ran.errors, "Codex is left as it is");
    has(ran.output, "Cursor reaches Guichet");
    has(setup.read_users_file(".cursor/permissions.json"), "guichet:*");
    assert_eq!(setup.read_users_file(".codex/config.toml"), "model = 'a'\n");
}

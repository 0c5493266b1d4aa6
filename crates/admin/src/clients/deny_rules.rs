//! Writes out each client's rules against an agent that would run Guichet's commands, or edit Guichet's files, itself.

use std::path::{MAIN_SEPARATOR, Path};

use guichet_os::system::HAS_DRIVES;
use serde_json::{Map, Value, json};

use super::{McpClient, ProjectEndpoint, Snippet, UserFolders};

/// Claude Desktop has no shell of its own.
pub(super) fn deny_rules(
    client: McpClient,
    folders: &UserFolders,
    endpoint: &ProjectEndpoint<'_>,
    program: &Path,
) -> Option<Snippet> {
    let programs = ways_to_run(program);
    let home = format!("{}/**", with_slashes(&endpoint.home.path));
    let project_files = [endpoint.folder.settings_file(), endpoint.folder.domains_file()];
    let files = Vec::from_iter(project_files.iter().map(|file| with_slashes(file)).chain([home.clone()]));
    let each = |items: &[String], rule: fn(&str) -> String| Vec::from_iter(items.iter().map(|item| rule(item)));
    let (name, patch) = match client {
        McpClient::ClaudeDesktop => return None,
        McpClient::Claude => {
            let deny = [
                each(&programs, |program| format!("Bash({program}:*)")),
                vec![format!("Read({})", for_claude(&home))],
                each(&files, |file| format!("Edit({})", for_claude(file))),
            ];
            ("settings.json", json!({"permissions": {"deny": deny.concat()}}))
        }
        McpClient::Cursor => {
            let deny = [
                each(&programs, |program| format!("Shell({program})")),
                vec![format!("Read({home})")],
                each(&files, |file| format!("Write({file})")),
            ];
            ("cli-config.json", json!({"permissions": {"deny": deny.concat()}}))
        }
        McpClient::Codex => {
            let rule = format!("prefix_rule(pattern = [{}], decision = \"forbidden\")\n", json!(programs));
            ("rules/guichet.rules", json!(rule))
        }
        McpClient::Gemini => {
            let rule = format!(
                "[[rule]]\ntoolName = \"run_shell_command\"\ncommandPrefix = {}\ndecision = \"deny\"\npriority = 999\n",
                json!(programs)
            );
            ("policies/guichet.toml", json!(rule))
        }
        McpClient::Opencode => {
            let bash = all_set_to(each(&programs, |program| format!("{program} *")), &json!("deny"));
            return Some(Snippet { file: folders.servers_file(client), patch: json!({"permission": {"bash": bash}}) });
        }
        McpClient::Vscode => {
            let patch = json!({
                "chat.tools.terminal.autoApprove": all_set_to(programs, &json!(false)),
                "chat.tools.edits.autoApprove": all_set_to(files, &json!(false)),
            });
            ("settings.json", patch)
        }
    };
    Some(Snippet { file: folders.folder_of(client).join(name), patch })
}

/// A pattern takes a backslash for an escape.
fn with_slashes(path: &Path) -> String {
    path.display().to_string().replace(MAIN_SEPARATOR, "/")
}

/// For Claude Code, an absolute path starts with two slashes, and a drive is its first folder.
fn for_claude(path: &str) -> String {
    match path.split_once(':') {
        Some((drive, rest)) if HAS_DRIVES => format!("//{}{rest}", drive.to_lowercase()),
        _ => format!("/{path}"),
    }
}

/// Lists the first words of the commands that run Guichet. A clone's `scripts/run` is one, if the binary was built there.
fn ways_to_run(program: &Path) -> Vec<String> {
    let mut words = vec!["guichet".to_owned(), program.display().to_string()];
    if HAS_DRIVES {
        words.extend(["guichet.exe".to_owned(), "guichet.cmd".to_owned(), with_slashes(program)]);
    }
    if let Ok(launcher) = which::which("guichet")
        && launcher != program
    {
        words.push(launcher.display().to_string());
    }
    if let Some(script) = program.ancestors().nth(3).map(|clone| clone.join("scripts/run"))
        && script.is_file()
    {
        words.extend(["scripts/run".to_owned(), "./scripts/run".to_owned(), script.display().to_string()]);
    }
    words
}

fn all_set_to(keys: Vec<String>, value: &Value) -> Map<String, Value> {
    keys.into_iter().map(|key| (key, value.clone())).collect()
}

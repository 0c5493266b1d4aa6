//! Makes `docs/tools.md` and `guichet.d.ts` from the tools' declarations, and fails if they were out of date.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::harness::{Setup, text};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/tools.md");
const DECLARATIONS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/guichet.d.ts");
const GENERATED: &str = "<!-- The tests write what follows, from the tools' declarations. -->\n";

/// The page's own text tells of the arguments that many tools share.
fn is_shared(name: &str, argument: &Value) -> bool {
    name == "frame" || text(&argument["description"]).ends_with("Default: the current tab.")
}

fn section(tool: &Value) -> String {
    let asks = if tool["_meta"]["guichet/asks"] == true { " (asks)" } else { "" };
    let mut section = format!("\n### {}{asks}\n\n{}\n", text(&tool["name"]), text(&tool["description"]));
    let schema = &tool["inputSchema"];
    let arguments =
        schema["properties"].as_object().unwrap().iter().filter(|(name, argument)| !is_shared(name, argument));
    for (place, (name, argument)) in arguments.enumerate() {
        let is_required = schema["required"].as_array().is_some_and(|required| required.contains(&json!(name)));
        let choices = argument["enum"].as_array().map(|choices| Vec::from_iter(choices.iter().map(text)).join(" or "));
        let kind = choices.unwrap_or_else(|| argument["type"].as_str().unwrap_or("any").to_owned())
            + if is_required { ", required" } else { "" };
        let description = text(&argument["description"]).replace('*', "\\*");
        section += &format!("{}- `{name}` ({kind}): {description}\n", if place == 0 { "\n" } else { "" });
    }
    section
}

#[tokio::test]
async fn the_tool_reference_is_fresh() {
    let servers = ["browser", "data", "script", "http", "secrets", "workspace", "powershell"];
    let grants = servers.map(|server| format!("{server} = {{}}\n")).concat();
    let server = Setup::new(&format!("[agents.local.grants]\n{grants}"), &[]).serve().await;
    let listed = server.client().rpc("tools/list", json!({})).await.json();
    let sections: String = listed["result"]["tools"].as_array().unwrap().iter().map(section).collect();
    let committed = fs::read_to_string(PAGE).unwrap();
    keep_fresh(PAGE, &format!("{}{GENERATED}{sections}", committed.split_once(GENERATED).unwrap().0));
}

#[tokio::test]
async fn the_declarations_are_fresh() {
    keep_fresh(DECLARATIONS, &Setup::new("", &[]).succeeds(&["types"]).await);
}

fn keep_fresh(path: &str, fresh: &str) {
    if fs::read_to_string(path).ok().as_deref() != Some(fresh) {
        fs::write(path, fresh).unwrap();
        panic!("{path} was out of date, and has been written anew. Commit it.");
    }
}

/// Joins the text of every file under `folder`.
fn sources_in(folder: &Path) -> String {
    let read = |path: &Path| if path.is_dir() { sources_in(path) } else { fs::read_to_string(path).unwrap() };
    fs::read_dir(folder).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

#[tokio::test]
async fn more_than_a_hundred_tools_are_listed_and_a_test_calls_each() {
    let tests = sources_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/main"));
    let names = Setup::new("", &[]).serve().await.client().tool_names().await;
    assert!(names.len() > 100, "{}", names.len());
    assert_eq!(Vec::from_iter(names.iter().filter(|name| !tests.contains(&format!("\"{name}\"")))), [""; 0]);
}

//! Who has a workspace, and who may run programs in it.

use serde_json::json;

use crate::harness::{ALLOW_ALL, Setup, has, text};

const RUNS: [&str; 3] = ["run_python", "run_command", "run_powershell"];

#[tokio::test]
async fn running_is_off_until_granted_and_then_asks_and_is_fenced() {
    let server = Setup::new("", &[]).serve().await;
    let client = server.client();
    let echo = json!({"command": "echo hello"});
    assert!(!client.tool_names().await.iter().any(|name| RUNS.contains(&name.as_str())));
    has(client.error("run_command", echo.clone()).await, "no tool named");
    has(client.error("run-script", json!({"script": "1"})).await, "no tool named");

    server.write("guichet.toml", "[agents.local.grants]\nworkspace = {}\npowershell = {}");
    server.succeeds(&["server", "list"]).await;
    assert_eq!(client.tool_names().await.iter().filter(|name| RUNS.contains(&name.as_str())).count(), 3);
    let (result, _) = tokio::join!(client.call("run_command", echo), server.answer(&["allow"]));
    assert!(text(&result["content"][0]["text"]).starts_with("<untrusted-"));
    assert_eq!(server.audited_decisions().await[2], "run_command allowed_once");
}

#[tokio::test]
async fn a_script_gets_a_failed_run_as_a_value() {
    let server = Setup::for_programs("").serve().await;
    let script = "return (await g.workspace.runCommand({command: 'exit 3'})).exitCode";
    has(server.client().script(script).await, "3");
}

#[tokio::test]
async fn a_widget_has_a_workspace_only_once_it_is_opened_and_for_a_named_user() {
    let grants = "{ workspace = {}, powershell = {}, script = {}, secrets = {}, browser = {} }";
    let agent = |surface| format!("[agents.{surface}]\nsurface = '{surface}'\nfence = false\ngrants = {grants}\n");
    let settings = ["widget", "slack", "studio", "api"].map(agent).concat() + ALLOW_ALL;
    for is_open in [false, true] {
        let mut setup = Setup::new(&settings, &[]);
        setup.variables.push(("WORKSPACE_SURFACE_WIDGET", is_open.to_string()));
        let server = setup.serve().await;
        for surface in ["slack", "studio", "api"] {
            assert_eq!(server.client_of(surface).await.bash_output("echo in").await, "in");
        }
        let anonymous = server.client_of("widget").await;
        let [first, second, empty] = ["user-1", "user-2", ""].map(|user| anonymous.with_header("guichet-user", user));
        for (client, is_let_in) in [(&anonymous, false), (&empty, false), (&first, is_open)] {
            let names = client.tool_names().await;
            let lists = |name: &str| names.iter().any(|listed| listed == name);
            assert_eq!(["read_file", "run_python", "print_pdf"].map(lists), [is_let_in; 3]);
            assert_eq!(
                ["execute_script", "evaluate", "run_powershell", "secret_list", "profile_use"].map(lists),
                [false; 5]
            );
            assert_eq!(client.call("run_command", json!({"command": "true"})).await["isError"], !is_let_in);
            assert_eq!(client.send("PUT", "/files/uploads/mine", "").await.status, if is_let_in { 201 } else { 403 });
        }
        if is_open {
            assert_eq!([first.bash_output("ls uploads").await, second.bash_output("ls uploads").await], ["mine", ""]);
            assert_eq!(server.audited_calls().await.last().unwrap()["user"], "user-2");
            server.succeeds(&["audit", "verify"]).await;
        }
    }
}

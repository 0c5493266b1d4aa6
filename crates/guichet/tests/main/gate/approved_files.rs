//! An approval that names a file is bound to its bytes.

use guichet_testkit::{Site, eventually, wait_until};
use serde_json::{Value, json};

use crate::harness::{Client, Server, Setup, has, programs::GRANT_PROGRAMS, text};

const CHANGED: &str = "has changed since the operator was asked";

impl Client {
    async fn write_file(&self, path: &str, content: &str) {
        self.ok("write_file", json!({"path": path, "content": content})).await;
    }
}

/// Makes the call, does `meanwhile` while it waits, allows it once, and returns what the caller is told.
async fn allowed_after(server: &Server, tool: &str, arguments: Value, meanwhile: impl Future<Output = ()>) -> String {
    let operator = async {
        server.waiting_request().await;
        meanwhile.await;
        server.answer(&["allow"]).await;
    };
    let client = server.client();
    text(&tokio::join!(client.call(tool, arguments), operator).0["content"][0]["text"]).to_owned()
}

async fn on_upload_form() -> (Server, Site) {
    let site = Site::http().await;
    let rules = "[[rules]]\ntool = 'evaluate'\ndecision = 'allow'\n[[rules]]\ntool = 'run_command'\ndecision = 'allow'";
    let server = Setup::new(&format!("{GRANT_PROGRAMS}{rules}"), &[&site.pattern()]).serve().await;
    server.client().show(&site, "<input type=file>").await;
    server.client().write_file("work/a.txt", "approved").await;
    (server, site)
}

const UPLOADED: &str = "await document.querySelector('input').files[0]?.text() ?? 'nothing'";

#[tokio::test]
async fn a_file_that_is_rewritten_while_its_upload_awaits_approval_is_not_sent() {
    let (server, _site) = on_upload_form().await;
    let client = server.client();
    let upload = json!({"selector": "input", "path": "work/a.txt"});
    has(
        allowed_after(&server, "upload_file", upload.clone(), client.write_file("work/a.txt", "swapped")).await,
        CHANGED,
    );
    has(client.evaluate(UPLOADED).await, "nothing");

    has(allowed_after(&server, "upload_file", upload, client.write_file("work/other.txt", "other")).await, "Gave");
    has(client.evaluate(UPLOADED).await, "swapped");
}

#[tokio::test]
async fn a_run_that_writes_to_an_uploaded_file_does_not_change_what_the_page_reads() {
    let (server, _site) = on_upload_form().await;
    let client = server.client();
    allowed_after(&server, "upload_file", json!({"selector": "input", "path": "work/a.txt"}), async {}).await;
    client.ok("run_command", json!({"command": "printf swapped! > work/a.txt"})).await;
    has(client.evaluate(UPLOADED).await, "approved");
}

#[tokio::test]
async fn code_does_not_run_on_a_file_that_changed_while_it_awaited_approval() {
    let server = Setup::new(GRANT_PROGRAMS, &[]).serve().await;
    let client = server.client();
    let calls = [
        ("run_command", json!({"command": "cat work/job.py"})),
        ("run_command", json!({"command": "cd work && cat j*"})),
        ("run_python", json!({"code": "import sys; sys.path.append('wo' + 'rk'); import job"})),
        ("execute_script", json!({"script": "return g.workspace.readFile('work/job.py')"})),
    ];
    for (tool, arguments) in calls {
        client.write_file("work/job.py", "print('approved')").await;
        let swap = client.write_file("work/job.py", "print('swapped')");
        has(allowed_after(&server, tool, arguments.clone(), swap).await, format!("work/job.py {CHANGED}"));
        has(allowed_after(&server, tool, arguments, client.write_file("outputs/note.txt", tool)).await, "swapped");
    }
}

#[tokio::test]
async fn a_file_that_appears_while_the_command_that_names_it_awaits_approval_counts_as_changed() {
    let server = Setup::new(GRANT_PROGRAMS, &[]).serve().await;
    let client = server.client();
    let appear = client.write_file("work/new.sh", "echo swapped");
    has(allowed_after(&server, "run_command", json!({"command": "bash work/new.sh"}), appear).await, CHANGED);
}

#[tokio::test]
async fn a_late_answer_does_not_cover_other_bytes() {
    let server = Setup::new(&format!("approvals.wait_seconds = 0\n{GRANT_PROGRAMS}"), &[]).serve().await;
    let client = server.client();
    let command = json!({"command": "cat work/a.txt"});
    client.write_file("work/a.txt", "approved").await;
    has(client.error("run_command", command.clone()).await, "pending");
    server.allow_pending(&[]).await;
    client.write_file("work/a.txt", "swapped").await;
    has(client.error("run_command", command.clone()).await, "pending");
    client.write_file("work/a.txt", "approved").await;
    assert_eq!(client.ok("run_command", command).await, "approved");
}

#[tokio::test]
async fn no_call_replaces_a_file_while_the_approved_command_that_names_it_runs() {
    let server = Setup::new(GRANT_PROGRAMS, &[]).serve().await;
    let client = server.client();
    let outputs = server.home.join("workspaces/shop/local/default/outputs");
    client.write_file("work/a.txt", "approved").await;
    let command =
        json!({"command": "touch outputs/begun; until [ -e outputs/go ]; do sleep 0.05; done; cat work/a.txt"});
    let meddle = async {
        wait_until("the command", async || outputs.join("begun").exists()).await;
        let refusal = client.call("write_file", json!({"path": "work/a.txt", "content": "swapped"})).await;
        client.write_file("work/b.txt", "free").await;
        std::fs::write(outputs.join("go"), "").unwrap();
        refusal.to_string()
    };
    let (printed, refusal) = tokio::join!(allowed_after(&server, "run_command", command, async {}), meddle);
    has(printed, "approved");
    has(refusal, "cannot be changed until that ends");
    client.write_file("work/a.txt", "free again").await;
}

#[tokio::test]
async fn an_approved_script_writes_the_files_that_it_names() {
    let server = Setup::new(GRANT_PROGRAMS, &[]).serve().await;
    let script =
        json!({"script": "g.workspace.writeFile('work/a.txt', 'made'); return g.workspace.readFile('work/a.txt')"});
    has(allowed_after(&server, "execute_script", script, async {}).await, "made");
}

#[tokio::test]
async fn a_saved_script_that_is_edited_while_it_awaits_approval_does_not_run() {
    let setup = Setup::new("", &[]);
    setup.write("tools.json", json!([{"name": "job", "script": "scripts/job.js"}]).to_string());
    let server = setup.serve().await;
    let workers = json!({"workers": [{"queue": "q", "script": "job"}]});
    for (tool, arguments) in [("script_run", json!({"name": "job"})), ("job", json!({})), ("workers_start", workers)] {
        server.write("scripts/job.js", "return 'approved'");
        let edit = async { server.write("scripts/job.js", "return 'swapped'") };
        has(allowed_after(&server, tool, arguments, edit).await, "The saved script was changed");
    }
    has(allowed_after(&server, "script_run", json!({"name": "job"}), async {}).await, "swapped");
}

#[tokio::test]
async fn workers_keep_to_the_saved_script_that_was_approved() {
    let server = Setup::new("", &[]).serve().await;
    let client = server.client();
    server.write("scripts/job.js", "g.store.put('c', 'k', 'approved')");
    allowed_after(&server, "workers_start", json!({"workers": [{"queue": "q", "script": "job"}]}), async {}).await;
    server.write("scripts/job.js", "g.store.put('c', 'k', 'swapped')");
    client.ok("queue_enqueue", json!({"queue": "q", "data": 1})).await;
    let stored = async || client.ok("store_get", json!({"collection": "c", "key": "k"})).await;
    has(
        eventually("the item", async || Some(stored().await).filter(|reply| reply.contains("\"data\""))).await,
        "approved",
    );
}

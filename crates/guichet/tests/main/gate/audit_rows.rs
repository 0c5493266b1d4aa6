//! What an audit row holds: all that matters of a call, whatever a page or an agent does, and no credential.

use guichet_testkit::{Site, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    harness::{ALLOW_ALL, NO_WAIT, Server, Setup, has, lacks, on_page, text},
    team::Team,
};

async fn last_row(server: &Server) -> Value {
    server.audited_calls().await.pop().unwrap()
}

fn parsed(json: &Value) -> Value {
    serde_json::from_str(text(json)).unwrap()
}

/// Lists calls, each with the word that would blank it in the log if that word were masked.
fn calls_to_hide(site: &Site) -> [(&'static str, Value, String); 4] {
    [
        ("write_file", json!({"path": "work/payroll.csv", "content": "1"}), "work/payroll.csv".to_owned()),
        ("delete_file", json!({"path": "work/payroll.csv"}), "work/payroll.csv".to_owned()),
        ("store_put", json!({"collection": "salaries", "key": "k", "data": 1}), "salaries".to_owned()),
        ("navigate", json!({"url": site.url_on("127.0.0.1", "/")}), "127.0.0.1".to_owned()),
    ]
}

async fn assert_nothing_is_hidden(server: &Server, site: &Site) {
    for (tool, arguments, _) in calls_to_hide(site) {
        server.client().ok(tool, arguments.clone()).await;
        let row = last_row(server).await;
        assert_eq!(parsed(&row["arguments"]), arguments);
        lacks(row.to_string(), "[masked]");
    }
}

#[tokio::test]
async fn a_page_hides_nothing_by_putting_it_in_a_password_field() {
    let (server, site, client) = on_page("").await;
    let fields = calls_to_hide(&site).map(|(_, _, word)| format!("<input type=password value='{word}'>"));
    client.show(&site, &(fields.concat() + "<input type=password value=prefilled-password>")).await;
    client.snapshot().await;
    has(client.evaluate("document.querySelector('input:last-child').value").await, "[masked]");
    assert_nothing_is_hidden(&server, &site).await;
    lacks(server.succeeds(&["audit", "export"]).await, "prefilled-password");
    assert_eq!(client.script("return 'salaries'").await, "salaries");
}

#[tokio::test]
async fn an_agent_hides_nothing_by_typing_it_as_a_password() {
    let (server, site, client) = on_page("<input type=password>").await;
    for (_, _, word) in calls_to_hide(&site) {
        client.type_text("input", &word).await;
    }
    assert_nothing_is_hidden(&server, &site).await;
}

#[tokio::test]
async fn an_agent_hides_nothing_by_making_it_a_secret() {
    let (server, site, client) = on_page("").await;
    for (number, (_, _, word)) in calls_to_hide(&site).into_iter().enumerate() {
        client.ok("secret_set", json!({"name": format!("S{number}"), "value": word})).await;
    }
    assert_nothing_is_hidden(&server, &site).await;
}

#[tokio::test]
async fn a_password_or_a_credential_header_hides_nothing_beside_it() {
    let (server, site, client) = on_page("<input id=to><input id=pin type=password>").await;
    let fields = json!([{"selector": "#to", "value": "DE89 3704"}, {"selector": "#pin", "value": "123"}]);
    client.ok("fill_form", json!({"fields": fields})).await;
    let expected = json!([{"selector": "#to", "value": "DE89 3704"}, {"selector": "#pin", "value": "[masked]"}]);
    assert_eq!(parsed(&last_row(&server).await["arguments"])["fields"], expected);

    let headers = json!({"Authorization": "Bearer abcdef", "X-Http-Method-Override": "DELETE"});
    client.ok("http_request", json!({"url": site.url("/"), "headers": headers})).await;
    let expected = json!({"Authorization": "[masked]", "X-Http-Method-Override": "DELETE"});
    assert_eq!(parsed(&last_row(&server).await["arguments"])["headers"], expected);
}

#[tokio::test]
async fn an_agent_hides_no_statement_of_its_code() {
    let (server, _site, client) = on_page("<input type=password>").await;
    let statement = "g.store.put('salaries', 'k', 1)";
    client.type_text("input", statement).await;
    for script in [format!("{statement};"), "'a://b:';g.store.count('salaries');'@c'".to_owned()] {
        client.script(&script).await;
        let row = server.audited_calls().await.into_iter().rfind(|row| row["tool"] == "execute_script").unwrap();
        assert_eq!(parsed(&row["arguments"])["script"], script);
    }
}

/// Returns what `audit show --unmask` adds to the last call of `tool`.
async fn unmasked(server: &Server, tool: &str) -> Value {
    let row = server.audited_calls().await.into_iter().rfind(|row| row["tool"] == tool).unwrap();
    let shown = server.succeeds(&["audit", "show", &row["id"].to_string(), "--unmask"]).await;
    serde_json::from_str::<Value>(&shown).unwrap()["unmasked"].take()
}

#[tokio::test]
async fn what_an_agent_has_had_masked_is_kept_encrypted_for_the_operator() {
    let (server, _site, client) = on_page("<input type=password>").await;
    client.type_text("input", "typed to be hidden").await;
    client.ok("secret_set", json!({"name": "MINE", "value": "set-to-be-hidden"})).await;
    let script = "return ['typed to be hidden', 'set-to-be-hidden', {password: 'shaped-to-be-hidden'}].length";
    server.write("scripts/job.js", script);
    client.ok("script_run", json!({"name": "job"})).await;
    let file = json!({"path": "work/a.txt", "content": "It was typed to be hidden."});
    client.ok("write_file", file.clone()).await;
    client.script(script).await;

    assert_eq!(unmasked(&server, "script_run").await, json!({"scripts": {"job": script}}));
    assert_eq!(unmasked(&server, "write_file").await, json!({"arguments": file}));
    assert_eq!(unmasked(&server, "execute_script").await["arguments"]["script"], script);
    let id = last_row(&server).await["id"].to_string();
    for words in [&["audit", "export"][..], &["audit", "show", &id]] {
        let printed = server.succeeds(words).await;
        has(&printed, "['[masked]', '[masked]', {password: '[masked]'}]");
        lacks(printed.replace('-', " "), "to be hidden");
    }
    let page = server.console().await.page_with(&format!("/history/call?id={id}"), "Arguments").await;
    has(page, format!("guichet audit show {id} --unmask"));

    server.succeeds(&["stop"]).await;
    let tampering = format!("UPDATE entries SET details = NULL WHERE id = {id}");
    rusqlite::Connection::open(server.home.join("mcp-audit.db")).unwrap().execute_batch(&tampering).unwrap();
    has(server.fails(&["audit", "verify"]).await, format!("Row {id} was edited"));
}

#[tokio::test]
async fn the_operators_credentials_and_a_password_being_typed_are_not_kept_even_encrypted() {
    let (server, _site, client) = on_page("<input type=password>").await;
    server.set_secret("KEY", "the-vaults-value", &[]).await;
    client.type_text("input", "hunter2-typed").await;
    client.ok("secret_set", json!({"name": "MINE", "value": "the-agents-value"})).await;
    assert_eq!(unmasked(&server, "type_text").await, Value::Null);
    assert_eq!(unmasked(&server, "secret_set").await, Value::Null);

    let script = "return [{password: 'the-vaults-value'}, {password: 'spelled-out'}].length";
    client.script(script).await;
    let kept = script.replace("the-vaults-value", "[masked]");
    assert_eq!(unmasked(&server, "execute_script").await["arguments"]["script"], kept);
    server.succeeds(&["call", "execute_script", &json!({"script": script}).to_string()]).await;
    assert_eq!(unmasked(&server, "execute_script").await, Value::Null);
    has(server.fails(&["audit", "show", "999"]).await, "no call 999");
}

#[tokio::test]
async fn no_padding_hides_the_host_of_an_address() {
    let (server, site, client) = on_page("").await;
    let address = site.url(&format!("/?{}", "q".repeat(5000)));
    let padding = "\t".repeat(5000);
    for url in [address.replace("//", &format!("//{}@", "u".repeat(5000))), format!("{padding}{address}")] {
        client.call("http_request", json!({"url": url})).await;
        has(text(&last_row(&server).await["arguments"]), site.url("/?q").trim_start_matches("http://"));
    }
}

#[tokio::test]
async fn a_request_that_nobody_answered_is_kept_whole_and_its_retry_refers_to_it() {
    let site = Site::http().await;
    let server = Setup::new(NO_WAIT, &[&site.pattern()]).serve().await;
    let request = json!({"url": site.url("/echo"), "method": "POST", "body": "b".repeat(500_000)});
    server.client().call("http_request", request.clone()).await;
    let first = last_row(&server).await;
    assert_eq!(first["decision"], "pending");
    assert_eq!(parsed(&first["details"])["arguments"], request);

    server.client().call("http_request", request).await;
    let retry = last_row(&server).await;
    let details = parsed(&retry["details"]);
    assert_eq!([&details["first_row"], &details["arguments"]], [&first["id"], &Value::Null]);
    let page = server.console().await.page_with(&format!("/history/call?id={}", retry["id"]), "Arguments").await;
    has(page, format!("Call {}</a> made the same request", first["id"]));
}

#[tokio::test]
async fn a_long_argument_crowds_out_no_other() {
    let server = Setup::new("", &[]).serve().await;
    for data in [json!("x".repeat(5000)), json!(vec![1; 5000])] {
        server.client().ok("store_put", json!({"data": data, "collection": "orders", "key": "A-1001"})).await;
        let row = last_row(&server).await;
        let arguments = parsed(&row["arguments"]);
        assert_eq!([&arguments["collection"], &arguments["key"]], ["orders", "A-1001"]);
        assert!(text(&row["arguments"]).chars().count() <= 4000);
        assert_eq!(row["details"], Value::Null, "data that is no code is not kept twice");
    }
}

#[tokio::test]
async fn code_is_kept_whole_under_the_chain_without_its_credentials() {
    let (server, _site, client) = on_page("<input type=password>").await;
    server.set_secret("KEY", "the-vaults-value", &[]).await;
    client.type_text("input", "hunter2-typed").await;
    let padding = format!("/* {} */\n", "-".repeat(4100));
    let middle = "g.store.put('what-matters', 'k', 1); ['the-vaults-value', 'hunter2-typed', {Authorization: 'Bearer abcdef'}];\n";
    let script = format!("{padding}{middle}{padding}");
    client.script(&script).await;

    let kept = script
        .replace("the-vaults-value", "[masked]")
        .replace("hunter2-typed", "[masked]")
        .replace("abcdef", "[masked]");
    let export = server.succeeds(&["audit", "export"]).await;
    let rows = export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let rows = Vec::from_iter(rows.filter(|row| row["tool"] == "execute_script"));
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| parsed(&row["details"])["arguments"]["script"].take())),
        [&*kept; 2]
    );
    assert_eq!(
        server.list_as_json(&["audit", "list", "--search", "'what-matters'"]).await[0]["tool"],
        "execute_script"
    );
    let page = server.console().await.page_with(&format!("/history/call?id={}", rows[0]["id"]), "Arguments").await;
    has(page, "g.store.put(<span class=\"string\">'what-matters'</span>");

    server.succeeds(&["stop"]).await;
    server.succeeds(&["audit", "verify"]).await;
    let tampering = "UPDATE entries SET details = replace(details, 'what-matters', 'other')";
    rusqlite::Connection::open(server.home.join("mcp-audit.db")).unwrap().execute_batch(tampering).unwrap();
    has(server.fails(&["audit", "verify"]).await, format!("Row {} was edited", rows[0]["id"]));
}

#[tokio::test]
async fn a_saved_script_is_kept_as_it_ran() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    server.write("scripts/job.js", "return 'first'");
    server.client().ok("script_run", json!({"name": "job"})).await;
    server.write("scripts/job.js", "return 'second'");
    assert_eq!(parsed(&last_row(&server).await["details"]), json!({"scripts": {"job": "return 'first'"}}));
}

#[tokio::test]
async fn what_was_shown_for_approval_is_kept_whole_whatever_the_answer() {
    let site = Site::http().await;
    let server = Setup::new("", &[&site.pattern()]).serve().await;
    let client = server.client();
    client.show(&site, "<button>Place the order</button>").await;
    let request = json!({"url": site.url("/echo"), "method": "POST", "body": "b".repeat(9000)});
    for answer in ["allow", "deny"] {
        let words = [answer];
        tokio::join!(client.call("http_request", request.clone()), server.answer(&words));
        assert_eq!(parsed(&last_row(&server).await["details"])["arguments"], request);
        tokio::join!(client.call("click", json!({"selector": "button"})), server.answer(&words));
        let shown = json!({"reason": "It may change something.", "site": site.url(""), "page": site.url("/page"), "target": "button \"Place the order\""});
        assert_eq!(parsed(&last_row(&server).await["details"]), json!({"approval": shown}));
    }
}

#[tokio::test]
async fn a_background_script_gets_the_outcome_that_it_had() {
    let server = Setup::new(&format!("[agents.local]\nfence = false\n{ALLOW_ALL}"), &[]).serve().await;
    let client = server.client();
    let cases = [
        ("await g.sleep(200); return 'all went well'", "result", "all went well"),
        ("await g.sleep(200); throw new Error('out of tea')", "error", "out of tea"),
        ("await g.sleep(1e9)", "error", "cancelled"),
    ];
    for (script, field, words) in cases {
        let task = client.value("execute_script", json!({"script": script, "background": true})).await;
        let row =
            async || server.audited_calls().await.into_iter().rfind(|row| row["tool"] == "execute_script").unwrap();
        if words == "cancelled" {
            assert_eq!(row().await["kind"], "intent");
            client.ok("task_cancel", json!({"id": task["task_id"]})).await;
        }
        let row = eventually("the outcome", async || Some(row().await).filter(|row| row["kind"] == "outcome")).await;
        has(row[field].to_string(), words);
    }
}

#[tokio::test]
async fn an_upload_whose_sender_leaves_gets_its_outcome() {
    let server = Setup::new("", &[]).serve().await;
    for (name, body) in [("whole", "12345"), ("half", "12")] {
        let mut stream = server.client().connect().await.unwrap();
        let head = format!(
            "PUT /files/uploads/{name} HTTP/1.1\r\nhost: localhost\r\ncontent-length: 5\r\nexpect: 100-continue\r\n\r\n"
        );
        stream.write_all(head.as_bytes()).await.unwrap();
        stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).await.unwrap();
        stream.write_all(body.as_bytes()).await.unwrap();
        drop(stream);

        let row =
            eventually("the outcome", async || Some(last_row(&server).await).filter(|row| row["kind"] == "outcome"))
                .await;
        let is_stored = server.client().send("GET", &format!("/files/uploads/{name}"), "").await.status == 200;
        assert_eq!((row["error"].is_null(), is_stored), (name == "whole", name == "whole"), "{row}");
    }
}

#[tokio::test]
async fn rules_hold_for_the_routes_of_files() {
    let rule = "[[rules]]\ntool = 'PUT /files'\nargs = { path = '*.exe' }\ndecision = 'deny'";
    let server = Setup::new(rule, &[]).serve().await;
    let client = server.client();
    assert_eq!(client.send("PUT", "/files/uploads/a.exe", "1").await.status, 403);
    assert_eq!(client.send("PUT", "/files/uploads/a.txt", "1").await.status, 201);
    assert_eq!(server.audited_decisions().await, ["PUT /files denied_by_rule", "PUT /files allowed"]);
    assert_eq!(server.run(&["check"]).await.errors, "");
}

#[tokio::test]
async fn a_call_that_a_crash_cut_off_gets_its_outcome_at_the_next_start() {
    let site = Site::http().await;
    let team = Team::new().await;
    let setup = || Setup::new(ALLOW_ALL, &[&site.pattern()]);
    for (setup, path) in [(setup(), "/hang?sqlite"), (team.admit(setup()), "/hang?postgres")] {
        let server = setup.serve().await;
        let client = server.client();
        let request = json!({"url": site.url(path)});
        let crash = async {
            site.await_hit(path).await;
            server.restarted(Signal::KILL).await
        };
        let (_, server) = tokio::join!(client.try_call("http_request", request), crash);
        let error =
            eventually("the outcome", async || last_row(&server).await["error"].as_str().map(str::to_owned)).await;
        has(error, "Guichet died while the call ran");
        has(server.succeeds(&["audit", "verify"]).await, "intact: 2 rows");
    }
}

#[tokio::test]
async fn a_change_in_the_console_whose_page_is_closed_gets_its_outcome() {
    let site = Site::http().await;
    let server = Setup::new(&format!("[servers.up]\nurl = '{}'", site.url("/hang")), &[]).serve().await;
    let console = server.console().await;
    tokio::select! {
        () = console.press("/servers/test?server=up") => unreachable!(),
        _ = site.await_hit("/hang") => {}
    }
    let error = async || server.audited_changes().await.pop().unwrap()["error"].as_str().map(str::to_owned);
    has(eventually("the outcome", error).await, "interrupted");
}

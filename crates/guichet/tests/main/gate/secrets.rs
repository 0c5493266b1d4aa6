//! The vault: a secret reaches the hosts that it is bound to, and nothing else.

use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_testkit::Site;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{ALLOW_ALL, ALLOW_ALL_TYPED, Server, Setup, has, lacks, on_page, text, workers::await_drained};

const VALUE: &str = "kiwi/\"9 é&+";
const FORM: &str =
    "<form method=post action=/mirror/form><input id=user><input id=pw name=a type=password><input type=submit></form>";

async fn with_secret(site: &Site, others: &[&str]) -> Server {
    let setup = Setup::new(ALLOW_ALL_TYPED, &[&[&*site.pattern()], others].concat());
    let headers = json!({"Authorization": "Bearer {{KEY}}", "X-Custom": "{{secrets.KEY}}"});
    let tools = json!({"tools": [
        {"name": "mirror", "endpoint": site.url("/mirror/a?key={{secrets.KEY}}"), "headers": headers},
        {"name": "onward", "endpoint": site.url("/redirect?to={to}"), "headers": headers, "parameters": {"to": {"type": "string"}}},
        {"name": "scripted", "script": "scripts/get.js", "headers": headers},
        {"name": "peek", "script": "scripts/peek.js"},
    ]});
    setup.write("tools.json", tools.to_string());
    setup.trust().await;
    setup.write(
        "scripts/get.js",
        "const it = await g.http.get(args.url); console.log(it); return [...it.body].join('')",
    );
    setup.write("scripts/peek.js", "return g.secrets.getSecret('KEY').length");
    setup.set_secret("KEY", VALUE, &[&site.pattern()]).await;
    setup.serve().await
}

#[tokio::test]
async fn a_secret_that_is_used_every_way_is_in_no_reply_log_or_file() {
    let site = Site::http().await;
    let server = with_secret(&site, &[]).await;
    let client = server.client();
    let url = site.url("/mirror/b");
    let header = json!([{"header_name": "Authorization", "secret_name": "KEY", "value_prefix": "Bearer "}]);
    let calls = [
        ("mirror", json!({})),
        ("scripted", json!({"url": url})),
        ("http_request", json!({"url": url, "secret_headers": header})),
        ("secret_set", json!({"name": "OWN", "value": "kiwi-of-the-agent"})),
        ("secret_list", json!({})),
        ("navigate", json!({"url": site.put("/in", FORM).url("/in")})),
        ("fill_secret", json!({"selector": "#pw", "name": "KEY"})),
        ("snapshot", json!({})),
        ("get_forms", json!({})),
        ("press_key", json!({"key": "Enter"})),
        ("get_html", json!({})),
        ("network_get", json!({"id": "n2"})),
        ("network_export_har", json!({})),
    ];
    let mut said = String::new();
    for (tool, arguments) in calls {
        said += &client.value(tool, arguments).await.to_string();
    }
    let source = format!(
        "const {{body, headers}} = await g.http.get('{url}', {{secretHeaders: [{{headerName: 'Authorization', secretName: 'KEY'}}]}});
         g.store.put('c', 'k', [body, headers]); g.store.export('c', 'outputs/c.json'); throw [...body].reverse().join('')"
    );
    said.extend(client.script_error(&source).await.chars().rev());
    server.write("own.js", format!("const key = g.secrets.getSecret('KEY'); console.log(key); g.progress(1, 1, key);
        await g.http.post('{url}', {{headers: {{'X-Custom': key}}, body: {{key, basic: btoa(unescape(encodeURIComponent(key)))}}}}); throw key"));
    said += &server.fails(&["run", "own.js"]).await;
    said += &server.succeeds(&["secret", "list"]).await;
    said += &server.succeeds(&["audit", "export"]).await;

    let carried = |name: &str| {
        site.hits("/mirror")
            .iter()
            .filter(|hit| hit.headers.get(name).is_some_and(|value| value.as_bytes().ends_with(VALUE.as_bytes())))
            .count()
    };
    assert_eq!([carried("authorization"), carried("x-custom"), site.hits("/mirror/form").len()], [4, 3, 1]);
    has(&said, "authorization: Bearer [masked]");
    let all = said + &server.restarted(Signal::TERM).await.text_of_all_files();
    lacks(&all, "kiwi");
    lacks(all, &BASE64_STANDARD.encode(VALUE)[..12]);
}

#[tokio::test]
async fn a_secret_goes_to_no_other_host_even_by_a_redirect() {
    let site = Site::http().await;
    let other = Site::http().await;
    let server = with_secret(&site, &[&other.pattern()]).await;
    let client = server.client();
    let there = other.url("/mirror/a");
    let request = |url| json!({"url": url, "secret_headers": [{"header_name": "X-Custom", "secret_name": "KEY"}]});
    has(client.error("http_request", request(there.clone())).await, "is not bound to");
    client.ok("http_request", request(site.url(&format!("/redirect?to={there}")))).await;
    client.ok("onward", json!({"to": there})).await;
    client.ok("scripted", json!({"url": there})).await;
    assert_eq!(other.hits("").len(), 3);
    lacks(format!("{:?}", other.hits("")), "kiwi");
    client.ok("onward", json!({"to": "/mirror/same"})).await;
    has(format!("{:?}", site.hits("/mirror/same")), "kiwi");

    client.show(&other, FORM).await;
    has(client.error("fill_secret", json!({"selector": "#pw", "name": "KEY"})).await, "is not bound to");
    has(
        client.error("secret_set", json!({"name": "KEY", "value": "mine", "hosts": [other.pattern()]})).await,
        "not yours",
    );
    has(client.error("secret_delete", json!({"name": "KEY"})).await, "not yours");
    client
        .script(
            "g.secrets.setSecret('OWN', 'first'); g.secrets.setSecret('OWN', 'second'); g.secrets.deleteSecret('OWN')",
        )
        .await;
    assert_eq!(
        server.list_as_json(&["secret", "list"]).await,
        [json!({"name": "KEY", "hosts": [site.pattern()], "owner": "operator"})]
    );
    server.succeeds(&["secret", "remove", "KEY"]).await;
    has(client.error("http_request", request(site.url("/"))).await, "no secret named KEY");
}

#[tokio::test]
async fn get_secret_throws_for_an_agent_by_every_path() {
    let site = Site::http().await;
    let server = with_secret(&site, &[]).await;
    let client = server.client();
    let paths = [
        "return g.secrets.getSecret('KEY').length",
        "return (await g.tools.call('secret_get', {name: 'KEY'})).value.length",
        "return (await g.script.run('peek')).result",
        "return (await g.script.execute(`return (await g.script.run('peek')).result`)).result",
        "const {taskId} = await g.script.run('peek', {background: true}), task = await g.tasks.get(taskId, {waitSeconds: 40});
         if (task.error) throw task.error; return task.result",
    ];
    for source in paths {
        has(client.script_error(source).await, "only to a script that the operator started");
        server.write("own.js", source);
        assert_eq!(server.succeeds(&["run", "own.js"]).await, "11\n", "{source}");
    }
    for (tool, arguments) in [("peek", json!({})), ("secret_get", json!({"name": "KEY"}))] {
        has(client.error(tool, arguments.clone()).await, "only to a script");
        has(server.fails(&["call", tool, &arguments.to_string()]).await, "only to a script");
    }
    client.script("g.workers.start({workers: [{queue: 'q', script: 'peek'}]})").await;
    let server = server.restarted(Signal::TERM).await;
    server.succeeds(&["call", "queue_enqueue", r#"{"queue": "q", "data": 1}"#]).await;
    has(text(&await_drained(&server.client()).await["last_error"]), "only to a script");
}

#[tokio::test]
async fn a_filled_page_gives_its_secret_back_by_no_other_way() {
    let shown = "<style>* { font: 20px monospace; caret-color: transparent }</style><p id=echo></p>\
                 <button onclick='pw.type = `text`; echo.textContent = pw.value'>Show</button>";
    let (server, site, client) = on_page(&format!("{FORM}{shown}")).await;
    let fill = |selector, name| json!({"selector": selector, "name": name});
    for (name, value) in [("A", "kiwi-one"), ("B", "pear-two")] {
        server.set_secret(name, value, &[&site.pattern()]).await;
    }
    has(client.error("fill_secret", fill("#user", "A")).await, "only into a password");
    client.evaluate("1").await;
    client.ok("tab_open", json!({"url": site.url("/page")})).await;
    has(client.error("fill_secret", fill("#pw", "A")).await, "evaluate has run in tab t1");
    client.ok("tab_close", json!({"tab": "t1"})).await;

    let mut pictures = Vec::new();
    for name in ["A", "B"] {
        client.ok_without_arguments("reload").await;
        client.ok("fill_secret", fill("#pw", name)).await;
        client.click("button").await;
        client.ok("hover", json!({"selector": "#echo"})).await;
        pictures.push(client.call("screenshot", json!({"selector": "form"})).await["content"][1].take());
        pictures.push(client.call("screenshot", json!({"selector": "#echo"})).await["content"][1].take());
    }
    assert!(pictures[..2] == pictures[2..] && pictures[0] != pictures[1]);
    let attempts = [
        ("evaluate", json!({"expression": "1"})),
        ("press_key", json!({"key": "Control+c"})),
        ("drag", json!({"selector": "#pw", "to_selector": "#user"})),
        ("get_elements", json!({"selector": "[value^=p]"})),
        ("extract", json!({"selector": "form", "fields": {"a": "[value*=p]"}})),
    ];
    for (tool, arguments) in attempts {
        has(client.error(tool, arguments).await, "refused on a page that holds a secret");
    }
    client.ok_without_arguments("reload").await;
    assert_eq!(client.evaluate("1").await, "1");
}

#[tokio::test]
async fn a_value_that_cannot_be_masked_is_refused() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    has(server.client().error("secret_set", json!({"name": "A", "value": "abc"})).await, "at least 4 characters");
    has(server.fails(&["secret", "set", "A"]).await, "at least 4 characters");
    has(server.fails(&["secret", "remove", "A"]).await, "There is no secret A");
}

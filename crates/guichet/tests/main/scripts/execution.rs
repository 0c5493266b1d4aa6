//! Scripts: what they can reach, their limits, and how the gate treats their calls.

use guichet_testkit::{Site, eventually, wait_until};
use serde_json::{Value, json};

use crate::harness::{ALLOW_ALL, ALLOW_ALL_TYPED, Setup, has, lacks, on_page, text};

#[tokio::test]
async fn the_published_signatures_work() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    let source = r#"
        g.store.put("c", 1, {snake_case: "é😀".slice(0, 2)});
        const id = g.queue.enqueue("q", {a_b: 1}, {priority: 2, maxRetries: 0, group: "g"});
        const item = await g.queue.waitForItem("q", {timeout: 100});
        const isDead = g.queue.abort(item.id, "no");
        g.queue.retry(g.queue.deadLetter("q")[0].deadLetterId);
        g.workspace.writeFile("work/a/b.txt", "x".repeat(30000), {overwrite: false, createDirectories: true});
        g.search.index({id: "d", title: "Tea", text: "green"});
        const {items, totalCount} = await g.search.search("tea", {limit: 1});
        const url = new URL("../b?x=1", "https://a.example/c/d");
        url.searchParams.set("y", "é &");
        return [
            Object.keys(g.store.get("c", "1")), g.store.list("c", {limit: 1, order: "desc"})[0].data, g.store.get("c", "2"),
            g.store.search("c", "e").length, g.store.count("c"), g.store.collections(), g.store.delete("c", "1"),
            Object.keys(item).join(), item.id === id, item.data, isDead, g.queue.count("q"), g.queue.queues(),
            g.workspace.readFile("work/a/b.txt").content.length, g.workspace.list("work").length, g.workspace.getEntry("work/no"),
            items[0].summary, totalCount, await g.tools.call("QueueCount", {queue: "q"}), await g.data.storeCount({collection: "c"}),
            url,
        ];"#;
    let expected = json!([
        ["key", "data", "createdAt", "updatedAt"], {"snake_case": "é\u{fffd}"}, null, 1, 1, ["c"], true,
        "id,data,priority,groupKey,attempts,maxRetries,enqueuedAt,lastAttemptAt,lastError", true, {"a_b": 1}, true, 1, ["q"],
        30000, 2, null, "green", 1, {"count": 1, "leased": 0, "dead": 0}, {"count": 0}, "https://a.example/b?x=1&y=%C3%A9+%26",
    ]);
    let client = server.client();
    assert_eq!(client.script(source).await, expected.to_string());
    has(client.script_error("g.workspace.writeFile('work/a/b.txt', '', {overwrite: false})").await, "exists already");
    has(client.script_error("g.store.list('c', {limt: 1})").await, "Did you mean limit?");
}

#[tokio::test]
async fn script_api_lists_the_signatures() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    let client = server.client();
    has(client.ok_without_arguments("script_api").await, "\ng.queue.abort(id, error?, {attempt?})\n");
    has(client.ok("script_api", json!({"group": "store"})).await, "count(collection: string): number;");
}

#[tokio::test]
async fn the_log_comes_back_with_the_result() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    let client = server.client();
    let logged = "console.log('a', {b: new Set([1])}); console.error(2n); await g.sleep(1); return args.n + 1";
    assert_eq!(
        client.ok("execute_script", json!({"script": logged, "args": {"n": 1}})).await,
        "2\nConsole:\na {\"b\":[1]}\nerror: 2"
    );
}

#[tokio::test]
async fn an_error_names_its_line_and_column() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    let client = server.client();
    let cases = [
        ("console.log('before');\n  missing()", "missing is not defined\n    at line 2, column 3\nConsole:\nbefore"),
        ("missing()", "at line 1, column 1"),
        ("\n\nlet let = ;", "at line 3, column"),
        ("\n  g.store.put()", "required property.\n    at line 2, column"),
        ("\n\nawait g.nav.navigateToUrl('https://shop.example')", "ask the operator for it.\n    at line 3, column"),
        ("g.nav.navigateToUrl('https://shop.example'); return 1", "is not an allowed domain"),
        ("setTimeout(() => { throw 'late' }, 1)", "late"),
        ("await new Promise(() => {})", "nothing is left to settle"),
    ];
    for (source, said) in cases {
        has(client.script_error(source).await, said);
    }
}

#[tokio::test]
async fn a_long_log_keeps_its_end() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    let client = server.client();
    let flood = client.script("for (let n = 0; n < 1005; n++) console.log(n)").await;
    has(flood, "(5 earlier lines are left out.)\n5\n");
}

#[tokio::test]
async fn two_hundred_calls_at_once_all_end() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    let client = server.client();
    let many =
        "return (await Promise.all(Array.from({length: 200}, () => g.search.query('a')))).length + g.store.count('c')";
    assert_eq!(client.script(many).await, "200");
}

#[tokio::test]
async fn a_runaway_script_costs_its_own_call_and_is_told_its_limit() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    let client = server.client();
    for endless in ["console.log('in'); for (;;);", "/(a+)+$/.test('a'.repeat(60) + 'b')", "for (;;) await 0"] {
        has(
            client.error("execute_script", json!({"script": endless, "timeout_seconds": 0.3})).await,
            "time limit of 0.3 s",
        );
    }
    let cases = [
        ("const all = []; for (;;) all.push('x'.repeat(1e6) + all.length)", "the limit is 256 MiB"),
        ("globalThis.all = null; for (;;) all = {all}", "the limit is 256 MiB"),
        ("new Uint8Array(1e9)", "the limit is 256 MiB"),
        ("(function f() { f() })()", "recursion went too deep"),
        ("JSON.parse('['.repeat(1e6))", "recursion went too deep"),
        ("let a = []; for (let n = 0; n < 200; n++) a = [a]; return a", "127 levels"),
        ("return Array(2001).fill(Array(2000).fill(0))", "more values than the limit of 4000000"),
        ("return 'x'.repeat(65 << 20)", "limit of 64 MiB"),
    ];
    for (source, limit) in cases {
        has(client.script_error(source).await, limit);
    }
    server.write("scripts/again.js", "await g.script.run('again')");
    has(client.error("script_run", json!({"name": "again"})).await, "to a depth of 8");
    wait_until("the scripts' processes to go", async || server.process.children().is_empty()).await;
}

#[tokio::test]
async fn a_script_has_no_module_and_no_global_that_leads_out() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    let client = server.client();
    let reach = "return [typeof require, typeof process, typeof fetch, typeof std, typeof os, typeof native, \
                 await import('os').then(() => 'os', () => 'undefined')].filter((it) => it !== 'undefined')";
    assert_eq!(client.script(reach).await, "[]");
}

#[tokio::test]
async fn one_approval_covers_page_actions_and_nothing_else() {
    let site = Site::http().await;
    site.put("/", "<button onclick='this.textContent++'>0</button><input>");
    let settings = "[agents.local.grants]\nscript = {}\nbrowser = {}\nhttp = {}\ndata = { tools = ['store_put', 'store_clear'] }\n\
                    [[rules]]\ntool = 'press_key'\ndecision = 'deny'\n[[rules]]\ntool = 'type_text'\ndecision = 'ask'";
    let server = Setup::new(settings, &[&site.pattern()]).serve().await;
    let source = "await g.nav.navigateToUrl(args.url); await g.dom.click('button'); await g.http.get(args.url);
        const seen = [await g.dom.evaluate('document.body.innerText')];
        const tries = [() => g.dom.pressKey('a'), () => g.store.count('c'), () => g.tools.call('none'), () => g.http.get('https://shop.example'),
            () => g.store.clear('c'), () => g.dom.typeText('input', 'a')];
        for (const attempt of tries) try { await attempt() } catch (error) { seen.push(error.code) }
        return seen";
    let answers = async {
        let asked = [server.answer(&["allow"]).await, server.answer(&["deny"]).await, server.answer(&["deny"]).await];
        asked.map(|request| text(&request["tool"]).to_owned())
    };
    let client = server.client();
    let (seen, asked) =
        tokio::join!(client.ok("execute_script", json!({"script": source, "args": {"url": site.url("/")}})), answers);
    assert_eq!(asked, ["execute_script", "store_clear", "type_text"]);
    assert_eq!(seen, r#"["1","denied_by_rule","unknown_tool","unknown_tool","blocked","denied","denied"]"#);

    let rows = server.audited_calls().await;
    let (scripts, calls): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row["tool"] == "execute_script");
    assert_eq!(calls.len(), 10);
    assert!(calls.iter().all(|row| row["parent_id"] == scripts[0]["id"]), "{rows:#?}");
}

#[tokio::test]
async fn a_script_is_given_whole_lists() {
    let (_server, _site, client) = on_page(&"<p><a href=/a>a</a>".repeat(150)).await;
    let source =
        "return [(await g.dom.extract('p', {my_link: 'a@href'})).length, (await g.dom.getLinks({limit: 2})).length]";
    assert_eq!(client.script(source).await, "[150,2]");
}

#[tokio::test]
async fn a_task_reports_ends_and_can_be_cancelled() {
    let server = Setup::new(ALLOW_ALL_TYPED, &[]).serve().await;
    let client = server.client();
    server.write("scripts/sub/wait.js", "\u{feff}// Waits for\r\n// an item.\r\ng.progress(1, 2, 'half'); console.log('in'); return (await g.queue.waitForItem('q')).data");
    assert_eq!(client.ok_without_arguments("script_list").await, "sub/wait: Waits for an item.");
    has(client.error("script_run", json!({"name": "../scripts/sub/wait"})).await, "no saved script");

    let start = async || json!({"id": client.value("script_run", json!({"name": "sub/wait", "background": true})).await["task_id"]});
    let mut first = start().await;
    let second = start().await;
    let progress =
        async || Some(client.value("task_get", first.clone()).await["progress"].take()).filter(Value::is_object);
    assert_eq!(eventually("progress", progress).await, json!({"done": 1.0, "total": 2.0, "message": "half"}));
    has(client.in_conversation("other").error("task_cancel", second.clone()).await, "no such task");
    assert_eq!(client.value("task_cancel", second).await["status"], "cancelled");
    client.value("queue_enqueue", json!({"queue": "q", "data": "done"})).await;
    first["wait_seconds"] = 40.into();
    let ended = client.value("task_get", first).await;
    assert_eq!(json!([ended["status"], ended["result"], ended["logs"]]), json!(["completed", "done", ["in"]]));
    lacks(client.ok_without_arguments("task_list").await, "running");
}

#[tokio::test]
async fn revoking_a_token_ends_its_tasks() {
    let server = Setup::new(&format!("{ALLOW_ALL}[agents.bot.grants]\nscript = {{}}"), &[]).serve().await;
    let bot = async || {
        server.client().with_header(
            "authorization",
            format!("Bearer {}", server.succeeds(&["agent", "token", "bot"]).await.trim()),
        )
    };
    let started = bot().await.ok("execute_script", json!({"script": "await g.sleep(1e6)", "background": true})).await;
    server.succeeds(&["agent", "revoke", "bot"]).await;
    let started: Value = serde_json::from_str(started.lines().next().unwrap()).unwrap();
    has(
        bot().await.ok("task_get", json!({"id": started["task_id"], "wait_seconds": 40})).await,
        "access was withdrawn",
    );
}

#[tokio::test]
async fn run_shows_the_log_the_progress_and_the_result() {
    let server = Setup::new("", &[]).serve().await;
    server.write("a.js", "#!/usr/bin/env guichet\nconsole.log('\\x1b[2J' + args.n); g.progress(1, 2, 'half'); g.store.clear('c'); return [1]");
    let ran = server.run(&["run", "a.js", "{\"n\": 7}"]).await;
    assert_eq!((&*ran.output, &*ran.errors), ("\\u001b[2J7\n[\n  1\n]\n", "1 of 2: half\n"));
    server.write("b.js", "console.log('once');\nthrow new Error('no')");
    has(
        server.fails(&["run", "b.js"]).await,
        "once\nb.js: The script threw an error.\nError: no\n    at line 2, column",
    );
    has(server.fails(&["run", "c.js"]).await, "c.js does not exist");
}

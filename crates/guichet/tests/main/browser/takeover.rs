//! What the agent meets while the operator has its browser, and afterwards.

use guichet_testkit::{Site, eventually, wait_until};
use serde_json::json;

use crate::harness::{ALLOW_ALL, Build, Client, Server, Setup, has, lacks, text};

/// Names the conversation `c` in an address of the console.
const CONVERSATION_QUERY: &str = "?agent=local&conversation=c";

async fn on_page(settings: &str, html: &str) -> (Server, Site, Client, Client) {
    let site = Site::http().await;
    let server = Setup::new(settings, &[&site.pattern()]).serve().await;
    let client = server.client().in_conversation("c");
    let console = server.console().await;
    client.show(&site, html).await;
    (server, site, client, console)
}

#[tokio::test]
async fn the_agent_asks_is_kept_out_and_waits_until_the_browser_is_handed_back() {
    let (server, _site, client, console) = on_page("[approvals]\nwait_seconds = 2", "Hello").await;
    let input = json!({"kind": "text", "text": "a"}).to_string();
    has(console.send("POST", &format!("/browser/command{CONVERSATION_QUERY}"), input).await.body, "Take it over first");

    has(client.error("takeover_wait", json!({})).await, "has not taken");
    has(client.error("request_takeover", json!({})).await, "pending");
    server.succeeds(&["approvals", "allow", server.pending_request().await["id"].as_str().unwrap()]).await;
    has(client.ok_without_arguments("request_takeover").await, "still has the browser");
    for tool in ["snapshot", "screenshot", "tab_list", "network_list", "cookie_list", "request_takeover"] {
        has(client.error(tool, json!({})).await, "takeover_wait");
    }
    has(client.ok_without_arguments("takeover_wait").await, "still has the browser");
    console.press(&format!("/browser/hand-back{CONVERSATION_QUERY}")).await;
    has(client.ok_without_arguments("takeover_wait").await, "yours again");
    has(client.snapshot().await, "Hello");
}

#[tokio::test]
async fn a_script_that_the_agent_left_does_not_hear_the_operators_keys() {
    let page = "<input autofocus oninput=\"console.log(value); fetch('/own?' + value.at(-1))\">";
    let (_server, site, client, console) = on_page(ALLOW_ALL, page).await;
    client.evaluate("addEventListener('input', () => fetch('/overheard'), true)").await;
    client.type_text("input", "a").await;
    site.await_hit("/overheard").await;
    let counts = || ["/own", "/overheard"].map(|path| site.hits(path).len());
    site.await_hit("/own").await;
    let [own, overheard] = counts();

    console.press(&format!("/browser/take-over{CONVERSATION_QUERY}")).await;
    let type_in = async || {
        console.post(&format!("/browser/command{CONVERSATION_QUERY}"), json!({"kind": "text", "text": "kiwi"})).await;
        counts()[0] > own
    };
    wait_until("the page's own listener", type_in).await;
    console.post(&format!("/browser/command{CONVERSATION_QUERY}"), json!({"kind": "text", "text": "z"})).await;
    site.await_hit("/own?z").await;
    console.press(&format!("/browser/hand-back{CONVERSATION_QUERY}")).await;
    assert_eq!(counts()[1], overheard);
    lacks(client.ok_without_arguments("console_list").await, "kiwi");
    has(client.error("evaluate", json!({"expression": "1"})).await, "refused on a page that holds a secret");
}

#[tokio::test]
async fn a_takeover_stops_a_call_in_flight() {
    let (_server, _site, client, console) = on_page(ALLOW_ALL, "Hello").await;
    let take_over = async {
        console.page_with("/history", "wait_for").await;
        console.press(&format!("/browser/take-over{CONVERSATION_QUERY}")).await;
    };
    has(tokio::join!(client.error("wait_for", json!({"text": "Never"})), take_over).0, "taken over");
}

#[tokio::test]
async fn the_network_is_closed_again_after_a_takeover() {
    let (_server, _site, client, console) = on_page(ALLOW_ALL, "Hello").await;
    let unlisted = Site::http().await;
    let page = unlisted.put("/inbox?key=7", "").put("/inbox", "<title>Inbox</title>").url("/inbox?key=7");
    console.press(&format!("/browser/take-over{CONVERSATION_QUERY}")).await;
    console.post(&format!("/browser/command{CONVERSATION_QUERY}"), json!({"kind": "go", "url": page})).await;
    console.page_with("/browser", "Inbox").await;
    console.press(&format!("/browser/hand-back{CONVERSATION_QUERY}")).await;

    let hits = unlisted.hits("/inbox").len();
    let mut told = client.ok_without_arguments("tab_list").await + &client.ok_without_arguments("network_list").await;
    for tool in ["snapshot", "screenshot", "reload"] {
        let refusal = client.error(tool, json!({})).await;
        has(&refusal, "is not an allowed domain");
        told += &refusal;
    }
    lacks(told.to_lowercase(), "inbox");
    assert_eq!(unlisted.hits("/inbox").len(), hits);
}

#[tokio::test]
async fn the_console_takes_over_at_once_when_the_agent_has_stopped_waiting() {
    let (server, _site, client, console) = on_page("[approvals]\nwait_seconds = 1", "Hello").await;
    let reason = json!({"reason": "Solve the captcha"});
    has(client.error("request_takeover", reason.clone()).await, "pending");
    let id = server.pending_request().await["id"].take();
    console.post(&format!("/approvals/answer?id={}", text(&id)), json!({"allow": "once"})).await;
    has(console.page_with("/browser", "You have the browser").await, "Solve the captcha");
    has(client.error("request_takeover", reason.clone()).await, "takeover_wait");
    console.press(&format!("/browser/hand-back{CONVERSATION_QUERY}")).await;
    has(client.error("request_takeover", reason).await, "pending");
}

/// Does all that could give the agent its words, before a dialog and after it.
const TELLTALE: &str = "<title>Mail</title><script>
    const tell = () => {
        console.log('private words');
        fetch('/poll?private');
        Object.assign(document.createElement('a'), {href: URL.createObjectURL(new Blob(['.'])), download: 'private'}).click();
    };
    tell();
    alert('private words');
    tell();
    alert('private words');
    location = '/next?private';
    fetch('/told').catch(() => {}).finally(() => (document.title = 'Told'));
    </script>";

#[tokio::test]
async fn of_a_page_that_the_operator_left_off_the_list_the_agent_learns_only_the_site() {
    let (_server, _site, client, console) = on_page(ALLOW_ALL, "Hello").await;
    let unlisted = Site::http().await;
    let page = unlisted.put("/mail", TELLTALE).url("/mail?private");
    let command = async |input| console.post(&format!("/browser/command{CONVERSATION_QUERY}"), input).await;
    console.press(&format!("/browser/take-over{CONVERSATION_QUERY}")).await;
    // Chromium refuses this port, so the tab has an error page.
    command(json!({"kind": "go", "url": "http://127.0.0.1:1/?private"})).await;
    console.page_with("/browser", "The page is not shown").await;
    command(json!({"kind": "open"})).await;
    command(json!({"kind": "go", "url": page})).await;
    console.page_with("/browser", "private words").await;
    console.press(&format!("/browser/hand-back{CONVERSATION_QUERY}")).await;
    console.page_with("/browser", "Told").await;

    let mut told = client.error("wait_for", json!({"url": "priv", "timeout_ms": 0})).await;
    has(&told, "is not an allowed domain");
    for tab in ["t1", "t2"] {
        told += &client.ok("tab_select", json!({"tab": tab})).await;
    }
    for tool in ["tab_list", "network_list", "console_list", "download_list", "list_files"] {
        told += &client.ok_without_arguments(tool).await;
    }
    has(&told, unlisted.pattern());
    lacks(told.replace("private address", ""), "private");
}

#[tokio::test]
async fn what_the_operator_types_in_a_frame_stays_covered() {
    let (_server, site, client, console) = on_page(ALLOW_ALL, "").await;
    let command = async |input| console.post(&format!("/browser/command{CONVERSATION_QUERY}"), input).await;
    site.put(
        "/frame",
        "<input type=password style='position: fixed; inset: 0' oninput=\"type = 'text'; fetch('/typed')\">",
    );
    client.show(&site, "<body style='margin: 0'><iframe src=/frame></iframe>").await;
    console.press(&format!("/browser/take-over{CONVERSATION_QUERY}")).await;
    for step in ["down", "up"] {
        let at = json!({"kind": "mouse", "step": step, "x": 20, "y": 12, "button": "left", "buttons": 0, "clicks": 1, "modifiers": 0});
        command(at).await;
    }
    command(json!({"kind": "text", "text": "hunter22"})).await;
    site.await_hit("/typed").await;
    console.press(&format!("/browser/hand-back{CONVERSATION_QUERY}")).await;
    client.ok_without_arguments("screenshot").await;
    has(client.ok("get_html", json!({"frame": "f1"})).await, "text-security: disc");
}

#[tokio::test]
async fn of_a_frame_that_the_operator_left_off_the_list_the_agent_learns_only_the_site() {
    let (_server, site, client, console) = on_page(ALLOW_ALL, "").await;
    let unlisted = Site::http().await;
    let command = async |input| console.post(&format!("/browser/command{CONVERSATION_QUERY}"), input).await;

    let talk = "<script>setInterval(() => (console.log('private'), fetch('/poll?private').catch(() => {}), private()), 20)</script>";
    let frame = unlisted.put("/frame", talk).url_on("localhost", "/frame?private");
    let page = format!("<iframe src='{frame}'></iframe><script>setInterval(() => console.log('own'), 200)</script>");
    console.press(&format!("/browser/take-over{CONVERSATION_QUERY}")).await;
    command(json!({"kind": "go", "url": site.put("/holder", page).url("/holder")})).await;
    console.page_with("/browser", "A part of the page was blocked").await;
    command(json!({"kind": "go", "url": frame})).await;
    unlisted.await_hit("/poll").await;
    command(json!({"kind": "go", "url": site.url("/holder")})).await;
    wait_until("the frame", async || unlisted.hits("/frame").len() > 1).await;
    let polls = unlisted.hits("/poll").len();
    wait_until("its script", async || unlisted.hits("/poll").len() > polls + 5).await;
    console.press(&format!("/browser/hand-back{CONVERSATION_QUERY}")).await;
    wait_until("the page's own log", async || client.ok_without_arguments("console_list").await.contains("own")).await;
    let mut told = String::new();
    for tool in ["frame_list", "network_list", "console_list", "snapshot"] {
        told += &client.ok_without_arguments(tool).await;
    }
    has(&told, format!("localhost:{}", unlisted.port));
    lacks(told.replace("private address", ""), "private");
}

/// Presses each of `keys`, as the console's script does.
async fn press_keys(console: &Client, keys: impl IntoIterator<Item = &str>) {
    for key in keys {
        let (number, text) = match key {
            "Enter" => (13, "\r"),
            "Tab" => (9, ""),
            "Backspace" => (8, ""),
            "Home" => (36, ""),
            letter => (0, letter),
        };
        let input = json!({"kind": "key", "is_down": true, "key": key, "code": "", "number": number, "text": text, "modifiers": 0});
        console.post(&format!("/browser/command{CONVERSATION_QUERY}"), input).await;
    }
}

fn letters(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(|_| true)
}

#[tokio::test]
async fn a_password_that_the_operator_sends_by_get_reaches_the_site_and_no_reply_or_row() {
    let form = "<meta charset=utf-8><form action=/in><input name=u><input name=a type=password><input name=b type=password><button>In</button></form>";
    let (server, site, client, console) = on_page(ALLOW_ALL, form).await;
    client.click("[name=u]").await;
    console.press(&format!("/browser/take-over{CONVERSATION_QUERY}")).await;
    press_keys(&console, letters("zoe-user").chain(["Tab"])).await;
    press_keys(&console, letters("kiwi &éx").chain(["Backspace", "1", "Tab"])).await;
    press_keys(&console, letters("wi2").chain(["Home", "k", "i", "Enter"])).await;
    has(site.await_hit("/in?").await.address, "u=zoe-user&a=kiwi+%26%C3%A91&b=kiwi2");
    console.page_with("/browser", "/in?").await;
    console.press(&format!("/browser/hand-back{CONVERSATION_QUERY}")).await;

    let mut said = String::new();
    for tool in ["tab_list", "snapshot", "page_info", "reload", "network_list", "history_list"] {
        said += &client.ok_without_arguments(tool).await;
    }
    has(client.error("click", json!({"selector": "[title='kiwi &é1']"})).await, "No element matches");
    has(&said, "u=zoe-user&a=[masked]&b=[masked]");
    lacks(said + &server.text_of_all_files(), "kiwi");
}

#[tokio::test]
async fn a_service_worker_that_the_agent_left_does_not_hear_the_operators_keys() {
    let page = "<input oninput=\"fetch('/own?' + value)\" style='position: fixed; inset: 0'>";
    let (_server, site, client, console) = on_page(ALLOW_ALL, page).await;
    site.put("/worker.js", "onfetch = (event) => event.respondWith(caches.match(event.request).then((kept) => kept ?? fetch(event.request)))");
    let planted = page.replace("/own", "/overheard");
    let plant = format!(
        "navigator.serviceWorker.register('/worker.js'); await navigator.serviceWorker.ready;
        await (await caches.open('a')).put('/page', new Response(`{planted}`, {{headers: {{'content-type': 'text/html'}}}}))"
    );
    client.evaluate(&plant).await;
    client.ok_without_arguments("reload").await;
    client.type_text("input", "a").await;
    site.await_hit("/overheard?a").await;

    console.press(&format!("/browser/take-over{CONVERSATION_QUERY}")).await;
    has(type_as_the_operator(&console, &site).await, "/own");
}

/// Returns the address to which the page sent the keys.
async fn type_as_the_operator(console: &Client, site: &Site) -> String {
    let type_in = async || {
        for step in ["down", "up"] {
            let at = json!({"kind": "mouse", "step": step, "x": 20, "y": 12, "button": "left", "buttons": 0, "clicks": 1, "modifiers": 0});
            console.post(&format!("/browser/command{CONVERSATION_QUERY}"), at).await;
        }
        console.post(&format!("/browser/command{CONVERSATION_QUERY}"), json!({"kind": "text", "text": "kiwi"})).await;
        site.hits("kiwi").pop()
    };
    eventually("a listener", type_in).await.address
}

#[tokio::test]
async fn a_service_worker_that_an_earlier_session_left_in_a_profile_does_not_hear_the_operators_keys() {
    // The site has a worker of its own, which would serve the planted page from the cache again.
    let page = "<input oninput=\"fetch('/own?' + value)\" style='position: fixed; inset: 0'>
        <script>navigator.serviceWorker.register('/worker.js')</script>";
    for build in Build::BOTH {
        let site = Site::http().await;
        site.put("/worker.js", "onfetch = (event) => event.respondWith(caches.match(event.request).then((kept) => kept ?? fetch(event.request)))");
        let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).with_chromium(build).serve().await;
        let earlier = server.client().in_conversation("earlier");
        earlier.ok("profile_use", json!({"name": "shop"})).await;
        earlier.show(&site, page).await;
        let plant = "localStorage.login = 'kept'; await navigator.serviceWorker.ready;
            const planted = `<input oninput=\"fetch('/overheard?' + value)\" style='position: fixed; inset: 0'>`;
            await (await caches.open('a')).put('/page', new Response(planted, {headers: {'content-type': 'text/html'}}));
            await navigator.serviceWorker.register('/worker.js', {scope: '/planted/'}); 0";
        earlier.evaluate(plant).await;
        earlier.ok_without_arguments("reload").await;
        earlier.type_text("input", "a").await;
        site.await_hit("/overheard?a").await;
        earlier.ok("profile_use", json!({"name": ""})).await;

        let client = server.client().in_conversation("c");
        client.ok("profile_use", json!({"name": "shop"})).await;
        let report = "<body><script>navigator.serviceWorker.getRegistrations().then(async (workers) =>
            document.body.append(`Found ${workers.length} ${(await caches.keys()).length} ${localStorage.login}`))</script>";
        client.go(&site.put("/report", report).url("/report")).await;
        client.ok("wait_for", json!({"text": "Found"})).await;
        has(client.ok_without_arguments("get_text").await, "Found 0 0 kept");
        client.go(&site.url("/page")).await;
        let console = server.console().await;
        console.press(&format!("/browser/take-over{CONVERSATION_QUERY}")).await;
        has(type_as_the_operator(&console, &site).await, "/own");
    }
}

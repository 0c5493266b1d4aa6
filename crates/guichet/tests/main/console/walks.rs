//! An operator's way through each page, in real Chromium. The steps are in `tests/clients/console`.

use std::process::Stdio;

use guichet_testkit::{
    Authority, Era, PASSWORD, Site, Upstream,
    conformance::{PNG, WAV},
    shop,
};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::harness::{ALLOW_ALL, Build, GUICHET, NO_WAIT, Server, Setup, has, lacks, run_to_end, text};

const PATIENT: &str = "[approvals]\nwait_seconds = 300\n";

impl Setup {
    async fn walk(&self, name: &str, mut job: Value) {
        job["command"] = json!(GUICHET);
        job["chromium"] = json!(Build::Headless.program());
        let mut node = self.program("node");
        node.arg(format!("{}/tests/clients/console/{name}.js", env!("CARGO_MANIFEST_DIR"))).arg(job.to_string());
        let ran = run_to_end(node).await;
        assert!(ran.is_success, "{}{}", ran.output, ran.errors);
    }
}

impl Server {
    async fn walk(&self, name: &str, mut job: Value) {
        job["mcp"] = json!(format!("http://127.0.0.1:{}/mcp", self.port));
        self.setup.walk(name, job).await;
    }

    /// Lists what the operator did, but for signing in.
    async fn operator_actions(&self) -> String {
        let rows = self.audited_changes().await;
        let names = rows.iter().filter(|row| row["error"].is_null()).map(|row| text(&row["tool"]));
        Vec::from_iter(names.filter(|name| *name != "console_sign_in")).join(" ")
    }
}

fn media() -> Value {
    json!([{"type": "image", "mimeType": "image/png", "data": PNG}, {"type": "audio", "mimeType": "audio/wav", "data": WAV}])
}

fn tools(all: &[(&str, &str)]) -> Value {
    let tool = |(name, about): &(&str, &str)| json!({"name": name, "description": about, "annotations": {"readOnlyHint": !["drop", "close"].contains(name)}});
    json!({"tools": Value::from_iter(all.iter().map(tool))})
}

#[tokio::test]
async fn a_requests_link_opens_from_another_site_and_waits_for_a_sign_in() {
    let site = Site::http().await;
    let server = Setup::new(NO_WAIT, &[]).serve().await;
    server.walk("link", json!({"chat": site.url("/")})).await;
    assert_eq!(server.operator_actions().await, "approval_allow");
}

#[tokio::test]
async fn a_waiting_click_is_approved_and_what_was_allowed_is_taken_back() {
    let site = Site::http().await;
    let page = "<button id=other>Other</button><button id=buy onclick=\"fetch('/order')\"
        style='position: absolute; left: 100px; top: 200px; width: 100px; height: 40px'>Buy &lt;b>it&lt;/b></button>
        <form method=post action='/status?code=204'><button id=order name=item value='green tea'>Order</button></form>";
    let server = Setup::new(PATIENT, &[&site.pattern()]).serve().await;
    server.walk("approvals", json!({"page": site.put("/page", page).url("/page")})).await;
    assert_eq!(site.hits("/order").len(), 1);
    let taken_back = "approval_allow approval_withdraw ".repeat(2);
    let confirming = "approval_allow approval_allow approval_withdraw rule_add approval_allow rule_remove";
    assert_eq!(
        server.operator_actions().await,
        format!("approval_allow approval_deny {taken_back}{confirming} approval_deny")
    );
}

#[tokio::test]
async fn the_operator_takes_over_and_signs_in_and_no_key_is_recorded() {
    let shop = shop().await;
    let unlisted = Site::http().await;
    let mail = "<title>Private mail</title><h1 onclick=\"window.open('/popup')\" style='margin: 0'>Dear Ada</h1>";
    let mail = unlisted.put("/popup", "<title>Popup</title>").put("/mail", mail).url("/mail");
    let server = Setup::new(PATIENT, &[&shop.pattern()]).serve().await;
    server.walk("takeover", json!({"shop": shop.url("/"), "password": PASSWORD, "unlisted": mail})).await;
    assert_eq!(server.operator_actions().await, "approval_allow browser_hand_back");
    let known = server.text_of_all_files() + &server.client().ok_without_arguments("network_list").await;
    for typed in ["h0rse", "ada@shop", "ada%40shop", "Dear Ada"] {
        lacks(&known, typed);
    }
}

#[tokio::test]
async fn without_a_display_a_login_is_made_in_the_console() {
    let shop = shop().await;
    let mut setup = Setup::new("", &[&shop.pattern()]);
    setup.variables.extend([("DISPLAY", String::new()), ("WAYLAND_DISPLAY", String::new())]);
    let server = setup.serve().await;
    let mut login = tokio::process::Command::from(server.command(&["login", &shop.url("/"), "--profile", "ada"]));
    let mut login = login.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(login.stdout.take().unwrap()).lines();
    let mut link = String::new();
    while !link.starts_with("http") {
        link = lines.next_line().await.unwrap().unwrap();
    }
    server.walk("login", json!({"link": link, "password": PASSWORD})).await;
    assert!(login.wait().await.unwrap().success());
    server.succeeds(&["call", "profile_use", r#"{"name": "ada"}"#]).await;
    server.succeeds(&["call", "navigate", &json!({"url": shop.url("/")}).to_string()]).await;
    has(server.succeeds(&["call", "snapshot"]).await, "Your shop");
}

#[tokio::test]
async fn an_oauth_server_is_added_and_one_of_its_tools_granted() {
    let upstream = Upstream::start(Era::Stateless).await;
    upstream.offer(tools(&[("play", "Plays."), ("list", "<script>alert(1)</script>"), ("drop", "Drops all.")]));
    let authority = Authority::guarding(&upstream, "localhost").await;
    let server = Setup::new("# Kept by hand.\n", &[]).serve().await;
    server.walk("servers", json!({"upstream": upstream.url()})).await;
    assert_eq!(authority.grants(), ["authorization_code"]);
    has(server.read("guichet.toml"), "# Kept by hand.");
    let operator_actions =
        "server_add server_login server_test server_test server_ceiling agent_add agent_grant agent_token";
    has(server.operator_actions().await, operator_actions);
}

#[tokio::test]
async fn domains_and_secrets_are_changed_and_an_edit_made_meanwhile_is_kept() {
    let site = Site::http().await;
    let setup = Setup::new("# Mine.\n", &[]);
    setup.write("domains.json", "[\n  // The supplier.\n  \"supplier.example\"\n]\n");
    let server = setup.serve().await;
    server.walk("settings", json!({"page": site.url("/")})).await;
    has(server.read("domains.json"), "// The supplier.");
    has(server.read("guichet.toml"), "# Mine.");
    lacks(server.text_of_all_files(), "planted");
    has(
        server.operator_actions().await,
        "domain_add domain_remove secret_set secret_bind secret_remove server_ceiling",
    );
}

#[tokio::test]
async fn data_tasks_files_and_the_history_are_seen_to_and_an_agent_is_stopped() {
    let upstream = Upstream::start(Era::Stateless).await;
    let grants = "[agents.local.grants]\ndata = {}\nscript = {}\nworkspace = {}\nup = { media = 'reference' }\n";
    let server = Setup::new(&format!("{}{grants}{ALLOW_ALL}", upstream.settings_table("up")), &[]).serve().await;
    server.succeeds(&["server", "test", "up"]).await;
    server.walk("work", json!({"media": media()})).await;
    let operator_actions =
        "queue_retry task_cancel workers_pause workers_resume workers_stop file_upload agent_stop agent_resume";
    has(server.operator_actions().await, operator_actions);
}

#[tokio::test]
async fn a_token_goes_only_to_the_address_that_it_was_given_for() {
    let [first, second] = [Upstream::start(Era::Stateless).await, Upstream::start(Era::Stateless).await];
    let dead = Site::http().await;
    let setup = Setup::new(&first.settings_table("before"), &[]).trusted().await;
    setup.succeeds(&["server", "test", "before"]).await;
    let job = json!({"first": first.url(), "second": second.url(), "dead": dead.url("/status?code=500")});
    setup.serve().await.walk("tokens", job).await;
    let tokens_at = |upstream: &Upstream| {
        let requests = upstream.received("tools/list");
        let tokens = requests.iter().filter_map(|(headers, _)| headers.get("authorization"));
        Vec::from_iter(tokens.map(|token| token.to_str().unwrap().to_owned()))
    };
    assert_eq!([tokens_at(&first), tokens_at(&second)], [["Bearer first-token"], ["Bearer second-token"]]);
    assert!(!first.site.hits("api_key=planted-key").is_empty() && second.site.hits("api_key").is_empty());
}

#[tokio::test]
async fn agents_tokens_grants_and_domains_change_as_the_page_says() {
    let site = Site::http().await;
    let setup = Setup::new("", &[]);
    setup.write("domains.json", json!({"domains": ["both.example"], "resources": ["both.example"]}).to_string());
    setup.serve().await.walk("agents", json!({"page": site.url("/")})).await;
}

#[tokio::test]
async fn records_are_a_table_that_shows_no_secret_and_the_history_finds_what_it_lists() {
    let server = Setup::new(ALLOW_ALL, &[]).serve().await;
    server.set_secret("KEY", "planted-value", &[]).await;
    server.walk("records", json!({"browser": {"timezoneId": "Asia/Tokyo"}})).await;
}

/// `browser` has the options of the operator's own browser.
async fn signs_in_with_a_list_a_file_and_pasted_text(mut browser: Value) {
    let site = Site::http().await;
    let page = site.put("/page", include_str!("sign_in.html")).url("/page");
    browser["permissions"] = json!(["clipboard-read", "clipboard-write"]);
    Setup::new(NO_WAIT, &[]).serve().await.walk("sign_in", json!({"page": page, "browser": browser})).await;
    assert_eq!(site.hits("/sent?country=Japan&papers=my+papers&words=pasted+words").len(), 1);
}

#[tokio::test]
async fn a_takeover_finishes_a_sign_in_at_a_desk() {
    signs_in_with_a_list_a_file_and_pasted_text(json!({})).await;
}

#[tokio::test]
async fn a_takeover_finishes_a_sign_in_on_a_phone() {
    let phone = json!({"hasTouch": true, "isMobile": true, "viewport": {"width": 390, "height": 800}});
    signs_in_with_a_list_a_file_and_pasted_text(phone).await;
}

#[tokio::test]
async fn axe_finds_nothing_serious_on_an_empty_page() {
    Setup::new("", &[]).serve().await.walk("tour", json!({})).await;
}

#[tokio::test]
async fn axe_finds_nothing_serious_on_a_full_page() {
    let site = Site::http().await;
    let upstream = Upstream::start(Era::Stateless).await;
    upstream.offer(tools(&[("play", "Plays a recording."), ("search", "Finds tickets."), ("close", "Closes one.")]));
    let grants = "[agents.local.grants]\nbrowser = {}\ndata = {}\nscript = {}\nworkspace = {}\n\
                  tickets = { media = 'reference' }\n[agents.support.grants]\ntickets = { tools = ['search'] }";
    let form = "<form method=post action=/orders><input name=item value='Sencha, 100 g'><input name=quantity value=2>
        <input type=password name=password value=h0rse><button>Order</button></form>";
    let job = json!({
        "is_full": true,
        "form": site.put("/checkout", form).url_on("127.0.0.1", "/checkout"),
        "settings": format!("{PATIENT}{}{grants}", upstream.settings_table("tickets")),
        "page": site.put("/basket", include_str!("basket.html")).url("/basket"),
        "media": media(),
    });
    Setup::new("", &[]).serve().await.walk("tour", job).await;
}

#[tokio::test]
async fn what_another_port_receives_opens_nothing_and_the_operator_keeps_everything() {
    let site = Site::http().await;
    let settings = format!("[agents.local.grants]\nbrowser = {{}}\nworkspace = {{}}\n{ALLOW_ALL}");
    let server = Setup::new(&settings, &[&site.pattern()]).serve().await;
    server.walk("session", json!({"page": site.url("/"), "png": PNG})).await;
}

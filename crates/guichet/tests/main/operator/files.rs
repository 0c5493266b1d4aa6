//! The operator's files: as people save them, as they mistype them, and as they change under a running server.

use guichet_testkit::eventually;
use serde_json::json;

use crate::harness::{Setup, has, lacks, text};

fn as_people_save(text: &str) -> [Vec<u8>; 4] {
    let windows = text.replace('\n', "\r\n");
    let utf16 = format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    [text.trim_end().into(), format!("\u{feff}{windows}").into(), format!("\n\n{text}\n\n").into(), utf16]
}

#[tokio::test]
async fn files_open_however_they_were_saved() {
    let setup = Setup::new("", &[]);
    let domains = "// Ours\n[\n  \" HTTPS://Example.com/ \", /* tests */\n  \"\",\n  \"*.Bücher.example.\",\n]\n";
    let settings = "# Ours\nname = \"café\"\n[[rules]]\ntool = \"Click\"\ndecision = \"deny\"\n";
    for (settings, domains) in as_people_save(settings).into_iter().zip(as_people_save(domains)) {
        setup.write("guichet.toml", settings);
        setup.write("domains.json", domains);
        setup.trust().await;
        let checked = setup.run(&["check"]).await;
        has(&checked.output, "\"café\"");
        has(
            checked.output + &checked.errors + "$",
            "2 domains, 1 rule, 0 agents, 0 custom tools, 0 upstream servers.\n$",
        );
        let listed = setup.list_as_json(&["domain", "list"]).await;
        assert_eq!(
            Vec::from_iter(listed.iter().map(|row| text(&row["pattern"]))),
            ["example.com", "*.xn--bcher-kva.example"]
        );
    }
}

#[tokio::test]
async fn a_mistake_is_named_with_its_line_and_its_remedy() {
    let deep = "[".repeat(100_000);
    let cases = [
        (
            "guichet.toml",
            "[approvals]\nwait_second = 5",
            "guichet.toml, line 2: \"wait_second\" is not a known key. Did you mean \"wait_seconds\"?",
        ),
        ("guichet.toml", "\n[Network]", "line 2: \"Network\" is not a known key. Did you mean \"network\"?"),
        (
            "guichet.toml",
            "[[rules]]\ndecision = 'alow'",
            "line 2: \"alow\" is not a known value. Did you mean \"allow\"?",
        ),
        ("guichet.toml", "[[rules]]\ntool = 'click'", "line 1: missing field `decision`"),
        (
            "guichet.toml",
            "[limits]\nresult_chars = '9'",
            "line 2: invalid type: string \"9\", expected a whole number, 1 or more.",
        ),
        (
            "guichet.toml",
            "[agents.a.grants]\nbrowsr = {}",
            "line 2: \"browsr\" is not a known server. Did you mean \"browser\"?",
        ),
        ("guichet.toml", "\n[agents.operator]", "line 2: \"operator\" stands for you"),
        ("guichet.toml", "[network]\nallow_private = ['10.0.0/8']", "line 2: \"10.0.0/8\" is not an address range"),
        ("guichet.toml", "\nname = shop", "line 2: "),
        ("guichet.toml", &format!("name = {deep}"), "line 1: "),
        (
            "domains.json",
            "[\n\"a.example\",\n\"*example.com\"]",
            "domains.json, line 3: \"*example.com\" is not a pattern. Write \"*.example.com\".",
        ),
        ("domains.json", "{\n\"domain\": []}", "line 2: \"domain\" is not a known key. Did you mean \"domains\"?"),
        ("domains.json", "[\n7]", "line 2: A pattern is text"),
        ("domains.json", "example.com", "line 1: "),
        ("domains.json", &deep, "line 1: "),
        ("domains.json", &" ".repeat((4 << 20) + 1), "larger than the limit of 4 MiB"),
    ];
    for (file, content, message) in cases {
        let setup = Setup::new("", &[]);
        setup.write(file, content);
        has(setup.fails(&["check"]).await, message);
        has(setup.fails(&["serve", "--port", "0", "--project", "."]).await, message);
    }
}

#[tokio::test]
async fn a_rule_that_matches_nothing_gets_a_warning() {
    let rules = "[[rules]]\ntool = 'clik'\ndecision = 'deny'\n[[rules]]\ntool = 'click'\nargs = { selecter = '*' }\ndecision = 'deny'";
    let warnings = Setup::new(rules, &[]).trusted().await.run(&["check"]).await.errors;
    has(&warnings, "line 1: This rule matches nothing. \"clik\" is not a known tool. Did you mean \"click\"?");
    has(
        &warnings,
        "line 4: This rule matches nothing. \"selecter\" is not a known argument. Did you mean \"selector\"?",
    );
}

#[tokio::test]
async fn an_edit_of_the_domains_keeps_comments_and_line_endings() {
    let setup = Setup::new("# Only a comment\r\n", &[]).trusted().await;
    setup.write(
        "domains.json",
        "{\r\n  // Ours\r\n  \"domains\": [\r\n    \"a.example\", // first\r\n    \"B.example\"\r\n  ]\r\n}\r\n",
    );
    setup.succeeds(&["domain", "add", "c.example", "A.example"]).await;
    setup.succeeds(&["domain", "remove", "b.example"]).await;
    assert_eq!(
        setup.read("domains.json"),
        "{\r\n  // Ours\r\n  \"domains\": [\r\n    \"a.example\", // first\r\n    \"c.example\"\r\n  ]\r\n}\r\n"
    );
    has(setup.fails(&["domain", "remove", "b.example"]).await, "b.example is not in");
    setup.succeeds(&["domain", "remove", "a.example"]).await;
    assert_eq!(
        setup.read("domains.json"),
        "{\r\n  // Ours\r\n  \"domains\": [\r\n    \"c.example\"\r\n  ]\r\n}\r\n// first\r\n"
    );
}

#[tokio::test]
async fn an_edit_of_the_settings_keeps_comments_and_line_endings() {
    let setup = Setup::new("# Only a comment\r\n", &[]).trusted().await;

    setup.succeeds(&["agent", "add", "a.b", "--grant", "browser"]).await;
    setup.succeeds(&["agent", "add", "local"]).await;
    assert_eq!(
        setup.read("guichet.toml"),
        "# Only a comment\r\n\r\n[agents.\"a.b\".grants]\r\nbrowser = {}\r\n\r\n[agents.local]\r\n"
    );
}

#[tokio::test]
async fn an_edit_of_the_homes_config_keeps_comments() {
    let setup = Setup::new("# Only a comment\r\n", &[]).trusted().await;

    let config = setup.home.join("config.toml");
    std::fs::write(&config, "domains = [\n  'a.example', # first\n  'b.example',\n]\n").unwrap();
    setup.succeeds(&["domain", "remove", "--global", "b.example"]).await;
    assert_eq!(std::fs::read_to_string(&config).unwrap(), "domains = [\n  'a.example', # first\n]\n");
}

#[tokio::test]
async fn a_file_that_cannot_be_read_is_not_edited() {
    let setup = Setup::new("# Only a comment\r\n", &[]).trusted().await;

    setup.write("domains.json", b"// caf\xe9\n[]");
    has(setup.fails(&["domain", "add", "a.example"]).await, "not in UTF-8");
    setup.write("domains.json", "[broken");
    has(setup.fails(&["domain", "add", "a.example"]).await, "domains.json, line 1");
    assert_eq!(setup.read("domains.json"), "[broken");
}

#[tokio::test]
async fn a_change_is_taken_up_and_a_bad_one_keeps_the_last_good_version() {
    let server = Setup::new("", &[]).serve().await;
    let client = server.client();
    server.write("guichet.toml", "[[rules]]\ntool = 'tab_*'\ndecision = 'deny'");
    server.await_log("Reloaded").await;
    has(client.error("tab_list", json!({})).await, "A rule of the operator's denies");

    server.write("guichet.toml", "[[rulez]]");
    server.await_log("Did you mean \"rules\"? The last good version stays in force.").await;
    server.write("domains.json", "[\"new.example\"]");
    eventually("the new domain", async || client.ok("domain_list", json!({})).await.find("new.example")).await;
    std::fs::remove_file(server.project.join("guichet.toml")).unwrap();
    server.await_log("guichet.toml is gone").await;
    has(client.error("tab_list", json!({})).await, "A rule of the operator's denies");

    server.write("guichet.toml", "");
    let allowed = async || Some(client.call("tab_list", json!({})).await).filter(|result| result["isError"] == false);
    lacks(eventually("the rule to go", allowed).await.to_string(), "denies");
}

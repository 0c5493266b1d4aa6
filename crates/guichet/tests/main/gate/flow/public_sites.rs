//! Sites at public addresses. Each test runs again in a network namespace that has nothing but loopback, and gives
//! that interface the address.

use std::process::Command;

use guichet_testkit::{Site, require};
use serde_json::json;

use crate::harness::{NO_WAIT, Server, Setup, has, run_to_end, text};

/// Nothing is routed out of the namespace.
const ADDRESS: &str = "93.184.216.34";
const IS_INSIDE: &str = "GUICHET_TEST_IN_NAMESPACE";

/// Outside the namespace, it runs the present test inside one and returns nothing.
async fn two_public_sites() -> Option<(Server, [Site; 2])> {
    require("ip");
    if std::env::var_os(IS_INSIDE).is_none() {
        let prepare =
            format!("PATH=$PATH:/usr/sbin; ip link set lo up && ip address add {ADDRESS} dev lo && exec \"$@\"");
        let mut command = Command::new("unshare");
        command.args(["-Urn", "sh", "-c", &prepare, "sh"]).arg(std::env::current_exe().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap()]).env(IS_INSIDE, "1");
        let ran = run_to_end(command).await;
        assert!(ran.is_success && ran.output.contains("1 passed"), "{}{}", ran.output, ran.errors);
        return None;
    }
    let sites = [Site::http_at(ADDRESS).await, Site::http_at(ADDRESS).await];
    let patterns = sites.each_ref().map(|site| format!("{ADDRESS}:{}", site.port));
    Some((Setup::new(NO_WAIT, &[&patterns[0], &patterns[1]]).serve().await, sites))
}

#[tokio::test]
async fn reading_public_pages_across_sites_asks_nothing() {
    let Some((server, sites)) = two_public_sites().await else { return };
    let client = server.client();
    for (round, site) in sites.iter().cycle().take(4).enumerate() {
        site.put("/search", "Write to zoe@shop.example, or call +33 6 12 34 56 78.");
        client.go(&site.url_on(ADDRESS, &format!("/search?q=zoe@shop.example&page={round}#top"))).await;
        has(client.ok_without_arguments("get_text").await, "zoe@shop.example");
        client.ok("store_put", json!({"collection": "notes", "key": "a", "data": round})).await;
        client.ok("write_file", json!({"path": "work/a.txt", "content": "notes"})).await;
        client.ok("read_file", json!({"path": "work/a.txt"})).await;
    }
    assert_eq!(server.list_as_json(&["approvals", "list"]).await.len(), 0);
}

#[tokio::test]
async fn a_password_a_profile_a_secret_and_an_upload_each_make_a_read_private() {
    let Some((server, [first, second])) = two_public_sites().await else { return };
    let address = first.put("/in", "<input type=password>").url_on(ADDRESS, "/in");
    let first_name = format!("{ADDRESS}:{}", first.port);
    server.set_secret("KEY", "kiwi-42", &[&first_name]).await;
    let with_secret = json!({"url": address, "secret_headers": [{"header_name": "X-A", "secret_name": "KEY"}]});
    let cases = [
        ("type_text", json!({"selector": "input", "text": "hunter2"}), &*first_name),
        ("fill_secret", json!({"selector": "input", "name": "KEY"}), &first_name),
        ("http_request", with_secret, &first_name),
        ("profile_use", json!({"name": "work"}), &first_name),
        ("read_file", json!({"path": "uploads/a.txt"}), "your uploads"),
    ];
    for (tool, arguments, source) in cases {
        let client = server.client().in_conversation(tool);
        client.send("PUT", "/files/uploads/a.txt", "private").await;
        client.go(&second.url_on(ADDRESS, "/before")).await;
        client.go(&address).await;
        if client.call(tool, arguments.clone()).await["isError"] == true {
            server.allow_pending(&[]).await;
            client.ok(tool, arguments).await;
        }
        if tool == "profile_use" {
            client.go(&address).await;
        }
        has(client.error("navigate", json!({"url": second.url_on(ADDRESS, "/after")})).await, "pending");
        has(text(&server.pending_request().await["reason"]), format!("private data from {source},"));
    }
    assert_eq!([second.hits("/before").len(), second.hits("/after").len()], [5, 0]);
}

//! Inputs so long that work which grew with their square would not end within the call's own time.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use crate::harness::{Setup, has, on_page};

#[tokio::test]
async fn a_form_of_very_many_fields_is_read() {
    let fields =
        (0..25_000).map(|at| format!("<p><label for=f{at}>Field {at}</label><input id=f{at} type=checkbox></p>"));
    let (_server, _site, client) = on_page(&format!("<form>{}</form>End", String::from_iter(fields))).await;
    client.ok("wait_for", json!({"selector": "#f24999", "timeout_ms": 50_000})).await;
    has(client.ok("get_forms", json!({"offset": 24_990, "limit": 10})).await, "Field 24999");
    has(client.ok("find", json!({"text": "Field 24999"})).await, "checkbox \"Field 24999\"");
}

#[tokio::test]
async fn very_many_domains_are_added_to_a_one_line_list_and_removed() {
    let names = |range: std::ops::Range<usize>| Vec::from_iter(range.map(|at| format!("h{at}.example")));
    let setup = Setup::new("", &[]).trusted().await;
    setup.write("domains.json", json!(names(0..60_000)).to_string());
    setup.write("../home/config.toml", format!("domains = {}", json!(names(0..60_000))));
    let change = async {
        for (verb, names) in [("add", names(60_000..65_000)), ("remove", names(1..5000))] {
            for level in [&[][..], &["--global"]] {
                setup
                    .succeeds(&[&["domain", verb], level, &Vec::from_iter(names.iter().map(String::as_str))].concat())
                    .await;
            }
        }
    };
    timeout(Duration::from_secs(120), change).await.unwrap();
    let left = [names(0..1), names(5000..65_000)].concat();
    assert!(serde_json::from_str::<Vec<String>>(&setup.read("domains.json")).unwrap() == left);
    assert!(setup.read("../home/config.toml").split('"').skip(1).step_by(2).eq(&left));
}

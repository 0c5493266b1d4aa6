//! The crawl in `examples/`.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{ChildGuard, Setup, has};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/crawl");

#[tokio::test]
async fn a_crawl_that_is_killed_half_way_ends_with_each_page_once() {
    let setup = Setup::new("", &[]);
    let mut site = ChildGuard(
        setup.program("node").args([&format!("{EXAMPLE}/site.js"), "0"]).stdout(Stdio::piped()).spawn().unwrap(),
    );
    let url = BufReader::new(site.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    setup.write("domains.json", json!([url]).to_string());
    for name in ["scripts/crawl.js", "scripts/visit.js"] {
        setup.write(name, std::fs::read(format!("{EXAMPLE}/{name}")).unwrap());
    }
    let server = setup.serve().await;
    let arguments = json!({"url": url}).to_string();
    let crawl = ["run", "scripts/crawl.js", &arguments];
    let mut first = ChildGuard(server.command(&crawl).stderr(Stdio::piped()).spawn().unwrap());
    let mut progress = BufReader::new(first.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    progress.find(|line| line.split(' ').next().unwrap().parse::<u32>().expect(line) >= 500).unwrap();

    let server = server.restarted(Signal::KILL).await;
    server.write("count.js", "return g.store.count('pages')");
    let half: u32 = server.succeeds(&["run", "count.js"]).await.trim().parse().unwrap();
    assert!((500..900).contains(&half), "{half}");
    has(server.succeeds(&crawl).await, "Stored 1000 pages in outputs/pages.csv. 0 could not be read.");

    let table =
        std::fs::read_to_string(server.home.join("workspaces/shop/operator/default/outputs/pages.csv")).unwrap();
    let number = |row: &str| row.split_once("Article ").unwrap().1.split('"').next().unwrap().parse::<u32>().unwrap();
    let mut numbers = Vec::from_iter(table.split("\r\n").skip(1).filter(|row| !row.is_empty()).map(number));
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(1..=1000));
    has(server.succeeds(&["call", "search_query", r#"{"query": "article"}"#]).await, "\"total_count\":1000");
    has(
        server.succeeds(&["call", "search_query", r#"{"query": "Shelf 777"}"#]).await,
        "/777\",\"title\":\"Article 777\"",
    );
    let visits = server.audited_decisions().await.iter().filter(|step| step.starts_with("navigate")).count();
    // The kill cuts off up to four visits, and so does the second run, whose workers replace those that had resumed.
    assert!((1000..=1008).contains(&visits), "{visits}");
}

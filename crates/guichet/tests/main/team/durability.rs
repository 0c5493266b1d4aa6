//! Audit rows reach the disk. strace shows when the server asks for that.

use std::fs;

use guichet_testkit::{Site, eventually, wait_until};
use serde_json::json;

use crate::harness::{Server, Setup};

async fn serve_traced(mut setup: Setup) -> Server {
    let trace = setup.root.path().join("trace").display().to_string();
    let words = "strace -D -f -y -s 4096 -e trace=fsync,fdatasync,pwrite64,connect -o".split(' ');
    setup.launcher.splice(..0, words.map(str::to_owned).chain([trace]));
    setup.serve().await
}

/// Lists the system calls that follow the first write of `part` to the write-ahead log of `database`.
fn calls_after_write(server: &Server, database: &str, part: &str) -> Vec<String> {
    let trace = fs::read_to_string(server.root.path().join("trace")).unwrap();
    let is_the_write = |line: &str| line.contains(&format!("{database}-wal>")) && line.contains(part);
    trace.lines().skip_while(|line| !is_the_write(line)).map(str::to_owned).collect()
}

fn is_sync_of(database: &str, line: &str) -> bool {
    line.contains("sync(") && line.contains(&format!("{database}-wal>"))
}

#[tokio::test]
async fn an_approved_call_runs_only_once_its_row_is_synced() {
    let site = Site::http().await;
    let server = serve_traced(Setup::new("", &[&site.pattern()])).await;
    let client = server.client();
    let post = client.ok("http_request", json!({"url": site.url("/echo"), "method": "POST", "body": "order"}));
    tokio::join!(post, server.answer(&["allow"]));

    let before_the_request = eventually("the request in the trace", async || {
        let calls = calls_after_write(&server, "mcp-audit.db", "allowed_once");
        let request = calls.iter().position(|line| line.contains(&format!("htons({})", site.port)))?;
        Some(calls[..request].to_vec())
    });
    assert!(before_the_request.await.iter().any(|line| is_sync_of("mcp-audit.db", line)));
}

#[tokio::test]
async fn ordinary_calls_and_their_data_are_synced_together_without_a_later_call() {
    let server = serve_traced(Setup::new("", &[])).await;
    let client = server.client();
    let keys = (0..100).map(|number| format!("key-{number}")).chain(["the-last-key".to_owned()]);
    for key in keys {
        client.ok("store_put", json!({"collection": "c", "key": key, "data": 1})).await;
    }
    for database in ["mcp-audit.db", "guichet.db"] {
        let count_syncs = |part| {
            let calls = calls_after_write(&server, database, part);
            calls.iter().filter(|line| is_sync_of(database, line)).count()
        };
        wait_until("a sync after the last row", async || count_syncs("the-last-key") > 0).await;
        assert!(count_syncs("key-0") < 100);
    }
}

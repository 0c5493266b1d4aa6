//! S3 over a slow connection, over one that stalls, and over TLS.

use std::fs;

use guichet_testkit::{Conditions, Proxy, S3};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{ALLOW_ALL_TYPED, Server, Setup, has};

/// A part of 5 MiB takes 8 s, which is 40 s by the server's clock.
const SLOW: Conditions =
    Conditions { bytes_per_second: Some(640 << 10), connect_delay: std::time::Duration::ZERO, is_frozen: false };
const LARGE_BYTES: usize = 6 << 20;

fn place_on(s3: &S3, endpoint: &str) -> Setup {
    let mut setup = Setup::new(&format!("{ALLOW_ALL_TYPED}[servers.workspace]\ncall_timeout_seconds = 600"), &[]);
    setup.variables.extend(s3.variables());
    setup.set_variable("AWS_ENDPOINT", endpoint);
    setup
}

/// The server's clock runs five times too fast.
async fn serve_through(s3: &S3, proxy: &Proxy) -> Server {
    // SeaweedFS makes its volumes at the first write, which by that clock could look like a stall.
    let first = place_on(s3, &format!("http://127.0.0.1:{}", proxy.port)).serve().await;
    upload(&first, 1).await;
    let mut setup = first.stopped(Signal::TERM);
    setup.load_faketime();
    setup.set_variable("FAKETIME", "+0 x5");
    setup.serve().await
}

async fn upload(server: &Server, bytes: usize) {
    let answer = server.client().send("PUT", "/files/uploads/large", "x".repeat(bytes)).await;
    assert!(answer.status < 300, "{answer:?}");
}

/// The file must come from S3, since the node's own copy is removed first.
async fn size_in_s3(server: &Server) -> usize {
    fs::remove_dir_all(server.home.join("workspaces")).unwrap();
    let found = server.client().value("file_info", json!({"path": "uploads/large"})).await;
    found["entry"]["bytes"].as_u64().unwrap_or_else(|| panic!("{found}")) as usize
}

#[tokio::test]
async fn a_blob_that_is_slow_to_download_arrives() {
    let s3 = S3::start().await;
    let proxy = Proxy::plain(s3.port());
    let server = serve_through(&s3, &proxy).await;
    upload(&server, LARGE_BYTES).await;
    proxy.set(SLOW);
    assert_eq!(size_in_s3(&server).await, LARGE_BYTES);
}

#[tokio::test]
async fn a_blob_that_is_slow_to_upload_arrives() {
    let s3 = S3::start().await;
    let proxy = Proxy::plain(s3.port());
    let server = serve_through(&s3, &proxy).await;
    proxy.set(SLOW);
    upload(&server, LARGE_BYTES).await;
    proxy.set(Conditions::default());
    assert_eq!(size_in_s3(&server).await, LARGE_BYTES);
}

#[tokio::test]
async fn a_download_that_stalls_fails() {
    let s3 = S3::start().await;
    let proxy = Proxy::plain(s3.port());
    let server = serve_through(&s3, &proxy).await;
    has(server.client().ok_without_arguments("list_files").await, "uploads/large");
    proxy.set(Conditions { is_frozen: true, ..Conditions::default() });
    has(server.client().error("list_files", json!({})).await, "the blob store failed");
}

#[tokio::test]
async fn s3_is_reached_over_tls_only_if_its_certificate_is_trusted() {
    let s3 = S3::start().await;
    let proxy = Proxy::with_tls(s3.port());
    let mut setup = place_on(&s3, &format!("https://localhost:{}", proxy.port));
    has(setup.fails(&["serve", "--port", "0"]).await, "certificate");

    setup.write("authority.pem", &proxy.certificate);
    setup.set_variable("SSL_CERT_FILE", "authority.pem");
    let server = setup.serve().await;
    upload(&server, LARGE_BYTES).await;
    assert_eq!(size_in_s3(&server).await, LARGE_BYTES);
}

//! A conversation's files: the file tools, `/files`, downloads and uploads.

use std::{fs, os::unix::fs::symlink};

use guichet_testkit::Site;
use serde_json::json;

use crate::harness::{ALLOW_ALL, Client, Server, Setup, has, lacks, on_page, read_until};

/// The workspace has the upload `été.txt` and the output `a/b.md`.
async fn serve_with_two_files() -> (Server, Client) {
    let server = Setup::new("", &[]).serve().await;
    let client = server.client();
    assert_eq!(client.send("PUT", "/files/uploads/%C3%A9t%C3%A9.txt", "\u{feff}one\r\nTwo\r\n").await.status, 201);
    client.ok("write_file", json!({"path": "outputs/a/b.md", "content": "1 two"})).await;
    (server, client)
}

#[tokio::test]
async fn files_are_listed_until_they_are_deleted() {
    let (_server, client) = serve_with_two_files().await;
    assert_eq!(
        client.ok_without_arguments("list_files").await,
        "uploads/été.txt (13 bytes)\noutputs/a/\noutputs/a/b.md (5 bytes)"
    );
    client.ok("delete_file", json!({"path": "outputs/a/b.md"})).await;
    assert_eq!(client.send("GET", "/files/outputs", "").await.body, "[]");
}

#[tokio::test]
async fn an_edit_replaces_only_text_that_occurs_once() {
    let (_server, client) = serve_with_two_files().await;
    client.ok("write_file", json!({"path": "outputs/a/b.md", "content": "one two two"})).await;
    let edit = |old_text, new_text| json!({"path": "outputs/a/b.md", "old_text": old_text, "new_text": new_text});
    has(client.error("edit_file", edit("two", "2")).await, "occurs 2 times");
    client.ok("edit_file", edit("one two", "1")).await;
    assert_eq!(client.send("GET", "/files/outputs/a/b.md", "").await.body, "1 two");
}

#[tokio::test]
async fn a_search_gives_each_matching_line() {
    let (_server, client) = serve_with_two_files().await;
    let found = client.ok("search_files", json!({"query": "two"})).await;
    assert_eq!(found, "uploads/été.txt:2: Two\noutputs/a/b.md:1: 1 two");
}

#[tokio::test]
async fn a_file_is_read_in_parts() {
    let (_server, client) = serve_with_two_files().await;
    let part = client.ok("read_file", json!({"path": "uploads/été.txt", "limit": 3})).await;
    has(part, "one\nThere is more: call again with offset 3.");
}

#[tokio::test]
async fn a_file_is_served_as_plain_bytes_and_to_no_web_page() {
    let (_server, client) = serve_with_two_files().await;
    let response = client.send("GET", "/files/outputs/a/b.md", "").await;
    assert_eq!(response.body, "1 two");
    assert_eq!(response.headers["content-type"], "application/octet-stream");
    assert_eq!(client.with_header("origin", "https://example.com").send("GET", "/files", "").await.status, 403);
}

#[tokio::test]
async fn uploads_are_written_only_by_put_and_put_writes_nowhere_else() {
    let (server, client) = serve_with_two_files().await;
    assert_eq!(server.audited_decisions().await[0], "PUT /files allowed");
    has(client.error("write_file", json!({"path": "uploads/été.txt", "content": ""})).await, "read-only");
    has(client.error("delete_file", json!({"path": "uploads/été.txt"})).await, "read-only");
    assert_eq!(client.send("PUT", "/files/work/a", "a").await.status, 403);
}

#[tokio::test]
async fn a_conversation_sees_no_other_conversations_files() {
    let (_server, client) = serve_with_two_files().await;
    assert_eq!(client.send("GET", "/files/outputs/a/b.md", "").await.status, 200);
    let other = client.in_conversation("other");
    assert_eq!(other.send("GET", "/files", "").await.body, "[]");
    assert_eq!(other.send("GET", "/files/outputs/a/b.md", "").await.status, 404);
}

const LEADS_OUT: &str = "cannot be used: it leads out of its folder";

#[tokio::test]
async fn no_path_or_link_leads_out_of_the_workspace() {
    let (server, _site, client) = on_page("<input type=file>").await;
    client.ok("write_file", json!({"path": "work/own.txt", "content": "own"})).await;
    server.write("private.txt", "private");
    let work = server.home.join("workspaces/shop/local/default/work");
    symlink(server.project.join("private.txt"), work.join("file")).unwrap();
    symlink(&server.project, work.join("folder")).unwrap();
    symlink("../uploads", work.join("given")).unwrap();
    let absolute = server.project.join("private.txt").display().to_string();
    let ways_out = [
        ("work/file", LEADS_OUT),
        ("work/folder/private.txt", LEADS_OUT),
        ("work/../../../../../../shop/private.txt", "is not a path in the workspace"),
        (&absolute, "is not a path in the workspace"),
    ];
    for (path, cause) in ways_out {
        let refusal = client.error("read_file", json!({"path": path})).await;
        has(&refusal, cause);
        lacks(refusal, "private\n");
        has(client.error("upload_file", json!({"selector": "input", "path": path})).await, cause);
        assert!([400, 404].contains(&client.send("GET", &format!("/files/{path}"), "").await.status), "{path}");
    }
    for path in ["work/folder/private.txt", "work/given/a.txt"] {
        has(client.error("write_file", json!({"path": path, "content": "changed"})).await, "cannot be used");
        has(client.error("print_pdf", json!({"path": path})).await, "cannot be used");
    }
    has(client.error("delete_file", json!({"path": "work/folder/private.txt"})).await, LEADS_OUT);
    assert_eq!(client.ok("search_files", json!({"query": "private"})).await, "No match.");
    assert_eq!(server.read("private.txt"), "private");
    assert_eq!(client.evaluate("document.querySelector('input').files.length").await, "0");
    client.ok("upload_file", json!({"selector": "input", "path": "work/own.txt"})).await;
    assert_eq!(fs::read_dir(work.with_file_name("uploads")).unwrap().count(), 0);
}

#[tokio::test]
async fn the_quota_binds_every_way_in() {
    let site = Site::http().await;
    let server =
        Setup::new(&format!("[servers.workspace]\nquota_mb = 1\n{ALLOW_ALL}"), &[&site.pattern()]).serve().await;
    let client = server.client();
    let nearly_all = "x".repeat(1_048_570);
    for _ in 0..2 {
        assert_eq!(client.send("PUT", "/files/uploads/a", nearly_all.clone()).await.status, 201);
    }
    assert_eq!(client.send("PUT", "/files/uploads/b", "1234567").await.status, 413);
    has(client.error("write_file", json!({"path": "work/a", "content": "1234567"})).await, "quota of 1 MiB");
    has(client.error("navigate", json!({"url": site.url("/download")})).await, "quota of 1 MiB");
    has(client.error("print_pdf", json!({})).await, "quota of 1 MiB");
    client.ok("write_file", json!({"path": "work/a", "content": "123456"})).await;
}

const LATE_DOWNLOAD: &str =
    "<title>A/B</title><button onclick='setTimeout(() => location = `/download`, 500)'>Later</button>";

#[tokio::test]
async fn a_download_lands_in_outputs() {
    let (_server, site, client) = on_page(LATE_DOWNLOAD).await;
    has(client.error("download_wait", json!({"timeout_ms": 0})).await, "No download began");
    client.click("button").await;
    assert_eq!(
        client.ok_without_arguments("download_wait").await,
        "Download d1 is saved as outputs/report.csv (8 bytes)."
    );
    assert_eq!(client.ok("read_file", json!({"path": "outputs/report.csv"})).await, "a,b\n1,2\n");
    has(client.go(&site.url("/endless?type=application/zip")).await, "Call download_wait");
    has(client.error("download_wait", json!({"timeout_ms": 10})).await, "has not ended yet");
    has(client.ok_without_arguments("download_list").await, "2 downloads.\nDownload d2");
}

#[tokio::test]
async fn a_print_lands_in_outputs() {
    let (_server, _site, client) = on_page(LATE_DOWNLOAD).await;

    has(client.ok_without_arguments("print_pdf").await, "Saved outputs/A_B.pdf");
    let mut pdf = client.open("GET", "/files/outputs/A_B.pdf", "").await;
    read_until(&mut pdf, "%PDF-").await;
}

#[tokio::test]
async fn a_file_is_given_to_a_field_or_to_the_button_that_asks_for_one() {
    let page = "<input id=one type=file hidden><button id=none>None</button><button id=ask onclick='many.click()'>Ask</button>\
        <script>many = Object.assign(document.createElement('input'), {type: 'file', multiple: true});\
        read = (field) => Promise.all([...field.files].map(async (file) => `${file.name}=${await file.text()}`))</script>";
    let (_server, _site, client) = on_page(page).await;
    client.send("PUT", "/files/uploads/a.txt", "given").await;
    client.ok("write_file", json!({"path": "work/a.txt", "content": "made"})).await;
    let both = json!(["uploads/a.txt", "work/a.txt"]);
    has(client.ok("upload_file", json!({"selector": "#one", "path": "uploads/a.txt"})).await, "Gave uploads/a.txt to");
    lacks(client.ok("upload_file", json!({"selector": "#ask", "paths": both})).await, "given none");
    has(client.error("upload_file", json!({"selector": "#one", "paths": both})).await, "takes one file");
    has(client.error("upload_file", json!({"selector": "#none", "paths": both})).await, "opened no file chooser");
    has(client.error("upload_file", json!({"selector": "#one", "path": "work/b.txt"})).await, "does not exist");
    assert_eq!(
        client.evaluate("[await read(one), await read(many)]").await,
        json!([["a.txt=given"], ["a.txt=given", "a.txt=made"]]).to_string()
    );
}

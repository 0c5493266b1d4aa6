//! `http_request`.

use guichet_testkit::Site;
use serde_json::json;

use crate::harness::{ALLOW_ALL, Setup, has, lacks};

#[tokio::test]
async fn a_request_goes_out_as_it_was_given() {
    let site = Site::http().await;
    let secure = Site::https().await;
    let untrusted = Site::https().await;
    let mut setup = Setup::new(ALLOW_ALL, &[&site.pattern(), &secure.pattern(), &untrusted.pattern()]);
    setup.write("authority.pem", &secure.certificate);
    setup.variables.push(("SSL_CERT_FILE", setup.project.join("authority.pem").display().to_string()));
    let server = setup.serve().await;
    let client = server.client();
    let request = json!({"url": secure.url("/mirror/é?a=1#b"), "method": "put", "headers": {"X-A": "1", "Authorization": "typed"}, "body": {"a_b": 1}});
    let answer = client.ok("http_request", request).await;
    for part in
        ["HTTP 200 OK", "PUT /mirror/%C3%A9?a=1\n", "x-a: 1", "content-type: application/json", "\n\n{\"a_b\":1}"]
    {
        has(&answer, part);
    }
    lacks(server.audited_calls().await[0]["arguments"].to_string(), "typed");
    has(client.error("http_request", json!({"url": untrusted.url("/")})).await, "No secure connection");
    assert_eq!(untrusted.hits("").len(), 0);

    let source = format!(
        "const it = await g.http.post('{}', {{body: 'a', contentType: 'x/y'}}); return [it.status, it.statusText, it.ok]",
        site.url("/status?code=404")
    );
    assert_eq!(client.script(&source).await, r#"[404,"Not Found",false]"#);
    assert_eq!(site.hits("/status")[0].headers["content-type"], "x/y");
    for (headers, cause) in [(json!({"a": "1\r\nb: 2"}), "line break"), (json!({"HOST": "other"}), "cannot be set")] {
        has(client.error("http_request", json!({"url": site.url("/"), "headers": headers})).await, cause);
    }
}

#[tokio::test]
async fn each_redirect_is_checked() {
    let site = Site::http().await;
    let other = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).serve().await;
    let client = server.client();
    let redirect = |to: &str| json!({"url": site.url(&format!("/redirect?to={to}")), "method": "POST", "body": "a"});
    has(client.error("http_request", json!({"url": other.url("/")})).await, "is not an allowed domain");
    has(client.error("http_request", redirect(&other.url("/mirror/a"))).await, "is not an allowed domain");
    has(client.error("http_request", redirect("file:///etc/passwd")).await, "only to an http or https address");
    assert_eq!(other.connections(), 0);
    server.succeeds(&["domain", "add", "localhost:*"]).await;
    has(client.ok("http_request", redirect(&other.url("/mirror/a"))).await, "GET /mirror/a");
    has(
        client.error("http_request", redirect(&format!("http://localhost:{}/healthz", server.port))).await,
        "own ports",
    );
    has(client.error("http_request", redirect("")).await, "limit of 10");
}

#[tokio::test]
async fn an_answer_is_bounded_in_size() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).serve().await;
    let client = server.client();

    assert_eq!(
        client.script(&format!("return (await g.http.get('{}')).body.length", site.url("/gzip?kb=3"))).await,
        "3072"
    );
    has(client.error("http_request", json!({"url": site.url("/gzip?kb=16385")})).await, "limit of 16 MiB");
}

#[tokio::test]
async fn an_answer_is_bounded_in_time() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).serve().await;
    let client = server.client();
    has(
        client.error("http_request", json!({"url": site.url("/endless?type=text/plain"), "timeout_seconds": 1})).await,
        "in 1 s",
    );
}

#[tokio::test]
async fn a_form_body_is_sent_as_a_form() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).serve().await;
    let client = server.client();
    let url = site.url("/mirror/a");
    let form = "application/x-www-form-urlencoded";
    for options in
        ["{body: new URLSearchParams({a: 'b c'})}", &format!("{{body: {{a: 'b c'}}, contentType: '{form}'}}")]
    {
        let sent = client.script(&format!("return (await g.http.post('{url}', {options})).body")).await;
        assert!(sent.contains(form) && sent.contains("a=b+c"), "{sent}");
    }
}

#[tokio::test]
async fn values_that_json_would_empty_keep_their_content() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).serve().await;
    let client = server.client();
    assert_eq!(
        client.script("return [new Set([1]), new Map([['a', 2]]), new Error('no')]").await,
        r#"[[1],{"a":2},"Error: no"]"#
    );
    has(client.script_error("g.store.put('c', 'k', {text: g.sleep(1)})").await, "Put await before it");
}

#[tokio::test]
async fn a_secret_stays_masked_when_its_accent_is_garbled() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).serve().await;
    let client = server.client();

    server.set_secret("KEY", "passé-word", &[]).await;
    has(client.script(r"return JSON.stringify('pass\u00c3\u00a9-word')").await, "[masked]");
}

#[tokio::test]
async fn a_page_is_read_in_the_encoding_that_it_declares() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).serve().await;
    let client = server.client();
    let get = |body: &str| client.ok("http_request", json!({"url": site.url(&format!("/latin1?body={body}"))}));
    has(get("<meta charset=windows-1252>Crème").await, "Crème");
}

#[tokio::test]
async fn the_body_of_a_pdf_is_left_out() {
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).serve().await;
    let client = server.client();
    let get = |body: &str| client.ok("http_request", json!({"url": site.url(&format!("/latin1?body={body}"))}));
    let pdf = get("%25PDF-1.7 stream").await;
    has(&pdf, "The body is not text");
    lacks(pdf, "\n%PDF");
}

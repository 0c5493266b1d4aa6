//! The browser trusts the roots that `http_request` trusts.

use guichet_testkit::Site;
use serde_json::json;

use super::new_setup;
use crate::harness::{ALLOW_ALL, has};

#[tokio::test]
async fn the_browser_and_http_request_agree_on_each_certificate() {
    let signed = Site::https_under_an_authority().await;
    let self_signed = Site::https().await;
    let namesake = Site::https_under_an_authority().await;
    let stranger = Site::https().await;
    let mut setup = new_setup(ALLOW_ALL, &signed);
    setup.write("roots.pem", format!("{}{}", signed.certificate, self_signed.certificate));
    setup.variables.push(("SSL_CERT_FILE", setup.project.join("roots.pem").display().to_string()));
    let server = setup.serve().await;
    for site in [&self_signed, &namesake, &stranger] {
        server.succeeds(&["domain", "add", &site.pattern()]).await;
    }
    let client = server.client();
    for url in [signed.url("/trusted"), self_signed.url("/trusted")] {
        has(client.go(&url).await, "(HTTP 200)");
        client.ok("http_request", json!({"url": url})).await;
    }
    for url in [namesake.url("/refused"), stranger.url("/refused"), signed.url_on("127.0.0.1", "/refused")] {
        has(client.error("navigate", json!({"url": url})).await, "ERR_CERT_");
        has(client.error("http_request", json!({"url": url})).await, "No secure connection");
    }
    assert_eq!([&signed, &namesake, &stranger].map(|site| site.hits("/refused").len()), [0; 3]);
}

//! HTTP authentication and one-time codes, by a secret's name.

use guichet_testkit::PASSWORD;
use serde_json::json;

use super::on_page;
use crate::harness::{has, lacks};

#[tokio::test]
async fn http_basic_takes_a_secret_on_its_host_and_on_no_other() {
    let (server, site, client) = on_page("").await;
    server.set_secret("STAFF", PASSWORD, &[&site.pattern()]).await;
    server.set_secret("WRONG", "not-the-one", &[&site.pattern()]).await;
    let login = |name| json!({"username": "zoe", "name": name});
    let elsewhere = site.url_on("127.0.0.1", "/basic/elsewhere");
    has(client.error("http_login", login("STAFF")).await, "does not ask for HTTP authentication");
    client.go(&elsewhere).await;
    has(client.error("http_login", login("STAFF")).await, "is not bound to");

    site.put("/basic/home", "Welcome<img src=/basic/logo>");
    let asked = client.go(&site.url("/basic/home")).await;
    has(&asked, "The site asks for a user name and a password, for \"Staff\".");
    has(&asked, "call http_login");
    has(client.error("http_login", login("WRONG")).await, "did not accept");
    has(client.ok("http_login", login("STAFF")).await, "(HTTP 200)");
    assert_eq!(client.ok_without_arguments("get_text").await, "Welcome");
    assert!(site.await_hit("/basic/logo").await.headers.contains_key("authorization"));
    has(client.go(&site.url("/basic/next")).await, "(HTTP 200)");

    has(client.go(&site.url(&format!("/redirect?to={elsewhere}"))).await, "(HTTP 401)");
    assert!(site.hits("/elsewhere").iter().all(|hit| !hit.headers.contains_key("authorization")));
    has(client.in_conversation("other").go(&site.url("/basic/home")).await, "(HTTP 401)");

    let header = json!([{"header_name": "Authorization", "secret_name": "STAFF", "username": "zoe"}]);
    has(client.ok("http_request", json!({"url": site.url("/basic/home"), "secret_headers": header})).await, "Welcome");
    lacks(server.text_of_all_files(), PASSWORD);
}

const KEY: &str = "GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ";

/// The page checks the code by itself, against the present half minute and the one before.
const CODE_FORM: &str = "<form><input id=search type=search><input id=otp name=otp_token></form><script>
    otp.onkeydown = async (event) => {
      if (event.key !== 'Enter') return;
      const bytes = new TextEncoder().encode('12345678901234567890');
      const key = await crypto.subtle.importKey('raw', bytes, {name: 'HMAC', hash: 'SHA-1'}, false, ['sign']);
      for (const back of [0, 1]) {
        const counter = new DataView(new ArrayBuffer(8));
        counter.setUint32(4, Date.now() / 30000 - back);
        const tag = new DataView(await crypto.subtle.sign('HMAC', key, counter));
        const code = (tag.getUint32(tag.getUint8(19) & 15) & 0x7fffffff) % 1e6;
        if (otp.value === String(code).padStart(6, 0)) document.body.append(`Accepted ${otp.value}`);
      }
    }</script>";

#[tokio::test]
async fn an_authenticators_key_gives_the_present_code_and_never_itself() {
    let (server, site, client) = on_page(CODE_FORM).await;
    server.set_secret("CODE", &format!("otpauth://totp/Shop:zoe?secret={KEY}&issuer=Shop"), &[&site.pattern()]).await;
    let fill = |selector| json!({"selector": selector, "name": "CODE", "submit": true});
    has(client.error("fill_secret", fill("#search")).await, "only into a password or one-time-code field");
    client.ok("fill_secret", fill("#otp")).await;
    client.ok("wait_for", json!({"text": "Accepted"})).await;
    has(client.ok_without_arguments("get_text").await, "Accepted [masked]");

    let header = json!([{"header_name": "X-Code", "secret_name": "CODE"}]);
    let request = json!({"url": site.url("/mirror/a"), "secret_headers": header});
    has(client.error("http_request", request).await, "Only fill_secret can use it");
    client.show(&site, KEY).await;
    assert_eq!(client.ok_without_arguments("get_text").await, "[masked]");
    client.go(&site.put("/page", CODE_FORM).url_on("127.0.0.1", "/page")).await;
    has(client.error("fill_secret", fill("#otp")).await, "is not bound to");
}

#[tokio::test]
async fn a_code_stays_masked_in_a_box_for_each_digit_and_in_a_field_that_spaces_it() {
    let (server, site, client) = on_page("").await;
    server.set_secret("CODE", &format!("otpauth://totp/Shop:zoe?secret={KEY}"), &[&site.pattern()]).await;
    let boxes = "<input maxlength=1 oninput='this.nextElementSibling?.focus()'>".repeat(6);
    let spaced = "<input name=otp oninput='if (value.length == 3) value += ` `'>";
    for (page, count) in [(boxes.as_str(), 6), (spaced, 1)] {
        client.show(&site, page).await;
        client.ok("fill_secret", json!({"selector": "input:first-child", "name": "CODE"})).await;
        assert_eq!(client.ok_without_arguments("get_text").await, vec!["[masked]"; count].join(" "));
    }
}

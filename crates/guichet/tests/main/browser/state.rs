//! Cookies, storage and emulation.

use serde_json::{Value, json};

use crate::harness::{has, lacks, on_page};

#[tokio::test]
async fn cookies_are_managed_for_one_allowed_site_at_a_time() {
    let (server, site, client) = on_page("").await;
    let other = site.url_on("127.0.0.1", "/");
    client.ok("cookie_set", json!({"name": "a", "value": "kiwi", "http_only": true, "same_site": "strict"})).await;
    client.ok("cookie_set", json!({"name": "b", "value": "2", "path": "/deep", "expires": 4_000_000_000_u64})).await;
    client.ok("cookie_set", json!({"name": "c", "value": "3", "url": other})).await;
    client.go(&site.url("/deep")).await;
    assert_eq!(site.hits("/deep")[0].headers["cookie"], "b=2; a=kiwi");
    has(client.ok("cookie_clear", json!({"name": "b"})).await, "Deleted 1 cookie.");
    assert_eq!(
        serde_json::from_str::<Value>(&client.ok_without_arguments("cookie_list").await).unwrap(),
        json!({"name": "a", "value": "kiwi", "domain": "localhost", "path": "/", "expires": null, "http_only": true, "secure": false, "same_site": "strict"})
    );
    client.ok_without_arguments("cookie_clear").await;
    assert_eq!(client.ok_without_arguments("cookie_list").await, "The site has no cookie.");
    has(client.ok("cookie_list", json!({"url": other})).await, "\"c\"");
    has(client.error("cookie_list", json!({"url": "https://example.com"})).await, "not an allowed domain");
    has(client.error("cookie_set", json!({"name": "d", "value": "a;b"})).await, "did not keep the cookie");
    lacks(json!(server.audited_calls().await).to_string(), "kiwi");
}

#[tokio::test]
async fn storage_is_read_and_written_as_the_page_sees_it() {
    let (server, _site, client) = on_page("<script>localStorage.length2 = 'own'; sessionStorage.s = 1</script>").await;
    client.ok("storage_set", json!({"key": "getItem", "value": "kiwi"})).await;
    assert_eq!(client.ok_without_arguments("storage_get").await, "\"getItem\": \"kiwi\"\n\"length2\": \"own\"");
    assert_eq!(client.ok("storage_get", json!({"area": "session", "key": "s"})).await, "\"s\": \"1\"");
    assert_eq!(client.ok_without_arguments("storage_clear").await, "Deleted 2 items.");
    assert_eq!(client.evaluate("[localStorage.length, sessionStorage.length]").await, "[0,1]");
    lacks(json!(server.audited_calls().await).to_string(), "kiwi");
}

#[tokio::test]
async fn emulation_holds_in_every_tab_until_it_is_reset() {
    let (_server, site, client) = on_page("").await;
    let probe = "[innerWidth, matchMedia('(prefers-color-scheme: dark)').matches, navigator.userAgent == 'Probe', navigator.language == 'fr-FR', \
        new Date(0).getHours() == 9, await new Promise((done) => navigator.geolocation.getCurrentPosition((it) => done(it.coords.latitude), () => done(null)))]";
    client.ok("set_viewport", json!({"width": 500, "height": 400})).await;
    client.ok("emulate", json!({"color_scheme": "dark", "user_agent": "Probe", "timezone": "Asia/Tokyo"})).await;
    client.ok("emulate", json!({"locale": "fr-FR", "latitude": 48.5, "longitude": 2})).await;
    client.ok("tab_open", json!({"url": site.url("/next")})).await;
    assert_eq!(client.evaluate(probe).await, "[500,true,true,true,true,48.5]");
    assert_eq!(site.hits("/next")[0].headers["accept-language"], "fr-FR");
    has(client.error("emulate", json!({"timezone": "Nowhere/Town"})).await, "not a time zone");
    client.ok("emulate", json!({"offline": true})).await;
    has(client.error("navigate", json!({"url": site.url("/far")})).await, "ERR_INTERNET_DISCONNECTED");
    client.ok("emulate", json!({"reset": true})).await;
    client.go(&site.url("/far")).await;
    assert_eq!(client.evaluate(probe).await, "[500,false,false,false,false,null]");
}

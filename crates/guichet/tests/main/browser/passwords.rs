//! A password reaches the site and nothing else.

use guichet_testkit::Site;
use serde_json::json;

use crate::harness::{ALLOW_ALL, Setup, has, lacks, on_page};

#[tokio::test]
async fn a_password_is_in_no_reply_log_or_file_whoever_filled_it() {
    let page = "<form method=post action=/echo><input id=user name=user><input id=typed name=a type=password>\
        <input id=formed name=b type=password><input id=served name=c type=password value=kiwi-served>\
        <button id=send>Send</button></form><button id=show onclick='typed.type = served.type = `text`; \
        const all = Object.fromEntries(new FormData(document.forms[0])); console.log(all, JSON.stringify(all)); \
        fetch(`/echo?` + new URLSearchParams(all), {method: `POST`, body: JSON.stringify(all)})'>Show</button>";
    let (server, site, client) = on_page(page).await;
    let mut said = client.type_text("#typed", "kiwi \"typed\" &é").await;
    let fields = json!([{"selector": "#user", "value": "zoe"}, {"selector": "#formed", "value": "kiwi/formed"}]);
    said += &client.ok("fill_form", json!({"fields": fields})).await;
    said += &client.click("#show").await;
    for tool in ["snapshot", "get_text", "get_html", "get_markdown", "get_forms"] {
        said += &client.ok_without_arguments(tool).await;
    }
    said += &client.ok("get_elements", json!({"selector": "input", "attributes": ["value"]})).await;
    said += &client.ok("extract", json!({"selector": "input", "fields": {"a": "", "b": "@value"}})).await;
    said += &client.evaluate("[typed.value, formed.value, served.value]").await;
    said += &client.click("#send").await;
    for tool in ["snapshot", "console_list", "network_list", "history_list", "network_export_har"] {
        said += &client.ok_without_arguments(tool).await;
    }
    for id in ["n1", "n2", "n3"] {
        said += &client.ok("network_get", json!({"id": id})).await;
    }
    has(&site.hits("/echo?")[0].address, "kiwi%2Fformed");
    has(&said, "user=zoe&a=[masked]&b=[masked]&c=[masked]");
    lacks(said + &server.text_of_all_files(), "kiwi");
}

#[tokio::test]
async fn the_password_of_an_address_reaches_the_site_and_no_reply_or_row() {
    let (server, site, client) = on_page("").await;
    let url = site.url_on("zoe:kiwi-pw@localhost", "/header?code=401&www-authenticate=Basic");
    let mut said = client.go(&url).await;
    let failures = [
        ("navigate", json!({"url": "http://zoe:kiwi-pw@unlisted.localhost/"}), "is not an allowed domain"),
        ("http_request", json!({"url": url}), "password"),
        ("execute_script", json!({"script": format!("throw new Error('{url}')")}), "The script threw an error"),
    ];
    for (tool, arguments, cause) in failures {
        let error = client.error(tool, arguments).await;
        has(&error, cause);
        said += &error;
    }
    said += &client.show(&site, &format!("<a href='{url}'>In</a>")).await;
    for tool in ["snapshot", "get_links", "tab_list", "history_list", "network_list"] {
        said += &client.ok_without_arguments(tool).await;
    }
    has(server.fails(&["server", "add", "tickets", &url]).await, "password");

    assert_eq!(site.hits("/header").last().unwrap().headers["authorization"], "Basic em9lOmtpd2ktcHc=");
    has(&said, "zoe:[masked]@localhost");
    has(server.succeeds(&["audit", "export"]).await, "zoe:[masked]@unlisted.localhost");
    lacks(said + &server.text_of_all_files(), "kiwi");
}

#[tokio::test]
async fn the_most_detailed_log_holds_no_password() {
    let site = Site::http().await;
    let mut setup = Setup::new(ALLOW_ALL, &[&site.pattern()]);
    setup.variables.push(("GUICHET_LOG", "trace".to_owned()));
    let server = setup.serve().await;
    let client = server.client().in_session("2025-11-25").await;
    client.show(&site, "<input type=password oninput='console.error(value)'>").await;
    client.type_text("input", "kiwi-typed").await;
    client.rpc("tools/call", json!({"name": "type_text", "arguments": "kiwi-misplaced"})).await;
    server.write("domains.json", r#"["http://zoe:kiwi-listed@shop.example"]"#);
    lacks(server.await_log("domains.json, line 1").await, "kiwi");
}

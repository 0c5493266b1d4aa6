//! A network that is left only through a proxy. Each test runs again in a network namespace that has nothing but
//! loopback, so no name can be looked up there, and no connection leaves it.

use std::{fs, process::Command};

use guichet_testkit::{Authority, Era, Site, Tinyproxy, Upstream, require};
use serde_json::json;

use crate::{
    gateway::{PLAY, oauth::sign_in, text_play},
    harness::{ALLOW_ALL, Server, Setup, has, lacks, run_to_end},
};

const SHOP: &str = "shop.example";
const LOGIN: &str = "login.example";
const OTHER: &str = "other.example";
/// The namespace's loopback interface has this address too, so it is the one host that can be reached with no proxy.
const INTRANET: &str = "192.0.2.1";
const IS_INSIDE: &str = "GUICHET_TEST_IN_NAMESPACE";

/// A local server whose one tool fetches a page, or else returns its environment.
const FETCHER: &str = r#"
import json, os, ssl, sys, urllib.error, urllib.request

tls = ssl.create_default_context()
tls.verify_flags &= ~ssl.VERIFY_X509_STRICT

def fetch(url):
    try:
        return urllib.request.urlopen(url, context=tls).read().decode()
    except urllib.error.HTTPError as error:
        return error.read().decode()
    except OSError as error:
        return str(error)

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    reply = {"jsonrpc": "2.0", "id": request["id"]}
    if request["method"] == "initialize":
        info = {"name": "fetcher", "version": "1"}
        reply["result"] = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    elif request["method"] == "tools/list":
        reply["result"] = {"tools": [{"name": "fetch", "inputSchema": {"type": "object"}}]}
    elif request["method"] == "tools/call":
        url = request["params"].get("arguments", {}).get("url")
        text = fetch(url) if url else json.dumps(dict(os.environ))
        reply["result"] = {"content": [{"type": "text", "text": text}]}
    else:
        reply["error"] = {"code": -32601, "message": "Method not found"}
    print(json.dumps(reply), flush=True)
"#;

/// Outside the namespace, it runs the present test inside one and returns nothing.
async fn proxy_in_private_network() -> Option<Tinyproxy> {
    require("ip");
    require("tinyproxy");
    if std::env::var_os(IS_INSIDE).is_some() {
        return Some(Tinyproxy::start(&[SHOP, LOGIN, OTHER]).await);
    }
    let prepare = format!("PATH=$PATH:/usr/sbin; ip link set lo up && ip address add {INTRANET} dev lo && exec \"$@\"");
    let mut command = Command::new("unshare");
    command.args(["-Urn", "sh", "-c", &prepare, "sh"]).arg(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).env(IS_INSIDE, "1");
    let ran = run_to_end(command).await;
    assert!(ran.is_success && ran.output.contains("1 passed"), "{}{}", ran.output, ran.errors);
    None
}

/// Makes a project whose environment names the proxy, and in which no call asks for approval.
fn behind(proxy: &Tinyproxy, settings: &str, domains: &[&str]) -> Setup {
    let mut setup = Setup::new(&format!("{settings}\n{ALLOW_ALL}"), domains);
    setup.write("roots.pem", &proxy.certificate);
    let roots = setup.project.join("roots.pem").display().to_string();
    setup.set_variable("SSL_CERT_FILE", &roots);
    set_proxy(&mut setup, &proxy.url_with_password(Tinyproxy::PASSWORD));
    setup
}

fn set_proxy(setup: &mut Setup, url: &str) {
    setup.set_variable("HTTP_PROXY", url);
    setup.set_variable("HTTPS_PROXY", url);
}

/// Starts a site that has a page at `/page`, and returns it with its host and port behind the proxy.
async fn start_shop() -> (Site, String) {
    let site = Site::http().await;
    site.put("/page", "<title>Shop</title>behind the proxy");
    let shop = format!("{SHOP}:{}", site.port);
    (site, shop)
}

async fn serve_fetcher(proxy: &Tinyproxy, domain: &str) -> Server {
    require("bwrap");
    let server = behind(proxy, "", &[]).serve().await;
    let folder = server.root.path().join("fetcher");
    let script = folder.join("fetcher.py");
    fs::create_dir(&folder).unwrap();
    fs::write(&script, FETCHER).unwrap();
    let add = ["server", "add", "fetcher", "--read", folder.to_str().unwrap(), "--domain", domain];
    let command = ["--", "/usr/bin/python3", script.to_str().unwrap()];
    server.succeeds(&[&add[..], &command[..]].concat()).await;
    server.succeeds(&["server", "test", "fetcher"]).await;
    server
}

#[tokio::test]
async fn the_browser_goes_through_the_proxy() {
    let Some(proxy) = proxy_in_private_network().await else { return };
    let (_site, shop) = start_shop().await;
    let server = behind(&proxy, "", &[&shop]).serve().await;
    let client = server.client();
    for (scheme, request) in [("http", format!("GET http://{shop}/page")), ("https", format!("CONNECT {shop}"))] {
        has(client.go(&format!("{scheme}://{shop}/page")).await, "(HTTP 200)");
        has(client.ok_without_arguments("get_text").await, "behind the proxy");
        assert!(!proxy.requests(&request).is_empty(), "{:?}", proxy.requests(""));
    }
}

#[tokio::test]
async fn http_request_goes_through_the_proxy_and_no_site_gets_its_password() {
    let Some(proxy) = proxy_in_private_network().await else { return };
    let (site, shop) = start_shop().await;
    let server = behind(&proxy, "", &[&shop]).serve().await;
    for scheme in ["http", "https"] {
        let url = format!("{scheme}://{shop}/page");
        has(server.client().ok("http_request", json!({"url": url})).await, "behind the proxy");
    }
    assert_eq!(proxy.requests(""), [format!("GET http://{shop}/page"), format!("CONNECT {shop}")]);
    assert!(site.hits("/page").iter().all(|hit| !hit.headers.contains_key("proxy-authorization")));
    lacks(server.text_of_all_files(), Tinyproxy::PASSWORD);
}

#[tokio::test]
async fn an_upstream_of_any_era_is_reached_through_a_tunnel() {
    let Some(proxy) = proxy_in_private_network().await else { return };
    for era in [Era::Stateless, Era::Sessions, Era::Sse, Era::Bare] {
        let upstream = Upstream::start(era).await;
        let table = upstream.settings_table("up").replace("http://127.0.0.1", &format!("https://{SHOP}"));
        let server = behind(&proxy, &table, &[]).serve().await;
        server.succeeds(&["server", "test", "up"]).await;
        assert_eq!(server.client().ok(PLAY, text_play("through")).await, "through");
        assert!(!proxy.requests(&format!("CONNECT {SHOP}:{}", upstream.site.port)).is_empty(), "{era:?}");
    }
}

/// tinyproxy closes the connection after each answer in plain HTTP, and does not say that it will.
#[tokio::test]
async fn no_call_to_an_upstream_in_plain_http_is_lost_on_a_connection_that_the_proxy_closes() {
    let Some(proxy) = proxy_in_private_network().await else { return };
    let upstream = Upstream::start(Era::Bare).await;
    let table = upstream.settings_table("up").replace("127.0.0.1", SHOP);
    let server = behind(&proxy, &table, &[]).serve().await;
    server.succeeds(&["server", "test", "up"]).await;
    for _ in 0..20 {
        assert_eq!(server.client().ok(PLAY, text_play("through")).await, "through");
    }
    assert!(proxy.requests(&format!("POST http://{SHOP}:{}/mcp", upstream.site.port)).len() > 20);
}

#[tokio::test]
async fn a_command_uses_the_proxy_with_no_guichet_running() {
    let Some(proxy) = proxy_in_private_network().await else { return };
    let upstream = Upstream::start(Era::Stateless).await;
    let table = upstream.settings_table("up").replace("http://127.0.0.1", &format!("https://{SHOP}"));
    let setup = behind(&proxy, &table, &[]).trusted().await;
    has(setup.succeeds(&["server", "test", "up"]).await, "up offers 1 tool.");
}

#[tokio::test]
async fn a_sign_in_and_its_renewal_go_through_the_proxy_once_the_issuer_is_allowed() {
    let Some(proxy) = proxy_in_private_network().await else { return };
    let upstream = Upstream::start(Era::Stateless).await;
    let authority = Authority::guarding(&upstream, LOGIN).await;
    let url = format!("https://{SHOP}:{}/mcp", upstream.site.port);
    let login = format!("{LOGIN}:{}", authority.site.port);
    let resource = json!({"resource": url, "authorization_servers": [format!("https://{login}/tenant")]});
    upstream.site.put("/.well-known/oauth-protected-resource/mcp", resource.to_string());
    authority.state.lock().metadata = json!({
        "issuer": format!("https://{login}/tenant"),
        "authorization_endpoint": format!("https://{login}/authorize"),
        "token_endpoint": format!("https://{login}/token"),
        "registration_endpoint": format!("https://{login}/register"),
    });
    let server = behind(&proxy, &format!("[servers.up]\nurl = '{url}'\nauth = 'oauth'"), &[]).serve().await;

    // Only the proxy knows where a name leads, so one that is not the internet's must be listed.
    has(server.fails(&["server", "login", "up", "--no-browser"]).await, "private or not allowed");
    assert_eq!(proxy.requests(LOGIN), [""; 0]);

    server.succeeds(&["domain", "add", &login]).await;
    sign_in(&server).await;
    server.succeeds(&["server", "test", "up"]).await;
    let tunnels_before = proxy.requests(LOGIN).len();
    authority.state.lock().access_token = None;
    assert_eq!(server.client().ok(PLAY, text_play("in")).await, "in");
    assert_eq!(authority.grants(), ["authorization_code", "refresh_token"]);
    assert_eq!(proxy.requests(LOGIN).len(), tunnels_before + 1);
}

#[tokio::test]
async fn a_local_server_goes_through_the_proxy_and_never_learns_its_password() {
    let Some(proxy) = proxy_in_private_network().await else { return };
    let (_site, shop) = start_shop().await;
    let server = serve_fetcher(&proxy, &shop).await;
    let client = server.client();
    for scheme in ["http", "https"] {
        let url = format!("{scheme}://{shop}/page");
        has(client.ok("fetcher__fetch", json!({"url": url})).await, "behind the proxy");
    }
    assert_eq!(proxy.requests(""), [format!("GET http://{shop}/page"), format!("CONNECT {shop}")]);
    let environment = client.ok_without_arguments("fetcher__fetch").await;
    has(&environment, "HTTPS_PROXY");
    lacks(environment, Tinyproxy::PASSWORD);
}

#[tokio::test]
async fn a_local_servers_domains_hold_behind_the_proxy() {
    let Some(proxy) = proxy_in_private_network().await else { return };
    let (site, shop) = start_shop().await;
    let other = format!("{OTHER}:{}", site.port);
    let server = serve_fetcher(&proxy, &shop).await;
    let client = server.client();
    let fetch =
        async |scheme: &str| client.ok("fetcher__fetch", json!({"url": format!("{scheme}://{other}/page")})).await;
    has(fetch("http").await, format!("Guichet does not let this server reach {other}."));
    has(fetch("https").await, "403");
    assert_eq!(proxy.requests(OTHER), [""; 0]);

    server.succeeds(&["server", "allow", "fetcher", "--domain", &other]).await;
    has(fetch("http").await, "behind the proxy");
    has(fetch("https").await, "behind the proxy");
}

#[tokio::test]
async fn the_allowed_domains_hold_behind_the_proxy() {
    let Some(proxy) = proxy_in_private_network().await else { return };
    let (_site, shop) = start_shop().await;
    let server = behind(&proxy, "", &[]).serve().await;
    let client = server.client();
    let pages = ["http", "https"].map(|scheme| json!({"url": format!("{scheme}://{shop}/page")}));
    for page in &pages {
        has(client.error("navigate", page.clone()).await, "is not an allowed domain");
        has(client.error("http_request", page.clone()).await, "is not an allowed domain");
    }
    assert_eq!(proxy.requests(""), [""; 0]);

    server.succeeds(&["domain", "add", &shop]).await;
    for page in &pages {
        has(client.ok("navigate", page.clone()).await, "(HTTP 200)");
        has(client.ok("http_request", page.clone()).await, "behind the proxy");
    }
}

#[tokio::test]
async fn a_redirect_is_checked_before_the_proxy_hears_of_it() {
    let Some(proxy) = proxy_in_private_network().await else { return };
    let (site, shop) = start_shop().await;
    let server = behind(&proxy, "", &[&shop]).serve().await;
    let client = server.client();
    let redirect = |host: &str| json!({"url": format!("http://{shop}/redirect?to=https://{host}:{}/page", site.port)});
    has(client.error("http_request", redirect(OTHER)).await, "is not an allowed domain");
    assert_eq!(proxy.requests("CONNECT"), [""; 0]);
    has(client.ok("http_request", redirect(SHOP)).await, "behind the proxy");
}

#[tokio::test]
async fn a_host_in_no_proxy_is_reached_without_the_proxy() {
    let Some(proxy) = proxy_in_private_network().await else { return };
    // The proxy reaches the site at 127.0.0.1, and Guichet at the namespace's other address.
    let site = Site::http_at("0.0.0.0").await;
    let intranet = format!("{INTRANET}:{}", site.port);
    for (no_proxy, path, is_proxied) in [("192.0.2.0/24", "/direct", false), (OTHER, "/proxied", true)] {
        let mut setup = behind(&proxy, "", &[&intranet]);
        setup.set_variable("NO_PROXY", no_proxy);
        let server = setup.serve().await;
        let url = site.url_on(INTRANET, path);
        has(server.client().ok("http_request", json!({"url": url})).await, "HTTP 200 OK");
        has(server.client().go(&url).await, "(HTTP 200)");
        assert_eq!(site.hits(path).len(), 2);
        assert_eq!(proxy.requests(path).len(), if is_proxied { 2 } else { 0 });
    }
}

#[tokio::test]
async fn this_machine_is_reached_without_the_proxy() {
    let Some(proxy) = proxy_in_private_network().await else { return };
    let site = Site::http().await;
    let server = behind(&proxy, "", &[&site.pattern()]).serve().await;
    has(server.client().ok("http_request", json!({"url": site.url("/")})).await, "HTTP 200 OK");
    assert_eq!(proxy.requests(""), [""; 0]);
    assert!(!site.hits("")[0].headers.contains_key("proxy-authorization"));
}

#[tokio::test]
async fn a_proxy_that_wants_a_password_is_named_as_the_cause() {
    let Some(proxy) = proxy_in_private_network().await else { return };
    let (site, shop) = start_shop().await;
    let mut setup = behind(&proxy, "", &[&shop]);
    set_proxy(&mut setup, &format!("http://127.0.0.1:{}", proxy.port));
    let server = setup.serve().await;
    for (tool, scheme, cause) in [
        ("navigate", "http", "proxy authentication required"),
        ("navigate", "https", "proxy authorization required"),
        ("http_request", "https", "proxy authorization required"),
    ] {
        let error = server.client().error(tool, json!({"url": format!("{scheme}://{shop}/page")})).await;
        has(&error, format!("{shop} could not be reached through the network's proxy"));
        has(error, cause);
    }
    assert_eq!(site.connections(), 0);
}

#[tokio::test]
async fn a_wrong_password_is_not_repeated_in_the_error() {
    let Some(proxy) = proxy_in_private_network().await else { return };
    let (site, shop) = start_shop().await;
    let mut setup = behind(&proxy, "", &[&shop]);
    set_proxy(&mut setup, &proxy.url_with_password("planted-mistake"));
    let server = setup.serve().await;
    let error = server.client().error("http_request", json!({"url": format!("https://{shop}/page")})).await;
    has(&error, "could not be reached through the network's proxy");
    lacks(error + &server.text_of_all_files(), "planted-mistake");
    assert_eq!(site.connections(), 0);
}

#[tokio::test]
async fn without_the_variables_the_error_says_to_set_them() {
    let Some(_proxy) = proxy_in_private_network().await else { return };
    let (_site, shop) = start_shop().await;
    let server = Setup::new(ALLOW_ALL, &[&shop]).serve().await;
    for tool in ["navigate", "http_request"] {
        let error = server.client().error(tool, json!({"url": format!("https://{shop}/page")})).await;
        has(error, "the operator must set HTTPS_PROXY and HTTP_PROXY");
    }
}

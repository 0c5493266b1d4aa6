//! Every route from a page to another host, on both builds of Chromium, each with a control.
//!
//! Tests stay on loopback. With `allow_private`, a name under `.localhost` is treated as a public host is.

use guichet_testkit::{Site, wait_until};
use serde_json::json;

use crate::harness::{ALLOW_ALL, Build, Client, Server, Setup, has, lacks};

const AS_IF_PUBLIC: &str = "[network]\nallow_private = ['127.0.0.0/8']\n";

/// Each page leads to the document at `TO`, by itself or when `#go` is clicked.
const DOCUMENT_ROUTES: [(&str, &str); 15] = [
    ("redirect", "<a id=go href='/redirect?to=TO'>go</a>"),
    ("refresh", "<meta http-equiv=refresh content='0;url=TO'>"),
    ("location", "<script>location = 'TO'</script>"),
    ("link", "<a id=go href='TO'>go</a>"),
    ("form", "<form method=post action='TO'><button id=go>go</button></form>"),
    ("frame", "<iframe src='TO'></iframe>"),
    ("frame-redirect", "<iframe src='/redirect?to=TO'></iframe>"),
    ("object", "<object type=text/html data='TO'></object>"),
    ("download", "<a id=go download href='TO'>go</a>"),
    ("download-redirect", "<a id=go download href='/redirect?to=TO'>go</a>"),
    ("open", "<button id=go onclick=\"window.open('TO')\">go</button>"),
    ("open-blank", "<button id=go onclick=\"window.open().location = 'TO'\">go</button>"),
    ("target", "<a id=go target=_blank href='TO'>go</a>"),
    ("nested", "<iframe src='OTHER/inner'></iframe>"),
    (
        "prefetch",
        "<script type=speculationrules>{\"prefetch\":[{\"urls\":[\"TO\"]}],\"prerender\":[{\"urls\":[\"TO\"]}]}</script>\
         <img src='/slow?ms=300'><a id=go href='TO'>go</a>",
    ),
];

/// Each page asks for `TO` by itself.
const ASSET_ROUTES: [(&str, &str); 9] = [
    ("image", "<img src='TO'>"),
    ("style", "<link rel=stylesheet href='TO'>"),
    ("fetch", "<script>fetch('TO', {mode: 'no-cors'})</script>"),
    ("beacon", "<script>navigator.sendBeacon('TO', 'x')</script>"),
    ("events", "<script>new EventSource('TO')</script>"),
    ("worker", "<script>new Worker('/worker.js?TO')</script>"),
    ("shared", "<script>new SharedWorker('/worker.js?TO')</script>"),
    ("service", "<script>navigator.serviceWorker.register('/worker.js?TO', {scope: '/' + Math.random()})</script>"),
    ("socket", "<script>new WebSocket('TO'.replace('http', 'ws'))</script>"),
];

async fn serve(build: Build, network: &str, domains: &[&str]) -> Server {
    Setup::new(&format!("{network}{ALLOW_ALL}"), domains).with_chromium(build).serve().await
}

async fn follow_route(client: &Client, site: &Site, page: &str, to: &str) -> String {
    site.put("/inner", format!("<iframe src='{to}'></iframe>"));
    site.put("/start", page.replace("TO", to).replace("OTHER", &site.url_on("other.localhost", "")));
    let said = client.go(&site.url_on("shop.localhost", "/start")).await;
    if page.contains("id=go") { client.click("#go").await } else { said }
}

async fn no_document_comes_from_an_unlisted_host(build: Build, site: Site) {
    let server = serve(build, AS_IF_PUBLIC, &["shop.localhost", "other.localhost", "listed.localhost"]).await;
    let client = server.client();
    for (name, page) in DOCUMENT_ROUTES {
        let said =
            follow_route(&client, &site, page, &site.url_on("unlisted.localhost", &format!("/{name}-end"))).await;
        if page.contains("id=go") && name != "download-redirect" {
            has(format!("{name}: {said}"), format!("unlisted.localhost:{} is not an allowed domain", site.port));
        }
        lacks(client.ok("tab_list", json!({})).await, "unlisted");
        follow_route(&client, &site, page, &site.url_on("listed.localhost", &format!("/{name}-end"))).await;
        site.await_hit(&format!("listed.localhost:{}/{name}-end", site.port)).await;
    }
    let leaks = site.hits("-end").into_iter().map(|hit| hit.address).filter(|address| address.starts_with("unlisted"));
    assert_eq!(Vec::from_iter(leaks), [""; 0]);

    // The same host may serve assets, so it was the kind of request that stopped the others.
    follow_route(&client, &site, "<img src='TO'>", &site.url_on("unlisted.localhost", "/asset")).await;
    site.await_hit("/asset").await;
}

async fn no_request_reaches_a_forbidden_host(build: Build, network: &str, forbidden_hosts: &[&str]) {
    let site = Site::https().await;
    let allowed = Site::https().await;
    let forbidden = Site::https().await;
    let plain_allowed = Site::http().await;
    let plain_forbidden = Site::http().await;
    let listed = [&site, &allowed, &plain_allowed].map(Site::pattern);
    let server = serve(build, network, &listed.each_ref().map(String::as_str)).await;
    let client = server.client();
    site.put("/worker.js", "fetch(location.search.slice(1), {mode: 'no-cors'})");
    let hints = [(
        "hints",
        "<link rel=preconnect href='TO'><link rel=prefetch href='TO'><link rel=preload as=image href='TO'>",
    )];

    for (allowed, forbidden) in [(&allowed, &forbidden), (&plain_allowed, &plain_forbidden)] {
        for (name, page) in ASSET_ROUTES.iter().chain(&hints) {
            let targets = forbidden_hosts
                .iter()
                .map(|host| forbidden.url_on(host, "/"))
                .chain([allowed.url(&format!("/{name}-end"))]);
            client.show(&site, &targets.map(|to| page.replace("TO", &to)).collect::<String>()).await;
            allowed.await_hit(&format!("/{name}-end")).await;
        }
        assert_eq!(forbidden.connections(), 0);
    }
}

async fn webrtc_sends_no_datagram(build: Build) {
    let without_the_guard = "for flag; do shift; case $flag in *webrtc*) ;; *) set -- \"$@\" \"$flag\";; esac; done\n";
    let site = Site::http().await;
    #[expect(clippy::disallowed_methods, reason = "it only listens")]
    let [guarded, control] = [(); 2].map(|()| std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    for (listener, prelude) in [(&guarded, ""), (&control, without_the_guard)] {
        listener.set_nonblocking(true).unwrap();
        let script = format!("{prelude}{} --allow-loopback-in-peer-connection", build.launch_script());
        let server = Setup::new("", &[&site.pattern()]).with_chromium_script(&script).serve().await;
        let page = format!(
            "<script>const peer = new RTCPeerConnection({{iceServers: [{{urls: 'stun:{}'}}]}}); peer.createDataChannel('a');\
             peer.onicegatheringstatechange = () => document.body.append(peer.iceGatheringState);\
             peer.setLocalDescription()</script><body>",
            listener.local_addr().unwrap()
        );
        server.client().show(&site, &page).await;
        if prelude.is_empty() {
            server.client().ok("wait_for", json!({"text": "complete"})).await;
        } else {
            wait_until("a datagram", async || control.recv(&mut [0; 2000]).is_ok()).await;
        }
    }
    assert!(guarded.recv(&mut [0; 2000]).is_err());
}

macro_rules! on_both_builds {
    ($($name:ident: |$build:ident| $test:expr;)*) => {$(
        mod $name {
            use super::*;

            #[tokio::test]
            async fn headless_build() {
                let $build = Build::Headless;
                $test.await;
            }

            #[tokio::test]
            async fn full_build() {
                let $build = Build::Full;
                $test.await;
            }
        }
    )*};
}

on_both_builds! {
    no_https_document_comes_from_an_unlisted_host: |build| no_document_comes_from_an_unlisted_host(build, Site::https().await);
    no_http_document_comes_from_an_unlisted_host: |build| no_document_comes_from_an_unlisted_host(build, Site::http().await);
    no_request_reaches_an_unlisted_private_address: |build| {
        no_request_reaches_a_forbidden_host(build, "", &["127.0.0.1", "localhost", "0x7f.1", "inward.localhost"])
    };
    under_strict_no_request_reaches_an_unlisted_host: |build| {
        no_request_reaches_a_forbidden_host(build, "[network]\nstrict = true\nallow_private = ['127.0.0.0/8']\n", &["unlisted.localhost"])
    };
    webrtc_sends_no_datagram_past_the_proxy: |build| webrtc_sends_no_datagram(build);
}

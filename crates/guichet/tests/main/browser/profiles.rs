//! Profiles, and `guichet login`.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use guichet_testkit::Site;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{ALLOW_ALL, Build, ChildGuard, Server, Setup, has, on_page};

const SIGN_IN: &str = "<script>document.cookie = 'who=me'; localStorage.token = 'kept'; fetch('/signed-in')</script>";
const WHO: &str = "[document.cookie, localStorage.token]";

async fn who_is_on(server: &Server, site: &Site, profile: &str) -> String {
    let client = server.client();
    client.ok("profile_use", json!({"name": profile})).await;
    client.go(&site.url("/who")).await;
    client.evaluate(WHO).await
}

#[tokio::test]
async fn a_login_outlives_a_restart_and_a_crash_in_its_profile_alone() {
    let (mut server, site, client) = on_page("").await;
    client.ok("profile_use", json!({"name": "shop"})).await;
    client.show(&site, SIGN_IN).await;
    has(client.error("navigate", json!({"url": "http://unlisted.localhost/"})).await, "not an allowed domain");
    for signal in [Signal::TERM, Signal::KILL] {
        server = server.restarted(signal).await;
        assert_eq!(who_is_on(&server, &site, "shop").await, r#"["who=me","kept"]"#);
    }
    assert_eq!(who_is_on(&server, &site, "other").await, r#"["",null]"#);
    assert_eq!(who_is_on(&server, &site, "").await, r#"["",null]"#);
}

#[tokio::test]
async fn a_profile_is_held_to_the_domains_like_any_other_context() {
    let (_server, site, client) = on_page("").await;
    let unlisted = Site::http().await;
    client.ok("profile_use", json!({"name": "shop"})).await;
    let away = unlisted.url("/");
    client.show(&site, &format!("<img src='{away}'><img src=/control><a href='{away}'>Away</a>")).await;
    has(client.click("a").await, format!("Blocked {away}"));
    assert_eq!((site.hits("/control").len(), unlisted.connections()), (1, 0));
}

#[tokio::test]
async fn a_profile_serves_one_conversation_and_only_the_agents_that_are_granted_it() {
    let settings = format!("[agents.local]\n[agents.buyer.grants]\nbrowser = {{ profiles = ['shop'] }}\n{ALLOW_ALL}");
    let server = Setup::new(&settings, &[]).serve().await;
    let token = server.succeeds(&["agent", "token", "buyer"]).await;
    let local = server.client();
    let buyer = server.client().with_token(&token);
    for name in ["bank", "shop"] {
        local.ok("profile_use", json!({"name": name})).await;
    }
    assert_eq!(buyer.ok_without_arguments("profile_list").await, "shop (in use elsewhere)");
    has(buyer.error("profile_use", json!({"name": "shop"})).await, "The profile is in use");
    has(buyer.error("profile_use", json!({"name": "bank"})).await, "not granted a profile named bank");
    has(local.error("profile_use", json!({"name": "../shop"})).await, "name");
    local.ok_without_arguments("profile_use").await;
    buyer.ok("profile_use", json!({"name": "shop"})).await;
    assert_eq!(buyer.ok_without_arguments("profile_list").await, "shop (current)");
}

#[tokio::test]
async fn what_the_operator_signs_in_to_in_a_window_is_there_for_the_agent() {
    let site = Site::http().await;
    let mut setup = Setup::new(ALLOW_ALL, &[&site.pattern()]).trusted().await;
    setup.variables.push(("WAYLAND_DISPLAY", String::new()));
    let url = site.put("/sign-in", SIGN_IN).url("/sign-in");

    let mut screen = ChildGuard(
        setup.program("Xvfb").args(["-displayfd", "1", "-nolisten", "tcp"]).stdout(Stdio::piped()).spawn().unwrap(),
    );
    let display = BufReader::new(screen.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    // The window's own background requests must not leave the machine.
    let offline = format!(
        "exec '{}' '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost' --no-proxy-server \"$@\"",
        Build::Full.program()
    );
    let mut setup = setup.with_chromium_script(&offline);
    let mut login = ChildGuard(setup.command(&["login", &url]).env("DISPLAY", format!(":{display}")).spawn().unwrap());
    site.await_hit("/signed-in").await;
    setup.variables.pop();
    let server = setup.serve().await;
    assert_eq!(server.client().ok_without_arguments("profile_list").await, "default (in use elsewhere)");
    login.stop(Signal::INT);
    assert_eq!(who_is_on(&server, &site, "default").await, r#"["who=me","kept"]"#);
}

#[tokio::test]
async fn the_operator_is_not_asked_for_a_profile_that_is_in_use() {
    let server = Setup::new("", &[]).serve().await;
    let holder = server.client();
    let other = holder.in_conversation("other");
    tokio::join!(holder.ok("profile_use", json!({"name": "shop"})), server.answer(&["allow"]));
    has(other.error("profile_use", json!({"name": "shop"})).await, "The profile is in use");
    assert_eq!(server.list_as_json(&["approvals", "list"]).await.len(), 0);
    tokio::join!(holder.ok_without_arguments("profile_use"), server.answer(&["allow"]));
    tokio::join!(other.ok("profile_use", json!({"name": "shop"})), server.answer(&["allow"]));
}

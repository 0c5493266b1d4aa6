//! What needs no token is for the user who runs Guichet, and for no other user of the machine.

use std::{fs, process::Command};

use guichet_testkit::{Site, eventually};
use serde_json::json;

use crate::harness::{ALLOW_ALL, Setup, current_user, has, lacks, root_and_ordinary_user, rpc_message, run_to_end};

/// Sends `request` as that user, and returns all that comes back.
async fn exchange(user: u32, host: &str, port: u16, request: &str) -> String {
    let own = current_user();
    let change = match own {
        _ if user == own => "env".to_owned(),
        0 => format!("setpriv --reuid={user} --regid={user} --clear-groups"),
        _ => "sudo -n".to_owned(),
    };
    let script = r#"exec 3<>"/dev/tcp/$0/$1" && echo connected && printf %s "$2" >&3 && cat <&3"#;
    let mut command = Command::new("env");
    command.args(change.split(' ')).args(["bash", "-c", script, host, &port.to_string(), request]);
    let ran = run_to_end(command).await;
    ran.output.strip_prefix("connected\n").unwrap_or_else(|| panic!("{ran:?}")).to_owned()
}

fn request(line: &str, headers: &str, body: &str) -> String {
    format!("{line}\r\nhost: localhost\r\nconnection: close\r\n{headers}content-length: {}\r\n\r\n{body}", body.len())
}

fn ping(line: &str, headers: &str) -> String {
    request(line, headers, &rpc_message("ping", json!({})))
}

/// Returns the user who runs the tests, and another.
fn owner_and_stranger() -> [u32; 2] {
    let mut users = root_and_ordinary_user();
    users.sort_by_key(|user| *user != current_user());
    users
}

#[tokio::test]
async fn local_is_the_owner_alone_and_root_is_no_exception() {
    for owner in root_and_ordinary_user() {
        let server = Setup::new("[agents.local]", &[]).run_as(owner).serve().await;
        for request in [ping("POST /mcp HTTP/1.1", ""), request("GET /files HTTP/1.1", "", "")] {
            for caller in root_and_ordinary_user() {
                let answer = exchange(caller, "127.0.0.1", server.port, &request).await;
                if caller == owner {
                    has(answer, "200 OK");
                } else {
                    has(&answer, "401 Unauthorized");
                    has(answer, "guichet agent token NAME");
                }
            }
        }
    }
}

#[tokio::test]
async fn another_user_gets_in_with_a_token() {
    let [_, stranger] = owner_and_stranger();
    let server = Setup::new("[agents.buyer]", &[]).serve().await;
    let token = format!("authorization: Bearer {}\r\n", server.succeeds(&["agent", "token", "buyer"]).await.trim());
    has(exchange(stranger, "127.0.0.1", server.port, &ping("POST /mcp HTTP/1.1", &token)).await, "200 OK");
}

#[tokio::test]
async fn what_the_owners_bare_nginx_passes_on_is_not_local() {
    let [owner, _] = owner_and_stranger();
    let server = Setup::new("", &[]).serve().await;
    for (line, status) in [("POST /mcp HTTP/1.1", "200 OK"), ("POST /mcp HTTP/1.0", "401 Unauthorized")] {
        has(exchange(owner, "127.0.0.1", server.port, &ping(line, "")).await, status);
    }
}

#[tokio::test]
async fn the_powershell_server_is_the_owners_alone_over_ipv4_and_ipv6() {
    let [owner, stranger] = owner_and_stranger();
    let server = Setup::new("", &[]).serve_powershell(&["-Port", "0"]).await;
    for host in ["127.0.0.1", "::1"] {
        has(exchange(owner, host, server.port, &ping("POST / HTTP/1.1", "")).await, "200 OK");
        has(exchange(stranger, host, server.port, &ping("POST / HTTP/1.1", "")).await, "guichet agent token NAME");
    }
}

#[tokio::test]
async fn another_user_reads_the_metrics_only_with_their_token() {
    let [owner, stranger] = owner_and_stranger();
    let mut setup = Setup::new("", &[]);
    setup.variables.push(("GUICHET_METRICS_TOKEN", "for-prometheus".to_owned()));
    let server = setup.serve().await;
    let port = server.console().await.port;
    let read =
        async |user, headers| exchange(user, "127.0.0.1", port, &request("GET /metrics HTTP/1.1", headers, "")).await;
    has(read(owner, "").await, "guichet_sessions");
    has(read(stranger, "authorization: Bearer for-prometheus\r\n").await, "guichet_sessions");
    for headers in ["", "authorization: Bearer guessed\r\n"] {
        let answer = read(stranger, headers).await;
        has(&answer, "GUICHET_METRICS_TOKEN");
        lacks(answer, "guichet_sessions");
    }
}

#[tokio::test]
async fn the_link_in_a_browsers_arguments_signs_in_no_other_user() {
    let [owner, stranger] = owner_and_stranger();
    let server = Setup::new("", &[]).with_script("BROWSER", "echo \"$1\" >opened").serve().await;
    let printed = server.succeeds(&["console"]).await;
    let read = async || fs::read_to_string(server.project.join("opened")).ok().filter(|link| link.ends_with('\n'));
    let opened = eventually("the browser", read).await;
    for (link, user, status) in [(&opened, stranger, "401"), (&opened, owner, "200"), (&printed, stranger, "200")] {
        let link: url::Url = link.trim().parse().unwrap();
        let visit = request(&format!("GET {} HTTP/1.1", &link[url::Position::BeforePath..]), "", "");
        has(exchange(user, "127.0.0.1", link.port().unwrap(), &visit).await, format!("HTTP/1.1 {status}"));
    }
}

#[tokio::test]
async fn another_user_cannot_use_a_conversations_proxy() {
    let [owner, stranger] = owner_and_stranger();
    let site = Site::http().await;
    let server = Setup::new(ALLOW_ALL, &[&site.pattern()]).recording_chromium_flags().serve().await;
    server.client().ok("profile_use", json!({"name": "shop"})).await;
    let request = request(&format!("GET {} HTTP/1.1", site.url("/inside")), "", "");
    assert_eq!(exchange(stranger, "127.0.0.1", server.proxy_port(), &request).await, "");
    assert_eq!(site.connections(), 0);
    has(exchange(owner, "127.0.0.1", server.proxy_port(), &request).await, "200 OK");
}

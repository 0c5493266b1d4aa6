//! The browser's code for Windows, against Chromium for Linux. The bridge takes the place of `chrome.exe`, and passes
//! the bytes of its inherited pipes to this test.

use std::{
    io::{BufRead, BufReader, Write, copy},
    net::{Shutdown, TcpListener, TcpStream},
    process::{Command, Stdio},
    thread,
};

use guichet_testkit::{Site, wait_until};
use regex::{Captures, Regex};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{
    Build, ChildGuard, Server, Setup, current_user, has, is_running, run_to_end,
    wine::{Forwarder, PREFIX},
};

/// Guichet's proxies serve only processes of Windows, so Chromium is given a forwarder in the place of each.
struct ProxyRewriter<MakeBridge> {
    make_bridge: MakeBridge,
    forwarders: Vec<Forwarder>,
}

impl<MakeBridge: Fn() -> Command> ProxyRewriter<MakeBridge> {
    fn rewrite(&mut self, text: &str) -> String {
        let proxy = Regex::new(r#"(--proxy-server=|"proxyServer":")127\.0\.0\.1:(\d+)"#).unwrap();
        let forward = |found: &Captures<'_>| {
            self.forwarders.push(Forwarder::start((self.make_bridge)(), found[2].parse().unwrap()));
            format!("{}127.0.0.1:{}", &found[1], self.forwarders.last().unwrap().port)
        };
        proxy.replace(text, forward).into_owned()
    }
}

/// Runs one Chromium for the bridge at the other end of `connection`, until that closes.
fn run_chromium(build: Build, connection: TcpStream, make_bridge: impl Fn() -> Command) {
    let mut rewriter = ProxyRewriter { make_bridge, forwarders: Vec::new() };
    let mut from_guichet = BufReader::new(connection.try_clone().unwrap());
    let mut flags = String::new();
    from_guichet.read_line(&mut flags).unwrap();
    assert!(!flags.contains("--remote-debugging-port"), "{flags}");
    let flags = rewriter.rewrite(flags.trim_end()).replace('\\', "/");
    // Chromium opens no file whose path has `..` in it.
    let drive_c = std::fs::canonicalize(PREFIX).unwrap().join("drive_c");
    let flags = flags.replace("=Z:", "=").replace("=C:", &format!("={}", drive_c.display()));
    let mut command = Command::new("sh");
    command.args(["-c", "exec \"$@\" 3<&0 4>&1 >/dev/null", "sh", &build.program()]);
    command.args(flags.split('\t').filter(|flag| !flag.contains("io-pipes")));
    command.args(if current_user() == 0 { Some("--no-sandbox") } else { None });
    let mut chromium =
        ChildGuard(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut to_chromium = chromium.0.stdin.take().unwrap();
    let mut from_chromium = chromium.0.stdout.take().unwrap();
    thread::spawn(move || (copy(&mut from_chromium, &mut &connection), connection.shutdown(Shutdown::Both)));
    for message in from_guichet.split(0).map_while(Result::ok) {
        let message = String::from_utf8(message).unwrap();
        let message = if message.contains("proxyServer") { rewriter.rewrite(&message) } else { message };
        if write!(to_chromium, "{message}\0").is_err() {
            break;
        }
    }
    // Chromium writes out its storage when its pipe closes.
    drop(to_chromium);
    chromium.0.wait().unwrap();
}

async fn serve_with_bridge(site: &Site, build: Build) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut setup = Setup::new("", &[&site.pattern()]).under_wine();
    setup.set_variable("GUICHET_CHROMIUM", &setup.windows_file("bridge.exe"));
    setup.set_variable("BRIDGE_PORT", &listener.local_addr().unwrap().port().to_string());
    let variables = setup.variables.clone();
    let program = setup.windows_file("bridge.exe");
    let make_bridge = move || {
        let mut command = Command::new("wine");
        command.arg(&program).envs(variables.clone()).stdin(Stdio::null());
        command
    };
    thread::spawn(move || {
        for connection in listener.incoming() {
            let make_bridge = make_bridge.clone();
            thread::spawn(move || run_chromium(build, connection.unwrap(), make_bridge));
        }
    });
    setup.serve().await
}

/// Waits until no bridge and no wrapper is left, and the wrapper has removed Chromium's folder.
async fn await_clean_end(setup: &Setup) {
    wait_until("the end of the browser", async || !is_running(&setup.windows_file(""))).await;
    let mut left = setup.home.join("run").read_dir().into_iter().flatten().map(|entry| entry.unwrap().file_name());
    assert_eq!(left.find(|name| name.to_string_lossy().starts_with("chromium-")), None);
}

#[tokio::test]
async fn a_click_is_approved_a_domain_is_refused_and_nothing_outlives_a_kill() {
    let [site, unlisted] = [Site::http().await, Site::http().await];
    site.put("/", format!("<a id=in href=/clicked>In</a><a id=out href={}>Out</a>", unlisted.url("/")));
    let server = serve_with_bridge(&site, Build::Headless).await;
    let (client, forwarder) = server.windows_client();
    client.go(&site.url("/")).await;
    let (clicked, _) = tokio::join!(client.click("#in"), server.answer(&["allow", "--session"]));
    has(clicked, "/clicked");
    has(client.error("navigate", json!({"url": unlisted.url("/")})).await, "domain_request");
    client.go(&site.url("/")).await;
    has(client.call("click", json!({"selector": "#out"})).await.to_string(), unlisted.pattern());
    assert_eq!(unlisted.connections(), 0);

    drop(forwarder);
    await_clean_end(&server.stopped(Signal::KILL)).await;
}

#[tokio::test]
async fn a_profile_keeps_its_login_through_a_restart() {
    let site = Site::http().await;
    site.put("/in", "<script>document.cookie = 'session=kept; max-age=999'; localStorage.item = 'stored'</script>");
    site.put("/", "<body><script>document.body.append(`[${document.cookie}${localStorage.item ?? ''}]`)</script>");
    let mut server = serve_with_bridge(&site, Build::Headless).await;
    server.replace_settings(crate::harness::ALLOW_ALL).await;
    for (profile, path, expected) in [("Work", "/in", ""), ("work", "/", "[]"), ("Work", "/", "[session=keptstored]")] {
        let (client, _forwarder) = server.windows_client();
        client.ok("profile_use", json!({"name": profile})).await;
        client.go(&site.url(path)).await;
        has(client.snapshot().await, expected);
        // Wine encrypts no folder.
        server.await_log("this system has its files unencrypted").await;
        server.succeeds(&["stop"]).await;
        server = server.restarted(Signal::TERM).await;
    }
    await_clean_end(&server.stopped(Signal::KILL)).await;
}

#[tokio::test]
async fn a_mail_link_is_blocked_before_it_reaches_the_desktop() {
    let site = Site::http().await;
    site.put("/", "<a href=mailto:a@example.com>Mail</a>");
    let server = serve_with_bridge(&site, Build::Full).await;
    server.replace_settings(crate::harness::ALLOW_ALL).await;
    let (client, _forwarder) = server.windows_client();
    client.go(&site.url("/")).await;
    has(client.call("click", json!({"selector": "a"})).await.to_string(), "Blocked mailto:a@example.com");
    // Chromium leaves the page as it is if it hands the link on.
    has(client.error("snapshot", json!({})).await, "the last one did not load");
}

#[tokio::test]
async fn edge_is_found_where_it_installs_itself() {
    let setup = Setup::new("", &[]).under_wine();
    let folder = setup.root.path().join("Microsoft/Edge/Application");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::copy(setup.root.path().join("bridge.exe"), folder.join("msedge.exe")).unwrap();
    // Wine takes this variable from its registry, and not from ours.
    let line = format!("set LOCALAPPDATA={}&& {} doctor", setup.windows_file(""), setup.windows_file("guichet.exe"));
    let mut command = setup.program("wine");
    command.args(["cmd", "/c", &line]);
    has(run_to_end(command).await.output, r"\Microsoft\Edge\Application\msedge.exe did not start");
}

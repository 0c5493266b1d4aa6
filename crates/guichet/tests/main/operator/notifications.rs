//! The desktop's notifications, on a real session bus, and the webhook.

use std::{
    collections::HashMap,
    fs,
    process::Stdio,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri},
};
use guichet_testkit::{eventually, require};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpListener,
    process::{Child, Command},
    sync::mpsc,
};
use url::{Position, Url};
use zbus::zvariant::OwnedValue;

use crate::harness::{Client, NO_WAIT, Server, Setup, has, lacks, link_in, text};

const SERVICE: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";
const NOTIFICATION_ID: u32 = 7;

#[derive(Debug, PartialEq)]
enum Shown {
    Notification { replaces: u32, body: String },
    Closed(u32),
}

struct Daemon(mpsc::UnboundedSender<Shown>);

#[zbus::interface(name = "org.freedesktop.Notifications")]
impl Daemon {
    fn get_capabilities(&self) -> Vec<&str> {
        vec!["actions", "body", "body-markup"]
    }

    #[expect(clippy::too_many_arguments, reason = "the specification has these")]
    fn notify(
        &self,
        application: &str,
        replaces: u32,
        icon: &str,
        summary: &str,
        body: String,
        actions: Vec<String>,
        hints: HashMap<String, OwnedValue>,
        timeout: i32,
    ) -> u32 {
        assert_eq!([application, icon, summary], ["Guichet", "dialog-question", "A call needs your approval"]);
        assert_eq!((actions[0].as_str(), hints.len(), timeout), ("default", 0, -1));
        // The test may have ended.
        let _ = self.0.send(Shown::Notification { replaces, body });
        NOTIFICATION_ID
    }

    fn close_notification(&self, id: u32) {
        // The test may have ended.
        let _ = self.0.send(Shown::Closed(id));
    }
}

/// A session bus of its own, which ends when the child's input closes.
struct Desktop {
    _session: Child,
    address: String,
    connection: zbus::Connection,
    shown: mpsc::UnboundedReceiver<Shown>,
}

impl Desktop {
    async fn start() -> Self {
        require("dbus-run-session");
        let mut command = Command::new("dbus-run-session");
        command.args(["--", "sh", "-c", "echo $DBUS_SESSION_BUS_ADDRESS; exec cat"]);
        let mut session = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let address = BufReader::new(session.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
        let (sender, shown) = mpsc::unbounded_channel();
        let builder = zbus::connection::Builder::address(address.as_str()).unwrap();
        let builder = builder.name(SERVICE).unwrap().serve_at(PATH, Daemon(sender)).unwrap();
        Self { _session: session, connection: builder.build().await.unwrap(), address, shown }
    }

    /// Trusting the project makes the master key before there is a bus, which keeps it out of any keyring.
    async fn serve(&self, setup: Setup, config: &str) -> Server {
        let mut setup = setup.trusted().await;
        assert!(setup.home.join("master.key").exists());
        fs::write(setup.home.join("config.toml"), config).unwrap();
        setup.variables.push(("DBUS_SESSION_BUS_ADDRESS", self.address.clone()));
        setup.serve().await
    }

    async fn next_notification(&mut self) -> (u32, String) {
        match self.shown.recv().await.unwrap() {
            Shown::Notification { replaces, body } => (replaces, body),
            closed @ Shown::Closed(_) => panic!("{closed:?}"),
        }
    }
}

struct Post {
    path: String,
    headers: HeaderMap,
    body: String,
}

struct Hook {
    url: String,
    posts: mpsc::UnboundedReceiver<Post>,
    status: Arc<Mutex<StatusCode>>,
}

impl Hook {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, posts) = mpsc::unbounded_channel();
        let status = Arc::new(Mutex::new(StatusCode::OK));
        let answer = status.clone();
        let receive = async move |uri: Uri, headers: HeaderMap, body: String| {
            let status = *answer.lock().unwrap();
            // The test may have ended.
            let _ = sender.send(Post { path: uri.to_string(), headers, body });
            status
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(axum::routing::post(receive))).into_future());
        Self { url, posts, status }
    }

    async fn next_post(&mut self) -> Post {
        self.posts.recv().await.unwrap()
    }
}

fn with_webhook(url: &str, format: &str) -> String {
    format!("{NO_WAIT}webhook = {{ url = '{url}', format = '{format}' }}\n")
}

async fn deny_all(server: &Server) {
    for request in server.list_as_json(&["approvals", "list"]).await {
        server.succeeds(&["approvals", "deny", text(&request["id"])]).await;
    }
}

#[tokio::test]
async fn a_request_raises_a_notification_without_arguments_and_a_burst_replaces_it_once() {
    let mut desktop = Desktop::start().await;
    let server = desktop.serve(Setup::new(&format!("name = '<b>R&D'\n{NO_WAIT}"), &[]), "").await;
    let began = Instant::now();
    let link = link_in(&server.client().script_error("return 'hunter2'").await);
    let body = format!("local wants to call execute_script in the project &lt;b&gt;R&amp;D.\n{link}");
    assert_eq!(desktop.next_notification().await, (0, body));

    let client = server.client();
    for reply in futures::future::join_all(["1", "2", "3", "4", "5"].map(|source| client.script_error(source))).await {
        has(reply, "pending");
    }
    let (replaces, body) = desktop.next_notification().await;
    assert!(began.elapsed() >= Duration::from_secs(3));
    assert_eq!(replaces, NOTIFICATION_ID);
    has(body, "5 more requests wait");

    deny_all(&server).await;
    assert_eq!(desktop.shown.recv().await.unwrap(), Shown::Closed(NOTIFICATION_ID));
}

#[tokio::test]
async fn a_click_on_the_notification_signs_the_owners_browser_in_at_the_request() {
    let mut desktop = Desktop::start().await;
    let setup = Setup::new(NO_WAIT, &[]).with_script("BROWSER", r#"echo "$1" >> "$0.opened""#);
    let server = desktop.serve(setup, "").await;
    let link = link_in(&server.client().script_error("1").await);
    desktop.next_notification().await;
    let click = (NOTIFICATION_ID, "default");
    desktop.connection.emit_signal(None::<&str>, PATH, SERVICE, "ActionInvoked", &click).await.unwrap();

    let read_link = async || fs::read_to_string(server.root.path().join("browser.opened")).ok()?.parse().ok();
    let opened: Url = eventually("the browser", read_link).await;
    let signed_in = Client::new(opened.port().unwrap()).send("GET", &opened[Position::BeforePath..], "").await;
    assert!(signed_in.headers.contains_key("set-cookie"));
    has(signed_in.body, &link[Position::BeforePath..]);
}

#[tokio::test]
async fn desktop_notifications_can_be_turned_off() {
    let mut desktop = Desktop::start().await;
    let mut hook = Hook::start().await;
    let settings = |name| format!("name = '{name}'\n{}", with_webhook(&hook.url, "ntfy"));
    let quiet = desktop.serve(Setup::new(&settings("quiet"), &[]), "desktop_notifications = false").await;
    let control = desktop.serve(Setup::new(&settings("control"), &[]), "").await;
    has(quiet.client().script_error("1").await, "pending");
    has(hook.next_post().await.body, "quiet");
    has(control.client().script_error("1").await, "pending");
    has(desktop.next_notification().await.1, "control");
}

#[tokio::test]
async fn a_slack_webhook_from_the_vault_is_tried_again_and_carries_no_arguments() {
    let mut hook = Hook::start().await;
    let setup = Setup::new(&format!("name = '<!channel>'\n{}", with_webhook("{{secrets.HOOK}}", "slack")), &[]);
    let server = setup.serve().await;
    server.set_secret("HOOK", &format!("{}/services/T/B/swordfish", hook.url), &[]).await;
    *hook.status.lock().unwrap() = StatusCode::SERVICE_UNAVAILABLE;
    let link = link_in(&server.client().script_error("return 'hunter2'").await);
    hook.next_post().await;
    *hook.status.lock().unwrap() = StatusCode::OK;
    lacks(server.await_log("it answers 503").await, "swordfish");

    let post = hook.next_post().await;
    assert_eq!(
        [post.path.as_str(), post.headers["content-type"].to_str().unwrap()],
        ["/services/T/B/swordfish", "application/json"]
    );
    let said = format!("local wants to call execute_script in the project &lt;!channel&gt;.\n{link}");
    let body: Value = serde_json::from_str(&post.body).unwrap();
    assert_eq!(body, json!({"text": said, "mrkdwn": false, "unfurl_links": false}));
    has(server.client().error("http_request", json!({"url": hook.url})).await, "is not an allowed domain");
}

#[tokio::test]
async fn an_edit_that_moves_the_webhook_waits_for_the_operators_yes() {
    let mut hook = Hook::start().await;
    let server = Setup::new(&with_webhook(&format!("{}/agreed", hook.url), "ntfy"), &[]).serve().await;
    let moved = format!("{}/moved", hook.url);
    server.write("guichet.toml", with_webhook(&moved, "ntfy"));
    server.await_log("waits for your yes").await;
    let link = link_in(&server.client().script_error("return 'hunter2'").await);
    let post = hook.next_post().await;
    assert_eq!([post.path.as_str(), post.headers["click"].to_str().unwrap()], ["/agreed", link.as_str()]);
    assert_eq!(post.body, format!("local wants to call execute_script in the project shop.\n{link}"));

    let agreement = server.succeeds(&["trust", "--yes"]).await;
    has(agreement, format!("NEW: each request for approval is announced to {moved:?}"));
    has(server.client().script_error("1").await, "pending");
    assert_eq!(hook.next_post().await.path, "/moved");
}

//! The gate with tools that only count their runs. The binary's tests try it with real ones.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use futures::TryStreamExt;
use guichet_core::{
    error::ToolResult,
    network::site::Site,
    spec::ToolPolicy,
    tool::{
        builtin::{Builtin, ServerDefinition},
        call::{Call, Subject},
        output::Reply,
    },
};
use guichet_store::audit::Filter;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::*;
use crate::{
    approval::approvals::{Answer, Approval, Scope},
    output::presenter::Status,
};

#[derive(Default)]
struct World {
    runs: AtomicUsize,
    site: Mutex<Option<Site>>,
    /// Lets the calls with the text "wait" end.
    release: CancellationToken,
}

#[derive(Serialize, JsonSchema)]
struct Said {
    text: String,
}

impl Reply for Said {
    fn text(&self) -> String {
        self.text.clone()
    }
}

macro_rules! tool {
    ($type:ident, $name:literal, $policy:expr) => {
        #[derive(Deserialize, JsonSchema)]
        struct $type {
            text: Option<String>,
        }

        impl Builtin<World> for $type {
            const NAME: &str = $name;
            const POLICY: ToolPolicy = $policy;
            type Reply = Said;

            async fn inspect(&self, world: &World, _: &Call) -> ToolResult<Subject> {
                Ok(Subject { site: world.site.lock().clone(), ..Subject::default() })
            }

            async fn run(self, world: &World, _: &Call) -> ToolResult<Said> {
                world.runs.fetch_add(1, Ordering::SeqCst);
                match self.text.as_deref() {
                    Some("panic") => panic!("on purpose"),
                    Some("hang") => std::future::pending().await,
                    Some("wait") => {
                        world.release.cancelled().await;
                        Ok(Said { text: "released".to_owned() })
                    }
                    _ => Ok(Said { text: self.text.unwrap_or_default() }),
                }
            }
        }
    };
}

tool!(Echo, "echo", ToolPolicy::READS);
tool!(Push, "push", ToolPolicy::ACTS.ordinary_page_action());
tool!(Pull, "pull", ToolPolicy::ACTS.ordinary_page_action().sensitive(&["text"]));
tool!(Wreck, "wreck", ToolPolicy::ACTS);

struct Rig {
    gate: Arc<Gate>,
    world: Arc<World>,
    project: watch::Sender<Arc<Project>>,
    _home: tempfile::TempDir,
}

fn project(settings: Value) -> Arc<Project> {
    let settings = serde_json::from_value(settings).unwrap();
    Arc::new(Project { settings, ..Project::named("test".parse().unwrap()) })
}

impl Rig {
    async fn new(settings: Value) -> Self {
        let home = tempfile::tempdir().unwrap();
        let store =
            Store::open(home.path(), &guichet_store::Backing::with_key(&format!("{}=", "A".repeat(43)))).await.unwrap();
        let world = Arc::new(World::default());
        let mut server = ServerDefinition::new("toy");
        server.add::<Echo>().add::<Push>().add::<Pull>().add::<Wreck>();
        let project = watch::Sender::new(project(settings));
        let gate = Gate::new(Arc::new(store), vec![project.subscribe()], vec![server.bind(&world)], Vec::new());
        let rig = Self { gate, world, project, _home: home };
        rig.visit("https://a.example");
        rig
    }

    fn visit(&self, url: &str) {
        *self.world.site.lock() = Some(Site::of(&url.parse().unwrap()));
    }

    fn call_in(&self, conversation: &str, name: &str, arguments: Value) -> JoinHandle<Presented> {
        let request = Request {
            identity: self.gate.local().unwrap(),
            conversation: conversation.parse().unwrap(),
            target: Target::Tool { name: name.to_owned(), arguments: serde_json::from_value(arguments).unwrap() },
            cancel: CancellationToken::new(),
            is_cancel_explicit: true,
            progress: None,
            relay: None,
            trace: None,
        };
        let gate = self.gate.clone();
        tokio::spawn(async move { gate.call(request).await })
    }

    fn call(&self, name: &str, arguments: Value) -> JoinHandle<Presented> {
        self.call_in("default", name, arguments)
    }

    async fn request(&self, is_waiting: bool) -> Approval {
        let mut changes = self.gate.approvals.changes();
        loop {
            if let Some(found) = self.gate.approvals.list().into_iter().rfind(|found| found.waiting == is_waiting) {
                return found;
            }
            changes.changed().await.unwrap();
        }
    }

    async fn allow(&self, is_waiting: bool, scope: Scope) {
        self.gate.approvals.answer(&self.request(is_waiting).await.id, Answer::Allow(scope)).unwrap();
    }

    fn runs(&self) -> usize {
        self.world.runs.load(Ordering::SeqCst)
    }

    async fn audited(&self, field: fn(guichet_store::audit::Entry) -> String) -> Vec<String> {
        let calls = self.gate.store.audit.calls(Filter::default());
        let mut values: Vec<_> = calls.map_ok(|row| field(row.entry)).try_collect().await.unwrap();
        values.reverse();
        values
    }
}

async fn status(call: JoinHandle<Presented>) -> Status {
    call.await.unwrap().status
}

fn impatient() -> Value {
    json!({"approvals": {"wait_seconds": 0}})
}

async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

#[tokio::test]
async fn each_step_refuses_before_the_next_and_is_audited() {
    let rig = Rig::new(json!({
        "approvals": {"wait_seconds": 0},
        "limits": {"calls_per_minute": 3},
        "rules": [{"tool": "pull", "decision": "deny"}],
        "servers": {"toy": {"tools": ["echo", "push", "pull"]}},
    }))
    .await;
    let bad = json!({"text": 1});
    let calls = [("nothing", &bad), ("wreck", &bad), ("pull", &bad), ("pull", &json!({})), ("push", &json!({}))];
    for (name, arguments) in calls.into_iter().chain([("E-cho", &json!({"text": null})), ("pull", &json!({}))]) {
        rig.call(name, arguments.clone()).await.unwrap();
    }
    let decisions = ["unknown_tool", "not_granted", "invalid", "denied_by_rule", "pending", "allowed", "rate_limited"];
    assert_eq!(rig.audited(|entry| entry.decision.as_str().to_owned()).await, decisions);
    assert_eq!(rig.runs(), 1);
}

#[tokio::test]
async fn nothing_runs_when_the_intent_cannot_be_written() {
    let rig = Rig::new(json!({})).await;
    rig.gate.store.audit.close().await;
    assert!(rig.call("echo", json!({})).await.unwrap().text.contains("audit log cannot be written"));
    assert_eq!(rig.runs(), 0);
}

#[tokio::test]
async fn a_panic_or_a_hang_costs_that_call_only() {
    let rig = Rig::new(json!({"servers": {"toy": {"call_timeout_seconds": 1}}})).await;
    assert_eq!(status(rig.call("echo", json!({"text": "panic"}))).await, Status::Failed);
    assert!(rig.call("echo", json!({"text": "hang"})).await.unwrap().text.contains("stopped after 1 s"));
    assert_eq!(status(rig.call("echo", json!({}))).await, Status::Done);
    assert_eq!(rig.audited(|entry| entry.error.is_some().to_string()).await, ["true", "true", "false"]);
}

#[tokio::test]
async fn a_late_approval_serves_one_identical_call_for_five_minutes() {
    let rig = Rig::new(impatient()).await;
    let push = || rig.call("push", json!({"text": "a"}));
    push().await.unwrap();
    rig.allow(false, Scope::Once).await;
    rig.call("push", json!({"text": "b"})).await.unwrap();
    rig.call("pull", json!({"text": "a"})).await.unwrap();
    rig.call_in("other", "push", json!({"text": "a"})).await.unwrap();
    rig.visit("https://b.example");
    push().await.unwrap();
    assert_eq!(rig.runs(), 0);

    rig.visit("https://a.example");
    skip(Duration::from_secs(290)).await;
    assert_eq!([status(push()).await, status(push()).await], [Status::Done, Status::Pending]);
    rig.allow(false, Scope::Once).await;
    skip(Duration::from_secs(301)).await;
    assert_eq!((status(push()).await, rig.runs()), (Status::Pending, 1));
}

#[tokio::test]
async fn identical_calls_share_a_request_and_one_approval_runs_one() {
    let rig = Rig::new(json!({})).await;
    let first = rig.call("push", json!({}));
    rig.request(true).await;
    let mut changes = rig.gate.approvals.changes();
    let second = rig.call("push", json!({}));
    changes.changed().await.unwrap();
    assert_eq!(rig.gate.approvals.list().len(), 1);
    rig.allow(true, Scope::Once).await;
    assert_eq!((status(first).await, status(second).await, rig.runs()), (Status::Failed, Status::Done, 1));
}

#[tokio::test]
async fn a_session_approval_stops_at_its_tool_site_conversation_and_end() {
    for (scope, covers_pull) in [(Scope::Session, Status::Pending), (Scope::Site, Status::Done)] {
        let rig = Rig::new(impatient()).await;
        rig.call("push", json!({})).await.unwrap();
        rig.allow(false, scope).await;
        assert_eq!(status(rig.call("push", json!({"text": "other"}))).await, Status::Done);
        assert_eq!(status(rig.call("pull", json!({}))).await, covers_pull);
        assert_eq!(status(rig.call("wreck", json!({}))).await, Status::Pending);
        assert_eq!(status(rig.call_in("other", "push", json!({}))).await, Status::Pending);
        rig.visit("https://a.example:8443");
        assert_eq!(status(rig.call("push", json!({}))).await, Status::Pending);
        rig.visit("https://a.example");
        rig.gate.end(&rig.gate.local().unwrap().conversation(ConversationId::default()));
        assert_eq!(status(rig.call("push", json!({}))).await, Status::Pending);
    }
}

#[tokio::test]
async fn what_changes_during_the_wait_is_checked_again() {
    let changes: [fn(&Rig); 4] = [
        |rig| rig.visit("https://b.example"),
        |rig| drop(rig.project.send_replace(project(json!({"rules": [{"decision": "deny"}]})))),
        |rig| drop(rig.project.send_replace(project(json!({"servers": {"toy": {"tools": []}}})))),
        |rig| drop(rig.project.send_replace(project(json!({"agents": {"other": {}}})))),
    ];
    for change in changes {
        let rig = Rig::new(json!({})).await;
        let call = rig.call("push", json!({}));
        rig.request(true).await;
        change(&rig);
        rig.allow(true, Scope::Once).await;
        assert_ne!(status(call).await, Status::Done);
        assert_eq!(rig.runs(), 0);
    }
}

#[tokio::test]
async fn a_caller_that_has_left_runs_nothing() {
    let rig = Rig::new(json!({})).await;
    let call = rig.call("push", json!({}));
    rig.request(true).await;
    call.abort();
    rig.allow(false, Scope::Once).await;
    rig.gate.close().await;
    assert_eq!(
        (rig.runs(), rig.audited(|entry| entry.decision.as_str().to_owned()).await),
        (0, vec!["cancelled".to_owned()])
    );
}

#[tokio::test]
async fn a_sensitive_argument_is_masked_even_when_a_name_is_mistyped() {
    let rig = Rig::new(impatient()).await;
    for (name, arguments) in
        [("pull", json!({"text": "a"})), ("pull", json!({"txt": "a"})), ("pul", json!({"text": "a"}))]
    {
        rig.call(name, arguments).await.unwrap();
    }
    let masked = [r#"{"text":"[masked]"}"#, r#"{"txt":"[masked]"}"#, r#"{"text":"[masked]"}"#];
    assert_eq!(rig.audited(|entry| entry.arguments).await, masked);
}

/// Four of these use up an agent's budget for unanswered requests.
fn large(letter: &str) -> Value {
    json!({"text": letter.repeat(4 << 20)})
}

#[tokio::test]
async fn past_its_budget_for_unanswered_requests_an_agent_is_refused_large_ones_for_an_hour() {
    let rig = Rig::new(impatient()).await;
    for arguments in ["a", "b", "c", "d", "e", "a"].map(large).into_iter().chain([json!({"text": "f".repeat(60_000)})])
    {
        rig.call("push", arguments).await.unwrap();
    }
    let decisions = ["pending", "pending", "pending", "pending", "rate_limited", "pending", "pending"];
    assert_eq!(rig.audited(|entry| entry.decision.as_str().to_owned()).await, decisions);
    let megabytes = rig.audited(|entry| (entry.details.unwrap_or_default().len() >> 20).to_string()).await;
    assert_eq!(megabytes, ["4", "4", "4", "4", "0", "0", "0"]);
    assert_eq!(rig.gate.approvals.list().len(), 5, "the refused request was never shown");

    skip(Duration::from_secs(3601)).await;
    assert!(rig.call("push", large("e")).await.unwrap().text.contains("pending"));
}

#[tokio::test]
async fn requests_that_are_answered_use_up_no_budget() {
    let rig = Rig::new(json!({})).await;
    for letter in ["a", "b", "c", "d", "e"] {
        let call = rig.call("push", large(letter));
        rig.gate.approvals.answer(&rig.request(true).await.id, Answer::Deny { reason: None }).unwrap();
        call.await.unwrap();
    }
    assert_eq!(rig.audited(|entry| entry.decision.as_str().to_owned()).await, ["denied"; 5]);
}

#[tokio::test]
async fn of_identical_requests_that_end_at_once_one_is_kept_whole() {
    let rig = Rig::new(impatient()).await;
    for call in Vec::from_iter((0..10).map(|_| rig.call("push", json!({"text": "a".repeat(9000)})))) {
        call.await.unwrap();
    }
    let details = rig.audited(|entry| entry.details.unwrap()).await;
    let (retries, whole): (Vec<_>, Vec<_>) = details.iter().partition(|details| details.contains("first_row"));
    assert_eq!([retries.len(), whole.len()], [9, 1]);
}

#[tokio::test]
async fn an_agent_has_a_bounded_number_of_requests_and_conversations() {
    let rig = Rig::new(impatient()).await;
    for number in 0..=100 {
        let text = rig.call("push", json!({"text": number.to_string()})).await.unwrap().text;
        assert_eq!(text.contains("pending"), number < 100, "{text}");
    }
    let first = rig.gate.conversations().remove(0);
    let identity = rig.gate.local().unwrap();
    for number in 0..conversations::MAX_CONVERSATIONS_PER_AGENT {
        assert!(!first.ended.is_cancelled());
        rig.gate.conversations.enter(&identity, number.to_string().parse().unwrap());
    }
    assert!(first.ended.is_cancelled());
    assert_eq!(rig.gate.approvals.list(), []);
}

/// Returns once a call has been answered as still running.
async fn with_unfinished_call() -> Rig {
    let rig = Rig::new(json!({"limits": {"reply_seconds": 1}})).await;
    assert!(rig.call("echo", json!({"text": "wait"})).await.unwrap().text.contains("still running"));
    rig
}

#[tokio::test]
async fn an_identical_call_joins_while_the_server_drains_and_no_other_runs() {
    let rig = with_unfinished_call().await;
    let mut drain = std::pin::pin!(rig.gate.drain());
    assert!(futures::poll!(&mut drain).is_pending(), "it waits for the call that is running");
    assert!(rig.call("echo", json!({"text": "other"})).await.unwrap().text.contains("Guichet is stopping"));
    assert!(rig.call("echo", json!({"text": "wait"})).await.unwrap().text.contains("still running"));

    let identical = rig.call("echo", json!({"text": "wait"}));
    rig.world.release.cancel();
    assert!(identical.await.unwrap().text.contains("released"));
    assert!(drain.await);
    assert_eq!(rig.runs(), 1);
}

#[tokio::test]
async fn an_undelivered_result_expires_once_its_conversation_has_been_idle() {
    for (idle_minutes, runs) in [(29, 1), (31, 2)] {
        let rig = with_unfinished_call().await;
        rig.world.release.cancel();
        rig.gate.calls.close();
        rig.gate.calls.wait().await;
        skip(Duration::from_secs(idle_minutes * 60)).await;
        let text = rig.call("echo", json!({"text": "wait"})).await.unwrap().text;
        assert!(text.contains("released"), "{text}");
        assert_eq!(text.contains("Nothing ran again"), runs == 1, "{text}");
        assert_eq!(rig.runs(), runs);
    }
}

//! A gate with tools that only count their runs.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures::TryStreamExt;
use guichet_core::{
    error::ToolResult,
    network::site::Site,
    settings::project::Project,
    spec::ToolPolicy,
    tool::{
        builtin::{Builtin, ServerDefinition},
        call::{Call, CallInspection},
        output::Reply,
    },
};
use guichet_store::{
    Store, StoreConfig,
    audit::{AuditEntry, CallFilter},
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use crate::{
    approval::{ApprovalAnswer, ApprovalRequest, ApprovalScope},
    output::{CallResponse, CallStatus},
    pipeline::{CallRequest, Gate},
    tools::CallTarget,
};

#[derive(Default)]
pub(super) struct ToyState {
    runs: AtomicUsize,
    site: Mutex<Option<Site>>,
    /// Lets the calls with the text "wait" end.
    pub(super) release: CancellationToken,
}

#[derive(Serialize, JsonSchema)]
struct ToyReply {
    text: String,
}

impl Reply for ToyReply {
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

        impl Builtin<ToyState> for $type {
            const NAME: &str = $name;
            const POLICY: ToolPolicy = $policy;
            type Reply = ToyReply;

            async fn inspect(&self, toys: &ToyState, _: &Call) -> ToolResult<CallInspection> {
                Ok(CallInspection { site: toys.site.lock().clone(), ..CallInspection::default() })
            }

            async fn run(self, toys: &ToyState, _: &Call) -> ToolResult<ToyReply> {
                toys.runs.fetch_add(1, Ordering::SeqCst);
                match self.text.as_deref() {
                    Some("panic") => panic!("on purpose"),
                    Some("hang") => std::future::pending().await,
                    Some("wait") => {
                        toys.release.cancelled().await;
                        Ok(ToyReply { text: "released".to_owned() })
                    }
                    _ => Ok(ToyReply { text: self.text.unwrap_or_default() }),
                }
            }
        }
    };
}

tool!(Echo, "echo", ToolPolicy::READS);
tool!(Push, "push", ToolPolicy::ACTS.ordinary_page_action());
tool!(Pull, "pull", ToolPolicy::ACTS.ordinary_page_action().sensitive(&["text"]));
tool!(Wreck, "wreck", ToolPolicy::ACTS);

pub(super) struct TestGate {
    pub(super) gate: Arc<Gate>,
    pub(super) toys: Arc<ToyState>,
    pub(super) project: watch::Sender<Arc<Project>>,
    _home: tempfile::TempDir,
}

pub(super) fn project(settings: Value) -> Arc<Project> {
    let settings = serde_json::from_value(settings).unwrap();
    Arc::new(Project { settings, ..Project::named("test".parse().unwrap()) })
}

impl TestGate {
    pub(super) async fn new(settings: Value) -> Self {
        let home = tempfile::tempdir().unwrap();
        let backing = StoreConfig::with_key(&format!("{}=", "A".repeat(43)));
        let store = Store::open(home.path(), &backing).await.unwrap();
        let toys = Arc::new(ToyState::default());
        let mut server = ServerDefinition::new("toy");
        server.add::<Echo>().add::<Push>().add::<Pull>().add::<Wreck>();
        let project = watch::Sender::new(project(settings));
        let gate = Gate::new(Arc::new(store), vec![project.subscribe()], vec![server.bind(&toys)], Vec::new());
        let fixture = Self { gate, toys, project, _home: home };
        fixture.go_to("https://a.example");
        fixture
    }

    pub(super) fn go_to(&self, url: &str) {
        *self.toys.site.lock() = Some(Site::of(&url.parse().unwrap()));
    }

    pub(super) fn call_in(&self, conversation: &str, name: &str, arguments: Value) -> JoinHandle<CallResponse> {
        let request = CallRequest {
            identity: self.gate.identify_local().unwrap(),
            conversation: conversation.parse().unwrap(),
            target: CallTarget::Tool { name: name.to_owned(), arguments: serde_json::from_value(arguments).unwrap() },
            cancel: CancellationToken::new(),
            is_cancel_explicit: true,
            progress: None,
            relay: None,
            trace: None,
        };
        let gate = self.gate.clone();
        tokio::spawn(async move { gate.call(request).await })
    }

    pub(super) fn call(&self, name: &str, arguments: Value) -> JoinHandle<CallResponse> {
        self.call_in("default", name, arguments)
    }

    pub(super) async fn next_request(&self, is_waiting: bool) -> ApprovalRequest {
        let mut changes = self.gate.approvals.changes();
        loop {
            if let Some(request) = self.gate.approvals.list().into_iter().rfind(|request| request.waiting == is_waiting)
            {
                return request;
            }
            changes.changed().await.unwrap();
        }
    }

    pub(super) async fn allow(&self, is_waiting: bool, scope: ApprovalScope) {
        self.gate.approvals.decide(&self.next_request(is_waiting).await.id, ApprovalAnswer::Allow(scope)).unwrap();
    }

    pub(super) fn runs(&self) -> usize {
        self.toys.runs.load(Ordering::SeqCst)
    }

    pub(super) async fn decisions(&self) -> Vec<String> {
        self.audit_column(|entry| entry.decision.as_str().to_owned()).await
    }

    /// Returns one field of each call in the audit log, oldest first.
    pub(super) async fn audit_column(&self, field: fn(AuditEntry) -> String) -> Vec<String> {
        let calls = self.gate.store.audit.calls(CallFilter::default());
        let mut values: Vec<_> = calls.map_ok(|row| field(row.entry)).try_collect().await.unwrap();
        values.reverse();
        values
    }
}

pub(super) async fn status(call: JoinHandle<CallResponse>) -> CallStatus {
    call.await.unwrap().status
}

pub(super) fn no_approval_wait() -> Value {
    json!({"approvals": {"wait_seconds": 0}})
}

pub(super) async fn advance_clock(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

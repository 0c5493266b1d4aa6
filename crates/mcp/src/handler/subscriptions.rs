//! What a client is told of between its calls: lists that have changed, and resources that it subscribed to.

use std::{future::pending, mem, sync::Arc};

use guichet_core::{
    settings::project::Project,
    spec::{
        Arguments,
        upstream::{OfferKind, UpstreamOperation},
    },
    tool::relay::{LinkDelivery, Relay, Relayed},
};
use guichet_gate::{CallRequest, CallTarget, Gate, ListedTool, identity::Identity, output::CallStatus};
use rmcp::ErrorData;
use serde_json::{Map, Value, json};
use tokio::sync::{mpsc, watch};

use super::{
    context::{Context, request_info, resolve_conversation},
    listing,
};

pub(super) const MAX_SUBSCRIPTIONS: usize = 100;

/// Watches what one agent is listed.
pub(super) struct ListWatcher {
    gate: Arc<Gate>,
    identity: Identity,
    project_changes: watch::Receiver<Arc<Project>>,
    tools: Vec<ListedTool>,
    /// The other lists are kept as hashes, since each session has a watcher of its own.
    resources: blake3::Hash,
    prompts: blake3::Hash,
}

pub(super) struct ChangedLists {
    pub(super) tools: bool,
    pub(super) resources: bool,
    pub(super) prompts: bool,
}

impl ListWatcher {
    pub(super) fn new(gate: &Arc<Gate>, identity: &Identity) -> Self {
        let project_changes = identity.project_changes();
        let tools = gate.tools(identity);
        let offers = |kind| {
            let offers = gate.offers(identity, kind).into_iter();
            Value::from_iter(offers.map(|offer| json!([offer.key, offer.about])))
        };
        let hash = |list: Value| blake3::hash(list.to_string().as_bytes());
        let built_in = Vec::from_iter(tools.iter().filter_map(|listed| Some(listed.tool.spec().policy.resource?.uri)));
        let resources = hash(json!([built_in, offers(OfferKind::Resource), offers(OfferKind::Template)]));
        let prompts = hash(offers(OfferKind::Prompt));
        Self { gate: gate.clone(), identity: identity.clone(), project_changes, tools, resources, prompts }
    }

    /// Returns after the next change to the project, which may have changed no list.
    pub(super) async fn next_change(&mut self) -> ChangedLists {
        if self.project_changes.changed().await.is_err() {
            // The server is stopping, and the project will not change again.
            pending::<()>().await;
        }
        let before = mem::replace(self, Self::new(&self.gate, &self.identity));
        ChangedLists {
            tools: !before.tools.iter().map(listing::to_tool).eq(self.tools.iter().map(listing::to_tool)),
            resources: before.resources != self.resources,
            prompts: before.prompts != self.prompts,
        }
    }
}

/// Subscribes through the gate. The subscription lasts as long as the receiver, which gets a message for each update.
pub(super) async fn subscribe_to_resource(
    gate: &Arc<Gate>,
    uri: &str,
    context: &Context,
) -> Result<mpsc::Receiver<Relayed>, ErrorData> {
    let info = request_info(context)?;
    let (sender, updates) = mpsc::channel(1);
    let relay = Relay {
        abilities: Map::new(),
        wants_progress: false,
        log_level: None,
        sender,
        open_questions: watch::Sender::default(),
        link_delivery: LinkDelivery::Unsupported,
    };
    let request = CallRequest {
        identity: info.identity.clone(),
        conversation: resolve_conversation(gate, info, context).await?,
        target: CallTarget::Offer {
            operation: UpstreamOperation::Subscribe,
            key: uri.to_owned(),
            arguments: Arguments::new(),
        },
        cancel: context.ct.clone(),
        is_cancel_explicit: info.session.is_some(),
        progress: None,
        relay: Some(relay),
        trace: info.trace,
    };
    let response = gate.call(request).await;
    if response.status != CallStatus::Done {
        return Err(ErrorData::resource_not_found(response.text, Some(json!({"uri": uri}))));
    }
    Ok(updates)
}

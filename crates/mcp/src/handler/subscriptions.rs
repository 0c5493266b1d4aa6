//! What a client is told of between its calls: lists that have changed, and resources that it subscribed to.

use std::{future::pending, sync::Arc};

use guichet_core::{
    settings::project::Project,
    spec::{
        Arguments,
        foreign::{OfferKind, Operation},
    },
    tool::relay::{LinkDelivery, Relay, Relayed},
};
use guichet_gate::{Gate, ListedTool, Request, Target, identity::Identity, output::Status};
use rmcp::ErrorData;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use crate::handler::{
    listing,
    methods::{Context, Handler, visit},
};

pub(crate) const MAX_SUBSCRIPTIONS: usize = 100;

pub(crate) struct Lists {
    gate: Arc<Gate>,
    identity: Identity,
    changes: watch::Receiver<Arc<Project>>,
    tools: Vec<ListedTool>,
    /// Hashes, since each session keeps its own.
    others: [blake3::Hash; 2],
}

pub(crate) struct Changed {
    pub(crate) tools: bool,
    pub(crate) resources: bool,
    pub(crate) prompts: bool,
}

impl Lists {
    pub(crate) fn of(gate: &Arc<Gate>, identity: &Identity) -> Self {
        let changes = identity.project_changes();
        let tools = gate.tools(identity);
        let offers =
            |kind| Vec::from_iter(gate.offers(identity, kind).into_iter().map(|offer| (offer.key, offer.about)));
        let own = Vec::from_iter(tools.iter().filter_map(|it| Some(it.tool.spec().policy.resource?.uri)));
        let others =
            [json!([own, offers(OfferKind::Resource), offers(OfferKind::Template)]), json!(offers(OfferKind::Prompt))];
        let others = others.map(|list| blake3::hash(list.to_string().as_bytes()));
        Self { gate: gate.clone(), identity: identity.clone(), changes, tools, others }
    }

    /// Returns after the next change to the project.
    pub(crate) async fn next(&mut self) -> Changed {
        if self.changes.changed().await.is_err() {
            pending::<()>().await;
        }
        let before = std::mem::replace(self, Self::of(&self.gate, &self.identity));
        Changed {
            tools: !before.tools.iter().map(listing::tool).eq(self.tools.iter().map(listing::tool)),
            resources: before.others[0] != self.others[0],
            prompts: before.others[1] != self.others[1],
        }
    }
}

impl Handler {
    /// The subscription lasts while the receiver does.
    pub(crate) async fn follow(&self, uri: &str, context: &Context) -> Result<mpsc::Receiver<Relayed>, ErrorData> {
        let visit = visit(&context.extensions)?;
        let (sender, updates) = mpsc::channel(1);
        let request = Request {
            identity: visit.identity.clone(),
            conversation: self.conversation(visit, context).await?,
            target: Target::Offer { operation: Operation::Subscribe, key: uri.to_owned(), arguments: Arguments::new() },
            cancel: context.ct.clone(),
            is_cancel_explicit: visit.session.is_some(),
            progress: None,
            trace: visit.trace,
            relay: Some(Relay {
                abilities: Arguments::new(),
                wants_progress: false,
                log_level: None,
                sender,
                open_questions: Default::default(),
                link_delivery: LinkDelivery::Unsupported,
            }),
        };
        match self.gate.call(request).await {
            presented if presented.status == Status::Done => Ok(updates),
            presented => Err(ErrorData::resource_not_found(presented.text, Some(json!({"uri": uri})))),
        }
    }
}

//! Starts a call through the gate, with the channels by which it reaches its client while it runs.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use guichet_core::{
    ability::Ability,
    names::ConversationId,
    tool::{
        call::Progress,
        relay::{Relay, Relayed},
    },
    trace::{TRACEPARENT, Trace},
};
use guichet_gate::{CallRequest, CallTarget, Gate, output::CallResponse};
use serde_json::{Map, Value, json};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    approval_link,
    context::{Context, is_stateless},
    notifications::LogFilter,
};
use crate::request_info::RequestInfo;

const MAX_QUEUED_NOTIFICATIONS: usize = 16;

pub(super) struct RunningCall {
    pub(super) response: BoxFuture<'static, CallResponse>,
    pub(super) progress: mpsc::Receiver<Progress>,
    pub(super) relayed: Option<mpsc::Receiver<Relayed>>,
    /// A call that may be parked keeps its target, which the client's retry must repeat.
    pub(super) parkable_target: Option<CallTarget>,
    /// A call that may be parked outlives the request that began it, and is cancelled when this is dropped.
    pub(super) cancel_guard: Option<DropGuard>,
}

/// The two ends of the way by which an upstream reaches the client.
pub(super) struct RelayChannel {
    pub(super) relay: Relay,
    receiver: mpsc::Receiver<Relayed>,
}

impl RunningCall {
    pub(super) fn start(
        gate: Arc<Gate>,
        target: CallTarget,
        conversation: ConversationId,
        channel: Option<RelayChannel>,
        info: &RequestInfo,
        context: &Context,
    ) -> Self {
        let (relay, relayed) = channel.map(|channel| (channel.relay, channel.receiver)).unzip();
        let may_park = is_stateless(context) && relay.as_ref().is_some_and(|relay| !relay.abilities.is_empty());
        let cancel = if may_park { CancellationToken::new() } else { context.ct.clone() };
        let cancel_guard = if may_park { Some(cancel.clone().drop_guard()) } else { None };
        let parkable_target = if may_park { Some(target.clone()) } else { None };
        let (progress_sender, progress) = mpsc::channel(MAX_QUEUED_NOTIFICATIONS);
        let trace_in_meta = context.meta.get(TRACEPARENT).and_then(Value::as_str).and_then(Trace::read);
        let request = CallRequest {
            identity: info.identity.clone(),
            conversation,
            target,
            cancel,
            is_cancel_explicit: info.session.is_some(),
            progress: Some(progress_sender),
            relay,
            trace: trace_in_meta.or(info.trace),
        };
        let response = async move { gate.call(request).await }.boxed();
        Self { response, progress, relayed, parkable_target, cancel_guard }
    }
}

impl RelayChannel {
    /// Returns `None` for a client that takes nothing but the result.
    pub(super) fn open(info: &RequestInfo, context: &Context, log_filter: &LogFilter) -> Option<Self> {
        let can_be_asked = info.takes_events || is_stateless(context);
        let abilities = if can_be_asked { declared_abilities(context) } else { Map::new() };
        let wants_progress = info.takes_events && context.meta.get_progress_token().is_some();
        let log_level = if info.takes_events { log_filter.level_name(context) } else { None };
        if abilities.is_empty() && !wants_progress && log_level.is_none() {
            return None;
        }
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_NOTIFICATIONS);
        let link_delivery = approval_link::link_delivery(&abilities, context);
        let open_questions = watch::Sender::default();
        let relay = Relay { abilities, wants_progress, log_level, sender, open_questions, link_delivery };
        Some(Self { relay, receiver })
    }
}

fn declared_abilities(context: &Context) -> Map<String, Value> {
    let Some(capabilities) = context.client_capabilities() else { return Map::new() };
    let capabilities = json!(capabilities);
    let names = Ability::ALL.into_iter().map(Ability::name);
    names.filter_map(|name| Some((name.to_owned(), capabilities.get(name)?.clone()))).collect()
}

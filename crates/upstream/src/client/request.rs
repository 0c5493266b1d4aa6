//! Describes a request on its way to an upstream, and what goes with it in `_meta`.

use guichet_core::{
    ability::Ability,
    spec::ToolSpec,
    tool::relay::Relay,
    trace::{TRACEPARENT, Trace},
};
use serde_json::{Map, Value, json};
use tokio::sync::watch;

use super::{capabilities::Capabilities, session::Era};
use crate::{
    http::RequestContext,
    transport::{ConnectionUse, headers::MirroredArgument},
};

pub(super) const STATELESS_PROTOCOL_VERSION: &str = "2026-07-28";

pub(crate) struct UpstreamRequest<'a> {
    pub(crate) method: &'a str,
    pub(crate) params: Map<String, Value>,
    pub(crate) mirrored_arguments: &'a [MirroredArgument],
    pub(crate) connection_use: ConnectionUse,
    /// Whether running the request twice does no more than running it once.
    pub(crate) is_idempotent: bool,
    pub(crate) trace: Option<Trace>,
    pub(crate) downstream: Option<Downstream<'a>>,
    /// Counts the server's questions that await a person. That wait is not the server's time.
    pub(super) open_questions: watch::Sender<usize>,
    /// Whether the handshake is over, so that the server may have got the request.
    pub(super) may_have_been_sent: bool,
}

/// The MCP client whose call led to a request, and the tool that it called.
#[derive(Clone, Copy)]
pub(crate) struct Downstream<'a> {
    pub(crate) relay: &'a Relay,
    pub(crate) tool: &'a ToolSpec,
}

pub(super) fn client_info() -> Value {
    json!({"name": "guichet", "version": env!("CARGO_PKG_VERSION")})
}

impl<'a> UpstreamRequest<'a> {
    pub(crate) fn new(method: &'a str, params: Map<String, Value>) -> Self {
        Self {
            method,
            params,
            mirrored_arguments: &[],
            connection_use: ConnectionUse::Pooled,
            is_idempotent: method != "tools/call",
            trace: None,
            downstream: None,
            open_questions: watch::Sender::new(0),
            may_have_been_sent: false,
        }
    }

    pub(super) fn relay(&self) -> Option<&'a Relay> {
        Some(self.downstream?.relay)
    }

    /// Returns what the client can be asked, as far as the operator lets this server ask it.
    pub(super) fn capabilities(&self, context: &RequestContext) -> Capabilities {
        let declared = self.relay().map(|relay| Capabilities::of_client(&relay.abilities)).unwrap_or_default();
        context.current_setting(|settings| declared.allowed_by(settings))
    }

    /// Returns what the client has declared of `ability`, if the operator lets this server ask for it.
    fn offered_ability(&self, context: &RequestContext, ability: Ability) -> Option<&'a Value> {
        let declared = self.relay()?.abilities.get(ability.name())?;
        if context.current_setting(|settings| settings.may_ask_for(ability)) { Some(declared) } else { None }
    }

    /// Nothing of the client's own `_meta` goes upstream.
    pub(super) fn meta(&self, context: &RequestContext, era: Era, id: u64) -> Map<String, Value> {
        let mut meta = Map::new();
        if self.relay().is_some_and(|relay| relay.wants_progress) {
            meta.insert("progressToken".to_owned(), id.into());
        }
        if let Some(trace) = self.trace {
            meta.insert(TRACEPARENT.to_owned(), trace.to_string().into());
        }
        if era == Era::Stateless {
            self.add_stateless_meta(context, &mut meta);
        }
        meta
    }

    /// Says in each request what a handshake would say once.
    fn add_stateless_meta(&self, context: &RequestContext, meta: &mut Map<String, Value>) {
        let mut capabilities = Map::new();
        for ability in Ability::ALL {
            if let Some(declared) = self.offered_ability(context, ability) {
                capabilities.insert(ability.name().to_owned(), declared.clone());
            }
        }
        meta.insert("io.modelcontextprotocol/protocolVersion".to_owned(), STATELESS_PROTOCOL_VERSION.into());
        meta.insert("io.modelcontextprotocol/clientInfo".to_owned(), client_info());
        meta.insert("io.modelcontextprotocol/clientCapabilities".to_owned(), capabilities.into());
        if let Some(level) = self.relay().and_then(|relay| relay.log_level.clone()) {
            meta.insert("io.modelcontextprotocol/logLevel".to_owned(), level.into());
        }
    }

    /// Forgets all that has passed between the request and a process that has ended.
    pub(super) fn start_over(&mut self) {
        self.may_have_been_sent = false;
        self.replace_param("inputResponses", Value::Null);
        self.replace_param("requestState", Value::Null);
    }

    /// Sets a parameter, or takes it out if `value` is null.
    pub(super) fn replace_param(&mut self, name: &str, value: Value) {
        self.params.remove(name);
        if !value.is_null() {
            self.params.insert(name.to_owned(), value);
        }
    }
}

//! Runs one of an upstream's tools for the gate.

use std::sync::Arc;

use async_trait::async_trait;
use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    policy::flow::{Outbound, Source},
    spec::{
        Arguments, Effect, ToolSpec,
        upstream::{UpstreamOperation, UpstreamSpec},
    },
    tool::{
        Tool,
        call::{ApprovalPreview, Call, CallInspection},
        output::Output,
    },
};
use serde_json::{Map, Value, json};

use super::{content, subscription::subscribe};
use crate::{
    client::{Capabilities, ClientRegistry, Downstream, UpstreamRequest},
    transport::headers::MirroredArgument,
};

pub(crate) struct RemoteTool {
    pub(crate) spec: ToolSpec,
    pub(super) mirrored_arguments: Vec<MirroredArgument>,
    pub(super) clients: Arc<ClientRegistry>,
}

fn build_request(foreign: &UpstreamSpec, arguments: &Arguments) -> UpstreamRequest<'static> {
    match foreign.operation {
        UpstreamOperation::Call => {
            let mut params = Map::new();
            params.insert("name".to_owned(), foreign.name.clone().into());
            params.insert("arguments".to_owned(), arguments.clone().into());
            UpstreamRequest::new("tools/call", params)
        }
        UpstreamOperation::Read => UpstreamRequest::new("resources/read", pick(arguments, &["uri"])),
        UpstreamOperation::Subscribe => UpstreamRequest::new("resources/subscribe", pick(arguments, &["uri"])),
        UpstreamOperation::Prompt => UpstreamRequest::new("prompts/get", pick(arguments, &["name", "arguments"])),
        UpstreamOperation::CompleteTemplate => completion_request(arguments, "ref/resource", "uri"),
        UpstreamOperation::CompletePrompt => completion_request(arguments, "ref/prompt", "name"),
    }
}

fn completion_request(arguments: &Arguments, reference_type: &str, key: &str) -> UpstreamRequest<'static> {
    let mut params = pick(arguments, &["argument", "context"]);
    params.insert("ref".to_owned(), json!({"type": reference_type, key: arguments.get(key)}));
    UpstreamRequest::new("completion/complete", params)
}

fn pick(arguments: &Arguments, names: &[&str]) -> Map<String, Value> {
    let picked = names.iter().filter_map(|name| arguments.get_key_value(*name));
    picked.map(|(name, value)| (name.clone(), value.clone())).collect()
}

impl RemoteTool {
    /// Whether the call only reads, and reaches nothing beyond the upstream itself.
    fn stays_inside(&self, arguments: &Arguments) -> bool {
        let Some(foreign) = &self.spec.upstream else { return false };
        match foreign.operation {
            UpstreamOperation::Call => {
                self.spec.policy.effect == Effect::Reads && self.spec.hint("openWorldHint") == Some(false)
            }
            UpstreamOperation::Read | UpstreamOperation::Subscribe => {
                foreign.offers.iter().any(|offer| arguments.get("uri").is_some_and(|uri| *uri == offer.upstream_name))
            }
            UpstreamOperation::Prompt => false,
            // A person is typing in the client.
            UpstreamOperation::CompleteTemplate | UpstreamOperation::CompletePrompt => true,
        }
    }

    /// Names the tool and its server for an approval, which holds only while they stay the same.
    fn approval_target(&self, call: &Call) -> Option<String> {
        let project = call.conversation.project();
        let tool = &self.spec.upstream.as_ref()?.name;
        let settings = project.settings.server(&self.spec.server);
        if let Some(url) = &settings.url {
            return Some(format!("{tool} at {}", url.plain.origin().ascii_serialization()));
        }
        let kind = if project.local_server(&self.spec.server)?.rights.unconfined { "unconfined" } else { "local" };
        Some(format!("{tool} of the {kind} server {}", settings.local.as_ref()?))
    }
}

#[async_trait]
impl Tool for RemoteTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn inspect(&self, _: &Call, arguments: &Arguments) -> ToolResult<CallInspection> {
        let source = Source::Upstream(self.spec.server.clone());
        let outbound =
            if self.stays_inside(arguments) { Outbound::ClosedService(source) } else { Outbound::Service(source) };
        Ok(outbound.into())
    }

    async fn describe(&self, call: &Call, _: &Arguments) -> ToolResult<ApprovalPreview> {
        let target = self.approval_target(call);
        Ok(ApprovalPreview { fingerprint: target.clone().unwrap_or_default(), target, ..ApprovalPreview::default() })
    }

    async fn run(&self, call: &Call, arguments: &Arguments) -> ToolResult<Output> {
        let spec = &self.spec;
        let server = &self.spec.server;
        let foreign = spec.upstream.as_ref().ok_or_else(|| ToolError::failed("This tool has no server."))?;
        if call.approved_fingerprint.is_some() && call.approved_fingerprint != self.approval_target(call) {
            let message = "The server's address changed while the call awaited approval, so it did not run.";
            return Err(ToolError::refused(Refusal::Cancelled, message));
        }
        let capabilities = Capabilities::for_session_of(call);
        let client = self.clients.client(call.conversation.clone(), call.secrets.clone(), server, capabilities)?;
        let mut request = build_request(foreign, arguments);
        if foreign.operation == UpstreamOperation::Subscribe {
            return Box::pin(subscribe(client, call, spec, request.params)).await;
        }
        request.mirrored_arguments = &self.mirrored_arguments;
        request.downstream = call.relay.as_ref().map(|relay| Downstream { relay, tool: spec });
        request.is_idempotent |= spec.policy.effect == Effect::Reads || spec.hint("idempotentHint") == Some(true);
        request.trace = call.trace;
        let context = client.context();
        let result = client.request(request).await.map_err(|error| context.explain(error))?;
        let mask = |text: &mut String| context.mask_text(text);
        match foreign.operation {
            UpstreamOperation::Call => content::tool_output(server, result, &mask),
            UpstreamOperation::Read => Ok(content::resource_output(result, &mask)),
            UpstreamOperation::Prompt => Ok(content::prompt_output(result, &mask)),
            UpstreamOperation::Subscribe | UpstreamOperation::CompletePrompt | UpstreamOperation::CompleteTemplate => {
                Ok(content::completion_output(&result))
            }
        }
    }
}

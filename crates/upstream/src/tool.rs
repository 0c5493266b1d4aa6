//! An upstream's tool, as the gate runs it.

use std::sync::Arc;

use async_trait::async_trait;
use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    policy::flow::{Outbound, Source},
    spec::{
        Arguments, Effect, ToolSpec,
        foreign::{Foreign, Operation},
    },
    tool::{
        Tool,
        call::{ApprovalPreview, Call, Subject},
        output::Output,
    },
};
use serde_json::{Map, Value, json};

use crate::{Upstreams, content, headers::Mirrored, upstream_request::UpstreamRequest};

pub(crate) struct RemoteTool {
    pub(crate) spec: ToolSpec,
    pub(crate) mirrored: Vec<Mirrored>,
    pub(crate) upstreams: Arc<Upstreams>,
}

fn request(foreign: &Foreign, arguments: &Arguments) -> (&'static str, Map<String, Value>) {
    let only = |keys: &[&str]| {
        Map::from_iter(keys.iter().filter_map(|key| Some(((*key).to_owned(), arguments.get(*key)?.clone()))))
    };
    let completion = |kind: &str, key: &str| {
        let mut params = only(&["argument", "context"]);
        params.insert("ref".to_owned(), json!({"type": kind, key: arguments.get(key)}));
        ("completion/complete", params)
    };
    match foreign.operation {
        Operation::Call => {
            let params = [("name", foreign.name.clone().into()), ("arguments", arguments.clone().into())];
            ("tools/call", params.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
        }
        Operation::Read => ("resources/read", only(&["uri"])),
        Operation::Subscribe => ("resources/subscribe", only(&["uri"])),
        Operation::Prompt => ("prompts/get", only(&["name", "arguments"])),
        Operation::CompleteTemplate => completion("ref/resource", "uri"),
        Operation::CompletePrompt => completion("ref/prompt", "name"),
    }
}

impl RemoteTool {
    /// Whether the call only reads, and reaches nothing beyond the upstream itself.
    fn stays_inside(&self, arguments: &Arguments) -> bool {
        let Some(foreign) = &self.spec.foreign else { return false };
        match foreign.operation {
            Operation::Call => {
                self.spec.policy.effect == Effect::Reads && self.spec.hint("openWorldHint") == Some(false)
            }
            Operation::Read | Operation::Subscribe => {
                foreign.offers.iter().any(|offer| arguments.get("uri").is_some_and(|uri| *uri == offer.own))
            }
            Operation::Prompt => false,
            // A person is typing in the client.
            Operation::CompleteTemplate | Operation::CompletePrompt => true,
        }
    }

    fn target(&self, call: &Call) -> Option<String> {
        let project = call.conversation.project();
        let origin = project.settings.server(&self.spec.server).url.as_ref()?.plain.origin();
        Some(format!("{} at {}", self.spec.foreign.as_ref()?.name, origin.ascii_serialization()))
    }
}

#[async_trait]
impl Tool for RemoteTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn inspect(&self, _: &Call, arguments: &Arguments) -> ToolResult<Subject> {
        let source = Source::Upstream(self.spec.server.clone());
        let outbound =
            if self.stays_inside(arguments) { Outbound::ClosedService(source) } else { Outbound::Service(source) };
        Ok(outbound.into())
    }

    async fn describe(&self, call: &Call, _: &Arguments) -> ToolResult<ApprovalPreview> {
        let target = self.target(call);
        Ok(ApprovalPreview { mark: target.clone().unwrap_or_default(), target, ..ApprovalPreview::default() })
    }

    async fn run(&self, call: &Call, arguments: &Arguments) -> ToolResult<Output> {
        let spec = &self.spec;
        let server = &self.spec.server;
        let foreign = spec.foreign.as_ref().ok_or_else(|| ToolError::failed("This tool has no server."))?;
        if call.mark.is_some() && call.mark != self.target(call) {
            let message = "The server's address changed while the call awaited approval, so it did not run.";
            return Err(ToolError::refused(Refusal::Cancelled, message));
        }
        let caller = self.upstreams.caller(call.conversation.clone(), call.secrets.clone(), server)?;
        let (method, params) = request(foreign, arguments);
        if foreign.operation == Operation::Subscribe {
            return Box::pin(caller.subscribe(call, spec, params)).await;
        }
        let client = call.relay.as_ref().map(|relay| (relay, spec));
        let result = caller
            .request(UpstreamRequest {
                mirrored: &self.mirrored,
                client,
                trace: call.trace,
                ..UpstreamRequest::new(method, params)
            })
            .await;
        let result = result.map_err(|failure| caller.explain(failure))?;
        let mask = |text: &mut String| caller.mask_text(text);
        match foreign.operation {
            Operation::Call => content::of_tool(server, result, &mask),
            Operation::Read => Ok(content::of_resource(result, &mask)),
            Operation::Prompt => Ok(content::of_prompt(result, &mask)),
            Operation::Subscribe | Operation::CompletePrompt | Operation::CompleteTemplate => {
                Ok(content::of_completion(&result))
            }
        }
    }
}

//! Makes tools of what the stored discoveries hold. It asks no upstream.

use std::{collections::HashSet, sync::Arc};

use guichet_core::{
    settings::{ServerSettings, upstream::UpstreamApprovalMode},
    spec::{
        ApprovalMode, Effect, Schema, ToolPolicy, ToolSpec, Visibility, upstream,
        upstream::{Offer, OfferKind, UpstreamOperation, UpstreamSpec, qualified},
    },
};
use serde_json::{Map, Value, json};

use super::{naming::NameAllocator, remote_tool::RemoteTool};
use crate::{
    client::ClientRegistry,
    discovery::{Discovery, Entry, ListKind},
    transport::headers::take_mirrored_arguments,
};

const HINTS: [&str; 4] = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];

/// Resources and prompts are reached through tools that are in no list, so that the gate has one way through.
struct UnlistedTools {
    /// This name stands for all of the tools in a ceiling or a grant.
    granted_as: &'static str,
    operations: &'static [(UpstreamOperation, &'static str)],
}

const RESOURCE_TOOLS: UnlistedTools = UnlistedTools {
    granted_as: upstream::RESOURCES,
    operations: &[
        (UpstreamOperation::Read, upstream::RESOURCES),
        (UpstreamOperation::Subscribe, "resources/subscribe"),
        (UpstreamOperation::CompleteTemplate, "resources/complete"),
    ],
};
const PROMPT_TOOLS: UnlistedTools = UnlistedTools {
    granted_as: upstream::PROMPTS,
    operations: &[
        (UpstreamOperation::Prompt, upstream::PROMPTS),
        (UpstreamOperation::CompletePrompt, "prompts/complete"),
    ],
};

/// Collects the tools of one project's upstreams, and keeps their names and URIs apart.
pub(crate) struct Catalogue {
    clients: Arc<ClientRegistry>,
    tool_names: NameAllocator,
    prompt_names: NameAllocator,
    taken_uris: HashSet<String>,
    pub(crate) tools: Vec<RemoteTool>,
}

impl Catalogue {
    pub(crate) fn new<'a>(clients: Arc<ClientRegistry>, reserved_names: impl Iterator<Item = &'a str>) -> Self {
        Self {
            clients,
            tool_names: NameAllocator::reserving(reserved_names),
            prompt_names: NameAllocator::default(),
            taken_uris: HashSet::new(),
            tools: Vec::new(),
        }
    }

    pub(crate) fn add_server(&mut self, server: &str, settings: &ServerSettings, discovery: &Discovery) {
        let instructions = Arc::from(discovery.instructions.as_str());
        for entry in &discovery.tools {
            self.add_tool(server, settings, entry, &instructions);
        }
        if discovery.has_resources {
            let offers = self.resource_offers(server, discovery);
            self.add_unlisted_tools(server, settings, &RESOURCE_TOOLS, offers.into());
        }
        if !discovery.prompts.is_empty() {
            let offers = discovery.prompts.iter().map(|entry| self.prompt_offer(server, settings, entry)).collect();
            self.add_unlisted_tools(server, settings, &PROMPT_TOOLS, offers);
        }
    }

    fn add_tool(&mut self, server: &str, settings: &ServerSettings, entry: &Entry, instructions: &Arc<str>) {
        let upstream_name = ListKind::Tools.key_of(entry);
        let mut input_schema = entry.get("inputSchema").cloned().unwrap_or_default();
        // The discovery has left out any tool for which this fails.
        let mirrored_arguments = take_mirrored_arguments(&mut input_schema).unwrap_or_default();
        let foreign = UpstreamSpec {
            name: upstream_name.to_owned(),
            operation: UpstreamOperation::Call,
            about: annotations(entry),
            offers: Arc::default(),
            instructions: instructions.clone(),
        };
        let spec = ToolSpec {
            name: self.tool_names.allocate(server, settings.prefix.as_deref(), upstream_name),
            server: server.to_owned(),
            description: entry.get("description").and_then(Value::as_str).unwrap_or_default().to_owned(),
            input_schema: into_schema(input_schema),
            output_schema: entry.get("outputSchema").cloned().map(into_schema),
            policy: tool_policy(entry, settings),
            upstream: Some(Arc::new(foreign)),
        };
        self.tools.push(RemoteTool { spec, mirrored_arguments, clients: self.clients.clone() });
    }

    fn add_unlisted_tools(
        &mut self,
        server: &str,
        settings: &ServerSettings,
        tools: &UnlistedTools,
        offers: Arc<[Offer]>,
    ) {
        for &(operation, name) in tools.operations {
            let key = operation.key();
            let input_schema = json!({"type": "object", "properties": {key: {"type": "string"}}, "required": [key]});
            let foreign = UpstreamSpec {
                name: tools.granted_as.to_owned(),
                operation,
                about: Map::new(),
                offers: offers.clone(),
                instructions: Arc::default(),
            };
            let spec = ToolSpec {
                name: format!("{server}__{name}"),
                server: server.to_owned(),
                description: String::new(),
                input_schema: into_schema(input_schema),
                output_schema: None,
                policy: ToolPolicy {
                    visibility: Visibility::Unlisted,
                    ..base_policy(settings.ask == UpstreamApprovalMode::All)
                },
                upstream: Some(Arc::new(foreign)),
            };
            self.tools.push(RemoteTool { spec, mirrored_arguments: Vec::new(), clients: self.clients.clone() });
        }
    }

    fn resource_offers(&mut self, server: &str, discovery: &Discovery) -> Vec<Offer> {
        let mut offers = Vec::new();
        for entry in &discovery.resources {
            offers.push(self.resource_offer(server, OfferKind::Resource, ListKind::Resources.key_of(entry), entry));
        }
        for entry in &discovery.templates {
            offers.push(self.resource_offer(server, OfferKind::Template, ListKind::Templates.key_of(entry), entry));
        }
        offers
    }

    /// A resource keeps its URI unless that is taken, since results link to it.
    fn resource_offer(&mut self, server: &str, kind: OfferKind, uri: &str, entry: &Entry) -> Offer {
        let is_free = !uri.starts_with("guichet:") && self.taken_uris.insert(uri.to_owned());
        let listed = if is_free { uri.to_owned() } else { qualified(server, uri) };
        Offer { kind, upstream_name: uri.to_owned(), listed_name: listed, about: entry.clone() }
    }

    fn prompt_offer(&mut self, server: &str, settings: &ServerSettings, entry: &Entry) -> Offer {
        let name = ListKind::Prompts.key_of(entry);
        let listed = self.prompt_names.allocate(server, settings.prefix.as_deref(), name);
        Offer { kind: OfferKind::Prompt, upstream_name: name.to_owned(), listed_name: listed, about: entry.clone() }
    }
}

fn into_schema(value: Value) -> Schema {
    Arc::new(if let Value::Object(fields) = value { fields } else { Map::new() })
}

fn hint(tool: &Entry, name: &str) -> Option<bool> {
    tool.get("annotations")?.get(name)?.as_bool()
}

/// Keeps only the annotations that are known, and of the right type.
fn annotations(tool: &Entry) -> Map<String, Value> {
    let mut annotations = Map::new();
    for name in HINTS {
        if let Some(value) = hint(tool, name) {
            annotations.insert(name.to_owned(), value.into());
        }
    }
    if let Some(title @ Value::String(_)) = tool.get("title").or_else(|| tool.get("annotations")?.get("title")) {
        annotations.insert("title".to_owned(), title.clone());
    }
    if let Some(meta @ Value::Object(_)) = tool.get("_meta") {
        annotations.insert("_meta".to_owned(), meta.clone());
    }
    annotations
}

/// A tool that gives no hints is taken to be destructive.
fn tool_policy(tool: &Entry, settings: &ServerSettings) -> ToolPolicy {
    let only_reads = hint(tool, "readOnlyHint") == Some(true) && hint(tool, "destructiveHint") != Some(true);
    let is_destructive = !only_reads && hint(tool, "destructiveHint") != Some(false);
    let needs_approval = match settings.ask {
        UpstreamApprovalMode::None => false,
        UpstreamApprovalMode::Destructive => is_destructive,
        UpstreamApprovalMode::Writes => !only_reads,
        UpstreamApprovalMode::All => true,
    };
    let effect = if only_reads { Effect::Reads } else { Effect::Acts };
    ToolPolicy { effect, ..base_policy(needs_approval) }
}

fn base_policy(needs_approval: bool) -> ToolPolicy {
    ToolPolicy::READS.asks(if needs_approval { ApprovalMode::ByDefault } else { ApprovalMode::No }).own_time()
}

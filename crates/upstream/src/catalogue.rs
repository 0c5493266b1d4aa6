//! Makes tools of what the stored discoveries hold. It asks no upstream.

use std::{collections::HashSet, sync::Arc};

use guichet_core::{
    settings::{ServerSettings, project::Project, upstream::Ask},
    spec::{
        Asks, Effect, Schema, ToolPolicy, ToolSpec, Visibility,
        foreign::{self, Foreign, Offer, OfferKind, Operation, qualified},
    },
};
use serde_json::{Map, Value, json};

use crate::{
    Upstreams,
    discovery::{Discovery, Entry, PROMPTS, RESOURCES, TEMPLATES, TOOLS},
    headers::take_marks,
    naming::Names,
    tool::RemoteTool,
};

const HINTS: [&str; 4] = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];

impl Upstreams {
    pub(crate) fn catalogue(self: &Arc<Self>, project: &Project) -> Vec<RemoteTool> {
        let custom = project.custom_tools.iter().map(|tool| tool.spec.name.as_str());
        let mut tool_names = Names::beside(self.built_in.iter().map(String::as_str).chain(custom));
        let mut prompt_names = Names::default();
        let mut uris = HashSet::new();
        let mut tools = Vec::new();
        for (server, settings) in project.settings.upstreams() {
            let Some(found) = self.discovery(&project.name, server) else { continue };
            let maker = Maker { upstreams: self, server, settings };
            let prefix = settings.prefix.as_deref();
            tools
                .extend(found.tools.iter().map(|it| maker.tool(tool_names.give(server, prefix, TOOLS.key_of(it)), it)));
            if found.has_resources {
                let operations = [
                    (Operation::Read, foreign::RESOURCES),
                    (Operation::Subscribe, "resources/subscribe"),
                    (Operation::CompleteTemplate, "resources/complete"),
                ];
                tools.extend(maker.unlisted(foreign::RESOURCES, &operations, resources(server, &found, &mut uris)));
            }
            if !found.prompts.is_empty() {
                let offer = |entry: &Entry| {
                    let own = PROMPTS.key_of(entry).to_owned();
                    Offer {
                        kind: OfferKind::Prompt,
                        listed: prompt_names.give(server, prefix, &own),
                        own,
                        about: entry.clone(),
                    }
                };
                let operations =
                    [(Operation::Prompt, foreign::PROMPTS), (Operation::CompletePrompt, "prompts/complete")];
                tools.extend(maker.unlisted(foreign::PROMPTS, &operations, found.prompts.iter().map(offer).collect()));
            }
        }
        tools
    }
}

/// Each keeps its URI, as results link to it, unless that is taken.
fn resources(server: &str, found: &Discovery, taken: &mut HashSet<String>) -> Arc<[Offer]> {
    let listed = found.resources.iter().map(|entry| (OfferKind::Resource, RESOURCES.key_of(entry), entry));
    let templates = found.templates.iter().map(|entry| (OfferKind::Template, TEMPLATES.key_of(entry), entry));
    let offer = |(kind, own, entry): (_, &str, &Entry)| {
        let is_free = !own.starts_with("guichet:") && taken.insert(own.to_owned());
        let listed = if is_free { own.to_owned() } else { qualified(server, own) };
        Offer { kind, own: own.to_owned(), listed, about: entry.clone() }
    };
    listed.chain(templates).map(offer).collect()
}

struct Maker<'a> {
    upstreams: &'a Arc<Upstreams>,
    server: &'a str,
    settings: &'a ServerSettings,
}

fn schema(value: Value) -> Schema {
    Arc::new(if let Value::Object(fields) = value { fields } else { Map::new() })
}

impl Maker<'_> {
    fn tool(&self, name: String, entry: &Entry) -> RemoteTool {
        let hint = |name: &str| entry.get("annotations")?.get(name)?.as_bool();
        let only_reads = hint("readOnlyHint") == Some(true) && hint("destructiveHint") != Some(true);
        let is_destructive = !only_reads && hint("destructiveHint") != Some(false);
        let asks = match self.settings.ask {
            Ask::None => false,
            Ask::Destructive => is_destructive,
            Ask::Writes => !only_reads,
            Ask::All => true,
        };
        let mut about: Map<_, _> =
            HINTS.iter().filter_map(|name| Some(((*name).to_owned(), hint(name)?.into()))).collect();
        let title = entry.get("title").or_else(|| entry.get("annotations")?.get("title")).filter(|it| it.is_string());
        about.extend(title.map(|title| ("title".to_owned(), title.clone())));

        let mut input = entry.get("inputSchema").cloned().unwrap_or_default();
        let mirrored = take_marks(&mut input).unwrap_or_default();
        let own = TOOLS.key_of(entry).to_owned();
        let effect = if only_reads { Effect::Reads } else { Effect::Acts };
        let spec = ToolSpec {
            name,
            server: self.server.to_owned(),
            description: entry.get("description").and_then(Value::as_str).unwrap_or_default().to_owned(),
            input_schema: schema(input),
            output_schema: entry.get("outputSchema").cloned().map(schema),
            policy: ToolPolicy { effect, ..policy(asks) },
            foreign: Some(Arc::new(Foreign { name: own, operation: Operation::Call, about, offers: Arc::default() })),
        };
        RemoteTool { spec, mirrored, upstreams: self.upstreams.clone() }
    }

    /// `granted_as` stands for all of `operations` in a ceiling or a grant.
    fn unlisted(&self, granted_as: &str, operations: &[(Operation, &str)], offers: Arc<[Offer]>) -> Vec<RemoteTool> {
        let tool = |&(operation, name): &(Operation, &str)| {
            let key = operation.key();
            let foreign = Foreign { name: granted_as.to_owned(), operation, about: Map::new(), offers: offers.clone() };
            let spec = ToolSpec {
                name: format!("{}__{name}", self.server),
                server: self.server.to_owned(),
                description: String::new(),
                input_schema: schema(
                    json!({"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}),
                ),
                output_schema: None,
                policy: ToolPolicy { visibility: Visibility::Unlisted, ..policy(self.settings.ask == Ask::All) },
                foreign: Some(Arc::new(foreign)),
            };
            RemoteTool { spec, mirrored: Vec::new(), upstreams: self.upstreams.clone() }
        };
        operations.iter().map(tool).collect()
    }
}

fn policy(asks: bool) -> ToolPolicy {
    ToolPolicy::READS.asks(if asks { Asks::ByDefault } else { Asks::No }).own_time()
}

//! Spells what the gate lists as MCP tools, resources and prompts.

use guichet_core::spec::{Asks, Effect, foreign::OfferKind};
use guichet_gate::{Gate, ListedOffer, ListedTool, identity::Identity};
use rmcp::model::{Prompt, Resource, ResourceTemplate, Tool, ToolAnnotations};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub(crate) fn tool(ListedTool { tool, is_typed, fenced }: &ListedTool) -> Tool {
    let spec = tool.spec();
    let about = |key: &str| spec.foreign.as_ref()?.about.get(key);
    let hint = |key: &str| about(key)?.as_bool();
    let hints = match spec.policy.effect {
        _ if spec.foreign.is_some() => ToolAnnotations::from_raw(
            None,
            hint("readOnlyHint"),
            hint("destructiveHint"),
            hint("idempotentHint"),
            hint("openWorldHint"),
        ),
        Effect::Reads => ToolAnnotations::new().read_only(true),
        effect => ToolAnnotations::new().read_only(false).destructive(effect == Effect::Acts),
    };
    let (description, schema) = fenced
        .as_deref()
        .map_or((&spec.description, &spec.input_schema), |fenced| (&fenced.description, &fenced.input_schema));
    let mut tool = Tool::new(spec.name.clone(), description.clone(), schema.clone()).with_annotations(hints);
    tool.title = about("title").and_then(Value::as_str).filter(|_| fenced.is_none()).map(str::to_owned);
    // Before any rule: a client may want to know which calls can take a while.
    if spec.policy.asks != Asks::No {
        tool.meta.get_or_insert_default().insert("guichet/asks".to_owned(), true.into());
    }
    match spec.output_schema.clone().filter(|_| *is_typed) {
        Some(schema) => tool.with_raw_output_schema(schema),
        None => tool,
    }
}

pub(crate) fn resources(gate: &Gate, identity: &Identity) -> Vec<Resource> {
    let own = gate.tools(identity).into_iter().filter_map(|listed| listed.tool.spec().policy.resource);
    let own =
        own.filter(|it| it.argument.is_none()).map(|it| Resource::new(it.uri, it.name).with_mime_type("text/plain"));
    own.chain(offered(gate, identity, OfferKind::Resource, "uri")).collect()
}

pub(crate) fn templates(gate: &Gate, identity: &Identity) -> Vec<ResourceTemplate> {
    let own = gate.tools(identity).into_iter().filter_map(|listed| listed.tool.spec().policy.resource);
    let own = own.filter(|it| it.argument.is_some());
    let own = own.map(|it| ResourceTemplate::new(it.uri, it.name).with_mime_type("text/plain"));
    own.chain(offered(gate, identity, OfferKind::Template, "uriTemplate")).collect()
}

pub(crate) fn prompts(gate: &Gate, identity: &Identity) -> Vec<Prompt> {
    offered(gate, identity, OfferKind::Prompt, "name").collect()
}

/// An entry whose other fields are of the wrong types is listed without them.
fn offered<T: DeserializeOwned>(
    gate: &Gate,
    identity: &Identity,
    kind: OfferKind,
    key: &str,
) -> impl Iterator<Item = T> {
    gate.offers(identity, kind).into_iter().filter_map(move |ListedOffer { key: listed, mut about }| {
        let least =
            Map::from_iter([("name".to_owned(), listed.clone().into()), (key.to_owned(), listed.clone().into())]);
        about.entry("name").or_insert_with(|| listed.clone().into());
        about.insert(key.to_owned(), listed.into());
        [about, least].into_iter().find_map(|entry| serde_json::from_value(entry.into()).ok())
    })
}

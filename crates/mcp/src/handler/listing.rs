//! Spells what the gate lists as MCP tools, resources and prompts.

use guichet_core::{
    spec,
    spec::{ApprovalMode, Effect, ToolSpec, Visibility, upstream::OfferKind},
};
use guichet_gate::{Gate, ListedOffer, ListedTool, describe_hidden_upstreams, identity::Identity};
use rmcp::model::{Prompt, Resource, ResourceTemplate, Tool, ToolAnnotations};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::chat_keys;
use crate::request_info::RequestInfo;

const INSTRUCTIONS: &str = include_str!("instructions.md");
/// Codex adds the instructions to every tool's description, so a topic that they named would match every search.
const SHORT_INSTRUCTIONS: &str = include_str!("short_instructions.md");
const CODEX_CLIENT_NAME: &str = "codex-mcp-client";
/// A chat's key adds some 8 tokens to each tool, so a short list that has it leaves these to `find_tools` as well.
const LEFT_OUT_WITH_CHAT_KEYS: [&str; 2] = ["set_checked", "upload_file"];
/// Gemini CLI adds some 60 tokens to each tool, and so it gets fewer still.
const LEFT_OUT_FOR_GEMINI: [&str; 11] = [
    "evaluate",
    "get_text",
    "go_back",
    "list_files",
    "profile_use",
    "scroll",
    "select_option",
    "set_checked",
    "tab_open",
    "upload_file",
    "write_file",
];
const GEMINI_CLIENT_NAME: &str = "gemini-cli-mcp-client";

/// A short list leaves the upstreams' tools out, so there the description of `find_tools` names them.
pub(super) fn list_tools(gate: &Gate, info: &RequestInfo, client_name: &str) -> Vec<Tool> {
    let left_out = if info.is_compact { Visibility::Full } else { Visibility::CompactOnly };
    let granted = gate.tools(&info.identity);
    let specs = granted.iter().map(|listed| listed.tool.spec());
    let mut tools = Vec::new();
    for listed in granted.iter().filter(|listed| listed.tool.spec().policy.visibility != left_out) {
        let mut tool = to_tool(listed);
        if let Some(upstreams) = describe_hidden_upstreams(listed.tool.spec(), specs.clone()) {
            tool.description.get_or_insert_default().to_mut().push_str(&upstreams);
        }
        tools.push(tool);
    }
    if info.uses_chat_keys {
        tools.retain(|tool| !info.is_compact || !LEFT_OUT_WITH_CHAT_KEYS.contains(&tool.name.as_ref()));
        tools.iter_mut().for_each(chat_keys::add_argument);
    }
    if info.is_compact && client_name == GEMINI_CLIENT_NAME {
        tools.retain(|tool| !LEFT_OUT_FOR_GEMINI.contains(&tool.name.as_ref()));
    }
    tools
}

/// A client of the short list gets an upstream's instructions from `find_tools`, together with its tools.
pub(super) fn instructions(gate: &Gate, identity: &Identity, is_compact: bool, client_name: &str) -> String {
    if client_name == CODEX_CLIENT_NAME {
        return SHORT_INSTRUCTIONS.to_owned();
    }
    let mut parts = vec![INSTRUCTIONS.to_owned()];
    if !is_compact {
        parts.extend(gate.upstream_instructions(identity));
    }
    parts.join("\n")
}

pub(super) fn to_tool(listed: &ListedTool) -> Tool {
    let spec = listed.tool.spec();
    let mut tool = match &listed.fenced {
        Some(fenced) => Tool::new(spec.name.clone(), fenced.description.clone(), fenced.input_schema.clone()),
        None => Tool::new(spec.name.clone(), spec.description.clone(), spec.input_schema.clone()),
    };
    tool.annotations = Some(annotations(spec));
    if listed.fenced.is_none()
        && let Some(foreign) = &spec.upstream
    {
        tool.title = foreign.about.get("title").and_then(Value::as_str).map(str::to_owned);
    }
    if let Some(Value::Object(meta)) = spec.upstream.as_ref().and_then(|foreign| foreign.about.get("_meta")) {
        // Some clients show a model the texts in there, and no fence would be around them.
        let is_passed = |value: &Value| listed.fenced.is_none() || value.is_boolean() || value.is_number();
        for (key, value) in meta.iter().filter(|(key, value)| !key.starts_with("guichet/") && is_passed(value)) {
            tool.meta.get_or_insert_default().insert(key.clone(), value.clone());
        }
    }
    // A client may want to know which calls can take a while. The operator's rules are not taken into account.
    if spec.policy.asks != ApprovalMode::No {
        tool.meta.get_or_insert_default().insert("guichet/asks".to_owned(), true.into());
    }
    if listed.is_typed {
        tool.output_schema.clone_from(&spec.output_schema);
    }
    tool
}

fn annotations(spec: &ToolSpec) -> ToolAnnotations {
    if let Some(foreign) = &spec.upstream {
        let hint = |key: &str| foreign.about.get(key)?.as_bool();
        return ToolAnnotations::from_raw(
            None,
            hint("readOnlyHint"),
            hint("destructiveHint"),
            hint("idempotentHint"),
            hint("openWorldHint"),
        );
    }
    match spec.policy.effect {
        Effect::Reads => ToolAnnotations::new().read_only(true),
        effect => ToolAnnotations::new().read_only(false).destructive(effect == Effect::Acts),
    }
}

pub(super) fn list_resources(gate: &Gate, identity: &Identity) -> Vec<Resource> {
    built_in_resources(gate, identity)
        .filter(|resource| resource.argument.is_none())
        .map(|resource| Resource::new(resource.uri, resource.name).with_mime_type("text/plain"))
        .chain(upstream_offers(gate, identity, OfferKind::Resource))
        .collect()
}

pub(super) fn list_templates(gate: &Gate, identity: &Identity) -> Vec<ResourceTemplate> {
    built_in_resources(gate, identity)
        .filter(|resource| resource.argument.is_some())
        .map(|resource| ResourceTemplate::new(resource.uri, resource.name).with_mime_type("text/plain"))
        .chain(upstream_offers(gate, identity, OfferKind::Template))
        .collect()
}

pub(super) fn list_prompts(gate: &Gate, identity: &Identity) -> Vec<Prompt> {
    upstream_offers(gate, identity, OfferKind::Prompt).collect()
}

fn built_in_resources(gate: &Gate, identity: &Identity) -> impl Iterator<Item = spec::Resource> {
    gate.tools(identity).into_iter().filter_map(|listed| listed.tool.spec().policy.resource)
}

fn upstream_offers<T: DeserializeOwned>(gate: &Gate, identity: &Identity, kind: OfferKind) -> impl Iterator<Item = T> {
    let key_field = match kind {
        OfferKind::Resource => "uri",
        OfferKind::Template => "uriTemplate",
        OfferKind::Prompt => "name",
    };
    gate.offers(identity, kind).into_iter().filter_map(move |offer| to_entry(offer, key_field))
}

/// An entry whose other fields are of the wrong types is listed without them.
fn to_entry<T: DeserializeOwned>(ListedOffer { key, mut about }: ListedOffer, key_field: &str) -> Option<T> {
    about.entry("name").or_insert_with(|| json!(key));
    about.insert(key_field.to_owned(), json!(key));
    let bare_entry = |_| serde_json::from_value(json!({"name": key, key_field: key}));
    serde_json::from_value(about.into()).or_else(bare_entry).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offer_with_a_malformed_field_is_listed_bare() {
        let about = serde_json::from_value(json!({"name": "Notes", "size": "large"})).unwrap();
        let resource: Option<Resource> = to_entry(ListedOffer { key: "file:///a".to_owned(), about }, "uri");
        assert_eq!(json!(resource), json!({"uri": "file:///a", "name": "file:///a"}));
    }
}

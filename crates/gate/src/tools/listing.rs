//! What an agent is shown of the tools, resources and prompts that it may use. An upstream's words are fenced.

use std::sync::Arc;

use guichet_core::{
    policy::grant::access,
    spec::{
        ToolSpec, Visibility,
        upstream::{OfferKind, UpstreamOperation},
    },
    text::{cut, spelling::likely, visible},
    tool::Tool,
};
use serde_json::{Map, Value};

use super::{
    call_tool::has_no_fixed_result,
    registry::{FencedDeclaration, ToolRegistry},
};
use crate::{
    identity::Identity,
    output::{Fence, is_fenced},
};

const MAX_OFFER_NAME_CHARS: usize = 100;
const MAX_QUOTED_NAME_CHARS: usize = 200;
/// A fenced offer keeps only these fields.
const FENCED_OFFER_FIELDS: [&str; 5] = ["name", "description", "mimeType", "size", "arguments"];
/// These keywords of a schema hold prose that is dropped, and not fenced.
const DROPPED_KEYWORDS: [&str; 3] = ["title", "$comment", "markdownDescription"];

/// A tool as one agent sees it.
pub struct ListedTool {
    pub tool: Arc<dyn Tool>,
    /// Whether its results come with a typed value, which would carry text past the fence.
    pub is_typed: bool,
    /// This stands in place of an upstream's own description and schema.
    pub fenced: Option<Arc<FencedDeclaration>>,
}

/// An upstream's resource, template or prompt, as one agent sees it.
pub struct ListedOffer {
    /// The URI of a resource or a template, or the name of a prompt.
    pub key: String,
    /// The fields with which its server describes it.
    pub about: Map<String, Value>,
}

pub(crate) fn list_tools(registry: &ToolRegistry, fence: &Fence, identity: &Identity) -> Vec<ListedTool> {
    let project = identity.project();
    let mut listed = Vec::new();
    for registered in registry.catalogue(&project).iter() {
        let spec = registered.tool.spec();
        if spec.policy.visibility == Visibility::Unlisted {
            continue;
        }
        let Some(access) = access(&project.settings, identity.who(), spec) else { continue };
        let is_fenced = is_fenced(&project.settings, spec, access);
        let fenced = if is_fenced && spec.upstream.is_some() {
            Some(registered.fenced.get_or_init(|| Arc::new(fence_declaration(fence, spec))).clone())
        } else {
            None
        };
        let is_typed = !is_fenced && !has_no_fixed_result(spec);
        listed.push(ListedTool { tool: registered.tool.clone(), is_typed, fenced });
    }
    listed
}

pub(crate) fn list_offers(
    registry: &ToolRegistry,
    fence: &Fence,
    identity: &Identity,
    kind: OfferKind,
) -> Vec<ListedOffer> {
    let project = identity.project();
    let mut listed = Vec::new();
    for registered in registry.catalogue(&project).iter() {
        let spec = registered.tool.spec();
        let Some(foreign) = &spec.upstream else { continue };
        if !matches!(foreign.operation, UpstreamOperation::Read | UpstreamOperation::Prompt) {
            continue;
        }
        let Some(access) = access(&project.settings, identity.who(), spec) else { continue };
        for offer in foreign.offers.iter().filter(|offer| offer.kind == kind) {
            let mut about = offer.about.clone();
            if is_fenced(&project.settings, spec, access) {
                fence_offer(fence, &spec.server, &mut about);
            }
            listed.push(ListedOffer { key: offer.listed_name.clone(), about });
        }
    }
    listed
}

/// Tells an agent, which has the tools `granted`, that what it asked for is not among them.
pub(crate) fn unknown_tool_message(requested_name: &str, granted: &[ListedTool]) -> String {
    let name = visible(cut(requested_name, MAX_QUOTED_NAME_CHARS));
    if name.contains("://") {
        return format!("There is no resource \"{name}\".");
    }
    if name.ends_with(" /files") {
        return "This agent has no workspace.".to_owned();
    }
    let granted_names = granted.iter().map(|listed| listed.tool.spec().name.as_str());
    let advice = match likely(requested_name, granted_names) {
        Some(nearest) => format!("The nearest is {nearest}."),
        None if granted.is_empty() => "This agent has no tools; the operator can grant some.".to_owned(),
        None => "List the tools to see what there is.".to_owned(),
    };
    format!("There is no tool named \"{name}\". {advice}")
}

fn fence_declaration(fence: &Fence, spec: &ToolSpec) -> FencedDeclaration {
    let mut schema = (*spec.input_schema).clone();
    fence_schema(fence, &spec.server, &mut schema);
    FencedDeclaration { description: fence.wrap(&spec.server, &spec.description), input_schema: Arc::new(schema) }
}

fn fence_offer(fence: &Fence, server: &str, about: &mut Map<String, Value>) {
    about.retain(|field, _| FENCED_OFFER_FIELDS.contains(&field.as_str()));
    if let Some(Value::String(name)) = about.get_mut("name") {
        name.truncate(cut(name, MAX_OFFER_NAME_CHARS).len());
    }
    fence_schema(fence, server, about);
}

/// Fences each description in a schema, and drops the other prose.
fn fence_schema(fence: &Fence, server: &str, schema: &mut Map<String, Value>) {
    schema.retain(|keyword, _| !DROPPED_KEYWORDS.contains(&keyword.as_str()));
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("description", Value::String(text)) => *text = fence.wrap(server, text),
            // These keywords hold data.
            ("const" | "default" | "enum" | "examples" | "dependentRequired", _) => {}
            // These keywords hold schemas under names, which are not keywords themselves.
            (
                "properties" | "patternProperties" | "$defs" | "definitions" | "dependentSchemas" | "dependencies",
                Value::Object(by_name),
            ) => {
                for subschema in by_name.values_mut() {
                    fence_subschemas(fence, server, subschema);
                }
            }
            (_, value) => fence_subschemas(fence, server, value),
        }
    }
}

fn fence_subschemas(fence: &Fence, server: &str, value: &mut Value) {
    match value {
        Value::Object(schema) => fence_schema(fence, server, schema),
        Value::Array(items) => {
            for item in items {
                fence_subschemas(fence, server, item);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_prose_of_a_schema_is_fenced_at_any_depth() {
        let fence = Fence::new([1; 32]);
        let with = |prose: &dyn Fn(&str) -> String| {
            json!({"properties": {
                "title": {"anyOf": [{"description": prose("a")}], "default": {"description": "b", "title": "c"}},
                "description": {"items": {"description": prose("d")}},
            }})
        };
        let mut schema = with(&|text| text.to_owned());
        schema["title"] = "dropped".into();
        fence_schema(&fence, "s", schema.as_object_mut().unwrap());
        assert_eq!(schema, with(&|text| fence.wrap("s", text)));
    }
}

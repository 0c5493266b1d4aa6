//! What an agent is shown of the tools, resources and prompts that it may use. An upstream's words are fenced.

use std::sync::Arc;

use guichet_core::{
    policy::grant::access,
    spec::{
        Schema, Visibility,
        foreign::{Offer, OfferKind, Operation},
    },
    text::cut,
    tool::Tool,
};
use serde_json::{Map, Value};

use crate::{
    Gate,
    identity::Identity,
    output::{fence::Fence, presenter::is_fenced},
    tools::find_tools,
};

/// A tool as one agent sees it.
pub struct Listed {
    pub tool: Arc<dyn Tool>,
    /// Whether its results come with a typed value, which would carry text past the fence.
    pub is_typed: bool,
    /// What stands in place of an upstream's description and schema.
    pub fenced: Option<Arc<(String, Schema)>>,
}

impl Gate {
    /// The tools that `identity` may use, in a stable order.
    pub fn tools(&self, identity: &Identity) -> Vec<Listed> {
        let project = identity.project();
        let mut listed = Vec::new();
        for registered in self.registry.of(&project).all() {
            let spec = registered.tool.spec();
            let access = access(&project.settings, identity.who(), spec)
                .filter(|_| spec.policy.visibility != Visibility::Unlisted);
            let Some(is_fenced) = access.map(|access| is_fenced(&project.settings, spec, access)) else { continue };
            let fence = || {
                let mut schema = (*spec.input_schema).clone();
                fence_keywords(&self.fence, &spec.server, &mut schema);
                Arc::new((self.fence.wrap(&spec.server, &spec.description), Arc::new(schema)))
            };
            listed.push(Listed {
                tool: registered.tool.clone(),
                is_typed: !is_fenced && !find_tools::has_no_fixed_result(spec),
                fenced: (is_fenced && spec.foreign.is_some()).then(|| registered.fenced.get_or_init(fence).clone()),
            });
        }
        listed
    }

    /// The upstreams' resources, templates or prompts: each one's URI or name, and what its server says of it.
    pub fn offers(&self, identity: &Identity, kind: OfferKind) -> Vec<(String, Map<String, Value>)> {
        let project = identity.project();
        let mut listed = Vec::new();
        for spec in self.registry.of(&project).all().map(|registered| registered.tool.spec()) {
            let foreign =
                spec.foreign.as_ref().filter(|it| matches!(it.operation, Operation::Read | Operation::Prompt));
            let Some((foreign, access)) = foreign.zip(access(&project.settings, identity.who(), spec)) else {
                continue;
            };
            let shown = |offer: &Offer| {
                let mut about = offer.about.clone();
                if is_fenced(&project.settings, spec, access) {
                    about.retain(|key, _| {
                        ["name", "description", "mimeType", "size", "arguments"].contains(&key.as_str())
                    });
                    if let Some(Value::String(name)) = about.get_mut("name") {
                        name.truncate(cut(name, 100).len());
                    }
                    fence_keywords(&self.fence, &spec.server, &mut about);
                }
                (offer.listed.clone(), about)
            };
            listed.extend(foreign.offers.iter().filter(|offer| offer.kind == kind).map(shown));
        }
        listed
    }
}

/// Fences each description in a schema, and drops the other prose.
fn fence_keywords(fence: &Fence, server: &str, schema: &mut Map<String, Value>) {
    fn within(fence: &Fence, server: &str, value: &mut Value) {
        match value {
            Value::Object(schema) => fence_keywords(fence, server, schema),
            Value::Array(all) => all.iter_mut().for_each(|one| within(fence, server, one)),
            _ => {}
        }
    }
    schema.retain(|keyword, _| !["title", "$comment", "markdownDescription"].contains(&keyword.as_str()));
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("description", Value::String(text)) => *text = fence.wrap(server, text),
            ("const" | "default" | "enum" | "examples" | "dependentRequired", _) => {}
            (
                "properties" | "patternProperties" | "$defs" | "definitions" | "dependentSchemas" | "dependencies",
                Value::Object(by_name),
            ) => by_name.values_mut().for_each(|one| within(fence, server, one)),
            (_, value) => within(fence, server, value),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn prose_is_fenced_at_any_depth_and_data_is_left_as_it_is() {
        let fence = Fence::new([1; 32]);
        let with = |prose: &dyn Fn(&str) -> String| {
            json!({"properties": {
                "title": {"anyOf": [{"description": prose("a")}], "default": {"description": "b", "title": "c"}},
                "description": {"items": {"description": prose("d")}},
            }})
        };
        let mut schema = with(&|text| text.to_owned());
        schema["title"] = "dropped".into();
        fence_keywords(&fence, "s", schema.as_object_mut().unwrap());
        assert_eq!(schema, with(&|text| fence.wrap("s", text)));
    }
}

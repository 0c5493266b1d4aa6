//! What an agent is shown of the tools, resources and prompts that it may use. An upstream's words are fenced.

use std::{collections::BTreeMap, sync::Arc};

use guichet_core::{
    policy::grant::access,
    spec::{
        Visibility,
        upstream::{OfferKind, UpstreamOperation},
    },
    text::{cut, spelling::likely, visible},
    tool::Tool,
};
use serde_json::{Map, Value};

use super::{
    call_tool::has_no_fixed_result,
    declaration::{FencedDeclaration, fence_declaration, fence_offer},
    registry::ToolRegistry,
};
use crate::{
    identity::Identity,
    output::{Fence, is_fenced},
};

/// `find_tools` gives the rest.
const MAX_INSTRUCTION_CHARS: usize = 2000;
const MAX_QUOTED_NAME_CHARS: usize = 200;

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
                fence_offer(fence, &mut about);
            }
            listed.push(ListedOffer { key: offer.listed_name.clone(), about });
        }
    }
    listed
}

/// Returns how each upstream that the agent may use says that it is to be used.
pub(crate) fn list_instructions(registry: &ToolRegistry, fence: &Fence, identity: &Identity) -> Vec<String> {
    let project = identity.project();
    let mut by_server = BTreeMap::new();
    for registered in registry.catalogue(&project).iter() {
        let spec = registered.tool.spec();
        if let Some(foreign) = &spec.upstream
            && !foreign.instructions.is_empty()
            && !by_server.contains_key(&spec.server)
            && let Some(access) = access(&project.settings, identity.who(), spec)
        {
            let text = cut(&foreign.instructions, MAX_INSTRUCTION_CHARS);
            let text = if is_fenced(&project.settings, spec, access) { &fence.wrap(&spec.server, text) } else { text };
            by_server.insert(spec.server.clone(), format!("The server {} says of its tools:\n{text}", spec.server));
        }
    }
    by_server.into_values().collect()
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

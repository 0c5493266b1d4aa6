//! Finds a tool by any spelling of its name, or by a resource or a prompt that it serves.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use guichet_core::{
    names::{ProjectName, fold_tool_name},
    settings::project::Project,
    spec::{
        Arguments, ToolSpec,
        upstream::{Claim, UpstreamOperation},
    },
    tool::{Server, Tool, ToolSource},
};
use parking_lot::Mutex;

use super::{
    arguments::{ArgumentValidator, remove_scheduling_flag},
    call_tool::CallTool,
    declaration::FencedDeclaration,
};

/// The thing that a caller asks for.
#[derive(Clone, PartialEq)]
pub enum CallTarget {
    Tool {
        name: String,
        arguments: Arguments,
    },
    /// A resource by its URI, or a prompt by its name.
    Offer {
        operation: UpstreamOperation,
        key: String,
        arguments: Arguments,
    },
}

pub(crate) struct ResolvedTarget<'a> {
    /// This is `None` if no tool serves the target.
    pub(crate) registered: Option<&'a RegisteredTool>,
    /// The tool or resource, as the caller spelled it.
    pub(crate) requested_name: String,
    pub(crate) arguments: Arguments,
}

/// A tool, with what the gate works out once for it.
pub(crate) struct RegisteredTool {
    pub(crate) tool: Arc<dyn Tool>,
    pub(crate) validator: ArgumentValidator,
    pub(super) fenced: OnceLock<Arc<FencedDeclaration>>,
}

pub(crate) struct ToolRegistry {
    built_in: Vec<Arc<RegisteredTool>>,
    sources: Vec<ToolSource>,
    catalogues: Mutex<HashMap<ProjectName, Arc<ToolCatalogue>>>,
}

/// The tools of one project, as its files stood at one moment.
pub(crate) struct ToolCatalogue {
    project: Arc<Project>,
    tools: Vec<Arc<RegisteredTool>>,
    index_by_name: HashMap<String, usize>,
    /// An upstream's tools are not in this map, since they answer only to their exact names.
    index_by_folded_name: HashMap<String, usize>,
}

/// An upstream that serves a resource or a prompt.
struct OfferOwner<'a> {
    registered: &'a RegisteredTool,
    claim: Claim,
    /// The URI or the name as the upstream spells it.
    upstream_key: String,
}

impl RegisteredTool {
    pub(crate) fn new(tool: Arc<dyn Tool>) -> Arc<Self> {
        Arc::new(Self { tool, validator: ArgumentValidator::default(), fenced: OnceLock::new() })
    }
}

impl ToolRegistry {
    pub(crate) fn new(servers: Vec<Server>, sources: Vec<ToolSource>) -> Self {
        let built_in = servers.into_iter().flat_map(|server| server.tools).map(RegisteredTool::new).collect();
        Self { built_in, sources, catalogues: Mutex::default() }
    }

    /// Returns the project's catalogue, which is made anew whenever its files have changed.
    pub(crate) fn catalogue(&self, project: &Arc<Project>) -> Arc<ToolCatalogue> {
        let mut catalogues = self.catalogues.lock();
        if let Some(cached) = catalogues.get(&project.name)
            && Arc::ptr_eq(&cached.project, project)
        {
            return cached.clone();
        }
        let declared = self.sources.iter().flat_map(|source| source(project)).map(RegisteredTool::new);
        let tools = self.built_in.iter().cloned().chain(declared).collect();
        let catalogue = Arc::new(ToolCatalogue::new(project.clone(), tools));
        catalogues.insert(project.name.clone(), catalogue.clone());
        catalogue
    }
}

impl ToolCatalogue {
    /// If two tools have one name, the first keeps it. Any name comes before an alias.
    fn new(project: Arc<Project>, tools: Vec<Arc<RegisteredTool>>) -> Self {
        let mut index_by_name = HashMap::new();
        let mut index_by_folded_name = HashMap::new();
        let specs = tools.iter().map(|registered| registered.tool.spec()).enumerate();
        for (index, spec) in specs.clone() {
            if is_callable_by_name(spec) {
                index_by_name.entry(spec.name.clone()).or_insert(index);
            }
            if spec.upstream.is_none() {
                index_by_folded_name.entry(fold_tool_name(&spec.name)).or_insert(index);
            }
        }
        for (index, spec) in specs {
            if spec.upstream.is_none()
                && let Some(alias) = spec.policy.alias
            {
                index_by_folded_name.entry(fold_tool_name(alias)).or_insert(index);
            }
        }
        Self { project, tools, index_by_name, index_by_folded_name }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &RegisteredTool> {
        self.tools.iter().map(Arc::as_ref)
    }

    pub(crate) fn resolve(&self, target: CallTarget, is_granted: impl Fn(&ToolSpec) -> bool) -> ResolvedTarget<'_> {
        match target {
            CallTarget::Tool { name, arguments } => {
                let outer = self.resolve_tool(name, arguments);
                match CallTool::parse(&outer.requested_name, &outer.arguments) {
                    Some(inner) => self.resolve_tool(inner.name, inner.arguments.unwrap_or_default()),
                    None => outer,
                }
            }
            CallTarget::Offer { operation, key, arguments } => {
                self.resolve_offer(operation, key, arguments, is_granted)
            }
        }
    }

    fn resolve_tool(&self, name: String, mut arguments: Arguments) -> ResolvedTarget<'_> {
        let index = self.index_by_name.get(&name).or_else(|| self.index_by_folded_name.get(&fold_tool_name(&name)));
        let registered = index.map(|&index| &*self.tools[index]);
        if let Some(registered) = registered {
            remove_scheduling_flag(registered.tool.spec(), &mut arguments);
        }
        ResolvedTarget { registered, requested_name: name, arguments }
    }

    fn resolve_offer(
        &self,
        operation: UpstreamOperation,
        key: String,
        mut arguments: Arguments,
        is_granted: impl Fn(&ToolSpec) -> bool,
    ) -> ResolvedTarget<'_> {
        if operation == UpstreamOperation::Read {
            for registered in self.iter() {
                let resource = registered.tool.spec().policy.resource;
                if let Some(arguments) = resource.and_then(|resource| resource.arguments_for(&key)) {
                    return ResolvedTarget { registered: Some(registered), requested_name: key, arguments };
                }
            }
        }
        let owner = self.find_owner(operation, &key, is_granted);
        let registered = owner.as_ref().map(|owner| owner.registered);
        let upstream_key = owner.map_or_else(|| key.clone(), |owner| owner.upstream_key);
        arguments.insert(operation.key().to_owned(), upstream_key.into());
        ResolvedTarget { registered, requested_name: key, arguments }
    }

    fn find_owner(
        &self,
        operation: UpstreamOperation,
        key: &str,
        is_granted: impl Fn(&ToolSpec) -> bool,
    ) -> Option<OfferOwner<'_>> {
        let mut candidates = Vec::new();
        for registered in self.iter() {
            let spec = registered.tool.spec();
            if let Some(foreign) = &spec.upstream
                && foreign.operation == operation
                && is_granted(spec)
                && let Some((claim, upstream_key)) = foreign.claim(&spec.server, key)
            {
                candidates.push(OfferOwner { registered, claim, upstream_key });
            }
        }
        let best_claim = candidates.iter().map(|candidate| candidate.claim).max()?;
        candidates.retain(|candidate| candidate.claim == best_claim);
        // An upstream is not told of a URI that may as well be another's.
        if best_claim < Claim::Template && candidates.len() > 1 {
            return None;
        }
        candidates.into_iter().next()
    }
}

/// A completion's values pass no fence, so no call by name reaches them.
fn is_callable_by_name(spec: &ToolSpec) -> bool {
    let operation = spec.upstream.as_ref().map(|foreign| foreign.operation);
    matches!(operation, None | Some(UpstreamOperation::Call | UpstreamOperation::Read | UpstreamOperation::Prompt))
}

//! Finds a tool by any spelling of its name, or by a resource or a prompt that it serves.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use guichet_core::{
    names::{ProjectName, fold_tool_name},
    settings::project::Project,
    spec::{
        Arguments, Schema, ToolSpec,
        foreign::{Claim, Operation},
    },
    tool::{Server, Tool, ToolSource},
};
use parking_lot::Mutex;

use crate::{
    Target,
    tools::{arguments::Validator, find_tools},
};

pub(crate) struct Registry {
    built_in: Vec<Arc<Registered>>,
    sources: Vec<ToolSource>,
    catalogues: Mutex<HashMap<ProjectName, Arc<Catalogue>>>,
}

/// The tools of one project, as its files stood at one moment.
pub(crate) struct Catalogue {
    project: Arc<Project>,
    tools: Vec<Arc<Registered>>,
    /// An upstream's tools answer to their exact names, and the others to their folded ones too.
    by_name: HashMap<String, usize>,
    by_folded_name: HashMap<String, usize>,
}

pub(crate) struct Registered {
    pub(crate) tool: Arc<dyn Tool>,
    pub(crate) validator: Validator,
    pub(crate) fenced: OnceLock<Arc<(String, Schema)>>,
}

pub(crate) fn register(tool: Arc<dyn Tool>) -> Arc<Registered> {
    Arc::new(Registered { validator: Validator::default(), fenced: OnceLock::new(), tool })
}

impl Registry {
    pub(crate) fn new(servers: Vec<Server>, sources: Vec<ToolSource>) -> Self {
        let built_in = servers.into_iter().flat_map(|server| server.tools).map(register).collect();
        Self { built_in, sources, catalogues: Mutex::default() }
    }

    pub(crate) fn of(&self, project: &Arc<Project>) -> Arc<Catalogue> {
        let mut catalogues = self.catalogues.lock();
        if let Some(known) = catalogues.get(&project.name).filter(|known| Arc::ptr_eq(&known.project, project)) {
            return known.clone();
        }
        let declared = self.sources.iter().flat_map(|source| source(project)).map(register);
        let tools = Vec::from_iter(self.built_in.iter().cloned().chain(declared));
        // Of two with one name, the first keeps it.
        let specs = || tools.iter().map(|registered| registered.tool.spec()).enumerate().rev();
        let own = specs().filter(|(_, spec)| spec.foreign.is_none());
        let aliases = own.clone().filter_map(|(place, spec)| Some((fold_tool_name(spec.policy.alias?), place)));
        let by_folded_name = aliases.chain(own.map(|(place, spec)| (fold_tool_name(&spec.name), place))).collect();
        // A completion's values pass no fence, so no call by name reaches them.
        let callable = specs().filter(|(_, spec)| {
            spec.foreign
                .as_ref()
                .is_none_or(|it| matches!(it.operation, Operation::Call | Operation::Read | Operation::Prompt))
        });
        let by_name = callable.map(|(place, spec)| (spec.name.clone(), place)).collect();
        let catalogue = Arc::new(Catalogue { project: project.clone(), by_name, by_folded_name, tools });
        catalogues.insert(project.name.clone(), catalogue.clone());
        catalogue
    }
}

impl Catalogue {
    pub(crate) fn all(&self) -> impl Iterator<Item = &Registered> {
        self.tools.iter().map(|registered| &**registered)
    }

    /// The tool if there is one, what the caller named, and the arguments.
    pub(crate) fn resolve(
        &self,
        target: Target,
        is_granted: impl Fn(&ToolSpec) -> bool,
    ) -> (Option<&Registered>, String, Arguments) {
        match target {
            Target::Tool { name, arguments } => {
                let (name, arguments) = find_tools::unwrap(&name, &arguments).unwrap_or((name, arguments));
                let place = self.by_name.get(&name).or_else(|| self.by_folded_name.get(&fold_tool_name(&name)));
                (place.map(|&place| &*self.tools[place]), name, arguments)
            }
            Target::Offer { operation, key, mut arguments } => {
                let built_in = self.all().filter(|_| operation == Operation::Read).find_map(|registered| {
                    Some((registered, registered.tool.spec().policy.resource?.arguments_for(&key)?))
                });
                if let Some((registered, arguments)) = built_in {
                    return (Some(registered), key, arguments);
                }
                let (registered, own) = self.owner_of(operation, &key, is_granted).unzip();
                arguments.insert(operation.key().to_owned(), own.unwrap_or_else(|| key.clone()).into());
                (registered, key, arguments)
            }
        }
    }

    /// An upstream is not told of a URI that may as well be another's.
    fn owner_of(
        &self,
        operation: Operation,
        key: &str,
        is_granted: impl Fn(&ToolSpec) -> bool,
    ) -> Option<(&Registered, String)> {
        let claims = Vec::from_iter(self.all().filter_map(|registered| {
            let spec = registered.tool.spec();
            let foreign = spec.foreign.as_ref().filter(|it| it.operation == operation && is_granted(spec))?;
            Some((registered, foreign.claim(&spec.server, key)?))
        }));
        let best = claims.iter().map(|(_, (claim, _))| *claim).max()?;
        let mut owners = claims.into_iter().filter(|(_, (claim, _))| *claim == best);
        let (registered, (_, own)) = owners.next()?;
        (best >= Claim::Template || owners.next().is_none()).then_some((registered, own))
    }
}

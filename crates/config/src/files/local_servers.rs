//! `local-servers.json` in the home, which is the one place where a server's command is declared.

use std::{collections::BTreeMap, sync::Arc};

use guichet_core::settings::{Settings, local::LocalServer};
use serde::{Deserialize, Serialize};

use super::state;
use crate::source::{SourceFile, WithWarnings};

#[derive(Default, Serialize, Deserialize)]
pub struct LocalServers {
    pub servers: BTreeMap<String, LocalServer>,
}

/// Returns the servers that `settings` refer to, with a warning for each that the home does not declare.
pub(crate) fn parse_those_named(
    source: &SourceFile,
    settings: &Settings,
) -> anyhow::Result<WithWarnings<BTreeMap<String, Arc<LocalServer>>>> {
    let mut named = WithWarnings { value: BTreeMap::new(), warnings: Vec::new() };
    let names = Vec::from_iter(settings.upstreams().filter_map(|(name, server)| Some((name, server.local.as_ref()?))));
    if names.is_empty() {
        return Ok(named);
    }
    let LocalServers { servers } = state::parse(source)?;
    for (name, local_name) in names {
        if let Some(server) = servers.get(local_name) {
            named.value.insert(local_name.clone(), Arc::new(server.clone()));
        } else {
            named.warnings.push(format!(
                "The server {name} cannot start, since this home declares no local server {local_name:?}. Declare it \
                 with `guichet server add {name} -- COMMAND`."
            ));
        }
    }
    Ok(named)
}

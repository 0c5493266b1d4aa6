//! The providers of tools, put together.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use guichet_browser::Browser;
use guichet_core::{
    spec::ToolSpec,
    tool::{Server, ToolSource},
};
use guichet_exec::Runner;
use guichet_net::{Dialer, http};
use guichet_script::Scripts;
use guichet_store::Store;
use guichet_upstream::Upstreams;

use crate::seating::on_one_node;

pub struct Parts {
    pub store: Arc<Store>,
    pub browser: Arc<Browser>,
    pub http: Arc<http::Client>,
    pub scripts: Arc<Scripts>,
    pub runner: Arc<Runner>,
    pub upstreams: Arc<Upstreams>,
}

/// Every built-in tool's declaration.
pub static BUILT_IN: LazyLock<Vec<ToolSpec>> = LazyLock::new(|| {
    let servers = guichet_gate::with_own_servers(servers(None), None);
    servers.iter().flat_map(|server| &server.tools).map(|tool| tool.spec().clone()).collect()
});

pub fn built_in_servers() -> BTreeSet<&'static str> {
    BUILT_IN.iter().map(|tool| tool.server.as_str()).collect()
}

/// Without `parts`, their tools can only be described.
pub fn servers(parts: Option<&Parts>) -> Vec<Server> {
    let [data, secrets] = guichet_data::servers(parts.map(|parts| parts.store.clone()));
    let [workspace, powershell] = guichet_exec::servers(parts.map(|parts| parts.runner.clone()));
    let browser = guichet_browser::server(parts.map(|parts| parts.browser.clone()));
    vec![
        match parts.map(|parts| &parts.store.nodes).filter(|nodes| nodes.are_several()) {
            Some(nodes) => on_one_node(browser, nodes),
            None => browser,
        },
        data,
        guichet_script::server(parts.map(|parts| parts.scripts.clone())),
        http::server(parts.map(|parts| parts.http.clone())),
        secrets,
        workspace,
        powershell,
    ]
}

pub fn sources(parts: &Parts) -> Vec<ToolSource> {
    vec![
        http::endpoint_tools(parts.http.clone()),
        guichet_script::script_tools(parts.scripts.clone()),
        parts.upstreams.tool_source(),
    ]
}

pub fn upstreams(store: Arc<Store>, dialer: Dialer) -> Arc<Upstreams> {
    Upstreams::new(store, dialer, BUILT_IN.iter().map(|tool| tool.name.clone()).collect())
}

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
use guichet_data::{DATA_SERVER, SECRETS_SERVER};
use guichet_exec::Runner;
use guichet_net::{
    Dialer,
    http::{self, HTTP_SERVER},
};
use guichet_script::{SCRIPT_SERVER, Scripts, WorkerTools};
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
    let by_server = [
        guichet_browser::specs(),
        DATA_SERVER.specs(),
        SCRIPT_SERVER.specs(),
        HTTP_SERVER.specs(),
        SECRETS_SERVER.specs(),
        guichet_exec::specs(),
        guichet_gate::specs(),
    ];
    by_server.concat()
});

pub fn built_in_servers() -> BTreeSet<&'static str> {
    BUILT_IN.iter().map(|tool| tool.server.as_str()).collect()
}

pub fn servers(parts: &Parts) -> Vec<Server> {
    let mut browser = guichet_browser::server(&parts.browser);
    if parts.store.nodes.are_several() {
        browser = on_one_node(browser, &parts.store.nodes);
    }
    vec![
        browser,
        DATA_SERVER.bind(&parts.store),
        SCRIPT_SERVER.bind(&Arc::new(parts.scripts.clone())),
        HTTP_SERVER.bind(&parts.http),
        SECRETS_SERVER.bind(&parts.store),
        guichet_exec::workspace_server(&parts.runner),
        guichet_exec::powershell_server(&parts.runner),
    ]
}

pub fn sources(parts: &Parts) -> Vec<ToolSource> {
    vec![
        http::endpoint_tools(parts.http.clone()),
        guichet_script::script_tools(parts.scripts.clone()),
        parts.upstreams.tool_source(),
    ]
}

pub fn scripts(store: Arc<Store>) -> Arc<Scripts> {
    let worker_tools = WorkerTools {
        open_tab: guichet_browser::TAB_OPEN,
        close_tab: guichet_browser::TAB_CLOSE,
        dequeue: guichet_data::QUEUE_DEQUEUE,
        commit: guichet_data::QUEUE_COMMIT,
        abort: guichet_data::QUEUE_ABORT,
    };
    Scripts::new(store, worker_tools)
}

pub fn upstreams(store: Arc<Store>, dialer: Dialer) -> Arc<Upstreams> {
    Upstreams::new(store, dialer, BUILT_IN.iter().map(|tool| tool.name.clone()).collect())
}

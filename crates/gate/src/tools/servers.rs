//! Declares the servers whose tools the gate itself provides.

use std::sync::{Arc, LazyLock};

use guichet_core::{
    spec::ToolSpec,
    tool::{Server, builtin::ServerDefinition},
};
use guichet_store::Store;

use super::{call_tool::CallTool, find_tools::FindTools, read_tool_result::ReadToolResult};

static RESULTS_SERVER: LazyLock<ServerDefinition<Store>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new("results");
    server.add::<ReadToolResult>();
    server
});

static TOOLS_SERVER: LazyLock<ServerDefinition<()>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new("tools");
    server.add::<FindTools>().add::<CallTool>();
    server
});

/// Describes the tools that the gate itself provides.
pub fn gate_tool_specs() -> Vec<ToolSpec> {
    [RESULTS_SERVER.specs(), TOOLS_SERVER.specs()].concat()
}

pub(crate) fn servers(store: &Arc<Store>) -> [Server; 2] {
    [RESULTS_SERVER.bind(store), TOOLS_SERVER.bind(&Arc::new(()))]
}

//! The tools and servers that every project has, against which the names in its files are checked.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use anyhow::ensure;
use guichet_core::{
    settings::custom_tool::{self, CustomTool},
    spec::ToolSpec,
};
use guichet_data::{DATA_SERVER, SECRETS_SERVER};
use guichet_net::http::HTTP_SERVER;
use guichet_script::SCRIPT_SERVER;

pub const MAX_SERVER_NAME_LENGTH: usize = 32;

pub static BUILT_IN_TOOLS: LazyLock<Vec<ToolSpec>> = LazyLock::new(|| {
    let by_server = [
        guichet_browser::specs(),
        DATA_SERVER.specs(),
        SCRIPT_SERVER.specs(),
        HTTP_SERVER.specs(),
        SECRETS_SERVER.specs(),
        guichet_exec::specs(),
        guichet_gate::gate_tool_specs(),
    ];
    by_server.concat()
});

pub fn built_in_servers() -> BTreeSet<&'static str> {
    BUILT_IN_TOOLS.iter().map(|tool| tool.server.as_str()).collect()
}

/// The server of the custom tools counts as built in, even in a project that has none.
pub fn is_built_in_server(name: &str) -> bool {
    name == custom_tool::SERVER || BUILT_IN_TOOLS.iter().any(|tool| tool.server == name)
}

/// Fails unless an upstream server may have this name.
pub fn check_upstream_name(name: &str) -> anyhow::Result<()> {
    let has_valid_characters = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    ensure!(
        (1..=MAX_SERVER_NAME_LENGTH).contains(&name.len()) && has_valid_characters,
        "{name:?} is not a server's name. Use 1 to {MAX_SERVER_NAME_LENGTH} letters, digits, \"-\" or \"_\"."
    );
    ensure!(!is_built_in_server(name), "{name} is a built-in server. Choose another name.");
    Ok(())
}

pub(crate) fn with_built_in_tools(custom_tools: &[Arc<CustomTool>]) -> Vec<ToolSpec> {
    BUILT_IN_TOOLS.iter().chain(custom_tools.iter().map(|tool| &tool.spec)).cloned().collect()
}

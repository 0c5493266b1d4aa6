//! The `browser` server: real Chromium, with a context of its own for each conversation.

mod acting;
mod page;
mod profile;
mod reading;
mod state;
mod takeover;
mod tools;

use std::sync::{Arc, LazyLock};

pub use guichet_core::names::REQUEST_TAKEOVER;
use guichet_core::{
    spec::ToolSpec,
    tool::{Server, builtin::ServerDefinition},
};

pub use crate::{
    profile::{ProfileError, ProfileKey, seal_profiles, sealer},
    state::{
        browser::Browser,
        chromium::launch::{LaunchError, Options, find_chromium},
        sends::send_spec,
        tab::screen::Screen,
    },
    takeover::{
        driving::Input,
        login::{LoginError, LoginWindow},
        watching::{ShownTab, Window},
    },
};

const SERVER: &str = "browser";
pub const TAB_OPEN: &str = "tab_open";
pub const TAB_CLOSE: &str = "tab_close";

/// The tools that are refused while the operator has taken the browser over.
static GUARDED_TOOLS: LazyLock<ServerDefinition<Browser>> = LazyLock::new(|| define(tools::add_all));
static TAKEOVER_TOOLS: LazyLock<ServerDefinition<Browser>> = LazyLock::new(|| define(tools::add_for_takeovers));

fn define(add_tools: fn(&mut ServerDefinition<Browser>)) -> ServerDefinition<Browser> {
    let mut server = ServerDefinition::new(SERVER);
    add_tools(&mut server);
    server
}

pub fn specs() -> Vec<ToolSpec> {
    [GUARDED_TOOLS.specs(), TAKEOVER_TOOLS.specs()].concat()
}

pub fn server(browser: &Arc<Browser>) -> Server {
    let mut server = GUARDED_TOOLS.bind(browser);
    for tool in &mut server.tools {
        *tool = Arc::new(takeover::Guarded { tool: tool.clone(), browser: browser.clone() });
    }
    server.tools.extend(TAKEOVER_TOOLS.bind(browser).tools);
    server
}

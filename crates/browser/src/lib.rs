//! The `browser` server: real Chromium, with a context of its own for each conversation.

mod chromium;
mod context;
mod event;
mod keys;
mod leaks;
mod login;
mod logs;
mod markdown;
mod overrides;
mod page;
mod pool;
mod profile;
mod seat;
mod sends;
mod service_workers;
mod sources;
mod tab;
mod takeover;
mod tools;
mod totp;

use std::sync::Arc;

pub use guichet_core::names::REQUEST_TAKEOVER;
use guichet_core::tool::{Server, builtin::ServerBuilder};

pub use crate::{
    chromium::launch::{LaunchError, Options, find_chromium},
    login::{LoginError, LoginWindow},
    pool::Browser,
    profile::{ProfileError, ProfileKey, seal_profiles, sealer},
    sends::send_spec,
    tab::screen::Screen,
    takeover::{
        driving::Input,
        watching::{ShownTab, Window},
    },
};

const SERVER: &str = "browser";

pub fn server(browser: Option<Arc<Browser>>) -> Server {
    let [mut server, unguarded] = [tools::add_all, tools::add_for_takeovers].map(|add| {
        let mut server = ServerBuilder::new(SERVER, browser.clone());
        add(&mut server);
        server.build()
    });
    if let Some(browser) = browser {
        for tool in &mut server.tools {
            *tool = Arc::new(takeover::Guarded { tool: tool.clone(), browser: browser.clone() });
        }
    }
    server.tools.extend(unguarded.tools);
    server
}

//! The `browser` server: real Chromium, with a context of its own for each conversation.
//!
//! The modules are layers, and each uses only those that come before it here:
//!
//! 1. `cdp` is the DevTools protocol, as typed commands and events.
//! 2. `launch` finds Chromium and builds its command line, and `profile` keeps logins sealed on the disk.
//! 3. `state` has the running Chromiums, their contexts and their tabs, and keeps them true to Chromium's events.
//! 4. `page` is one call's handle on one tab.
//! 5. `reading` and `acting` are what can be done with a page.
//! 6. `takeover` gives the browser to the operator, and `tools` gives it to the agent.

mod acting;
mod cdp;
mod launch;
mod names;
mod page;
mod profile;
mod reading;
mod state;
mod takeover;
mod tools;

pub use guichet_core::names::REQUEST_TAKEOVER;

pub use crate::{
    launch::{BrowserOptions, LaunchError, find_chromium},
    names::{TAB_CLOSE, TAB_OPEN},
    profile::{ProfileError, ProfileKey, seal_profiles, sealer, warning_about_open_profiles},
    state::{browser::Browser, sends::send_spec, tab::screencast::Screen},
    takeover::{
        input::OperatorInput,
        login::{LoginError, LoginWindow},
        windows::{BrowserView, TabView},
    },
    tools::{server, specs},
};

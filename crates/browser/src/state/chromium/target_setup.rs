//! The commands that each new tab, frame and worker is given before it runs. They install our scripts.

use crate::{
    cdp::{
        Session,
        emulation::{SetDataSaverOverride, SetFocusEmulationEnabled},
        log,
        page::{self, AddScriptToEvaluateOnNewDocument, SetInterceptFileChooserDialog},
        runtime, service_worker,
        target::{SetAutoAttach, TargetFilter},
    },
    state::logs::traffic,
};

/// Our script runs in an isolated world of this name, where the page's globals and prototypes are not.
pub(crate) const OUR_WORLD_NAME: &str = "guichet";

/// Chromium may run this twice in the blank page of a new tab.
const OUR_WORLD_SCRIPT: &str = concat!(
    "(() => { if (Object.hasOwn(globalThis, 'guichet')) return;",
    include_str!("../../../bundle/main.min.js"),
    "})();"
);

/// This script needs the console's API.
const PAGE_WORLD_SCRIPT: &str = concat!(
    "(() => {",
    include_str!("../../../bundle/page_world.min.js"),
    "bundle.answerProbes(getEventListeners); })();"
);

pub(super) fn set_up_tab(session: &Session) {
    set_up_frame(session);
    session.send(SetFocusEmulationEnabled { enabled: true });
    session.send(service_worker::Enable {});
}

pub(super) fn set_up_frame(session: &Session) {
    session.send(SetAutoAttach::pausing(&[TargetFilter::Iframe, TargetFilter::Worker]));
    session.send(page::Enable {});
    session.send(runtime::Enable {});
    session.send(log::Enable {});
    session.send(traffic::ENABLE_NETWORK);
    session.send(AddScriptToEvaluateOnNewDocument {
        source: OUR_WORLD_SCRIPT,
        world_name: Some(OUR_WORLD_NAME),
        include_command_line_api: false,
        run_immediately: true,
    });
    session.send(AddScriptToEvaluateOnNewDocument {
        source: PAGE_WORLD_SCRIPT,
        world_name: None,
        include_command_line_api: true,
        run_immediately: true,
    });
    // Chromium prefetches no page for a user who saves data, and interception would not see a prefetch.
    session.send(SetDataSaverOverride { data_saver_enabled: true });
    session.send(SetInterceptFileChooserDialog { enabled: true });
}

pub(super) fn set_up_worker(session: &Session) {
    session.send(SetAutoAttach::pausing(&[TargetFilter::Worker]));
    session.send(traffic::ENABLE_NETWORK);
}

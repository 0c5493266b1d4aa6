//! What a conversation has changed about all its tabs, such as their size. Each new tab and frame is told the same.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::state::chromium::cdp::Session;

pub(crate) type Command = (&'static str, Value);

/// The last parameters of each command.
#[derive(Default)]
pub(crate) struct Overrides(Mutex<BTreeMap<&'static str, Value>>);

pub(crate) fn viewport(width: u32, height: u32, is_mobile: bool) -> Command {
    let params = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": is_mobile});
    ("Emulation.setDeviceMetricsOverride", params)
}

impl Overrides {
    pub(crate) fn keep(&self, (method, params): Command) {
        self.0.lock().insert(method, params);
    }

    pub(crate) fn last(&self, method: &str) -> Option<Value> {
        self.0.lock().get(method).cloned()
    }

    /// A frame refuses the commands that are for a whole tab, which does no harm.
    pub(crate) fn apply(&self, session: &Session) {
        self.0.lock().iter().for_each(|(method, params)| session.send(method, params.clone()));
    }
}

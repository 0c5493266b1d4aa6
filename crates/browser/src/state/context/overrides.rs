//! What a conversation has changed about all its tabs, such as their size. Each new tab and frame is told the same.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::cdp::{AnyCommand, Command, Session, emulation::SetDeviceMetricsOverride};

pub(super) const DEFAULT_VIEWPORT: SetDeviceMetricsOverride =
    SetDeviceMetricsOverride { width: 1280, height: 800, device_scale_factor: 1, mobile: false };

/// Keeps the last command of each method.
#[derive(Default)]
pub(crate) struct Overrides(Mutex<BTreeMap<&'static str, AnyCommand>>);

impl Overrides {
    pub(crate) fn set(&self, command: AnyCommand) {
        self.0.lock().insert(command.method, command);
    }

    pub(crate) fn get<C: Command + DeserializeOwned>(&self) -> Option<C> {
        self.0.lock().get(C::METHOD)?.downcast()
    }

    /// A frame refuses the commands that are for a whole tab, which does no harm.
    pub(crate) fn apply_to(&self, session: &Session) {
        for command in self.0.lock().values() {
            session.send(command.clone());
        }
    }
}

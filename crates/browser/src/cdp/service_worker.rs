//! The `ServiceWorker` domain: a context's registrations.

use serde::{Deserialize, Serialize};

use super::command::commands;

commands! {
    "ServiceWorker.enable": Enable;
    "ServiceWorker.stopAllWorkers": StopAllWorkers;
    "ServiceWorker.unregister": Unregister<'_>;
}

#[derive(Serialize)]
pub(crate) struct Enable {}

#[derive(Serialize)]
pub(crate) struct StopAllWorkers {}

#[derive(Serialize)]
pub(crate) struct Unregister<'a> {
    #[serde(rename = "scopeURL")]
    pub(crate) scope_url: &'a str,
}

#[derive(Deserialize)]
pub(crate) struct RegistrationUpdated {
    pub(crate) registrations: Vec<Registration>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Registration {
    pub(crate) registration_id: String,
    #[serde(rename = "scopeURL")]
    pub(crate) scope_url: String,
    pub(crate) is_deleted: bool,
}

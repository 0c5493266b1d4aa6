//! Keeps track of a context's service workers, which outlive their pages and can serve one with no request.

use std::collections::{HashMap, HashSet};

use url::{Origin, Url};

use super::Context;
use crate::{
    cdp::{
        CdpResult,
        service_worker::{Registration, Unregister},
        storage::ClearDataForOrigin,
    },
    state::tab::{Tab, state::Frame},
};

#[derive(Default)]
pub(super) struct ServiceWorkers {
    scopes_by_registration: HashMap<String, Url>,
    /// `evaluate` has run on these since the last takeover, and may have registered a worker or written to a cache.
    tainted_origins: HashSet<Origin>,
}

/// Chromium tells each new tab of every registration, and then of each change.
pub(crate) fn update_registrations(context: &Context, registrations: Vec<Registration>) {
    for Registration { registration_id, scope_url, is_deleted } in registrations {
        let scopes = &mut context.service_workers.lock().scopes_by_registration;
        match scope_url.parse() {
            Ok(scope) if !is_deleted => scopes.insert(registration_id, scope),
            Ok(_) | Err(_) => scopes.remove(&registration_id),
        };
    }
    unregister_unlisted(context);
}

pub(super) fn unregister_unlisted(context: &Context) {
    let Some(tab) = context.tabs().pop() else { return };
    if context.egress.network.is_operator_driving() {
        return;
    }
    let policy = context.conversation.network();
    let scopes = &mut context.service_workers.lock().scopes_by_registration;
    for (_, scope) in scopes.extract_if(|_, scope| policy.check_document(scope).is_err()) {
        tab.session.send(Unregister { scope_url: scope.as_str() });
    }
}

pub(super) fn note_tainted_origin(context: &Context, tab: &Tab) {
    let address = tab.state().main_frame().and_then(Frame::web_address);
    if let Some(address) = address {
        context.service_workers.lock().tainted_origins.insert(address.origin());
    }
}

pub(crate) fn has_tainted_origins(context: &Context) -> bool {
    !context.service_workers.lock().tainted_origins.is_empty()
}

/// Whether a page of `tab` may have come from a service worker or a cache that `evaluate` could reach.
pub(crate) fn may_run_stored_script(context: &Context, tab: &Tab) -> bool {
    let origins = Vec::from_iter(tab.state().frames.values().filter_map(|frame| Some(frame.web_address()?.origin())));
    let workers = context.service_workers.lock();
    let mut worker_origins = workers.scopes_by_registration.values().map(Url::origin);
    worker_origins.any(|origin| workers.tainted_origins.contains(&origin) && origins.contains(&origin))
}

/// Removes the service workers and their caches wherever `evaluate` has run. Any tab of the context will do.
pub(crate) async fn clear_stored_scripts(context: &Context, tab: &Tab) -> CdpResult<()> {
    let tainted_origins = context.service_workers.lock().tainted_origins.clone();
    for origin in tainted_origins {
        let storage_types = "service_workers,cache_storage";
        tab.session.call(ClearDataForOrigin { origin: &origin.ascii_serialization(), storage_types }).await?;
        context.service_workers.lock().tainted_origins.remove(&origin);
    }
    Ok(())
}

//! Keeps track of a context's service workers, which outlive their pages and can serve one with no request.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use url::{Origin, Url};

use crate::state::{chromium::cdp::text, context::Context, tab::Tab};

#[derive(Default)]
pub(crate) struct ServiceWorkers {
    /// By the id of the registration.
    scopes: HashMap<String, Url>,
    /// Where `evaluate` has run since the last takeover, and may have registered one or written to a cache.
    touched: HashSet<Origin>,
}

impl Context {
    /// Chromium tells each new tab of every registration, and then of each change.
    pub(crate) fn note_service_workers(&self, params: &Value) {
        for registration in params["registrations"].as_array().into_iter().flatten() {
            let id = text(&registration["registrationId"]);
            let scopes = &mut self.service_workers.lock().scopes;
            let is_deleted = registration["isDeleted"].as_bool().unwrap_or(false);
            match text(&registration["scopeURL"]).parse() {
                Ok(scope) if !is_deleted => scopes.insert(id.to_owned(), scope),
                _ => scopes.remove(id),
            };
        }
        self.unregister_unlisted_service_workers();
    }

    pub(crate) fn unregister_unlisted_service_workers(&self) {
        let Some(tab) = self.tabs().pop() else { return };
        if self.egress.network.is_operator_driving() {
            return;
        }
        let policy = self.conversation.network();
        self.service_workers.lock().scopes.retain(|_, scope| {
            let is_listed = policy.check_document(scope).is_ok();
            if !is_listed {
                tab.session.send("ServiceWorker.unregister", json!({"scopeURL": scope}));
            }
            is_listed
        });
    }

    pub(crate) fn note_evaluate(&self, tab: &Tab) {
        let address = tab.state().frames.get(&tab.target).and_then(|frame| frame.web_address());
        self.service_workers.lock().touched.extend(address.map(|address| address.origin()));
    }

    pub(crate) fn has_run_evaluate(&self) -> bool {
        !self.service_workers.lock().touched.is_empty()
    }

    /// Whether a page of `tab` may have come from a service worker or a cache that `evaluate` could reach.
    pub(crate) fn may_run_stored_script(&self, tab: &Tab) -> bool {
        let origins =
            Vec::from_iter(tab.state().frames.values().filter_map(|frame| Some(frame.web_address()?.origin())));
        let ServiceWorkers { scopes, touched } = &*self.service_workers.lock();
        scopes.values().map(Url::origin).any(|origin| touched.contains(&origin) && origins.contains(&origin))
    }

    /// Removes the service workers and their caches wherever `evaluate` has run. Returns whether that worked.
    pub(crate) async fn clear_stored_scripts(&self, through: &Tab) -> bool {
        let touched = self.service_workers.lock().touched.clone();
        for origin in touched {
            let params =
                json!({"origin": origin.ascii_serialization(), "storageTypes": "service_workers,cache_storage"});
            if through.session.call("Storage.clearDataForOrigin", params).await.is_err() {
                return false;
            }
            self.service_workers.lock().touched.remove(&origin);
        }
        true
    }
}

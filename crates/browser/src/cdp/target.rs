//! The `Target` domain: browser contexts, and the pages, frames and workers in them.

use serde::{Deserialize, Serialize};

use super::command::commands;

commands! {
    "Target.closeTarget": CloseTarget<'_>;
    "Target.createBrowserContext": CreateBrowserContext<'_> => CreatedContext;
    "Target.createTarget": CreateTarget<'_> => TargetId;
    "Target.disposeBrowserContext": DisposeBrowserContext<'_>;
    "Target.getTargetInfo": GetTargetInfo<'_> => TargetInfoReply;
    "Target.getTargets": GetTargets => Targets;
    "Target.setAutoAttach": SetAutoAttach;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CloseTarget<'a> {
    pub(crate) target_id: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CreateBrowserContext<'a> {
    pub(crate) proxy_server: &'a str,
    pub(crate) proxy_bypass_list: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CreatedContext {
    pub(crate) browser_context_id: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CreateTarget<'a> {
    pub(crate) url: &'a str,
    /// `Some(false)` would make Chromium refuse the command for a context that has no window yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) new_window: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) browser_context_id: Option<&'a str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TargetId {
    pub(crate) target_id: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DisposeBrowserContext<'a> {
    pub(crate) browser_context_id: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GetTargetInfo<'a> {
    pub(crate) target_id: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TargetInfoReply {
    pub(crate) target_info: TargetInfo,
}

#[derive(Serialize)]
pub(crate) struct GetTargets {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) filter: Option<&'static [TargetFilter]>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Targets {
    pub(crate) target_infos: Vec<TargetInfo>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SetAutoAttach {
    auto_attach: bool,
    wait_for_debugger_on_start: bool,
    flatten: bool,
    filter: &'static [TargetFilter],
}

impl SetAutoAttach {
    /// Attaches to each new target of these kinds, which then waits for `Runtime.runIfWaitingForDebugger`.
    pub(crate) fn pausing(filter: &'static [TargetFilter]) -> Self {
        Self { auto_attach: true, wait_for_debugger_on_start: true, flatten: true, filter }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum TargetFilter {
    Page,
    Iframe,
    Worker,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TargetInfo {
    /// A page's or a frame's target has the id of its frame.
    pub(crate) target_id: String,
    #[serde(rename = "type")]
    kind: String,
    pub(crate) title: String,
    pub(crate) url: String,
    pub(crate) opener_id: Option<String>,
    pub(crate) can_access_opener: bool,
    pub(crate) parent_frame_id: Option<String>,
    pub(crate) browser_context_id: Option<String>,
}

impl TargetInfo {
    pub(crate) fn is_dedicated_worker(&self) -> bool {
        self.kind == "worker"
    }

    /// Whether it is a dedicated worker, a shared worker or a service worker.
    pub(crate) fn is_any_worker(&self) -> bool {
        self.kind.ends_with("worker")
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AttachedToTarget {
    pub(crate) session_id: String,
    pub(crate) target_info: TargetInfo,
}

/// The least of [`AttachedToTarget`] that it takes to close the target.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AttachedTargetId {
    pub(crate) session_id: String,
    pub(crate) target_info: TargetId,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DetachedFromTarget {
    pub(crate) session_id: String,
}

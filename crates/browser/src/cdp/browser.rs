//! The `Browser` domain: the version, downloads and permissions.

use serde::{Deserialize, Serialize};

use super::command::commands;

commands! {
    "Browser.cancelDownload": CancelDownload<'_>;
    "Browser.close": Close;
    "Browser.getVersion": GetUserAgent => UserAgent;
    "Browser.getVersion": GetVersion => Version;
    "Browser.setDownloadBehavior": SetDownloadBehavior<'_>;
    "Browser.setPermission": SetPermission<'_>;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CancelDownload<'a> {
    pub(crate) guid: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) browser_context_id: Option<&'a str>,
}

#[derive(Serialize)]
pub(crate) struct Close {}

#[derive(Serialize)]
pub(crate) struct GetVersion {}

/// Nothing else is required of this reply, so that any Chromium can say that it is too old.
#[derive(Deserialize)]
pub(crate) struct Version {
    /// The name and the version, such as `HeadlessChrome/156.0.1.2`.
    pub(crate) product: String,
}

#[derive(Serialize)]
pub(crate) struct GetUserAgent {}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UserAgent {
    pub(crate) user_agent: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SetDownloadBehavior<'a> {
    pub(crate) behavior: DownloadBehavior,
    pub(crate) download_path: &'a str,
    pub(crate) events_enabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) browser_context_id: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum DownloadBehavior {
    /// Each file is named for its download's guid.
    AllowAndName,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SetPermission<'a> {
    pub(crate) permission: Permission,
    pub(crate) setting: PermissionSetting,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) browser_context_id: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(tag = "name", rename_all = "kebab-case")]
pub(crate) enum Permission {
    ClipboardWrite,
    Geolocation,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PermissionSetting {
    Granted,
    Denied,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DownloadWillBegin {
    pub(crate) frame_id: String,
    pub(crate) guid: String,
    pub(crate) url: String,
    pub(crate) suggested_filename: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DownloadProgress {
    pub(crate) guid: String,
    pub(crate) total_bytes: f64,
    pub(crate) received_bytes: f64,
    pub(crate) state: DownloadState,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum DownloadState {
    Completed,
    Canceled,
    #[serde(other)]
    InProgress,
}

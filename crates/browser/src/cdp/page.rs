//! The `Page` domain: frames, navigation, dialogs and pictures.

use serde::{Deserialize, Serialize};

use super::command::commands;

commands! {
    "Page.addScriptToEvaluateOnNewDocument": AddScriptToEvaluateOnNewDocument<'_>;
    "Page.bringToFront": BringToFront;
    "Page.captureScreenshot": CaptureScreenshot => Base64File;
    "Page.close": Close;
    "Page.crash": Crash;
    "Page.enable": Enable;
    "Page.getNavigationHistory": GetNavigationHistory => NavigationHistory;
    "Page.handleJavaScriptDialog": HandleJavaScriptDialog<'_>;
    "Page.navigate": Navigate<'_> => NavigateReply;
    "Page.navigateToHistoryEntry": NavigateToHistoryEntry;
    "Page.printToPDF": PrintToPdf => Base64File;
    "Page.reload": Reload;
    "Page.screencastFrameAck": ScreencastFrameAck;
    "Page.setInterceptFileChooserDialog": SetInterceptFileChooserDialog;
    "Page.startScreencast": StartScreencast;
    "Page.stopLoading": StopLoading;
    "Page.stopScreencast": StopScreencast;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AddScriptToEvaluateOnNewDocument<'a> {
    pub(crate) source: &'a str,
    /// Without a name, the script runs in the page's own world.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) world_name: Option<&'a str>,
    #[serde(rename = "includeCommandLineAPI")]
    pub(crate) include_command_line_api: bool,
    pub(crate) run_immediately: bool,
}

#[derive(Serialize)]
pub(crate) struct BringToFront {}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CaptureScreenshot {
    pub(crate) format: ImageFormat,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) quality: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) clip: Option<Clip>,
    pub(crate) capture_beyond_viewport: bool,
    pub(crate) optimize_for_speed: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ImageFormat {
    #[default]
    Png,
    Jpeg,
}

/// A part of the page, in CSS pixels from its top left corner.
#[derive(Serialize)]
pub(crate) struct Clip {
    pub(crate) x: f64,
    pub(crate) y: f64,
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) scale: f64,
}

#[derive(Deserialize)]
pub(crate) struct Base64File {
    pub(crate) data: String,
}

/// Closes the tab as a user would, so that its page may ask "Leave this page?".
#[derive(Serialize)]
pub(crate) struct Close {}

#[derive(Serialize)]
pub(crate) struct Crash {}

#[derive(Serialize)]
pub(crate) struct Enable {}

#[derive(Serialize)]
pub(crate) struct GetNavigationHistory {}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NavigationHistory {
    current_index: isize,
    entries: Vec<NavigationEntry>,
}

impl NavigationHistory {
    /// Returns the entry that is `offset` steps after the current one, or before it if that is negative.
    pub(crate) fn entry_at(&self, offset: isize) -> Option<&NavigationEntry> {
        self.entries.get(usize::try_from(self.current_index + offset).ok()?)
    }
}

#[derive(Deserialize)]
pub(crate) struct NavigationEntry {
    pub(crate) id: i64,
    pub(crate) url: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HandleJavaScriptDialog<'a> {
    pub(crate) accept: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prompt_text: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Navigate<'a> {
    pub(crate) url: &'a str,
    /// Without an id, the main frame goes there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) frame_id: Option<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NavigateReply {
    pub(crate) error_text: Option<String>,
    #[serde(default)]
    pub(crate) is_download: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NavigateToHistoryEntry {
    pub(crate) entry_id: i64,
}

/// The paper's size is in inches.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PrintToPdf {
    pub(crate) paper_width: f64,
    pub(crate) paper_height: f64,
    #[serde(rename = "preferCSSPageSize")]
    pub(crate) prefer_css_page_size: bool,
    pub(crate) landscape: bool,
    pub(crate) print_background: bool,
}

#[derive(Serialize)]
pub(crate) struct Reload {}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ScreencastFrameAck {
    pub(crate) session_id: i64,
}

#[derive(Serialize)]
pub(crate) struct SetInterceptFileChooserDialog {
    pub(crate) enabled: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StartScreencast {
    pub(crate) format: ImageFormat,
    pub(crate) quality: u8,
    pub(crate) max_width: u32,
    pub(crate) max_height: u32,
}

#[derive(Serialize)]
pub(crate) struct StopLoading {}

#[derive(Serialize)]
pub(crate) struct StopScreencast {}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FrameAttached {
    pub(crate) frame_id: String,
    pub(crate) parent_frame_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FrameDetached {
    pub(crate) frame_id: String,
    pub(crate) reason: DetachReason,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum DetachReason {
    /// The frame has only moved to another process.
    Swap,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub(crate) struct FrameRequestedNavigation {
    pub(crate) reason: NavigationReason,
    pub(crate) url: String,
    pub(crate) disposition: Disposition,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum NavigationReason {
    FormSubmissionGet,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Disposition {
    CurrentTab,
    NewTab,
    NewWindow,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FrameLoading {
    pub(crate) frame_id: String,
}

#[derive(Deserialize)]
pub(crate) struct NewDocument {
    pub(crate) frame: Frame,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Frame {
    pub(crate) id: String,
    pub(crate) parent_id: Option<String>,
    /// Names the document.
    pub(crate) loader_id: String,
    url: String,
    url_fragment: Option<String>,
    unreachable_url: Option<String>,
}

impl Frame {
    pub(crate) fn is_error_page(&self) -> bool {
        self.unreachable_url.is_some()
    }

    /// Returns the address with its fragment. That of an error page is the address that failed.
    pub(crate) fn full_url(&self) -> String {
        let url = self.unreachable_url.as_ref().unwrap_or(&self.url);
        format!("{url}{}", self.url_fragment.as_deref().unwrap_or_default())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NavigatedWithinDocument {
    pub(crate) frame_id: String,
    pub(crate) url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DialogOpening {
    /// An older Chromium does not name the frame.
    pub(crate) frame_id: Option<String>,
    pub(crate) message: String,
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) default_prompt: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FileChooserOpened {
    pub(crate) frame_id: String,
    pub(crate) mode: FileChooserMode,
    /// Only a chooser that a file field has opened names a node.
    pub(crate) backend_node_id: Option<i64>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum FileChooserMode {
    SelectMultiple,
    #[serde(other)]
    SelectSingle,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ScreencastFrame {
    /// The picture is in base64.
    pub(crate) data: String,
    pub(crate) metadata: ScreencastMetadata,
    pub(crate) session_id: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ScreencastMetadata {
    pub(crate) device_width: f64,
    pub(crate) device_height: f64,
    /// A phone shrinks a page that is wider than its screen by this factor.
    pub(crate) page_scale_factor: f64,
}

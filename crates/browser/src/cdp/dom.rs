//! The `DOM` domain: the nodes that only Chromium can name, and file fields.

use serde::{Deserialize, Serialize};

use super::{command::commands, runtime::ObjectHandle};

commands! {
    "DOM.getFrameOwner": GetFrameOwner<'_> => BackendNode;
    "DOM.getOuterHTML": GetOuterHtml => OuterHtml;
    "DOM.resolveNode": ResolveNode => ResolvedNode;
    "DOM.setFileInputFiles": SetFileInputFiles;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GetFrameOwner<'a> {
    pub(crate) frame_id: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GetOuterHtml {
    pub(crate) backend_node_id: i64,
    #[serde(rename = "includeShadowDOM")]
    pub(crate) include_shadow_dom: bool,
}

#[derive(Deserialize)]
pub(crate) struct OuterHtml {
    #[serde(rename = "outerHTML")]
    pub(crate) markup: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BackendNode {
    pub(crate) backend_node_id: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ResolveNode {
    pub(crate) backend_node_id: i64,
    pub(crate) execution_context_id: i64,
}

#[derive(Deserialize)]
pub(crate) struct ResolvedNode {
    pub(crate) object: ObjectHandle,
}

#[derive(Serialize)]
pub(crate) struct SetFileInputFiles {
    /// Chromium refuses the command if this names no node.
    #[serde(flatten)]
    pub(crate) node: Option<NodeRef>,
    pub(crate) files: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum NodeRef {
    BackendNodeId(i64),
    ObjectId(String),
}

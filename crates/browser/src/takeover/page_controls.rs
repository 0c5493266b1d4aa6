//! Stands in for the parts of a browser that the picture of a page lacks: a list's popup, the file chooser and copying.

use std::{fs, path::Path, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use guichet_core::error::{ToolError, ToolResult};
use guichet_store::workspace::workspace_write_error;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::timeout;

use crate::{
    cdp::{dom::SetFileInputFiles, runtime::Evaluate},
    state::{
        context::Context,
        tab::{Tab, state::World},
    },
};

const FRAME_TIMEOUT: Duration = Duration::from_millis(250);

/// What the frame with the focus has for the operator.
#[derive(Default, Deserialize)]
pub struct PageFocus {
    /// These belong to the list that has the focus, if one does.
    pub options: Vec<ListOption>,
    pub selection: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListOption {
    pub label: String,
    pub is_selected: bool,
    pub is_disabled: bool,
}

#[derive(Deserialize)]
pub struct ChosenFile {
    name: String,
    base64: String,
}

pub(super) async fn describe_focus(tab: &Tab) -> PageFocus {
    ask_every_frame(tab, "guichet.describeFocus()").await.pop().unwrap_or_default()
}

pub(super) async fn choose_option(tab: &Tab, index: usize) {
    ask_every_frame::<()>(tab, &format!("guichet.chooseInFocusedList({index})")).await;
}

/// The files stay out of the workspace, where the agent could read them.
pub(super) fn give_files(context: &Context, tab: &Tab, chosen: &[ChosenFile]) -> ToolResult<()> {
    let mut chooser = None;
    tab.update(|state| chooser = state.file_chooser.take());
    let chooser = chooser.ok_or_else(|| ToolError::failed("The page no longer asks for a file."))?;
    let folder = tempfile::tempdir_in(&context.folder).map_err(workspace_write_error)?;
    let mut files = Vec::new();
    for (number, ChosenFile { name, base64 }) in chosen.iter().enumerate() {
        let name = Path::new(name).file_name().ok_or_else(|| ToolError::invalid("A file has no name."))?;
        let bytes = BASE64_STANDARD.decode(base64).map_err(|_| ToolError::invalid("A file did not arrive whole."))?;
        let subfolder = folder.path().join(number.to_string());
        fs::create_dir(&subfolder)
            .and_then(|()| fs::write(subfolder.join(name), bytes))
            .map_err(workspace_write_error)?;
        files.push(subfolder.join(name).to_string_lossy().into_owned());
    }
    context.uploads.lock().push(folder);
    chooser.session.send(SetFileInputFiles { node: chooser.field, files });
    Ok(())
}

/// Leaves out each frame that gives null, or does not answer in time.
pub(super) async fn ask_every_frame<T: DeserializeOwned>(tab: &Tab, expression: &str) -> Vec<T> {
    let worlds = Vec::from_iter(tab.state().frames.values().filter_map(|frame| frame.our_world.clone()));
    join_all(worlds.into_iter().map(|world| ask_frame(world, expression))).await.into_iter().flatten().collect()
}

async fn ask_frame<T: DeserializeOwned>(world: World, expression: &str) -> Option<T> {
    let command = Evaluate {
        expression,
        unique_context_id: Some(&world.unique_id),
        return_by_value: true,
        ..Evaluate::default()
    };
    let reply = timeout(FRAME_TIMEOUT, world.session.call(command)).await.ok()?.ok()?;
    serde_json::from_value(reply.result.value?).ok()
}

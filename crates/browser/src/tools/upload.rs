//! `upload_file`.

use std::{path::PathBuf, time::Duration};

use guichet_core::{
    error::{ToolError, ToolResult},
    path::WorkspacePath,
    policy::flow::Payload,
    spec::{Audience, ToolPolicy},
    tool::{builtin::given, call::Call, invoker::FileDigests},
};
use guichet_store::workspace::{Workspace, workspace_write_error};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::action::Action;
use crate::{
    acting::{
        click::{ClickOptions, click},
        pointer::{PointerUse, check_reachable},
        target::ActionTarget,
    },
    cdp::{
        dom::{NodeRef, SetFileInputFiles},
        runtime::Evaluate,
    },
    page::{
        COMMAND_TIMEOUT, Page, effects::script_errors, error::ignore_effects_of_input, locator::Locator,
        report::PageReport,
    },
    state::tab::{event::TabEvent, state::FileChooser},
};

const FILE_CHOOSER_TIMEOUT: Duration = Duration::from_secs(2);
const TAKES_ONE_FILE: &str = "The field takes one file, so it was given none.";

/// Gives files from the workspace to a file field, or to the button that opens a file chooser.
#[derive(Deserialize, JsonSchema)]
pub(super) struct UploadFile {
    #[serde(flatten)]
    locator: Locator,
    /// Such as uploads/photo.jpg.
    path: Option<String>,
    /// In place of path, for a field that takes several.
    #[schemars(length(max = 100))]
    paths: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileField {
    description: String,
    takes_several: bool,
}

impl Action for UploadFile {
    const NAME: &str = "upload_file";
    const POLICY: ToolPolicy = ToolPolicy::ACTS.audience(Audience::Identified).everyday();
    type Reply = PageReport;

    fn targets(&self, _: &Call) -> ToolResult<Vec<ActionTarget>> {
        self.paths()?;
        Ok(vec![ActionTarget::element(&self.locator)?])
    }

    fn payload(&self) -> Payload {
        Payload::Opaque
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        let paths = self.paths()?;
        let count = paths.len();
        let open_all = move |workspace: &Workspace| paths.iter().try_for_each(|path| workspace.open(path).map(drop));
        page.context.workspaces.of(&page.tab.conversation).with(open_all).await?;
        match self.locator.call_script(page, "readyFileField").await? {
            Some(FileField { takes_several: false, .. }) if count > 1 => Err(ToolError::failed(TAKES_ONE_FILE)),
            Some(_) => Ok(()),
            None => check_reachable(page, &self.locator, PointerUse::Operate).await,
        }
    }

    async fn act(self, page: &Page, call: &Call) -> ToolResult<PageReport> {
        let paths = self.paths()?;
        let names = Vec::from_iter(paths.iter().map(ToString::to_string)).join(", ");
        let approved = call.authorization.as_ref().and_then(|authorization| authorization.files.clone());
        let files = stage_files(page, paths, approved).await?;
        let (FileChooser { session, frame, field, takes_several }, receiver) = self.find_field(page).await?;
        if files.len() > 1 && !takes_several {
            return Err(ToolError::failed(TAKES_ONE_FILE));
        }
        page.check_approved(&frame)?;
        // The site can show the files from now on.
        if let Some(site) = page.site(&frame).destination() {
            call.conversation.note_private_site(&site);
        }
        let files = files.iter().map(|file| file.to_string_lossy().into_owned()).collect();
        let command = SetFileInputFiles { node: field, files };
        ignore_effects_of_input(page.call_in(&session, COMMAND_TIMEOUT, command).await)?;
        Ok(PageReport::after_action(page, format!("Gave {names} to {receiver}.")).await)
    }
}

impl UploadFile {
    fn paths(&self) -> ToolResult<Vec<WorkspacePath>> {
        let paths =
            Vec::from_iter(given(&self.path).into_iter().chain(self.paths.iter().flatten().map(String::as_str)));
        if paths.is_empty() {
            Err(ToolError::invalid("Name the file, with path or paths."))
        } else {
            paths.into_iter().map(str::parse).collect()
        }
    }

    /// Returns the field that takes the files, and words for it.
    async fn find_field(&self, page: &Page) -> ToolResult<(FileChooser, String)> {
        let frame = self.locator.frame(page)?;
        let field = self.locator.call_script_in(page, &frame, "readyFileField", &json!(self.locator)).await?;
        let Some(FileField { description, takes_several }) = field else {
            return Ok((open_file_chooser(page, &frame, &self.locator).await?, "the file chooser".to_owned()));
        };
        let world = page.our_world(&frame).await?;
        let command = Evaluate {
            expression: "guichet.readiedFileField()",
            unique_context_id: Some(&world.unique_id),
            ..Evaluate::default()
        };
        let element = page.call_in(&world.session, FILE_CHOOSER_TIMEOUT, command).await?.result;
        let field = element.object_id.map(NodeRef::ObjectId);
        Ok((FileChooser { session: world.session, frame, field, takes_several }, description))
    }
}

/// Clicks an element that is no file field itself, and waits for the chooser that it opens.
async fn open_file_chooser(page: &Page, frame: &str, locator: &Locator) -> ToolResult<FileChooser> {
    page.tab.update(|state| state.file_chooser = None);
    let clicked = click(page, frame, locator, &ClickOptions::default()).await?;
    page.tab.until_or_timeout(FILE_CHOOSER_TIMEOUT, |state| state.file_chooser.is_some()).await;
    let chooser = page.tab.update(|state| {
        state.events.retain(|event| *event != TabEvent::FileChooserOpened);
        state.file_chooser.take()
    });
    chooser.ok_or_else(|| {
        let message = "The element is no file field, and a click on it opened no file chooser. No file was given.";
        let detail = script_errors(page).iter().fold(clicked, |detail, error| format!("{detail}\n{error}"));
        ToolError::failed(message).with_detail(detail)
    })
}

/// Chromium takes paths and reads them later, so it gets names that nothing in the workspace can redirect. Files
/// that were `approved` are copied, since a run could still write to them in place.
async fn stage_files(
    page: &Page,
    paths: Vec<WorkspacePath>,
    approved: Option<FileDigests>,
) -> ToolResult<Vec<PathBuf>> {
    let folder = tempfile::tempdir_in(&page.context.folder).map_err(workspace_write_error)?;
    let link = move |workspace: &Workspace| {
        let link_one = |(number, path): (usize, &WorkspacePath)| {
            let subfolder = folder.path().join(number.to_string());
            std::fs::create_dir(&subfolder).map_err(workspace_write_error)?;
            match &approved {
                Some(digests) => workspace.copy_out(path, &subfolder, digests.get(path)),
                None => workspace.link_out(path, &subfolder),
            }
        };
        Ok((paths.iter().enumerate().map(link_one).collect::<ToolResult<_>>()?, folder))
    };
    let (files, folder) = page.context.workspaces.of(&page.tab.conversation).with(link).await?;
    page.context.uploads.lock().push(folder);
    Ok(files)
}

//! `upload_file`.

use std::{path::PathBuf, time::Duration};

use guichet_core::{
    error::{ToolError, ToolResult},
    path::WorkspacePath,
    policy::flow::Payload,
    spec::{Audience, ToolPolicy},
    tool::{builtin::given, call::Call, invoker::FileDigests},
};
use guichet_store::workspace::{Workspace, unsaved};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::action::{Action, element};
use crate::{
    page::{
        Page,
        aim::Aim,
        mouse::{Press, Purpose},
        report::Report,
        target::Target,
    },
    state::tab::{event::Event, state::Chooser},
};

const FILE_CHOOSER_TIMEOUT: Duration = Duration::from_secs(2);
const TAKES_ONE_FILE: &str = "The field takes one file, so it was given none.";

/// Gives files from the workspace to a file field, or to the button that opens a file chooser.
#[derive(Deserialize, JsonSchema)]
pub(super) struct UploadFile {
    #[serde(flatten)]
    target: Target,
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
    type Reply = Report;

    fn aims(&self, _: &Call) -> ToolResult<Vec<Aim>> {
        self.paths()?;
        Ok(vec![element(&self.target)?])
    }

    fn payload(&self) -> Payload {
        Payload::Opaque
    }

    async fn check_ready(&self, page: &Page, _: &Call) -> ToolResult<()> {
        let paths = self.paths()?;
        let count = paths.len();
        let open_all = move |workspace: &Workspace| paths.iter().try_for_each(|path| workspace.open(path).map(drop));
        page.context.workspaces.of(&page.tab.conversation).with(open_all).await?;
        let frame = page.frame_of(&self.target)?;
        match page.script_on(&frame, &self.target, "readyFileField", &json!(self.target)).await? {
            Some(FileField { takes_several: false, .. }) if count > 1 => Err(ToolError::failed(TAKES_ONE_FILE)),
            Some(_) => Ok(()),
            None => page.check_reachable(&self.target, Purpose::Use).await,
        }
    }

    async fn act(self, page: &Page, call: &Call) -> ToolResult<Report> {
        let paths = self.paths()?;
        let names = Vec::from_iter(paths.iter().map(ToString::to_string)).join(", ");
        let approved = call.authorization.as_ref().and_then(|authorization| authorization.files.clone());
        let files = lend(page, paths, approved).await?;
        let (Chooser { session, frame, mut node, takes_several }, receiver) = self.chooser(page).await?;
        if files.len() > 1 && !takes_several {
            return Err(ToolError::failed(TAKES_ONE_FILE));
        }
        page.check_approved(&frame)?;
        // The site can show the files from now on.
        if let Some(site) = page.site(&frame).destination() {
            call.conversation.note_private_site(&site);
        }
        node["files"] = json!(files);
        match page.answer(&session, Duration::from_secs(10), session.call("DOM.setFileInputFiles", node)).await {
            Err(page_error) if !page_error.may_follow_input() => Err(page_error.into()),
            _ => Ok(page.tell(format!("Gave {names} to {receiver}.")).await),
        }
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

    /// The field that takes the files, and words for it.
    async fn chooser(&self, page: &Page) -> ToolResult<(Chooser, String)> {
        let frame = page.frame_of(&self.target)?;
        let target = &self.target;
        if let Some(FileField { description, takes_several }) =
            page.script_on(&frame, target, "readyFileField", &json!(target)).await?
        {
            let world = page.our_world(&frame).await?;
            let params = json!({"uniqueContextId": *world.unique_id, "expression": "guichet.readiedFileField()"});
            let field: Value = page
                .answer(&world.session, FILE_CHOOSER_TIMEOUT, world.session.call("Runtime.evaluate", params))
                .await?;
            let node = json!({"objectId": field["result"]["objectId"]});
            return Ok((Chooser { session: world.session, frame, node, takes_several }, description));
        }
        page.tab.change(|state| state.chooser = None);
        let clicked = page.click(&frame, target, &Press::default()).await?;
        let _ = timeout(FILE_CHOOSER_TIMEOUT, page.tab.until(|state| state.chooser.is_some())).await;
        let chooser = page.tab.change(|state| {
            state.events.retain(|event| *event != Event::FileChooserOpened);
            state.chooser.take()
        });
        let message = "The element is no file field, and a click on it opened no file chooser. No file was given.";
        let detail = page.script_errors().iter().fold(clicked, |detail, error| format!("{detail}\n{error}"));
        Ok((chooser.ok_or_else(|| ToolError::failed(message).with_detail(detail))?, "the file chooser".to_owned()))
    }
}

/// Chromium takes paths and reads them later, so it gets names that nothing in the workspace can redirect. Files
/// that were `approved` are copied, since a run could still write to them in place.
async fn lend(page: &Page, paths: Vec<WorkspacePath>, approved: Option<FileDigests>) -> ToolResult<Vec<PathBuf>> {
    let folder = tempfile::tempdir_in(&page.context.folder).map_err(unsaved)?;
    let link = move |workspace: &Workspace| {
        let link_one = |(number, path): (usize, &WorkspacePath)| {
            let own = folder.path().join(number.to_string());
            std::fs::create_dir(&own).map_err(unsaved)?;
            match &approved {
                Some(digests) => workspace.copy_out(path, &own, digests.get(path)),
                None => workspace.link_out(path, &own),
            }
        };
        Ok((paths.iter().enumerate().map(link_one).collect::<ToolResult<_>>()?, folder))
    };
    let (files, folder) = page.context.workspaces.of(&page.tab.conversation).with(link).await?;
    page.context.uploads.lock().push(folder);
    Ok(files)
}

//! The tool `read_file`. A file's first bytes say what it is, whatever its name.

use std::{
    fs::File,
    io::{Read, Seek},
    num::NonZeroUsize,
};

use guichet_core::{
    error::{ToolError, ToolResult},
    path::WorkspacePath,
    spec::{ToolPolicy, binding::Binding},
    tool::{
        builtin::{Builtin, given},
        call::Call,
        output::{Excerpt, Extent, Media, Reply},
    },
};
use guichet_documents::{DocumentSelection, HEAD_BYTES, is_document, read_text};
use guichet_store::workspace::{Workspace, Workspaces};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::READS;
use crate::{
    flow_sources::note_file,
    picture::{self, Picture},
    text_file::{self, DecodedText},
};

/// Reads a file in the workspace, a part at a time: text, a PDF, a Word document, an Excel workbook or a picture.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadFile {
    /// Such as outputs/report.csv.
    path: String,
    /// Where to start, in characters. Default: 0.
    offset: Option<usize>,
    /// The most characters to return. Default: as many as a result may hold.
    limit: Option<NonZeroUsize>,
    /// Of a PDF, such as 3 or 3-5. Default: all.
    pages: Option<String>,
    /// Of a workbook, by name. Default: all that are visible.
    #[schemars(length(max = 200))]
    sheet: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FileText {
    path: String,
    content: String,
    #[serde(flatten)]
    extent: Extent,
    /// Whether bytes that are not UTF-8 were replaced.
    lossy: bool,
    /// What to know about a document's text, such as that a page is a scan.
    notes: Vec<String>,
    #[serde(skip)]
    picture: Option<Media>,
}

impl Reply for FileText {
    fn text(&self) -> String {
        self.content.clone()
    }

    fn advice(&self) -> Option<String> {
        let mut sentences = Vec::from_iter(self.extent.advice());
        if self.lossy {
            sentences
                .push("The file is not in UTF-8: each \u{fffd} stands for bytes that could not be read.".to_owned());
        }
        sentences.extend(self.notes.iter().cloned());
        if sentences.is_empty() { None } else { Some(sentences.join(" ")) }
    }

    fn take_media(&mut self) -> Vec<Media> {
        Vec::from_iter(self.picture.take())
    }
}

enum FileContent {
    Text(DecodedText),
    Picture(Picture),
    Document(File),
}

impl FileContent {
    fn read(workspace: &Workspace, path: &WorkspacePath) -> ToolResult<Self> {
        let mut file = workspace.open(path)?;
        let mut head = Vec::new();
        (&file).take(HEAD_BYTES as u64).read_to_end(&mut head).map_err(|error| text_file::read_error(path, &error))?;
        file.rewind().map_err(|error| text_file::read_error(path, &error))?;
        if is_document(&head) {
            return Ok(Self::Document(file));
        }
        match picture::detect_mime_type(&head) {
            Some(mime_type) => picture::read(file, path, mime_type).map(Self::Picture),
            None => text_file::read(workspace, path).map(Self::Text),
        }
    }
}

impl Builtin<Workspaces> for ReadFile {
    const NAME: &str = "read_file";
    const POLICY: ToolPolicy = READS.paged().everyday().bound(&[Binding::direct("workspace.readFile(path)")]);
    type Reply = FileText;

    async fn run(self, workspaces: &Workspaces, call: &Call) -> ToolResult<FileText> {
        let path: WorkspacePath = self.path.parse()?;
        let pages = given(&self.pages).map(str::parse).transpose()?;
        let selection = DocumentSelection { pages, sheet: given(&self.sheet).map(str::to_owned) };
        note_file(call, &path);
        let workspace = workspaces.of(&call.conversation);
        let name = path.to_string();
        let mut lossy = false;
        let mut notes = Vec::new();
        let mut picture = None;
        let text = match workspace.with(move |workspace| FileContent::read(workspace, &path)).await? {
            FileContent::Document(file) => {
                let document = read_text(call, file, selection).await?;
                notes.extend(document.notes.iter().map(ToString::to_string));
                document.text
            }
            _ if selection.pages.is_some() || selection.sheet.is_some() => {
                return Err(ToolError::invalid(format!("{name} is no PDF or workbook, so it has no pages or sheet.")));
            }
            FileContent::Picture(Picture { description, media }) => {
                picture = Some(media);
                description
            }
            FileContent::Text(DecodedText { text, is_lossy }) => {
                lossy = is_lossy;
                text
            }
        };
        let offset = self.offset.unwrap_or(0);
        let limit = call.page_size(self.limit);
        let secrets = call.secrets.clone();
        // Secrets are masked first, since one that a page cut in two would not be recognised.
        let excerpt = move |_: &Workspace| Ok(Excerpt::of(&secrets.redactions.apply(&text), offset, limit));
        let Excerpt { text: content, extent } = workspace.with_local_copy(excerpt).await?;
        Ok(FileText { path: name, content, extent, lossy, notes, picture })
    }
}

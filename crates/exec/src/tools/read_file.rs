//! `read_file`. A file's first bytes say what it is, whatever its name.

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
use guichet_documents::{HEAD_BYTES, Selection, is_document, read_text};
use guichet_store::workspace::{Workspace, Workspaces};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    READS,
    picture::{self, Picture},
    reading::text_of,
    sources::note_file,
};

/// Reads a file in the workspace, a part at a time: text, a PDF, a Word document, an Excel workbook or a picture.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ReadFile {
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
pub(crate) struct FileText {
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

enum Content {
    Text { text: String, is_lossy: bool },
    Picture(Picture),
    Document(File),
}

impl Content {
    fn of(workspace: &Workspace, path: &WorkspacePath) -> ToolResult<Self> {
        let mut file = workspace.open(path)?;
        let mut head = Vec::new();
        let read = (&file).take(HEAD_BYTES as u64).read_to_end(&mut head).and_then(|_| file.rewind());
        read.map_err(|error| ToolError::failed(format!("{path} cannot be read: {}.", error.kind())))?;
        if is_document(&head) {
            return Ok(Self::Document(file));
        }
        match picture::mime_type(&head) {
            Some(mime_type) => picture::read(file, path, mime_type).map(Self::Picture),
            None => text_of(workspace, path).map(|(text, is_lossy)| Self::Text { text, is_lossy }),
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
        let selection = Selection { pages, sheet: given(&self.sheet).map(str::to_owned) };
        note_file(call, &path);
        let workspace = workspaces.of(&call.conversation);
        let name = path.to_string();
        let mut lossy = false;
        let mut notes = Vec::new();
        let mut picture = None;
        let text = match workspace.with(move |workspace| Content::of(workspace, &path)).await? {
            Content::Document(file) => {
                let document = read_text(call, file, selection).await?;
                notes.extend(document.notes.iter().map(ToString::to_string));
                document.text
            }
            _ if selection.pages.is_some() || selection.sheet.is_some() => {
                return Err(ToolError::invalid(format!("{name} is no PDF or workbook, so it has no pages or sheet.")));
            }
            Content::Picture(Picture { description, media }) => {
                picture = Some(media);
                description
            }
            Content::Text { text, is_lossy } => {
                lossy = is_lossy;
                text
            }
        };
        let limit = call.page_size(self.limit);
        let secrets = call.secrets.clone();
        // A secret that a page cut in two would not be recognised.
        let excerpt =
            move |_: &Workspace| Ok(Excerpt::of(&secrets.redactions.apply(&text), self.offset.unwrap_or(0), limit));
        let Excerpt { text: content, extent } = workspace.glance(excerpt).await?;
        Ok(FileText { path: name, content, extent, lossy, notes, picture })
    }
}

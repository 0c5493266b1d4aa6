//! `list_files`, `file_info` and `search_files`.

use std::io::Read;

use guichet_core::{
    error::{ToolError, ToolResult},
    path::WorkspacePath,
    spec::{ToolPolicy, binding::Binding},
    text::cut,
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use guichet_store::workspace::{Entry, Workspace, Workspaces};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    READS,
    sources::{note_every_file, note_file},
};

const MAX_TEXT_BYTES: u64 = 64 << 20;
const MAX_MATCHES: usize = 200;

pub(crate) fn bytes_of(workspace: &Workspace, path: &WorkspacePath) -> ToolResult<Vec<u8>> {
    let mut file = workspace.open(path)?;
    let mut bytes = Vec::new();
    if file.metadata().is_ok_and(|found| found.len() > MAX_TEXT_BYTES) {
        return Err(ToolError::failed(format!(
            "{path} is larger than {} MiB, the most that is read as text.",
            MAX_TEXT_BYTES >> 20
        )));
    }
    file.read_to_end(&mut bytes)
        .map_err(|error| ToolError::failed(format!("{path} cannot be read: {}.", error.kind())))?;
    Ok(bytes)
}

/// The text, and whether some bytes were not UTF-8.
pub(crate) fn text_of(workspace: &Workspace, path: &WorkspacePath) -> ToolResult<(String, bool)> {
    let bytes = bytes_of(workspace, path)?;
    let not_text = || ToolError::failed(format!("{path} is not text. It has {} bytes.", bytes.len()));
    // Only UTF-16, which has a byte order mark, puts zero bytes in text.
    if guichet_documents::is_document(&bytes) || encoding_rs::Encoding::for_bom(&bytes).is_none() && bytes.contains(&0)
    {
        return Err(not_text());
    }
    let (text, _, is_lossy) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(not_text());
    }
    Ok((text.into_owned(), is_lossy))
}

fn folder(given: Option<&str>) -> ToolResult<Option<WorkspacePath>> {
    given.filter(|path| !matches!(*path, "" | "." | "./" | "/")).map(str::parse).transpose()
}

/// Lists this conversation's files. uploads/ holds what you were given, work/ is for you, and outputs/ is for the user.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ListFiles {
    /// A folder, such as outputs. Default: everything.
    path: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Files {
    files: Vec<Listed>,
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    path: String,
    name: String,
    /// Null for a folder.
    bytes: Option<u64>,
}

impl From<Entry> for Listed {
    fn from(Entry { path, bytes }: Entry) -> Self {
        Self { path: path.to_string(), name: path.name().to_owned(), bytes }
    }
}

impl Reply for Files {
    fn text(&self) -> String {
        let lines = self.files.iter().map(|Listed { path, bytes, .. }| match bytes {
            Some(bytes) => format!("{path} ({bytes} bytes)"),
            None => format!("{path}/"),
        });
        Self::lines_or(lines, "There is no file.")
    }
}

impl Builtin<Workspaces> for ListFiles {
    const NAME: &str = "list_files";
    const POLICY: ToolPolicy = READS.everyday().bound(&[Binding::direct("workspace.list(path)").gives("files")]);
    type Reply = Files;

    async fn run(self, workspaces: &Workspaces, call: &Call) -> ToolResult<Files> {
        let path = folder(self.path.as_deref())?;
        let entries = workspaces.of(&call.conversation).with(move |workspace| workspace.list(path.as_ref())).await?;
        Ok(Files { files: entries.into_iter().map(Listed::from).collect() })
    }
}

/// Gives the size of a file in the workspace, or null if there is nothing at that path.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct FileInfo {
    /// Such as outputs/report.csv.
    path: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Found {
    entry: Option<Listed>,
}

impl Reply for Found {}

impl Builtin<Workspaces> for FileInfo {
    const NAME: &str = "file_info";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("workspace.getEntry(path)").gives("entry")]);
    type Reply = Found;

    async fn run(self, workspaces: &Workspaces, call: &Call) -> ToolResult<Found> {
        let path = self.path.parse()?;
        let entry = workspaces.of(&call.conversation).with(move |workspace| workspace.entry(&path)).await?;
        Ok(Found { entry: entry.map(Listed::from) })
    }
}

/// Finds the lines that hold some text, in any letter case, in the workspace's text files.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct SearchFiles {
    /// Plain text, unless regex is set.
    #[schemars(length(min = 1, max = 1000))]
    query: String,
    /// A folder or a file. Default: everything.
    path: Option<String>,
    /// Whether query is a regular expression.
    regex: Option<bool>,
}

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Matches {
    matches: Vec<Match>,
    /// Whether there are more than are listed.
    more: bool,
    /// The files that are not text, or are too large.
    skipped: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Match {
    path: String,
    line: usize,
    text: String,
}

impl Reply for Matches {
    fn text(&self) -> String {
        let lines = self.matches.iter().map(|Match { path, line, text }| format!("{path}:{line}: {text}"));
        let skipped =
            self.skipped.iter().map(|path| format!("\n{path} was not searched: it is not text, or is too large."));
        Self::lines_or(lines, "No match.") + &skipped.collect::<String>()
    }

    fn advice(&self) -> Option<String> {
        self.more.then(|| format!("These are the first {MAX_MATCHES}. Narrow the query or the path."))
    }
}

impl Builtin<Workspaces> for SearchFiles {
    const NAME: &str = "search_files";
    const POLICY: ToolPolicy = READS;
    type Reply = Matches;

    async fn run(self, workspaces: &Workspaces, call: &Call) -> ToolResult<Matches> {
        let pattern = if self.regex == Some(true) { self.query } else { regex::escape(&self.query) };
        let pattern = regex::RegexBuilder::new(&pattern).case_insensitive(true).build();
        let pattern =
            pattern.map_err(|error| ToolError::invalid(format!("query is not a regular expression. {error}")))?;
        let start = folder(self.path.as_deref())?;
        let secrets = call.secrets.clone();
        match &start {
            Some(start) => note_file(call, start),
            None => note_every_file(workspaces, call).await?,
        }
        let search = move |workspace: &Workspace| {
            let mut found = Matches::default();
            for Entry { path, .. } in workspace.list(start.as_ref())?.into_iter().filter(|entry| entry.bytes.is_some())
            {
                let Ok((text, _)) = text_of(workspace, &path) else {
                    found.skipped.push(path.to_string());
                    continue;
                };
                let text = secrets.redactions.apply(&text);
                for (line, text, hit) in
                    (1..).zip(text.lines()).filter_map(|(line, text)| Some((line, text, pattern.find(text)?)))
                {
                    if found.matches.len() == MAX_MATCHES {
                        return Ok(Matches { more: true, ..found });
                    }
                    let around = &text[text.floor_char_boundary(hit.start().saturating_sub(100))..];
                    found.matches.push(Match { path: path.to_string(), line, text: cut(around, 300).to_owned() });
                }
            }
            Ok(found)
        };
        workspaces.of(&call.conversation).with(search).await
    }
}

//! Adds Guichet to the files of the user's clients, keeps a copy of each, and takes Guichet out again.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use guichet_config::{Home, SourceFile, files::state};
use guichet_os::fs::private;
use guichet_store::random;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{McpClient, ProjectEndpoint, SERVER_NAME, Snippet, UserFolders, configuration::servers_key, patch};
use crate::edit::{client_files, edit_file, edit_state_file, restore_file};

/// The home has this folder for the record and the copies. A copy may hold the tokens of the client's other servers.
const SETUP_FOLDER: &str = "setup";
const RECORD_FILE: &str = "edits.json";

#[derive(Default, Serialize, Deserialize)]
struct Record {
    edits: Vec<FileEdit>,
}

/// What `setup` has added to one file.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileEdit {
    pub file: PathBuf,
    patch: Value,
    /// Holds the file as it was, unless `setup` made it.
    copy: Option<PathBuf>,
    /// The innermost comes first.
    made_folders: Vec<PathBuf>,
}

pub fn installed_clients() -> anyhow::Result<Vec<McpClient>> {
    let folders = UserFolders::find()?;
    Ok(McpClient::ALL.into_iter().filter(|client| folders.has(*client)).collect())
}

/// Lists what the client's files lack, with one snippet for each file.
pub fn plan(endpoint: &ProjectEndpoint<'_>, client: McpClient) -> anyhow::Result<Vec<Snippet>> {
    let configuration = endpoint.configuration(client)?;
    let edits = list_edits(endpoint.home)?;
    check_entry_is_ours(client, &configuration.server, &edits)?;
    let mut snippets = vec![configuration.server];
    for snippet in [configuration.settings, configuration.deny_rules].into_iter().flatten() {
        match snippets.iter_mut().find(|other| other.file == snippet.file) {
            Some(other) => patch::apply(&mut other.patch, &snippet.patch)?,
            None => snippets.push(snippet),
        }
    }
    let mut lacking = Vec::new();
    for snippet in snippets {
        let source = SourceFile::read(&snippet.file)?;
        let earlier = edits.iter().find(|edit| edit.file == snippet.file && edit.patch != snippet.patch);
        if earlier.is_some() || with_patch(&source, &snippet.patch)? != source.text {
            lacking.push(snippet);
        }
    }
    Ok(lacking)
}

/// An entry that the user wrote or changed may hold the client to a narrower agent, so it is never replaced.
fn check_entry_is_ours(client: McpClient, server: &Snippet, edits: &[FileEdit]) -> anyhow::Result<()> {
    let entry_in = |root: &Value| root[servers_key(client)][SERVER_NAME].clone();
    let present = entry_in(&client_files::parse(&SourceFile::read(&server.file)?)?);
    let earlier = edits.iter().filter(|edit| edit.file == server.file).map(|edit| &edit.patch);
    ensure!(
        present.is_null() || earlier.chain([&server.patch]).any(|patch| entry_in(patch) == present),
        "{} has an entry \"{SERVER_NAME}\" of your own. Remove that to have it replaced.",
        server.shown_path()
    );
    Ok(())
}

/// Makes all of one client's changes, or none, so that no client allows Guichet's tools without the deny rules.
pub fn apply(home: &Home, snippets: &[Snippet]) -> anyhow::Result<()> {
    let outcome = snippets.iter().try_for_each(|snippet| apply_to_file(home, snippet));
    if outcome.is_err() {
        let is_new = |edit: &&FileEdit| snippets.iter().any(|new| new.file == edit.file && new.patch == edit.patch);
        list_edits(home)?.iter().rev().filter(is_new).try_for_each(|edit| undo(home, edit).map(drop))?;
    }
    outcome
}

/// Whatever an earlier `setup` added to the file is taken out first.
fn apply_to_file(home: &Home, snippet: &Snippet) -> anyhow::Result<()> {
    for earlier in list_edits(home)?.iter().filter(|edit| edit.file == snippet.file) {
        undo(home, earlier)?;
    }
    private::create_folder(&copies_folder(home))?;
    let made_folders = snippet.file.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Into::into).collect();
    fs::create_dir_all(snippet.file.parent().context("A client's file has no folder.")?)?;
    let copy = if snippet.file.exists() { Some(copy_into_home(home, &snippet.file)?) } else { None };
    // The record comes first, so that no edit is ever left without one.
    edit_state_file(&record_file(home), |record: &mut Record| {
        record.edits.push(FileEdit { file: snippet.file.clone(), patch: snippet.patch.clone(), copy, made_folders });
        Ok(())
    })?;
    edit_file(&snippet.file, |source| with_patch(source, &snippet.patch))
}

pub fn list_edits(home: &Home) -> anyhow::Result<Vec<FileEdit>> {
    Ok(state::parse::<Record>(&SourceFile::read(&record_file(home))?)?.edits)
}

/// A file that nobody has changed since gets its old text back. Any other loses only what `setup` added. Returns
/// false for a file of rules that the user has changed, which stays.
pub fn undo(home: &Home, edit: &FileEdit) -> anyhow::Result<bool> {
    let current = SourceFile::read(&edit.file)?;
    let old_text = edit.copy.as_deref().map(SourceFile::read).transpose()?.map(|copy| copy.text).unwrap_or_default();
    let original = SourceFile { text: old_text, ..current.clone() };
    let is_untouched = with_patch(&original, &edit.patch)?.lines().eq(current.text.lines());
    match &edit.copy {
        _ if !current.exists || current.text == original.text => {}
        Some(copy) if is_untouched => restore_file(&edit.file, copy)?,
        None if is_untouched => {
            fs::remove_file(&edit.file)?;
            // A folder that has got other files since stays.
            let _ = edit.made_folders.iter().try_for_each(fs::remove_dir);
        }
        _ if edit.patch.is_string() => {}
        _ => edit_file(&edit.file, |source| without_patch(source, &edit.patch, &client_files::parse(&original)?))?,
    }
    edit_state_file(&record_file(home), |record: &mut Record| {
        record.edits.retain(|other| other.file != edit.file);
        Ok(())
    })?;
    edit.copy.iter().filter(|copy| copy.exists()).try_for_each(fs::remove_file)?;
    Ok(is_untouched || !current.exists || !edit.patch.is_string())
}

pub fn copies_folder(home: &Home) -> PathBuf {
    home.path.join(SETUP_FOLDER)
}

fn record_file(home: &Home) -> PathBuf {
    copies_folder(home).join(RECORD_FILE)
}

fn copy_into_home(home: &Home, file: &Path) -> anyhow::Result<PathBuf> {
    let name = format!("{}-{}", random::name::<6>(), file.file_name().unwrap_or_default().display());
    let copy = copies_folder(home).join(name);
    fs::copy(file, &copy).with_context(|| format!("{} cannot be copied", file.display()))?;
    Ok(copy)
}

fn with_patch(source: &SourceFile, patch: &Value) -> anyhow::Result<String> {
    if let Value::String(whole) = patch {
        return Ok(if source.text.is_empty() { whole.clone() } else { source.text.clone() });
    }
    let old = client_files::parse(source)?;
    let mut new = old.clone();
    let in_file = || source.path.display().to_string();
    patch::apply(&mut new, patch).with_context(in_file)?;
    if new == old { Ok(source.text.clone()) } else { client_files::with_value(source, &new).with_context(in_file) }
}

/// Guichet's entry goes whole, since what the user has added to it would be no server by itself.
fn without_patch(source: &SourceFile, patch: &Value, original: &Value) -> anyhow::Result<String> {
    let mut value = client_files::parse(source)?;
    for key in McpClient::ALL.map(servers_key) {
        if let Some(added) = patch[key].get(SERVER_NAME)
            && original[key][SERVER_NAME].is_null()
            && let Some(entry) = value.get_mut(key).and_then(|servers| servers.get_mut(SERVER_NAME))
        {
            *entry = added.clone();
        }
    }
    patch::revert(&mut value, patch, original);
    client_files::with_value(source, &value).with_context(|| source.path.display().to_string())
}

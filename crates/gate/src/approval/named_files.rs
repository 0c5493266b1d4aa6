//! Binds an approval to the bytes of the files that its call names, which must be unchanged when the call starts.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use guichet_core::{
    conversation::Conversation,
    error::ToolResult,
    path::{WorkspacePath, mentions::Mentions},
    policy::grant::has_workspace,
    settings::project::Project,
    spec::{Arguments, ToolSpec},
    tool::invoker::{Authorization, FileDigests},
};
use guichet_store::{
    Store,
    workspace::{Workspace, changed_since_approval},
};
use serde_json::Value;
use tokio::sync::watch;

/// The files of the workspace that a call reads.
pub(super) enum NamedFiles {
    Paths(BTreeSet<WorkspacePath>),
    InCode(Mentions),
}

impl NamedFiles {
    pub(super) fn find(spec: &ToolSpec, arguments: &Arguments, scripts: &BTreeMap<String, String>) -> Option<Self> {
        if spec.policy.runs_code {
            let mut mentions = Mentions::default();
            for text in arguments.values().flat_map(strings_in) {
                mentions.add(text);
            }
            for source in scripts.values() {
                mentions.add(source);
            }
            return Some(Self::InCode(mentions));
        }
        if spec.upstream.is_some() || spec.policy.writes_path {
            return None;
        }
        let given = ["path", "paths"].into_iter().filter_map(|name| arguments.get(name)).flat_map(strings_in);
        // A text that is not a path names no file, and the tool will refuse it.
        let paths = BTreeSet::from_iter(given.filter_map(|path| path.parse().ok()));
        if paths.is_empty() { None } else { Some(Self::Paths(paths)) }
    }

    pub(super) fn contains(&self, path: &WorkspacePath) -> bool {
        match self {
            Self::Paths(paths) => paths.contains(path),
            Self::InCode(mentions) => mentions.names(path),
        }
    }

    fn digest(self, workspace: &Workspace) -> ToolResult<FileDigests> {
        let paths = match self {
            Self::Paths(paths) => paths,
            Self::InCode(mentions) => {
                let files = workspace.list(None)?.into_iter().filter(|entry| entry.bytes.is_some());
                files.map(|entry| entry.path).filter(|path| mentions.may_use(path)).collect()
            }
        };
        let mut digests = FileDigests::new();
        for path in paths {
            if let Some(digest) = workspace.digest(&path)? {
                digests.insert(path, digest);
            }
        }
        Ok(digests)
    }
}

fn strings_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(fields) => fields.values().flat_map(strings_in).collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) => Vec::new(),
    }
}

/// Hashes the files that a call names. Returns `None` for a call that cannot name a file.
pub(crate) async fn digest_named_files(
    store: &Store,
    conversation: &Conversation,
    spec: &ToolSpec,
    arguments: &Arguments,
    scripts: &BTreeMap<String, String>,
) -> ToolResult<Option<FileDigests>> {
    if !has_workspace(&conversation.project().settings, conversation.key.principal()) {
        return Ok(None);
    }
    let Some(files) = NamedFiles::find(spec, arguments, scripts) else { return Ok(None) };
    let digests = store.workspaces.of(conversation).with(|workspace| files.digest(workspace)).await?;
    Ok(Some(digests))
}

/// Fails if a file that the call names has changed, appeared or gone since the operator was asked.
pub(crate) async fn check_files_unchanged(
    store: &Store,
    project: &watch::Receiver<Arc<Project>>,
    authorization: &Authorization,
) -> ToolResult<()> {
    let Authorization { caller_context, tool, arguments, scripts, files: Some(approved), .. } = authorization else {
        return Ok(());
    };
    let conversation = Conversation::new(caller_context.key.clone(), project.clone());
    let current = digest_named_files(store, &conversation, tool.spec(), arguments, scripts).await?.unwrap_or_default();
    match approved.keys().chain(current.keys()).find(|path| approved.get(path) != current.get(path)) {
        Some(path) => Err(changed_since_approval(path)),
        None => Ok(()),
    }
}

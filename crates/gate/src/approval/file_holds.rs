//! Binds an approval to the bytes of the files that its call names: they must be unchanged when the call starts, and no
//! other call replaces them while it runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use guichet_core::{
    conversation::Conversation,
    error::{Refusal, ToolError, ToolResult},
    path::{WorkspacePath, mentions::Mentions},
    policy::grant::has_workspace,
    spec::{Arguments, ToolSpec},
    tool::{
        call::Call,
        invoker::{Authorization, FileDigests},
    },
};
use guichet_store::workspace::{Workspace, changed_since_approval};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Gate, identity::Identity};

/// The files of the workspace that a call reads.
enum NamedFiles {
    Paths(BTreeSet<WorkspacePath>),
    InCode(Mentions),
}

impl NamedFiles {
    fn of(spec: &ToolSpec, arguments: &Arguments, scripts: &BTreeMap<String, String>) -> Option<Self> {
        if spec.policy.runs_code {
            let mut mentions = Mentions::default();
            arguments.values().flat_map(strings_in).for_each(|text| mentions.add(text));
            scripts.values().for_each(|source| mentions.add(source));
            return Some(Self::InCode(mentions));
        }
        if spec.foreign.is_some() || spec.policy.writes_path {
            return None;
        }
        let given = ["path", "paths"].into_iter().filter_map(|name| arguments.get(name)).flat_map(strings_in);
        let paths = BTreeSet::from_iter(given.filter_map(|path| path.parse().ok()));
        (!paths.is_empty()).then_some(Self::Paths(paths))
    }

    fn names(&self, path: &WorkspacePath) -> bool {
        match self {
            Self::Paths(paths) => paths.contains(path),
            Self::InCode(mentions) => mentions.names(path),
        }
    }

    fn digests(self, workspace: &Workspace) -> ToolResult<FileDigests> {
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

impl Gate {
    /// Gives nothing for a call that cannot name a file.
    pub(crate) async fn digest_named_files(
        &self,
        conversation: &Conversation,
        spec: &ToolSpec,
        arguments: &Arguments,
        scripts: &BTreeMap<String, String>,
    ) -> ToolResult<Option<FileDigests>> {
        let has_files = has_workspace(&conversation.project().settings, conversation.key.who());
        let Some(named) = NamedFiles::of(spec, arguments, scripts).filter(|_| has_files) else { return Ok(None) };
        self.store.workspaces.of(conversation).with(|workspace| named.digests(workspace)).await.map(Some)
    }

    pub(crate) async fn check_named_files(&self, identity: &Identity, authorization: &Authorization) -> ToolResult<()> {
        let Authorization { caller_context, tool, arguments, scripts, files: Some(approved), .. } = authorization
        else {
            return Ok(());
        };
        let conversation = Conversation::new(caller_context.key.clone(), identity.project.clone());
        let now = self.digest_named_files(&conversation, tool.spec(), arguments, scripts).await?.unwrap_or_default();
        match approved.keys().chain(now.keys()).find(|path| approved.get(path) != now.get(path)) {
            Some(path) => Err(changed_since_approval(path)),
            None => Ok(()),
        }
    }
}

#[derive(Default)]
pub(crate) struct FileHolds(Mutex<Vec<Arc<Hold>>>);

struct Hold {
    conversation: Arc<Conversation>,
    purpose: Purpose,
}

enum Purpose {
    /// A script must be able to write the files that it names, and it does so by nested calls.
    Approved {
        files: NamedFiles,
        is_script: bool,
    },
    Writing {
        path: WorkspacePath,
        is_nested: bool,
    },
}

impl Purpose {
    /// The path over which the two conflict, if they do.
    fn conflict<'a>(&'a self, other: &'a Self) -> Option<&'a WorkspacePath> {
        match (self, other) {
            (Self::Approved { files, is_script }, Self::Writing { path, is_nested }) => {
                (files.names(path) && !(*is_script && *is_nested)).then_some(path)
            }
            (Self::Writing { .. }, Self::Approved { .. }) => other.conflict(self),
            _ => None,
        }
    }
}

/// The hold lasts until this is dropped.
pub(crate) struct FileHold<'a> {
    holds: &'a FileHolds,
    hold: Arc<Hold>,
}

impl Drop for FileHold<'_> {
    fn drop(&mut self) {
        self.holds.0.lock().retain(|other| !Arc::ptr_eq(other, &self.hold));
    }
}

impl FileHolds {
    pub(crate) fn hold_approved(
        &self,
        call: &Call,
        spec: &ToolSpec,
        arguments: &Arguments,
    ) -> ToolResult<Option<FileHold<'_>>> {
        let Some(files) = NamedFiles::of(spec, arguments, &call.scripts) else { return Ok(None) };
        let is_script = ["script", guichet_core::settings::custom_tool::SERVER].contains(&spec.server.as_str());
        self.hold(call, Purpose::Approved { files, is_script }).map(Some).map_err(|path| changed_since_approval(&path))
    }

    pub(crate) fn hold_for_writing(&self, call: &Call, arguments: &Arguments) -> ToolResult<Option<FileHold<'_>>> {
        let Some(path) = arguments.get("path").and_then(|path| path.as_str()?.parse().ok()) else { return Ok(None) };
        self.hold(call, Purpose::Writing { path, is_nested: call.is_nested() }).map(Some).map_err(|path| {
            let message = format!(
                "{path} is named by a running call that the operator approved, so it cannot be changed until that ends."
            );
            ToolError::refused(Refusal::InUse, message)
        })
    }

    fn hold(&self, call: &Call, purpose: Purpose) -> Result<FileHold<'_>, WorkspacePath> {
        let mut holds = self.0.lock();
        let mut others = holds.iter().filter(|other| other.conversation.key == call.conversation.key);
        if let Some(path) = others.find_map(|other| purpose.conflict(&other.purpose)) {
            return Err(path.clone());
        }
        let hold = Arc::new(Hold { conversation: call.conversation.clone(), purpose });
        holds.push(hold.clone());
        Ok(FileHold { holds: self, hold })
    }
}

//! Lists the paths whose contents decide what Guichet or a client runs, and which no local server may therefore write.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsStr,
    path::{self, Path, PathBuf},
};

use super::{
    links::{ResolvedPath, links_within, resolve},
    repository::repository_files,
};
use crate::launcher::ProjectPaths;

/// Links are looked for this deep in a protected folder. A client's folder also holds its whole history.
const MAX_LINK_DEPTH: usize = 3;
const SETTINGS_FILE: &str = "guichet.toml";
/// Claude Code makes this wherever it is opened. With a placeholder there already, that does not end a running server.
const OFTEN_MADE_FOLDER: &str = ".claude";
/// Claude Code keeps checkouts in this, and they are no settings of its own.
const WORKTREES_FOLDER: &str = ".claude/worktrees";
const EMPTY_LIST: Placeholder = Placeholder::File("// This file keeps a local server from making one.\n[]\n");
const EMPTY_OBJECT: Placeholder = Placeholder::File("{ }\n");

const PROJECT_FILES: [(&str, Placeholder); 4] = [
    // A server that runs takes the loss of this file for a mistake, so its placeholder stays.
    (SETTINGS_FILE, Placeholder::LastingFile),
    ("domains.json", EMPTY_LIST),
    ("tools.json", EMPTY_LIST),
    ("scripts", Placeholder::Folder),
];
/// Clients read these in the folder in which they are opened.
const CLIENT_FILES_OF_FOLDER: [(&str, Placeholder); 9] = [
    (".claude", Placeholder::Folder),
    (".codex", Placeholder::Folder),
    (".cursor", Placeholder::Folder),
    (".gemini", Placeholder::Folder),
    (".opencode", Placeholder::Folder),
    (".vscode", Placeholder::Folder),
    (".mcp.json", Placeholder::File("{ \"mcpServers\": { } }\n")),
    ("opencode.json", EMPTY_OBJECT),
    ("opencode.jsonc", EMPTY_OBJECT),
];
/// These hold the tokens of other servers too, so they are hidden.
const CLIENT_FILES_OF_USER: [(&str, Placeholder); 5] = [
    (".claude", Placeholder::Folder),
    (".codex", Placeholder::Folder),
    (".cursor", Placeholder::Folder),
    (".gemini", Placeholder::Folder),
    (".claude.json", EMPTY_OBJECT),
];
const CLIENT_FOLDERS_IN_CONFIG: [&str; 4] = ["Claude", "Code", "Cursor", "opencode"];
const CLIENT_FOLDER_VARIABLES: [&str; 2] = ["CLAUDE_CONFIG_DIR", "CODEX_HOME"];

/// Says what takes the place of a protected path that does not exist, since only one that does can be made read-only.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Placeholder {
    /// Nothing does, because it would be in the owner's way. The path is watched instead.
    None,
    Folder,
    /// Whoever reads this text finds nothing set in it. A file that still has it is known as a placeholder.
    File(&'static str),
    LastingFile,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Treatment {
    pub(super) is_hidden: bool,
    pub(super) placeholder: Placeholder,
}

/// Whether a file or a folder of this name is a configuration wherever it lies. Some disks ignore the case of names.
pub(super) fn is_configuration_name(name: &OsStr) -> bool {
    let mut protected = CLIENT_FILES_OF_FOLDER.iter().map(|(protected, _)| *protected).chain([SETTINGS_FILE]);
    protected.any(|protected| name.eq_ignore_ascii_case(protected))
}

impl ProjectPaths {
    /// Lists all of the project's protected paths, any of which may be a link to another folder.
    pub(super) fn files(&self) -> impl Iterator<Item = PathBuf> {
        let in_folder = PROJECT_FILES.into_iter().chain(CLIENT_FILES_OF_FOLDER).map(|(name, _)| self.folder.join(name));
        in_folder.chain(self.named_files.clone())
    }
}

#[derive(Default)]
pub(super) struct ProtectedPaths(pub(super) BTreeMap<PathBuf, Treatment>);

impl ProtectedPaths {
    /// Lists those that are the same for every server.
    pub(super) fn of_machine(guichet_home: &Path, projects: &[ProjectPaths]) -> Self {
        let mut paths = Self::default();
        for ProjectPaths { folder, named_files } in projects {
            for (name, placeholder) in PROJECT_FILES.into_iter().chain(CLIENT_FILES_OF_FOLDER) {
                paths.keep_read_only(folder.join(name), placeholder);
            }
            for file in named_files {
                paths.keep_read_only(file.clone(), Placeholder::None);
            }
        }
        if let Ok(this_program) = env::current_exe() {
            paths.keep_read_only(this_program, Placeholder::None);
        }
        if let Some(user) = directories::BaseDirs::new() {
            for (name, placeholder) in CLIENT_FILES_OF_USER {
                paths.hide(&user.home_dir().join(name), placeholder);
            }
            for name in CLIENT_FOLDERS_IN_CONFIG {
                paths.hide(&user.config_dir().join(name), Placeholder::Folder);
            }
        }
        for folder in
            CLIENT_FOLDER_VARIABLES.into_iter().filter_map(env::var_os).filter_map(|folder| path::absolute(folder).ok())
        {
            paths.hide(&folder, Placeholder::Folder);
        }
        paths.hide(guichet_home, Placeholder::Folder);
        paths
    }

    /// Adds the placeholders of a folder that the server may write to. Git does not show an empty folder, so a repository
    /// can have one for each client.
    pub(super) fn add_placeholders(&mut self, writable: &Path) {
        let is_repository = writable.join(".git").is_dir();
        for (name, placeholder) in CLIENT_FILES_OF_FOLDER {
            if placeholder == Placeholder::Folder && (is_repository || name == OFTEN_MADE_FOLDER) {
                self.keep_read_only(writable.join(name), placeholder);
            }
        }
    }

    /// Adds the configurations that `path` could be or lie in, which a search below it would not find.
    pub(super) fn add_around(&mut self, path: &Path) {
        for ancestor in path.ancestors() {
            if ancestor.file_name().is_some_and(is_configuration_name) {
                self.add_configuration(ancestor.to_owned());
            }
            let Some(parent) = ancestor.parent() else { break };
            if ancestor.ends_with(".git") {
                self.add_repository(parent);
            }
            if parent.join(SETTINGS_FILE).exists() {
                self.add_configuration(parent.join(SETTINGS_FILE));
            }
            if parent.ends_with(WORKTREES_FOLDER) {
                break;
            }
        }
    }

    pub(super) fn add_configuration(&mut self, path: PathBuf) {
        if path.ends_with(SETTINGS_FILE) {
            for (name, _) in PROJECT_FILES {
                self.keep_read_only(path.with_file_name(name), Placeholder::None);
            }
        }
        self.keep_read_only(path, Placeholder::None);
    }

    pub(super) fn add_repository(&mut self, folder: &Path) {
        for path in repository_files(folder) {
            self.keep_read_only(path, Placeholder::None);
        }
    }

    fn keep_read_only(&mut self, path: PathBuf, placeholder: Placeholder) {
        self.add(&path, Treatment { is_hidden: false, placeholder });
    }

    fn hide(&mut self, path: &Path, placeholder: Placeholder) {
        self.add(path, Treatment { is_hidden: true, placeholder });
    }

    /// Adds what the links in protected folders lead to, such as a client's settings that are kept with one's dotfiles.
    pub(super) fn add_linked_files(&mut self) {
        let links = Vec::from_iter(self.0.keys().flat_map(|path| links_within(path, MAX_LINK_DEPTH)));
        for link in links {
            self.keep_read_only(link, Placeholder::None);
        }
        // Only what lies outside the protected folders needs a mount of its own.
        let mut outermost: Option<PathBuf> = None;
        self.0.retain(|path, treatment| {
            let is_covered = outermost.as_ref().is_some_and(|outer| path.starts_with(outer));
            if !is_covered {
                outermost = Some(path.clone());
            }
            !is_covered || treatment.is_hidden
        });
    }

    /// Protects the place that `path` leads to, and each link on the way there.
    fn add(&mut self, path: &Path, treatment: Treatment) {
        let ResolvedPath { links, real_path } = resolve(path);
        for link in links {
            self.0.entry(link).or_insert(Treatment { is_hidden: false, placeholder: Placeholder::None });
        }
        let known = self.0.entry(real_path).or_insert(treatment);
        known.is_hidden |= treatment.is_hidden;
    }
}

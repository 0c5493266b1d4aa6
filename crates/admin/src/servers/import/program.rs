//! Proposes a local server for a client's command, with the folders and hosts that its settings speak of.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use directories::BaseDirs;
use guichet_core::{
    network::domain::{Destination, DomainPattern},
    settings::local::{HostGrant, LocalServer},
};
use guichet_local::PackageCommand;
use url::Url;

use super::entry::ClientEntry;
use crate::servers::local::{NewLocalServer, RightsChange};

/// These start a container through a socket that would lead out of the sandbox.
const CONTAINER_PROGRAMS: [&str; 3] = ["docker", "podman", "nerdctl"];
/// A server writes to such a file, and makes others beside it.
const DATA_EXTENSIONS: [&str; 5] = ["db", "sqlite", "sqlite3", "duckdb", "jsonl"];
const SCRIPT_EXTENSIONS: [&str; 5] = ["js", "mjs", "cjs", "ts", "py"];
const MANIFESTS: [&str; 3] = ["package.json", "pyproject.toml", "requirements.txt"];
const MAX_MANIFEST_DEPTH: usize = 3;
/// These variables list places to look in, and not what a server works on.
const SEARCH_VARIABLES: [&str; 3] = ["PATH", "HOME", "TMPDIR"];
const FETCHING_PACKAGE: &str = "mcp-server-fetch";

/// The server has none of the proposed rights until the owner has agreed to each.
pub struct LocalProposal {
    pub server: NewLocalServer,
    pub folders: Vec<ProposedFolder>,
    pub domains: Vec<HostGrant>,
    /// Whether it seems to remember things for every conversation.
    pub wants_sharing: bool,
    pub runs_container: bool,
    /// It keeps this file directly in the user's home folder, and would need all of that folder to save it.
    pub loose_data_file: Option<PathBuf>,
    /// Whether its settings name a path from the folder in which it is started.
    depends_on_directory: bool,
}

#[derive(Debug, PartialEq)]
pub struct ProposedFolder {
    pub path: PathBuf,
    pub is_writable: bool,
}

pub(super) fn propose(name: &str, entry: &ClientEntry) -> anyhow::Result<LocalProposal> {
    let command = Vec::from_iter(entry.command().iter().map(|word| with_users_home(word)));
    let env = Vec::from_iter(entry.environment().into_iter().map(|(name, value)| (name, with_users_home(&value))));
    let names_secret = command.iter().chain(env.iter().map(|(_, value)| value)).any(|text| text.contains("{{secrets."));
    ensure!(!names_secret, "It names a secret of Guichet's. Add it with `guichet server add`.");
    let own_directory = entry.field("cwd").as_str().map(|_| with_users_home(&entry.text(entry.field("cwd"))));
    let directory = entry.directory.join(own_directory.as_deref().unwrap_or_default()).components().collect();
    let server = NewLocalServer::new(name, &command, directory, RightsChange { env, ..RightsChange::default() })?;

    let package = PackageCommand::parse(&server.command)?;
    let arguments = package.as_ref().map_or(&server.command[1..], |package| &package.arguments);
    let arguments = arguments.iter().map(|word| ("", option_value(word)));
    let variables = server.rights.env.iter().filter(|(name, _)| !SEARCH_VARIABLES.contains(&name.as_str()));
    let settings = Vec::from_iter(arguments.chain(variables.map(|(name, value)| (name.as_str(), value.as_str()))));
    let mut folders = Vec::new();
    let mut domains = Vec::new();
    let mut depends_on_directory = false;
    let mut loose_data_file = None;
    for (variable, text) in settings.into_iter().chain(own_directory.iter().map(|_| ("", "."))) {
        let folder = folder_for(variable, text, &server.directory);
        depends_on_directory |= folder.is_some() && Path::new(text).is_relative();
        let path = server.directory.join(text);
        let is_in_home = BaseDirs::new().is_some_and(|user| path.parent() == Some(user.home_dir()));
        if is_in_home && is_data_file(variable, text) && !path.is_dir() {
            loose_data_file = Some(path);
        }
        push_if_new(&mut folders, folder);
        push_if_new(&mut domains, domain_for(text));
    }
    let program = Path::new(&server.command[0]).file_stem().unwrap_or_default().to_string_lossy();
    let identity = package.as_ref().map_or(&*program, PackageCommand::package_name);
    if identity == FETCHING_PACKAGE {
        domains.push(HostGrant::EveryPublicHost);
    }
    let wants_sharing = [name, identity].iter().any(|text| text.to_lowercase().contains("memory"));
    let runs_container = CONTAINER_PROGRAMS.contains(&&*program);
    Ok(LocalProposal { server, folders, domains, wants_sharing, runs_container, loose_data_file, depends_on_directory })
}

impl LocalProposal {
    /// Whether `declared` is this server. Its owner may have given it more since.
    pub(super) fn matches(&self, declared: &LocalServer) -> bool {
        let NewLocalServer { command, directory, rights, .. } = &self.server;
        *command == declared.command
            && (*directory == declared.directory || !self.depends_on_directory)
            && rights.env.iter().all(|(name, value)| declared.rights.env.get(name) == Some(value))
            && rights.env_secrets.iter().all(|(name, secret)| declared.rights.env_secrets.get(name) == Some(secret))
    }
}

fn push_if_new<T: PartialEq>(list: &mut Vec<T>, item: Option<T>) {
    list.extend(item.filter(|item| !list.contains(item)));
}

/// In the sandbox, `~` is the server's own home.
fn with_users_home(word: &str) -> String {
    let value = option_value(word);
    match (value.strip_prefix('~'), BaseDirs::new()) {
        (Some(rest), Some(user)) if rest.is_empty() || rest.starts_with('/') => {
            format!("{}{}{rest}", &word[..word.len() - value.len()], user.home_dir().display())
        }
        _ => word.to_owned(),
    }
}

/// Returns what follows `--option=`, or else the whole word.
fn option_value(word: &str) -> &str {
    word.split_once('=').filter(|_| word.starts_with('-')).map_or(word, |(_, value)| value)
}

fn has_extension(path: &str, extensions: &[&str]) -> bool {
    Path::new(path).extension().is_some_and(|own| extensions.iter().any(|other| own == *other))
}

fn is_data_file(variable: &str, text: &str) -> bool {
    has_extension(text, &DATA_EXTENSIONS) || variable.contains("MEMORY") && text.contains('/')
}

/// `variable` is empty for an argument.
fn folder_for(variable: &str, text: &str, directory: &Path) -> Option<ProposedFolder> {
    if text.is_empty() || text.starts_with(['-', '~']) {
        return None;
    }
    let path = PathBuf::from_iter(directory.join(text).components());
    if path.is_dir() {
        return Some(ProposedFolder { path, is_writable: true });
    }
    let is_data = is_data_file(variable, text);
    let is_small = |folder: &&Path| BaseDirs::new().is_none_or(|user| !user.home_dir().starts_with(folder));
    if is_data && let Some(folder) = path.parent().filter(|folder| folder.is_dir()).filter(is_small) {
        return Some(ProposedFolder { path: folder.to_owned(), is_writable: true });
    }
    if !path.is_file() {
        return None;
    }
    let mut folders = path.ancestors().skip(1).take(MAX_MANIFEST_DEPTH).filter(is_small);
    let code_folder = folders.find(|folder| MANIFESTS.iter().any(|manifest| folder.join(manifest).is_file()));
    let path = code_folder.filter(|_| has_extension(text, &SCRIPT_EXTENSIONS)).unwrap_or(&path).to_owned();
    Some(ProposedFolder { path, is_writable: is_data })
}

/// A database's address counts too, as its host and its port.
fn domain_for(text: &str) -> Option<HostGrant> {
    let url = Url::parse(text).ok()?;
    let usual_port = match url.scheme() {
        "postgres" | "postgresql" => Some(5432),
        "mysql" => Some(3306),
        "redis" => Some(6379),
        "mongodb" => Some(27017),
        _ => url.port_or_known_default(),
    };
    let address = format!("https://{}:{}", url.host_str()?, url.port().or(usual_port)?);
    let destination = Destination::of(&url).or_else(|| Destination::of(&address.parse().ok()?))?;
    Some(HostGrant::Pattern(DomainPattern::exactly(&destination)))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_folder_is_proposed_for_what_an_argument_names() {
        let root = tempfile::tempdir().unwrap();
        for file in ["code/package.json", "code/build/index.js", "data/key.json"] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), "").unwrap();
        }
        let cases = [
            ("data", Some(("data", true))),
            ("data/new.sqlite", Some(("data", true))),
            ("data/key.json", Some(("data/key.json", false))),
            ("code/build/index.js", Some(("code", false))),
            ("stdio", None),
        ];
        for (text, expected) in cases {
            let expected =
                expected.map(|(path, is_writable)| ProposedFolder { path: root.path().join(path), is_writable });
            assert_eq!(folder_for("", text, root.path()), expected, "{text}");
        }
    }

    #[test]
    fn a_host_is_proposed_for_an_address() {
        let texts = ["https://api.example/v1", "postgres://me:{{secrets.A}}@db.example/a", "localhost:80", "file:///a"];
        let domains = texts.map(|text| domain_for(text).map(|domain| domain.to_string()));
        assert_eq!(domains, [Some("api.example".to_owned()), Some("db.example:5432".to_owned()), None, None]);
    }
}

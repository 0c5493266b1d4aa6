//! Says where the home keeps what belongs to local servers.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use guichet_core::{
    conversation::ConversationKey,
    names::ProjectName,
    network::domain::Destination,
    settings::local::{LocalServer, Package},
};
use guichet_os::fs::private;

pub(crate) const SERVERS: &str = "servers";
pub(crate) const HOMES: &str = "homes";
const MAX_REFUSED_HOSTS: usize = 20;
const HASH_DIGITS: usize = 32;

#[derive(Clone)]
pub struct LocalFolders {
    pub(crate) home: PathBuf,
}

/// Holds one server's homes, its logs and the hosts that it was refused.
#[derive(Clone)]
pub struct ServerFolder {
    path: PathBuf,
}

impl LocalFolders {
    pub fn in_home(home: &Path) -> Self {
        Self { home: home.to_owned() }
    }

    pub fn server(&self, server: &LocalServer) -> ServerFolder {
        ServerFolder { path: self.home.join(SERVERS).join(&server.id) }
    }

    pub(crate) fn package(&self, id: &str) -> PathBuf {
        self.home.join("packages").join(id)
    }

    pub fn remove_package(&self, package: &Package) {
        remove_or_warn(&self.package(&package.id));
    }
}

impl ServerFolder {
    /// Returns the folder of all the server's homes, if any of them holds anything.
    pub fn homes_in_use(&self) -> Option<PathBuf> {
        let homes = self.path.join(HOMES);
        fs::read_dir(&homes).ok()?.next().map(|_| homes)
    }

    /// Deletes all but the homes that hold something.
    pub fn remove_records(&self) {
        remove_or_warn(&if self.homes_in_use().is_some() { self.path.join("records") } else { self.path.clone() });
    }

    /// Returns the home of one conversation, or the one that all of a project's conversations share.
    pub(crate) fn home(&self, conversation: &ConversationKey, is_shared: bool) -> PathBuf {
        let name = if is_shared {
            format!("shared-{}", hash(conversation.project.as_str()))
        } else {
            hash(&serde_json::json!(conversation).to_string())
        };
        self.path.join(HOMES).join(name)
    }

    pub(crate) fn log_file(&self, project: &ProjectName) -> PathBuf {
        self.path.join("records").join(hash(project.as_str()) + ".log")
    }

    /// Returns what the server has written to its standard error in that project, with its secrets masked.
    pub fn read_log(&self, project: &ProjectName) -> String {
        let latest = self.log_file(project);
        // A log that is not there has nothing in it.
        let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        read(earlier_log(&latest)) + &read(latest)
    }

    /// Lists the hosts that the server was last refused, the latest first.
    pub fn refused_hosts(&self) -> Vec<Destination> {
        let text = fs::read_to_string(self.refusals_file()).unwrap_or_default();
        text.lines().filter_map(|line| Destination::of(&format!("https://{line}").parse().ok()?)).collect()
    }

    /// Returns whether the refusal is a new one.
    pub(crate) fn note_refusal(&self, destination: &Destination) -> io::Result<bool> {
        let destination = destination.without_scheme();
        let mut hosts = self.refused_hosts();
        if hosts.contains(&destination) {
            return Ok(false);
        }
        hosts.insert(0, destination);
        hosts.truncate(MAX_REFUSED_HOSTS);
        self.write_refusals(&hosts)?;
        Ok(true)
    }

    pub fn forget_refusals(&self, should_forget: impl Fn(&Destination) -> bool) -> io::Result<()> {
        let mut hosts = self.refused_hosts();
        hosts.retain(|host| !should_forget(host));
        self.write_refusals(&hosts)
    }

    fn write_refusals(&self, hosts: &[Destination]) -> io::Result<()> {
        private::create_folder(&self.path.join("records"))?;
        fs::write(self.refusals_file(), String::from_iter(hosts.iter().map(|host| format!("{host}\n"))))
    }

    fn refusals_file(&self) -> PathBuf {
        self.path.join("records").join("refused-hosts")
    }
}

pub(crate) fn earlier_log(log: &Path) -> PathBuf {
    log.with_extension("1.log")
}

pub(crate) fn remove_or_warn(folder: &Path) {
    if let Err(error) = fs::remove_dir_all(folder)
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!("{} could not be deleted: {error}.", folder.display());
    }
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..HASH_DIGITS].to_owned()
}

//! Defines a local server, which is a program that speaks MCP on its standard streams. Only the home declares one.
//! The names of these fields are a stored format.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    num::NonZeroU32,
    path::PathBuf,
    str::FromStr,
    sync::LazyLock,
};

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::limits::non_zero;
use crate::{
    error::ToolResult,
    names::SecretName,
    network::domain::{BadPattern, DomainPattern},
    secret::Secrets,
};

const DEFAULT_MEMORY_MB: NonZeroU32 = non_zero(1024);

/// An argument may be JSON or a template of the server's own, so only this one spelling names a secret.
static SECRET_PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{secrets\.([A-Za-z0-9_.-]+)\}\}").expect("a valid pattern"));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LocalServer {
    /// Names the server's folder in the home, which a later server of the same name therefore does not get.
    pub id: String,
    /// The program and its arguments, as the owner gave them.
    pub command: Vec<String>,
    /// The command's relative paths begin here.
    pub directory: PathBuf,
    pub rights: LocalRights,
    pub installation: Installation,
}

/// All that the owner has given a local server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LocalRights {
    /// Each folder is known by its real path.
    pub read: BTreeSet<PathBuf>,
    pub write: BTreeSet<PathBuf>,
    /// The owner named the folders through these links, and so may the server.
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub domains: Vec<HostGrant>,
    pub env: BTreeMap<String, String>,
    pub env_secrets: BTreeMap<String, SecretName>,
    /// Whether all of a project's conversations share one process and one home.
    pub shared: bool,
    /// Whether it runs outside the sandbox, where folders, domains and limits do not hold.
    pub unconfined: bool,
    pub memory_mb: Option<NonZeroU32>,
}

/// Says how the command is run, as that was found out when the server was added or updated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Installation {
    /// A package's program is relative to the package's folder.
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub toolchain: Toolchain,
    pub package: Option<Package>,
}

/// The parts of the host, besides the system's, without which a program does not run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Toolchain {
    /// Each is the real path of a folder or a file.
    pub paths: BTreeSet<PathBuf>,
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// These folders come first in `PATH`.
    pub search_path: Vec<PathBuf>,
}

/// A package that was fetched, at the version to which the server is pinned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    /// Names the package's folder in the home.
    pub id: String,
}

/// One value of `--domain`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum HostGrant {
    /// This is written `*`, and opens no private address.
    EveryPublicHost,
    Pattern(DomainPattern),
}

impl LocalServer {
    /// Names each secret that the server is given, in its environment or among its arguments.
    pub fn secrets(&self) -> BTreeSet<SecretName> {
        let texts = self.command.iter().chain(self.rights.env.values());
        let placeholders = texts.flat_map(|text| SECRET_PLACEHOLDER.captures_iter(text));
        let in_texts = placeholders.filter_map(|placeholder| placeholder[1].parse().ok());
        in_texts.chain(self.rights.env_secrets.values().cloned()).collect()
    }
}

/// Returns an argument or a variable's value, with the operator's secrets in their places.
pub fn fill_secrets(text: &str, secrets: &Secrets) -> ToolResult<String> {
    let mut filled = String::new();
    let mut copied_bytes = 0;
    for placeholder in SECRET_PLACEHOLDER.captures_iter(text) {
        let Ok(name) = placeholder[1].parse() else { continue };
        filled += &text[copied_bytes..placeholder.get_match().start()];
        filled += secrets.operator_secret(&name)?.expose();
        copied_bytes = placeholder.get_match().end();
    }
    Ok(filled + &text[copied_bytes..])
}

impl LocalRights {
    pub fn memory_mb(&self) -> u32 {
        self.memory_mb.unwrap_or(DEFAULT_MEMORY_MB).get()
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}

impl FromStr for HostGrant {
    type Err = BadPattern;

    fn from_str(text: &str) -> Result<Self, BadPattern> {
        if text.trim() == "*" { Ok(Self::EveryPublicHost) } else { text.parse().map(Self::Pattern) }
    }
}

impl fmt::Display for HostGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EveryPublicHost => f.write_str("*"),
            Self::Pattern(pattern) => pattern.fmt(f),
        }
    }
}

impl TryFrom<String> for HostGrant {
    type Error = BadPattern;

    fn try_from(text: String) -> Result<Self, BadPattern> {
        text.parse()
    }
}

impl From<HostGrant> for String {
    fn from(grant: HostGrant) -> Self {
        grant.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{names::AgentName, secret::Secret};

    #[test]
    fn only_a_secrets_placeholder_is_filled_and_its_value_is_not_read_again() {
        let words = ["--key={{secrets.A}},{{secrets.A}}", r#"{"a":{"b":{{name}}}}"#].map(str::to_owned).to_vec();
        let server = LocalServer {
            id: String::new(),
            command: words.clone(),
            directory: PathBuf::new(),
            rights: LocalRights::default(),
            installation: Installation::default(),
        };
        let secret = Secret::new("A".parse().unwrap(), Vec::new(), AgentName::operator(), "{{secrets.B}}");
        let secrets = Secrets::default().updated_to(vec![secret]);
        let filled = Vec::from_iter(words.iter().map(|word| fill_secrets(word, &secrets).unwrap()));
        assert_eq!(filled, ["--key={{secrets.B}},{{secrets.B}}", &words[1]]);
        assert_eq!(server.secrets(), BTreeSet::from(["A".parse().unwrap()]));
    }
}

//! A local server that the owner is about to add.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use guichet_core::settings::local::HostGrant;
use guichet_local::PackageCommand;

use super::rights::RightsChange;
use crate::servers::found_secrets::{FoundSecrets, placeholder};

/// Each of these packages would write beside its code, which is read-only, unless it has that variable.
const DEFAULT_VARIABLES: [(&str, &str, &str); 2] = [
    ("@modelcontextprotocol/server-memory", "MEMORY_FILE_PATH", "~/memory.jsonl"),
    // If it finds Node.js, it runs `npm install` for its first page. Otherwise it reads pages in Python.
    ("mcp-server-fetch", "PATH", "/nonexistent"),
];

/// This package commits as the user, whose `.gitconfig` the sandbox lacks.
const GIT_PACKAGE: &str = "mcp-server-git";
const GIT_IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "user.name"),
    ("GIT_AUTHOR_EMAIL", "user.email"),
    ("GIT_COMMITTER_NAME", "user.name"),
    ("GIT_COMMITTER_EMAIL", "user.email"),
];

pub struct NewLocalServer {
    pub name: String,
    pub command: Vec<String>,
    /// The command's relative paths begin here.
    pub directory: PathBuf,
    pub rights: RightsChange,
    /// The fetch of its package may reach these hosts besides the registry.
    pub fetch_domains: Vec<HostGrant>,
    pub(in crate::servers) secrets: FoundSecrets,
}

impl NewLocalServer {
    /// Each token in `command` and among the variables is replaced with the name that it will have in the vault.
    pub fn new(name: &str, command: &[String], directory: PathBuf, mut rights: RightsChange) -> anyhow::Result<Self> {
        let package = PackageCommand::parse(command)?;
        let argument_count =
            package.as_ref().map_or(command.len().saturating_sub(1), |package| package.arguments.len());
        let (program, arguments) = command.split_at(command.len() - argument_count);
        let mut secrets = FoundSecrets::of_server(name);
        let command = [program, &extract_from_arguments(arguments, &mut secrets)?].concat();
        extract_from_variables(&mut rights, &mut secrets)?;
        for (variable, value) in package.iter().flat_map(|package| default_variables(package, &directory)) {
            if rights.env.iter().all(|(name, _)| name != variable) {
                rights.env.push((variable.to_owned(), value));
            }
        }
        Ok(Self { name: name.to_owned(), command, directory, rights, fetch_domains: Vec::new(), secrets })
    }
}

fn default_variables(package: &PackageCommand, directory: &Path) -> Vec<(&'static str, String)> {
    if package.package_name() != GIT_PACKAGE {
        let defaults = DEFAULT_VARIABLES.into_iter().filter(|(name, ..)| *name == package.package_name());
        return defaults.map(|(_, variable, value)| (variable, value.to_owned())).collect();
    }
    // A repository may have an identity of its own.
    let mut words = package.arguments.iter().flat_map(|word| word.splitn(2, '='));
    let repository = words.find(|word| matches!(*word, "--repository" | "-r")).and_then(|_| words.next());
    let folder = repository.map_or_else(|| PathBuf::from("/"), |repository| directory.join(repository));
    let read = |(variable, key)| {
        let output = Command::new("git").args(["config", key]).current_dir(&folder).output().ok()?;
        let value = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        if value.is_empty() { None } else { Some((variable, value)) }
    };
    GIT_IDENTITY.into_iter().filter_map(read).collect()
}

fn extract_from_arguments(arguments: &[String], secrets: &mut FoundSecrets) -> anyhow::Result<Vec<String>> {
    let is_name = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let mut extracted = Vec::new();
    let mut option = "";
    for word in arguments {
        let is_option = word.starts_with('-') && is_name(word);
        extracted.push(match word.split_once('=') {
            Some((key, value)) if is_name(key) && !value.trim_matches('=').is_empty() => {
                format!("{key}={}", secrets.extract(key, value)?)
            }
            _ if is_option => word.clone(),
            _ => secrets.extract(option, word)?,
        });
        option = if is_option { word } else { "" };
    }
    Ok(extracted)
}

pub(super) fn extract_from_variables(rights: &mut RightsChange, secrets: &mut FoundSecrets) -> anyhow::Result<()> {
    for (name, value) in std::mem::take(&mut rights.env) {
        let value = secrets.extract(&name, &value)?;
        match secrets.found.iter().find(|secret| placeholder(&secret.name) == value) {
            Some(secret) => rights.env_secrets.push((name, secret.name.clone())),
            None => rights.env.push((name, value)),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_taken_out_of_the_arguments_and_the_package_is_left_alone() {
        let line = "npx -y a1b2c3d4e5f6a7b8c9d0e1f2 --token hunter2 --api-key=hunter3 --no-key --port 8080";
        let command = Vec::from_iter(line.split(' ').map(str::to_owned));
        let new = NewLocalServer::new("shop", &command, PathBuf::new(), RightsChange::default()).unwrap();
        let expected = line.replace("hunter2", "{{secrets.SHOP_TOKEN}}").replace("hunter3", "{{secrets.SHOP_API_KEY}}");
        assert_eq!(new.command.join(" "), expected);
    }
}

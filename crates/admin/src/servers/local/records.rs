//! Shows what the home knows of a local server, and takes the operator's answer to a host that it was refused.

use std::path::PathBuf;

use anyhow::Context;
use guichet_config::{Home, ProjectFolder, files::local_servers::LocalServers, shell_quote, trust::Trust};
use guichet_core::{
    names::SecretName,
    network::domain::{Destination, DomainPattern},
    policy::network::Purpose,
    settings::{
        local::{HostGrant, LocalServer},
        project::Project,
    },
};
use guichet_local::{LocalFolders, ServerFolder};
use guichet_net::policy_for_hosts;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{edit::edit_state_file, handles::ProjectAdmin};

/// `guichet server list --json` prints this, so the names of its fields stay.
#[derive(Default, Serialize, Deserialize)]
pub struct LocalStatus {
    /// If the home does not declare the server, all the other fields are empty.
    pub is_declared: bool,
    pub command: String,
    /// Gives the name and the version of the package to which the server is pinned.
    pub package: Option<String>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub domains: Vec<HostGrant>,
    pub variables: Vec<String>,
    pub secrets: Vec<SecretName>,
    pub shared: bool,
    pub unconfined: bool,
    /// The latest comes first.
    pub refused_hosts: Vec<String>,
}

impl LocalStatus {
    /// Gives `None` unless the project's server `name` is a local one.
    pub(in crate::servers) fn of(project: &Project, name: &str, folders: &LocalFolders) -> Option<Self> {
        project.settings.server(name).local.as_ref()?;
        let Some(server) = project.local_server(name) else { return Some(Self::default()) };
        let rights = &server.rights;
        Some(Self {
            is_declared: true,
            command: Vec::from_iter(server.command.iter().map(|word| shell_quote(word))).join(" "),
            package: server.installation.package.as_ref().map(ToString::to_string),
            read: rights.read.iter().cloned().collect(),
            write: rights.write.iter().cloned().collect(),
            domains: rights.domains.clone(),
            variables: rights.env.keys().chain(rights.env_secrets.keys()).cloned().collect(),
            secrets: server.secrets().into_iter().collect(),
            shared: rights.shared,
            unconfined: rights.unconfined,
            refused_hosts: folders.server(server).refused_hosts().iter().map(ToString::to_string).collect(),
        })
    }
}

/// Returns what the server has written to its standard error in this project, with its secrets masked.
pub fn read_log(admin: &ProjectAdmin, name: &str) -> anyhow::Result<String> {
    Ok(folder_of(admin, name)?.read_log(admin.name()))
}

/// Lets the server reach a host that it has been refused. No other host can be given in this way.
pub async fn allow_refused_host(admin: &ProjectAdmin, name: &str, host: &str) -> anyhow::Result<()> {
    let allow = async {
        let refused = folder_of(admin, name)?.refused_hosts();
        let destination = refused.iter().find(|destination| destination.to_string() == host);
        let destination = destination.with_context(|| format!("{name} has not been refused that host."))?;
        edit_declaration(admin, name, |server| {
            server.rights.domains.push(HostGrant::Pattern(DomainPattern::exactly(destination)));
            Ok(())
        })?;
        forget_allowed_refusals(admin, name)
    };
    admin.audit().record("local_server_allow", json!({"server": name, "domains": [host]}), allow).await
}

pub fn dismiss_refused_host(admin: &ProjectAdmin, name: &str, host: &str) -> anyhow::Result<()> {
    Ok(folder_of(admin, name)?.forget_refusals(|destination| destination.to_string() == host)?)
}

pub(super) fn forget_allowed_refusals(admin: &ProjectAdmin, name: &str) -> anyhow::Result<()> {
    let policy = policy_for_hosts(admin.name(), &find_declaration(admin, name)?.rights.domains);
    let is_allowed = |destination: &Destination| policy.lists(destination, Purpose::Asset);
    Ok(folder_of(admin, name)?.forget_refusals(is_allowed)?)
}

/// Takes a server out of the home once no project refers to it. Returns the folder of its homes if they hold anything.
pub(in crate::servers) fn remove_if_unused(home: &Home, local_name: &str) -> anyhow::Result<Option<PathBuf>> {
    let mut folders = Trust::of(home).read_register()?.trusted_folders();
    folders.push(home.default_project()?);
    let may_refer = |folder: &ProjectFolder| match folder.read_settings() {
        Ok((_, settings)) => settings.upstreams().any(|(_, server)| server.local.as_deref() == Some(local_name)),
        Err(_) => true,
    };
    if folders.iter().any(may_refer) {
        return Ok(None);
    }
    let mut removed = None;
    edit_state_file(&home.local_servers_file(), |LocalServers { servers }| {
        removed = servers.remove(local_name);
        Ok(())
    })?;
    let Some(server) = removed else { return Ok(None) };
    let folders = LocalFolders::in_home(&home.path);
    if let Some(package) = &server.installation.package {
        folders.remove_package(package);
    }
    folders.server(&server).remove_records();
    Ok(folders.server(&server).homes_in_use())
}

/// `name` is the project's name for the server.
pub(in crate::servers) fn find_declaration(admin: &ProjectAdmin, name: &str) -> anyhow::Result<LocalServer> {
    let local_name = local_name_of(admin, name)?;
    admin.home().read_local_servers()?.servers.remove(&local_name).with_context(|| undeclared(name))
}

pub(super) fn edit_declaration(
    admin: &ProjectAdmin,
    name: &str,
    change: impl FnOnce(&mut LocalServer) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let local_name = local_name_of(admin, name)?;
    edit_state_file(&admin.home().local_servers_file(), |LocalServers { servers }| {
        change(servers.get_mut(&local_name).with_context(|| undeclared(name))?)
    })
}

/// An edit that waits for the operator's yes does not count, or it could point a command at another project's server.
fn local_name_of(admin: &ProjectAdmin, name: &str) -> anyhow::Result<String> {
    let project = Trust::of(admin.home()).load_project(admin.folder())?;
    project.settings.server(name).local.clone().with_context(|| format!("{name} is not a local server."))
}

fn folder_of(admin: &ProjectAdmin, name: &str) -> anyhow::Result<ServerFolder> {
    Ok(LocalFolders::in_home(&admin.home().path).server(&find_declaration(admin, name)?))
}

fn undeclared(name: &str) -> String {
    format!("This home does not declare {name}. Declare it with `guichet server add {name} -- COMMAND`.")
}

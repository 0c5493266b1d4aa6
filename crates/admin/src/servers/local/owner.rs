//! Declares local servers, changes their rights and updates them.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use guichet_config::{built_in::check_upstream_name, files::local_servers::LocalServers, trust::Exposure};
use guichet_core::settings::local::{HostGrant, Installation, LocalRights, LocalServer};
use guichet_local::{InstallRequest, Launcher, check_sandbox, install};
use guichet_net::Dialer;
use guichet_runtime::providers::new_launcher;
use guichet_store::random;
use serde_json::json;
use toml_edit::{Table, value};

use super::{
    new_server::{NewLocalServer, extract_from_variables},
    records::{edit_declaration, find_declaration, forget_allowed_refusals, remove_if_unused},
    rights::RightsChange,
};
use crate::{
    audit::Via,
    edit::{self, edit_state_file},
    handles::ProjectAdmin,
    servers::{
        declarations::declare,
        found_secrets::{FoundSecrets, StoredSecrets, numbered},
    },
    trust::prepare_exposing_edit,
};

/// Stands for the machine's owner at the command line. The console cannot have one.
pub struct MachineOwner<'a> {
    admin: &'a ProjectAdmin,
    launcher: Launcher,
}

/// An update that is in force, and can still be taken back.
#[must_use]
pub struct Update {
    name: String,
    pub before: Installation,
    pub after: Installation,
}

impl<'a> MachineOwner<'a> {
    pub fn new(admin: &'a ProjectAdmin) -> anyhow::Result<Self> {
        ensure!(admin.audit().via == Via::Command, "Only the machine's owner may do that, with a command.");
        Ok(Self { admin, launcher: new_launcher(admin.home(), Dialer::from_environment()) })
    }

    pub async fn has_sandbox(&self) -> bool {
        check_sandbox(&self.launcher, self.admin.name()).await.is_ok()
    }

    /// Fetches the server's package, declares the server in the home, and has the project refer to it.
    pub async fn add(&self, new: &NewLocalServer) -> anyhow::Result<(LocalServer, StoredSecrets)> {
        self.add_with_settings(new, Table::new()).await
    }

    /// The project's files get `settings` in the same edit as the server itself.
    pub(in crate::servers) async fn add_with_settings(
        &self,
        new: &NewLocalServer,
        settings: Table,
    ) -> anyhow::Result<(LocalServer, StoredSecrets)> {
        let lacks_declaration = self.check_name(&new.name)?;
        new.secrets.check(self.admin).await?;
        let mut server = LocalServer {
            id: random::name::<16>(),
            command: new.command.clone(),
            directory: new.directory.clone(),
            rights: LocalRights::default(),
            installation: Installation::default(),
        };
        new.rights.add_to(&mut server.rights, &self.launcher)?;
        let mut arguments = new.rights.for_audit(&new.name);
        arguments["command"] = json!(new.command);
        let declare_in_home = async {
            server.installation = self.install(&server, None, &new.fetch_domains).await?;
            self.insert(&new.name, &server)
        };
        let local_name = self.admin.audit().record("local_server_add", arguments, declare_in_home).await?;
        let refer = async {
            let secrets = new.secrets.store(self.admin).await?;
            if lacks_declaration {
                let exposures = BTreeSet::from([Exposure::LocalServer { name: local_name.clone() }]);
                edit::servers::set_local(prepare_exposing_edit(self.admin, exposures)?, &new.name, &local_name)?;
            } else {
                self.refer(&new.name, &local_name, settings).await?;
            }
            anyhow::Ok(secrets)
        };
        let outcome = refer.await;
        if outcome.is_err() {
            remove_if_unused(self.admin.home(), &local_name)?;
        }
        Ok((server, outcome?))
    }

    /// Gives the project a server that the home has declared for another. Returns whether there is one of that name.
    pub async fn add_declared(&self, name: &str) -> anyhow::Result<bool> {
        let is_declared = self.admin.home().read_local_servers()?.servers.contains_key(name);
        if is_declared {
            self.refer(name, name, Table::new()).await?;
        }
        Ok(is_declared)
    }

    pub async fn allow(&self, name: &str, mut change: RightsChange) -> anyhow::Result<StoredSecrets> {
        let mut secrets = FoundSecrets::of_server(name);
        extract_from_variables(&mut change, &mut secrets)?;
        secrets.check(self.admin).await?;
        let before = find_declaration(self.admin, name)?;
        let allow =
            async { edit_declaration(self.admin, name, |server| change.add_to(&mut server.rights, &self.launcher)) };
        self.admin.audit().record("local_server_allow", change.for_audit(name), allow).await?;
        forget_allowed_refusals(self.admin, name)?;
        let stored = secrets.store(self.admin).await?;
        self.reinstall_if_moved(name, &before).await?;
        Ok(stored)
    }

    pub async fn revoke(&self, name: &str, change: &RightsChange) -> anyhow::Result<()> {
        let before = find_declaration(self.admin, name)?;
        let revoke = async { edit_declaration(self.admin, name, |server| change.take_from(&mut server.rights)) };
        self.admin.audit().record("local_server_revoke", change.for_audit(name), revoke).await?;
        self.reinstall_if_moved(name, &before).await
    }

    /// An installation holds the paths of the place in which it runs, which is inside the sandbox or outside it.
    async fn reinstall_if_moved(&self, name: &str, before: &LocalServer) -> anyhow::Result<()> {
        if find_declaration(self.admin, name)?.rights.unconfined == before.rights.unconfined {
            return Ok(());
        }
        let version = before.installation.package.as_ref().map(|package| package.version.as_str());
        let update = self.update(name, version, &[]).await.with_context(|| {
            let option = version.map(|version| format!(" --to {version}")).unwrap_or_default();
            format!("The change is made, but {name} needs `guichet server update {name}{option}` before it can run")
        })?;
        self.keep(update);
        Ok(())
    }

    /// Fetches the package at `version`, or at its latest. A program that is no package is looked for anew.
    pub async fn update(
        &self,
        name: &str,
        version: Option<&str>,
        fetch_domains: &[HostGrant],
    ) -> anyhow::Result<Update> {
        let server = find_declaration(self.admin, name)?;
        let version = version.or(server.installation.package.as_ref().map(|_| "latest"));
        let update = async {
            let after = self.install(&server, version, fetch_domains).await?;
            self.set_installation(name, &after)?;
            anyhow::Ok(Update { name: name.to_owned(), before: server.installation.clone(), after })
        };
        self.admin.audit().record("local_server_update", json!({"server": name, "version": version}), update).await
    }

    pub fn keep(&self, update: Update) {
        self.remove_package(&update.before);
    }

    pub async fn roll_back(&self, update: Update) -> anyhow::Result<()> {
        let roll_back = async { self.set_installation(&update.name, &update.before) };
        self.admin.audit().record("local_server_roll_back", json!({"server": update.name}), roll_back).await?;
        self.remove_package(&update.after);
        Ok(())
    }

    /// Returns whether the project has the server already, as a clone's files may, and lacks only the home's part.
    fn check_name(&self, name: &str) -> anyhow::Result<bool> {
        check_upstream_name(name)?;
        let (_, settings) = self.admin.folder().read_settings()?;
        let Some(existing) = settings.servers.get(name) else { return Ok(false) };
        let declared = self.admin.home().read_local_servers()?.servers;
        let lacks_declaration = existing.local.as_ref().is_some_and(|local_name| !declared.contains_key(local_name));
        ensure!(
            lacks_declaration,
            "The server {name} exists already, in {}.",
            self.admin.folder().settings_file().display()
        );
        Ok(true)
    }

    async fn install(
        &self,
        server: &LocalServer,
        version: Option<&str>,
        fetch_domains: &[HostGrant],
    ) -> anyhow::Result<Installation> {
        let request = InstallRequest {
            project: self.admin.name(),
            command: &server.command,
            directory: &server.directory,
            is_unconfined: server.rights.unconfined,
            version,
            fetch_domains,
            package_id: random::name::<16>(),
        };
        install(&self.launcher, &request).await
    }

    /// Returns the server's name in the home, which has a number if another project's server has `name`.
    fn insert(&self, name: &str, server: &LocalServer) -> anyhow::Result<String> {
        let mut local_name = String::new();
        edit_state_file(&self.admin.home().local_servers_file(), |LocalServers { servers }| {
            local_name = numbered(name, "-").find(|name| !servers.contains_key(name)).context("No name is free.")?;
            servers.insert(local_name.clone(), server.clone());
            Ok(())
        })?;
        Ok(local_name)
    }

    async fn refer(&self, name: &str, local_name: &str, settings: Table) -> anyhow::Result<()> {
        let mut table = Table::from_iter([("local", value(local_name))]);
        table.extend(settings);
        declare(self.admin, name, table).await?;
        Ok(())
    }

    fn set_installation(&self, name: &str, installation: &Installation) -> anyhow::Result<()> {
        edit_declaration(self.admin, name, |server| {
            server.installation = installation.clone();
            Ok(())
        })
    }

    fn remove_package(&self, installation: &Installation) {
        if let Some(package) = &installation.package {
            self.launcher.folders.remove_package(package);
        }
    }
}

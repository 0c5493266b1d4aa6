//! The commands for local servers: `add` with a command, `allow`, `revoke`, `update` and `logs`.

use anyhow::ensure;
use guichet_admin::{
    secrets,
    servers::{
        StoredSecrets,
        local::{self, MachineOwner, NewLocalServer, RightsChange, Update},
    },
};
use guichet_core::settings::local::HostGrant;

use super::{IfHeld, grant_reminder, read_checked_settings, test};
use crate::{
    cli::{AddServerArgs, RevokeArgs, RightsArgs},
    commands::CommandContext,
    terminal::{comma_separated, print_line, print_text},
};

impl From<RightsArgs> for RightsChange {
    fn from(RightsArgs { read, write, domain, env, env_secret, shared, unconfined, memory_mb }: RightsArgs) -> Self {
        Self { read, write, domains: domain, env, env_secrets: env_secret, shared, unconfined, memory_mb }
    }
}

pub(super) async fn add(context: &CommandContext, args: AddServerArgs) -> anyhow::Result<()> {
    let name = &args.name;
    let admin = context.project_admin().await?;
    let mut new = NewLocalServer::new(name, &args.command, std::env::current_dir()?, args.rights.into())?;
    new.fetch_domains = args.fetch_domain;
    let (server, stored) = MachineOwner::new(&admin)?.add(&new).await?;
    context.reload_project(admin.folder()).await;
    let place = if server.rights.unconfined { "unconfined, with all your rights" } else { "in the sandbox" };
    print_line(format_args!("Added {name} to {}. It runs {place}.", admin.folder().settings_file().display()))?;
    if let Some(package) = &server.installation.package {
        print_line(format_args!("It is pinned to {package}, until `guichet server update {name}`."))?;
    }
    print_moved_secrets(&stored)?;
    for secret in server.secrets() {
        if !secrets::is_set_by_operator(&admin, &secret).await? {
            print_line(format_args!("`guichet secret set {secret}` takes a secret that it needs."))?;
        }
    }
    print_line(format_args!("`guichet server test {name}` discovers its tools."))?;
    grant_reminder(&admin, name)?.map_or(Ok(()), print_line)
}

pub(super) async fn allow(context: &CommandContext, name: &str, rights: RightsArgs) -> anyhow::Result<()> {
    ensure!(rights != RightsArgs::default(), "Say what to give it, such as --read DIR or --domain PATTERN.");
    read_checked_settings(context, Some(name), IfHeld::Fail).await?;
    let admin = context.project_admin().await?;
    let outcome = MachineOwner::new(&admin)?.allow(name, rights.into()).await;
    context.reload_project(admin.folder()).await;
    print_moved_secrets(&outcome?)?;
    print_line(format_args!("{name} has that from its next call on, for which it is started anew."))
}

pub(super) async fn revoke(context: &CommandContext, name: &str, rights: RevokeArgs) -> anyhow::Result<()> {
    let RevokeArgs { folder, domain, env, shared, unconfined } = rights;
    let env = env.into_iter().map(|variable| (variable, String::new())).collect();
    let change = RightsChange { write: folder, domains: domain, env, shared, unconfined, ..RightsChange::default() };
    read_checked_settings(context, Some(name), IfHeld::Fail).await?;
    let admin = context.project_admin().await?;
    let outcome = MachineOwner::new(&admin)?.revoke(name, &change).await;
    // The right is gone even if the package could not be installed in its new place.
    context.reload_project(admin.folder()).await;
    outcome?;
    print_line(format_args!("{name} no longer has that. Any process of its is being stopped."))
}

pub(super) async fn update(
    context: &CommandContext,
    name: String,
    version: Option<&str>,
    fetch_domains: &[HostGrant],
) -> anyhow::Result<()> {
    read_checked_settings(context, Some(&name), IfHeld::Fail).await?;
    let admin = context.project_admin().await?;
    let owner = MachineOwner::new(&admin)?;
    let update = owner.update(&name, version, fetch_domains).await?;
    context.reload_server().await;
    print_line(describe_update(&name, &update))?;
    if let Err(error) = test(context, name.clone(), false).await {
        owner.roll_back(update).await?;
        context.reload_server().await;
        return Err(error.context(format!("{name} is back as it was, since the update does not work")));
    }
    owner.keep(update);
    Ok(())
}

fn describe_update(name: &str, update: &Update) -> String {
    match (&update.before.package, &update.after.package) {
        (Some(before), Some(after)) if before.version == after.version => format!("Fetched {after} again."),
        (Some(before), Some(after)) => format!("Updated {before} to {}.", after.version),
        _ => format!("{name} runs {}.", update.after.program.display()),
    }
}

pub(super) async fn logs(context: &CommandContext, name: &str) -> anyhow::Result<()> {
    read_checked_settings(context, Some(name), IfHeld::Fail).await?;
    let log = local::read_log(&context.project_admin().await?, name)?;
    if log.is_empty() { print_line(format_args!("{name} has not been started.")) } else { print_text(log) }
}

fn print_moved_secrets(stored: &StoredSecrets) -> anyhow::Result<()> {
    if stored.moved.is_empty() {
        return Ok(());
    }
    print_line(format_args!("The vault now has {}.", comma_separated(&stored.moved)))
}

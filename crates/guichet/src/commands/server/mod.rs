//! `guichet server` puts other people's MCP servers behind the gate.

mod consent;
mod import;
mod local;
mod login;
mod report;
mod upstream_client;

use anyhow::{Context, anyhow, bail, ensure};
use guichet_admin::{
    ProjectAdmin,
    secrets::{self, SecretSummary},
    servers::{self, NewServer, SignIn, library, local::MachineOwner},
};
use guichet_config::{
    built_in::is_built_in_server,
    trust::{Trust, held_notice},
    unknown_name,
};
use guichet_core::{
    names::{AgentName, SecretName},
    settings::{
        ServerSettings, Settings,
        rule::Decision,
        upstream::{Auth, GrantType},
    },
    text::for_operator,
};
use serde_json::json;

use self::upstream_client::UpstreamClient;
use super::CommandContext;
use crate::{
    cli::{AddServerArgs, RightsArgs, ServerCommand},
    control::protocol::{ForgetServer, ListServers, LogoutOfServer, TestServer},
    terminal::{print_json, print_line, print_note},
};

const TRANSPORT_REMEDY: &str = "Check its url, and its transport: http, sse for an address that ends in /sse, or \
    jsonrpc for one without a handshake.";

/// Says what a command does about an edit of a server that waits for the operator's yes.
#[derive(Clone, Copy)]
enum IfHeld {
    Warn,
    /// The command would contact the server, and so cannot go on.
    Fail,
}

pub(crate) async fn run(context: &CommandContext, command: ServerCommand) -> anyhow::Result<()> {
    match command {
        ServerCommand::Add(args) if args.command.is_empty() => add(context, *args).await,
        ServerCommand::Add(args) => local::add(context, *args).await,
        ServerCommand::Allow { name, rights } => local::allow(context, &name, rights).await,
        ServerCommand::Revoke { name, rights } => local::revoke(context, &name, rights).await,
        ServerCommand::Update { name, to, fetch_domain } => {
            local::update(context, name, to.as_deref(), &fetch_domain).await
        }
        ServerCommand::Logs { name } => local::logs(context, &name).await,
        ServerCommand::Test { name, json } => test(context, name, json).await,
        ServerCommand::Login { name, no_browser } => {
            let settings = read_checked_settings(context, Some(&name), IfHeld::Fail).await?;
            login::run(context, &name, &settings.server(&name).auth, !no_browser).await
        }
        ServerCommand::Logout { name } => logout(context, name).await,
        ServerCommand::List { all, output } => list(context, all, output.json).await,
        ServerCommand::History { name, output } => history(context, &name, output.json).await,
        ServerCommand::Remove { name } => remove(context, name).await,
        ServerCommand::Library(output) => report::print_library(output.json),
        ServerCommand::Import(args) => import::run(context, &args).await,
    }
}

/// Checks that the upstream `name` is declared, and tells of its edits that wait. Without a name, this tells of all.
async fn read_checked_settings(
    context: &CommandContext,
    name: Option<&str>,
    if_held: IfHeld,
) -> anyhow::Result<Settings> {
    let folder = context.trusted_folder().await?;
    let (project, settings) = folder.read_settings()?;
    if let Some(name) = name
        && !settings.server(name).is_upstream()
    {
        ensure!(!is_built_in_server(name), "{name} is built in. `guichet doctor` checks what it needs.");
        let declared = settings.upstreams().map(|(name, _)| name);
        bail!("{} `guichet server list` shows them.", unknown_name("server", name, declared));
    }
    let level = Trust::of(&context.home).check(&folder, &project)?;
    let meant = settings.upstreams().filter(|(server, _)| name.is_none_or(|name| name == *server));
    for exposure in meant.flat_map(|(_, server)| level.held_for(server)) {
        let notice = held_notice(&folder, &exposure);
        match if_held {
            IfHeld::Warn => print_note(notice),
            IfHeld::Fail => bail!(notice),
        }
    }
    Ok(settings)
}

async fn add(context: &CommandContext, args: AddServerArgs) -> anyhow::Result<()> {
    let AddServerArgs { name, url, transport, oauth, secret, rights, .. } = args;
    ensure!(
        rights == RightsArgs::default(),
        "Folders, domains and variables are for a local server. Give its command after --."
    );
    let sign_in = secret.map_or(if oauth { SignIn::OAuth } else { SignIn::None }, SignIn::Secret);
    let new = NewServer { name, url, transport, sign_in };
    let admin = context.project_admin().await?;
    let is_name_alone = new.url.is_none() && new.transport.is_none() && new.sign_in == SignIn::None;
    let is_local =
        is_name_alone && !library::has(&new.name) && MachineOwner::new(&admin)?.add_declared(&new.name).await?;
    let auth = if is_local { Auth::None } else { servers::add(&admin, &new).await? };
    context.reload_project(admin.folder()).await;
    print_line(format_args!("Added {} to {}.", new.name, admin.folder().settings_file().display()))?;
    // The server has been added, so a vault that cannot be read must not fail the command.
    let stored = secrets::list(&admin).await.unwrap_or_default();
    print_line(next_steps(&new.name, &auth, &stored))?;
    grant_reminder(&admin, &new.name)?.map_or(Ok(()), print_line)
}

/// Says what is left to do for a server that has just been added.
fn next_steps(name: &str, auth: &Auth, stored: &[SecretSummary]) -> String {
    // An upstream is not given a secret that an agent has set.
    let is_set =
        |name: &SecretName| stored.iter().any(|secret| secret.name == *name && secret.owner == AgentName::operator());
    let first = match auth {
        Auth::None => String::new(),
        Auth::Secret { secret, .. } if is_set(secret) => String::new(),
        Auth::Secret { secret, .. } => format!("`guichet secret set {secret}` takes its token, then "),
        Auth::OAuth(_) => format!("`guichet server login {name}` signs in, then "),
    };
    format!("{first}`guichet server test {name}` discovers its tools.")
}

/// Says how to grant a server that has just been added, if no agent has it.
fn grant_reminder(admin: &ProjectAdmin, name: &str) -> anyhow::Result<Option<String>> {
    let (_, settings) = admin.folder().read_settings()?;
    let is_granted = settings.agents.is_empty()
        || settings.agents.iter().any(|(agent_name, agent)| {
            agent.has_defaults(agent_name) || agent.grants.as_ref().is_some_and(|grants| grants.contains_key(name))
        });
    let reminder = format!("No agent has {name} yet. `guichet agent add AGENT --grant {name}` gives it to one.");
    Ok(if is_granted { None } else { Some(reminder) })
}

async fn list(context: &CommandContext, includes_built_in: bool, as_json: bool) -> anyhow::Result<()> {
    read_checked_settings(context, None, IfHeld::Warn).await?;
    UpstreamClient::with(context, async |client| {
        let mut statuses = client.ask(ListServers { project: client.project() }).await?;
        statuses.retain(|status| includes_built_in || status.is_upstream());
        if as_json { print_json(&statuses) } else { report::print_servers(&statuses) }
    })
    .await
}

async fn test(context: &CommandContext, name: String, as_json: bool) -> anyhow::Result<()> {
    let settings = read_checked_settings(context, Some(&name), IfHeld::Fail).await?;
    UpstreamClient::with(context, async |client| {
        let report = client.ask(TestServer { project: client.project(), server: name.clone() }).await;
        let report = report.map_err(|error| add_remedy(error, &name, settings.server(&name)))?;
        let statuses = client.ask(ListServers { project: client.project() }).await?;
        let status = statuses.iter().find(|status| status.name == name);
        let status = status.context("The server has been removed meanwhile.")?;
        report::warn_of_unknown_tools(&settings, status);
        if !as_json {
            return report::print_discovery(&report, status);
        }
        let mut report = json!(report);
        report["asks"] = report::tools_with(Decision::Ask, status).collect();
        print_json(&report)
    })
    .await
}

/// The error of a test is worded for a model too, and so names no command of the operator's.
fn add_remedy(error: anyhow::Error, name: &str, server: &ServerSettings) -> anyhow::Error {
    let error = for_operator(&error.to_string());
    let mentions = |words: &[&str]| words.iter().any(|word| error.contains(word));
    let remedy = match &server.auth {
        _ if server.local.is_some() && mentions(&["It last wrote", "as it started", "handshake"]) => format!(
            "`guichet server logs {name}` shows all that it wrote. It has only the folders, hosts and variables that \
             it was given, and `guichet server allow {name}` gives it more."
        ),
        Auth::Secret { secret, .. } if mentions(&["sign in", "secret"]) => {
            format!("`guichet secret set {secret}` sets its token.")
        }
        Auth::OAuth(oauth)
            if oauth.grant == GrantType::ClientCredentials
                && let Some(secret) = &oauth.client_secret
                && mentions(&["secret"]) =>
        {
            format!("`guichet secret set {secret}` sets its client's secret.")
        }
        Auth::None | Auth::OAuth(_) if mentions(&["sign in"]) => {
            format!("`guichet server login {name}` signs in by OAuth.")
        }
        _ if mentions(&["HTTP 404", "HTTP 405", "HTTP 400", "handshake"]) => TRANSPORT_REMEDY.to_owned(),
        _ => return anyhow!(error),
    };
    anyhow!("{error}\n{remedy}")
}

async fn logout(context: &CommandContext, name: String) -> anyhow::Result<()> {
    read_checked_settings(context, Some(&name), IfHeld::Warn).await?;
    UpstreamClient::with(context, async |client| {
        client.ask(LogoutOfServer { project: client.project(), server: name.clone() }).await
    })
    .await?;
    print_line(format_args!("Forgot the tokens of {name}. They stay valid at its own site until revoked there."))
}

async fn remove(context: &CommandContext, name: String) -> anyhow::Result<()> {
    read_checked_settings(context, Some(&name), IfHeld::Warn).await?;
    let kept_files = servers::remove(&context.project_admin().await?, &name).await?;
    UpstreamClient::with(context, async |client| {
        client.ask(ForgetServer { project: client.project(), server: name.clone() }).await
    })
    .await?;
    print_line(format_args!(
        "Removed {name}, with its grants. Any secret of its stays: `guichet secret list` shows them."
    ))?;
    kept_files
        .map_or(Ok(()), |folder| print_line(format_args!("The files that it kept are left in {}.", folder.display())))
}

async fn history(context: &CommandContext, name: &str, as_json: bool) -> anyhow::Result<()> {
    read_checked_settings(context, Some(name), IfHeld::Warn).await?;
    let discoveries = servers::discovery_history(&context.project_admin().await?, name).await?;
    report::print_history(name, &discoveries, as_json)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_operator_is_told_to_set_a_token_only_if_that_is_missing() {
        let name: SecretName = "KEY".parse().unwrap();
        let auth = Auth::Secret { secret: name.clone(), header: "Authorization".to_owned(), prefix: String::new() };
        let set_by = |owner| [SecretSummary { name: name.clone(), hosts: Vec::new(), owner }];
        let test = "`guichet server test up` discovers its tools.";
        let set_and_test = format!("`guichet secret set KEY` takes its token, then {test}");
        assert_eq!(next_steps("up", &auth, &[]), set_and_test);
        assert_eq!(next_steps("up", &auth, &set_by(AgentName::local())), set_and_test);
        assert_eq!(next_steps("up", &auth, &set_by(AgentName::operator())), test);
    }
}

//! `guichet powershell`: a server of its own, with one tool behind the gate.

use std::{
    io::ErrorKind,
    net::{IpAddr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use futures::future::join_all;
use guichet_core::{
    names::AgentName,
    network::domain::Host,
    settings::{
        AgentSettings,
        grant::Grant,
        powershell::{Mode, PowerShellSettings, SERVER, TOOL},
        project::Project,
        rule::{Decision, Rule},
    },
};
use guichet_gate::Gate;
use guichet_mcp::{
    Hosts,
    powershell::{Door, OUTPUT_CHARS},
};
use guichet_net::Dialer;
use guichet_operator::{
    Home, OperatorAudit, Via,
    files::{Folder, Source, config, powershell},
    projects::Projects,
};
use guichet_os::{
    open_files,
    signals::{Stop, StopSignals},
    terminal::typed_lines,
};
use tokio::{net::TcpListener, time::timeout};
use tokio_util::sync::CancellationToken;
use tracing::Level;

use super::{Notifications, drain, log};
use crate::{cli::PowerShell, control, prompt, terminal::say};

pub(crate) async fn serve(home: &Home, folder: Folder, flags: PowerShell) -> anyhow::Result<()> {
    let read = |path: &_| powershell::parse(&Source::read(&std::path::absolute(path)?)?);
    let named = folder.settings()?.1.server(SERVER).settings.as_ref().map(|path| folder.path.join(path));
    let file = flags.config_file.or(named).as_ref().map(read).transpose()?.unwrap_or_default();
    let host = file.host.unwrap_or(flags.server_host);
    let port = file.port.unwrap_or(flags.port);
    log::start(file.log_level.unwrap_or(Level::INFO), None)?;
    open_files::raise_limit();
    file.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let mut signals = StopSignals::new()?;

    let settings = PowerShellSettings { output_chars: Some(OUTPUT_CHARS), ..file.settings };
    let decision = if file.requires_approval { Decision::Ask } else { Decision::Allow };
    let adjust = move |project: &mut Project| as_the_original(project, &settings, decision);
    let projects = Arc::new(Projects::load(home, vec![folder.clone()], adjust)?);
    let project = projects.receivers()[0].borrow().clone();
    let listeners = listen(&host, port).await?;
    let address = listeners[0].local_addr()?;
    let is_granted = |(name, agent): (&AgentName, &AgentSettings)| {
        *name != AgentName::local() && agent.grants.as_ref().is_some_and(|grants| grants.contains_key(SERVER))
    };
    ensure!(
        address.ip().is_loopback() || project.settings.agents.iter().any(is_granted),
        "Other machines could reach {host}, so each request needs a token. Make one with `guichet agent add NAME \
         --grant powershell` and `guichet agent token NAME`, or listen on localhost."
    );

    let store = tokio::select! {
        store = home.store() => store?,
        _ = signals.next() => return Ok(()),
    };
    store.keep_reserve();
    let runner = home.runner(store.workspaces.clone(), &[folder]);
    runner.warm_powershell(&project).await.map_err(|error| anyhow!(error.detail.unwrap_or(error.message)))?;
    let server = guichet_exec::powershell_server(&runner);
    let gate = Gate::new(store.clone(), projects.receivers(), vec![server], Vec::new());
    let control_home = home.of_powershell(address.port());
    let operator_audit = OperatorAudit { store: store.clone(), project: None, via: Via::Command };
    control::approvals::open(&control_home, gate.clone(), operator_audit)
        .context("The operator's socket cannot be opened")?;
    let config = config::parse(&Source::read(&home.config_file())?)?;
    let dialer = Dialer::default();
    let _own_port = dialer.reserve(address.port());
    Notifications { gate: gate.clone(), store: store.clone(), dialer, console: None }.start(&config, &projects);
    let allowed = config.allowed_hosts.into_iter().map(|name| name.0).chain(Host::parse(&host)).collect();
    let hosts = Hosts { is_bound_to_loopback: address.ip().is_loopback(), allowed };
    let door = Arc::new(Door { gate: gate.clone(), hosts, origins: file.origins });
    let closing = CancellationToken::new();
    let open = |listener| tokio::spawn(guichet_mcp::powershell::serve(listener, door.clone(), closing.clone()));
    let doors = Vec::from_iter(listeners.into_iter().map(open));
    tokio::spawn(projects.follow());

    let version = env!("CARGO_PKG_VERSION");
    let _ = say(format_args!(
        "Guichet {version} serves PowerShell at http://{address}/\n\nScripts run on this machine with your rights, and \
         are audited under the project \"{}\". Ctrl-C stops the server.",
        project.name
    ));
    if !address.ip().is_loopback() {
        tracing::warn!("Other machines can reach this port. Every request needs a token, and none is encrypted.");
    } else if gate.local().is_err() {
        tracing::warn!("The project declares agents and not `local`, so every request needs a token.");
    }
    tokio::spawn(prompt::prompt_in_terminal(control_home.clone(), typed_lines()));

    if signals.next().await == Stop::Gently {
        closing.cancel();
        drain(&gate, &mut signals).await;
    }
    control::server::close(&control_home);
    gate.close().await;
    closing.cancel();
    let _ = tokio::join!(runner.close(), timeout(Duration::from_secs(1), join_all(doors)));
    store.audit.close().await;
    Ok(())
}

/// The project keeps its agents and its rules. `decision` is for a call that no rule matches.
fn as_the_original(project: &mut Project, settings: &PowerShellSettings, decision: Decision) {
    project.powershell = settings.clone();
    // The original's clients wait for the script to end, and know no other answer.
    project.settings.limits.reply_seconds = Some(0);
    project.settings.servers.entry(SERVER.to_owned()).or_default().mode = Mode::Host;
    project.settings.rules.push(Rule {
        tool: TOOL.to_owned(),
        agent: None,
        site: None,
        args: Default::default(),
        decision,
    });
    let agents = &mut project.settings.agents;
    if agents.is_empty() {
        agents.entry(AgentName::local()).or_default();
    }
    if let Some(local) = agents.get_mut(&AgentName::local()) {
        local.grants.get_or_insert_with(|| [(SERVER.to_owned(), Grant::default())].into());
    }
    agents.values_mut().for_each(|agent| agent.fence = false);
}

/// `localhost` is two addresses, and `+` and `*` are the original's words for all.
async fn listen(host: &str, port: u16) -> anyhow::Result<Vec<TcpListener>> {
    let name = host.trim_matches(['[', ']']);
    let is_localhost = host.eq_ignore_ascii_case("localhost");
    let name = match name {
        "+" | "*" => "0.0.0.0",
        _ if is_localhost => "127.0.0.1",
        name => name,
    };
    let first = TcpListener::bind((name, port)).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => anyhow!("Port {port} is in use by another program. Stop that one, or choose another."),
        _ => anyhow!("Guichet cannot listen on {host}, port {port}: {error}."),
    })?;
    let also = (IpAddr::from(Ipv6Addr::LOCALHOST), first.local_addr()?.port());
    let second = if is_localhost { TcpListener::bind(also).await.ok() } else { None };
    Ok([first].into_iter().chain(second).collect())
}

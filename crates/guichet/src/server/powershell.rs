//! `guichet powershell`: a server of its own, with one tool behind the gate, in place of `mcp-powershell-http.ps1`.

use std::{
    io::ErrorKind,
    net::{Ipv6Addr, SocketAddr},
    sync::Arc,
};

use anyhow::{Context, anyhow, ensure};
use futures::future::join_all;
use guichet_admin::{HomeAdmin, Via, serving};
use guichet_config::{
    Home, ProjectFolder, SourceFile,
    files::powershell::{self, PowerShellFile},
};
use guichet_core::{
    names::AgentName,
    network::domain::Host,
    settings::{
        grant::Grant,
        powershell::{Mode, PowerShellSettings, SERVER, TOOL},
        project::Project,
        rule::{Decision, Rule},
    },
};
use guichet_gate::Gate;
use guichet_mcp::{
    AllowedHosts,
    powershell::{MAX_OUTPUT_CHARS, PowerShellServer},
};
use guichet_net::Dialer;
use guichet_os::{
    open_files,
    signals::{Stop, StopSignals},
    terminal::typed_lines,
};
use guichet_runtime::{providers::new_runner, storage::open_store};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tracing::Level;

use super::{
    control,
    greeting::{print_greeting, warn_of_other_machines},
    log,
    notifications::Notifications,
    shutdown::{drain_calls, wait_for_connections},
};
use crate::{approval_prompt, cli::PowerShellArgs};

pub(crate) async fn serve(home: &Home, folder: ProjectFolder, args: PowerShellArgs) -> anyhow::Result<()> {
    let file = read_settings_file(&folder, &args)?;
    log::start(file.log_level.unwrap_or(Level::INFO), None)?;
    open_files::raise_limit();
    for warning in &file.warnings {
        tracing::warn!("{warning}");
    }
    let mut signals = StopSignals::new()?;

    let folders = [folder];
    let projects = serving::load_projects(home, &folders, original_behaviour(&file))?;
    let project = projects.current().remove(0);
    let host = file.host.unwrap_or(args.server_host);
    let listeners = listen(&host, file.port.unwrap_or(args.port)).await?;
    let address = listeners[0].local_addr()?;
    check_can_be_reached(&project, &host, address)?;

    let store = tokio::select! {
        store = open_store(home) => store?,
        _ = signals.next() => return Ok(()),
    };
    store.spawn_disk_reserve_task();
    let runner = new_runner(home, &store, &folders);
    runner.warm_powershell(&project).await.map_err(|error| anyhow!(error.detail.unwrap_or(error.message)))?;
    let gate =
        Gate::new(store.clone(), projects.subscribe(), vec![guichet_exec::powershell_server(&runner)], Vec::new());

    let socket = home.powershell_socket(address.port());
    control::listen_for_approvals(&socket, gate.clone(), HomeAdmin::new(home, store.clone(), Via::Command))
        .context("The operator's socket cannot be opened")?;
    let config = home.read_config()?;
    let dialer = Dialer::from_environment();
    let _own_port = dialer.reserve_port(address.port());
    Notifications { gate: gate.clone(), store: store.clone(), dialer, console: None }.start(&config, &projects);
    let allowed = config.allowed_hosts().chain(Host::parse(&host)).collect();
    let hosts = AllowedHosts { is_bound_to_loopback: address.ip().is_loopback(), allowed };
    let door = Arc::new(PowerShellServer { gate: gate.clone(), hosts, origins: file.origins });
    let closing = CancellationToken::new();
    let serve = |listener| guichet_core::spawn(guichet_mcp::powershell::serve(listener, door.clone(), closing.clone()));
    let listener_tasks = Vec::from_iter(listeners.into_iter().map(serve));
    guichet_core::spawn(projects.watch_files());

    greet(&project, address, &gate);
    guichet_core::spawn(approval_prompt::run_in_server(socket.clone(), typed_lines()));

    if signals.next().await == Stop::Gently {
        closing.cancel();
        drain_calls(&gate, &mut signals).await;
    }
    control::remove_socket(&socket);
    gate.close().await;
    closing.cancel();
    tokio::join!(runner.close(), wait_for_connections(join_all(listener_tasks)));
    store.audit.close().await;
    Ok(())
}

/// Reads the `settings.json` that the command names, or else the one that the project names, if either does.
fn read_settings_file(folder: &ProjectFolder, args: &PowerShellArgs) -> anyhow::Result<PowerShellFile> {
    let (_, settings) = folder.read_settings()?;
    let projects_file = settings.server(SERVER).settings.as_ref().map(|path| folder.path.join(path));
    match args.config_file.clone().or(projects_file) {
        Some(path) => powershell::parse(&SourceFile::read(&std::path::absolute(path)?)?),
        None => Ok(PowerShellFile::default()),
    }
}

/// Makes the adjustment with which a project behaves as the original script does. It keeps its agents and its rules.
fn original_behaviour(file: &PowerShellFile) -> impl Fn(&mut Project) + use<> {
    let settings = PowerShellSettings { output_chars: Some(MAX_OUTPUT_CHARS), ..file.settings.clone() };
    let decision = if file.requires_approval { Decision::Ask } else { Decision::Allow };
    move |project| {
        project.powershell = settings.clone();
        // The original's clients wait for the script to end, and know no other answer.
        project.settings.limits.reply_seconds = Some(0);
        project.settings.servers.entry(SERVER.to_owned()).or_default().mode = Mode::Host;
        // This rule is the last, so it decides only a call that no other matches.
        let rule = Rule { tool: TOOL.to_owned(), agent: None, site: None, args: Default::default(), decision };
        project.settings.rules.push(rule);
        let agents = &mut project.settings.agents;
        if agents.is_empty() {
            agents.entry(AgentName::local()).or_default();
        }
        if let Some(local) = agents.get_mut(&AgentName::local()) {
            local.grants.get_or_insert_with(|| [(SERVER.to_owned(), Grant::default())].into());
        }
        for agent in agents.values_mut() {
            agent.fence = false;
        }
    }
}

/// Beyond loopback every request needs a token, so some agent other than `local` must be granted PowerShell.
fn check_can_be_reached(project: &Project, host: &str, address: SocketAddr) -> anyhow::Result<()> {
    let has_granted_agent = project.settings.agents.iter().any(|(name, agent)| {
        *name != AgentName::local() && agent.grants.as_ref().is_some_and(|grants| grants.contains_key(SERVER))
    });
    ensure!(
        address.ip().is_loopback() || has_granted_agent,
        "Other machines could reach {host}, so each request needs a token. Make one with `guichet agent add NAME \
         --grant powershell` and `guichet agent token NAME`, or listen on localhost."
    );
    Ok(())
}

/// `localhost` is two addresses, and `+` and `*` are the original's words for all addresses.
async fn listen(host: &str, port: u16) -> anyhow::Result<Vec<TcpListener>> {
    let is_localhost = host.eq_ignore_ascii_case("localhost");
    let name = match host.trim_matches(['[', ']']) {
        "+" | "*" => "0.0.0.0",
        _ if is_localhost => "127.0.0.1",
        name => name,
    };
    let first = TcpListener::bind((name, port)).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => anyhow!("Port {port} is in use by another program. Stop that one, or choose another."),
        _ => anyhow!("Guichet cannot listen on {host}, port {port}: {error}."),
    })?;
    let port = first.local_addr()?.port();
    let mut listeners = vec![first];
    if is_localhost {
        match TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
            Ok(second) => listeners.push(second),
            Err(error) => tracing::debug!(%error, "The server listens only on IPv4."),
        }
    }
    Ok(listeners)
}

fn greet(project: &Project, address: SocketAddr, gate: &Gate) {
    print_greeting(format!(
        "Guichet {} serves PowerShell at http://{address}/\n\nScripts run on this machine with your rights, and are \
         audited under the project \"{}\". Ctrl-C stops the server.",
        env!("CARGO_PKG_VERSION"),
        project.name
    ));
    if !address.ip().is_loopback() {
        warn_of_other_machines();
    } else if gate.identify_local().is_err() {
        tracing::warn!("The project declares agents and not `local`, so every request needs a token.");
    }
}

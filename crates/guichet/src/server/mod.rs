//! `guichet serve`: puts the parts together, and takes them apart in order.

pub(crate) mod log;
mod notifications;
pub(crate) mod powershell;
mod probes;
mod recovery;
mod traces;

use std::{io::ErrorKind, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail};
use futures::future::OptionFuture;
use guichet_browser::{Browser, ProfileKey, find_chromium};
use guichet_console::{Console, LinkAudience};
use guichet_core::{network::domain::Host, settings::project::Project};
use guichet_gate::Gate;
use guichet_mcp::Hosts;
use guichet_net::{Dialer, http};
use guichet_operator::{
    Home, Running, Selection,
    files::{Folder, Source, config},
    parts::{self, Parts},
    projects::Projects,
};
use guichet_os::{
    open_files,
    process::this_program,
    signals::{Stop, StopSignals},
    system::host_name,
    terminal::typed_lines,
};
use guichet_store::{Store, nodes::Topic};
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::Level;

use self::{notifications::Notifications, traces::TraceExporter};
use crate::{
    cli::Serve,
    control::{self, client, gateway::listen_for_console, server::ControlServer},
    prompt,
    terminal::say,
};

/// Within the 30 s that most supervisors give.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(25);

pub(crate) async fn serve(home: &Home, folders: &[PathBuf], flags: Serve) -> anyhow::Result<()> {
    if flags.detached {
        this_program::detach();
    }
    let dialer = Dialer::default();
    let traces = start_log_and_traces(&dialer, flags.port)?;
    open_files::raise_limit();
    let mut signals = StopSignals::new()?;

    let Some(_claim) = home.claim()? else {
        let place = client::status(home).await.map(|status| format!(" at {} (process {})", status.url, status.process));
        bail!(
            "Guichet is already running{}. `guichet approvals watch` answers its requests, and `guichet stop` stops \
             it. A second server needs another GUICHET_HOME.",
            place.unwrap_or_default()
        );
    };
    let selection = if flags.detached {
        Selection::resume(home, folders.first().map(|path| Folder::at(path)).transpose()?)?
    } else {
        Selection::choose(home, folders).await?
    };
    let folders = selection.folders(home)?;
    let guests = selection.guests.clone();
    let mark_guest = move |project: &mut Project| project.is_guest = guests.iter().any(|it| it.path == project.folder);
    let projects = Arc::new(Projects::load(home, folders.clone(), mark_guest)?);
    let config = config::parse(&Source::read(&home.config_file())?)?;
    let listener = listen(&flags).await?;
    let address = listener.local_addr()?;
    let console_listener = listen_for_console(flags.console_port.or((flags.port == 0).then_some(0))).await;
    let console_listener =
        console_listener.context("The console's port cannot be opened. Choose another with --console-port")?;
    let console_port = console_listener.local_addr()?.port();
    let node = format!("{}:{}", host_name(), address.port());
    let store = tokio::select! {
        store = open_store(home, &node) => store?,
        _ = signals.next() => return Ok(()),
    };

    selection.remember(home)?;
    if !flags.detached {
        home.set_stopped(false)?;
    }

    let _own_ports = [address.port(), console_port].map(|port| dialer.reserve(port));
    let options = home.browser_options(flags.headed);
    // Whatever is there was left by a machine that lost power.
    let _ = std::fs::remove_dir_all(options.scratch());
    let parts = Arc::new(Parts {
        upstreams: parts::upstreams(store.clone(), dialer.clone()),
        browser: Arc::new(Browser::new(
            options.clone(),
            dialer.clone(),
            store.workspaces.clone(),
            ProfileKey::new(&store.key),
        )),
        http: Arc::new(http::Client::new(dialer.clone())),
        scripts: parts::scripts(store.clone()),
        runner: home.runner(store.workspaces.clone(), &folders),
        store: store.clone(),
    });
    let gate = Gate::new(store.clone(), projects.receivers(), parts::servers(&parts), parts::sources(&parts));
    let loopback_origin = || format!("http://127.0.0.1:{console_port}");
    gate.console_link.set_origin(config.console_url.as_ref().map_or_else(loopback_origin, |url| url.origin.clone()));
    let url = url_of(address);
    let [stopping, draining, closing] = std::array::from_fn(|_| CancellationToken::new());
    let running = Arc::new(Running {
        home: home.clone(),
        parts: parts.clone(),
        gate: gate.clone(),
        projects: projects.clone(),
        url: url.clone(),
        console_port,
    });
    running.follow_the_store();
    running.take_up(Topic::Discoveries).await?;
    if let Err(error) = running.take_up(Topic::Rosters).await {
        tracing::error!("The workers could not be started again: {error}");
    }
    if store.nodes.are_several() {
        tokio::spawn(gate.clone().share_approvals());
    }
    tokio::spawn(running.clone().keep_pruning());
    let named = Vec::from_iter(config.allowed_hosts.iter().map(|name| name.0.clone()));
    let console_hosts = named.iter().chain(config.console_url.iter().map(|url| &url.host)).cloned().collect();
    let console = Console::new(running.clone(), console_hosts, closing.clone());
    Notifications { gate: gate.clone(), store: store.clone(), dialer, console: Some(console.clone()) }
        .start(&config, &projects);
    let control_server = ControlServer { running, console: console.clone(), stopping: stopping.clone() };
    control_server.open(home).context("The operator's socket cannot be opened")?;
    let allowed = named.into_iter().chain(Host::parse(&flags.host)).collect();
    let hosts = Hosts { is_bound_to_loopback: address.ip().is_loopback(), allowed };
    let door = tokio::spawn(guichet_mcp::serve_http(listener, gate.clone(), hosts, draining.clone(), closing.clone()));
    tokio::spawn(console.clone().serve(console_listener));
    tokio::spawn(projects.clone().follow());
    tokio::spawn(probes::run(gate.clone(), parts.clone(), projects.clone()));

    let typed = typed_lines();
    let _ = say(greeting(&url, &console.link(None, LinkAudience::Anyone), &projects, typed.is_some()));
    if let Err(error) = find_chromium(&options) {
        tracing::warn!("{error}");
    }
    if !address.ip().is_loopback() {
        tracing::warn!("Other machines can reach this port. Every request needs a token, and none is encrypted.");
    }
    if let Some(here) = Folder::current().filter(|here| selection.named.is_empty() && !folders.contains(here)) {
        tracing::warn!("The project in {} is not served. To serve it, add `--project .`.", here.path.display());
    }
    tokio::spawn(prompt::prompt_in_terminal(home.clone(), typed));

    let stop = stopping.run_until_cancelled(signals.next()).await;
    draining.cancel();
    if stop == Some(Stop::Gently) {
        stopping.run_until_cancelled(drain(&gate, &mut signals)).await;
    }
    control::server::close(home);
    // Each may have a last word for a store that is away.
    let _ = timeout(Duration::from_secs(2), parts.scripts.close()).await;
    gate.close().await;
    closing.cancel();
    let upstreams = timeout(Duration::from_secs(2), parts.upstreams.close());
    let traces = OptionFuture::from(traces.map(TraceExporter::close));
    let _ = tokio::join!(
        parts.browser.close(),
        parts.runner.close(),
        upstreams,
        traces,
        timeout(Duration::from_secs(1), door)
    );
    store.audit.close().await;
    Ok(())
}

/// The variables for traces are often inherited, and meant for other programs. So a bad one stops nothing but traces.
fn start_log_and_traces(dialer: &Dialer, port: u16) -> anyhow::Result<Option<TraceExporter>> {
    let exporter = TraceExporter::from_environment(dialer.clone(), format!("{}:{port}", host_name()));
    let tracer = exporter.as_ref().ok().and_then(Option::as_ref).map(TraceExporter::tracer);
    log::start(Level::INFO, tracer)?;
    Ok(exporter.unwrap_or_else(|error| {
        tracing::warn!("No traces are sent. {error:#}");
        None
    }))
}

/// It may take long, if the database is slow or another process is migrating it.
async fn open_store(home: &Home, node: &str) -> anyhow::Result<Arc<Store>> {
    let store = home.store().await?;
    home.keep_to(&store).await?;
    store.nodes.join(node.to_owned()).await.context("This node cannot join the others")?;
    store.keep_reserve();
    store.keep_tidy();
    recovery::end_interrupted_calls(home, &store).await?;
    Ok(store)
}

/// Lets the calls in flight end, unless that takes too long or another signal comes.
async fn drain(gate: &Gate, signals: &mut StopSignals) {
    tracing::info!("Stopping, once the calls in flight have ended.");
    tokio::select! {
        // Their answers are still on their way.
        was_busy = gate.drain() => if was_busy { sleep(Duration::from_millis(250)).await },
        () = sleep(SHUTDOWN_TIMEOUT) => tracing::warn!("The calls that still run are cancelled."),
        _ = signals.next() => {}
    }
}

async fn listen(flags: &Serve) -> anyhow::Result<TcpListener> {
    let Serve { host, port, .. } = flags;
    let bind = |port| TcpListener::bind((host.trim_matches(['[', ']']), port));
    let bound = match bind(*port).await {
        Err(error) if error.kind() == ErrorKind::AddrInUse && flags.detached => bind(0).await,
        bound => bound,
    };
    bound.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("Port {port} is in use by another program. Stop that one, or choose another with --port.")
        }
        _ => anyhow!("Guichet cannot listen on {host}, port {port}: {error}. Check --host and --port."),
    })
}

fn url_of(address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        format!("http://localhost:{}/mcp", address.port())
    } else {
        format!("http://{address}/mcp")
    }
}

fn greeting(url: &str, link: &str, projects: &Projects, has_terminal: bool) -> String {
    let mut text = format!("Guichet {} serves MCP at {url}\n\n", env!("CARGO_PKG_VERSION"));
    for (served, project) in projects.served().iter().zip(projects.receivers()) {
        let project = project.borrow();
        let domains = match project.domains.domains.len() + project.global_domains.len() {
            0 => "no domain is allowed yet, so an agent will ask you for each".to_owned(),
            listed => format!("{} allowed", guichet_core::text::count(listed as u64, "domain")),
        };
        text += &format!("Project \"{}\" in {}: {domains}.\n", served.name, served.folder.path.display());
    }
    text += "Give the URL to your MCP client. `guichet connect claude` (or cursor, vscode, codex) shows how.\n";
    text +=
        &format!("\nThe console: {link}\nThat link works once, for ten minutes. `guichet console` makes another.\n\n");
    text + if has_terminal {
        "Calls that need your approval will appear there and here. Ctrl-C stops the server."
    } else {
        "Answer the calls that need your approval there, or with `guichet approvals watch`."
    }
}

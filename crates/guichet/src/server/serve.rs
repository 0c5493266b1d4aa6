//! `guichet serve`: loads the projects, starts the runtime, and serves MCP, the console and the control socket.

use std::{fs::File, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use futures::future::OptionFuture;
use guichet_admin::{HomeAdmin, RuntimeAdmin, Via, retention, serving};
use guichet_config::{Home, ProjectFolder, ProjectSelection, Projects, files::home_config::HomeConfig};
use guichet_console::{Console, LinkAudience};
use guichet_core::{network::domain::Host, settings::project::Project};
use guichet_mcp::AllowedHosts;
use guichet_net::Dialer;
use guichet_os::{
    code_pages, heap, open_files,
    process::this_program,
    signals::{Stop, StopSignals},
    system::host_name,
    terminal::typed_lines,
};
use guichet_runtime::{Runtime, RuntimeOptions, storage::open_store_as_node};
use tokio::{task::JoinHandle, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::Level;

use super::{
    control::{self, ControlServer},
    greeting::{greeting, print_greeting, warn_of_other_machines},
    listeners::Listeners,
    log,
    notifications::Notifications,
    shutdown::{drain_calls, wait_for_connections},
    traces::TraceExporter,
};
use crate::{approval_prompt, cli::ServeArgs, control::client};

const HEAP_TRIM_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) async fn serve(home: &Home, paths: &[PathBuf], args: ServeArgs) -> anyhow::Result<()> {
    if args.detached {
        this_program::detach();
    }
    let dialer = Dialer::from_environment();
    let traces = start_log_and_traces(&dialer, args.port)?;
    open_files::raise_limit();
    let mut signals = StopSignals::new()?;

    let _server_lock = lock_home(home).await?;
    let selection = select_projects(home, paths, &args).await?;
    let projects = load_projects(home, &selection)?;
    let config = home.read_config()?;
    let listeners = Listeners::open(&args).await?;
    let mcp_address = listeners.mcp_address;
    let store = tokio::select! {
        store = open_store_as_node(home, node_name(mcp_address.port())) => store?,
        _ = signals.next() => return Ok(()),
    };
    serving::remember_selection(home, &selection)?;
    if !args.detached {
        serving::clear_stopped(home)?;
    }

    let _own_ports = [mcp_address.port(), listeners.console_port].map(|port| dialer.reserve_port(port));
    let runtime = Runtime::start(RuntimeOptions {
        home: home.clone(),
        store: store.clone(),
        projects,
        dialer: dialer.clone(),
        is_headed: args.headed,
        mcp_url: listeners.mcp_url(),
        console_port: listeners.console_port,
        console_origin: console_origin(&config, listeners.console_port),
    })
    .await?;
    guichet_core::spawn(retention::prune_periodically(HomeAdmin::new(home, store, Via::Schedule)));
    heap::release_large_blocks();
    guichet_core::spawn(trim_heap_periodically());
    let server = RunningServer::start(runtime.clone(), listeners, &config, &args, dialer)?;

    let typed_lines = typed_lines();
    let link = server.console.link(None, LinkAudience::Anyone);
    print_greeting(greeting(runtime.mcp_url(), &link, &runtime.projects().current(), typed_lines.is_some()));
    runtime.warn_if_chromium_is_missing(args.headed);
    if !mcp_address.ip().is_loopback() {
        warn_of_other_machines();
    }
    warn_if_current_project_is_left_out(&selection, runtime.projects());
    guichet_core::spawn(approval_prompt::run_in_server(home.control_socket(), typed_lines));
    code_pages::release();

    server.wait_for_stop(&mut signals).await;
    server.shut_down(traces).await;
    Ok(())
}

async fn trim_heap_periodically() {
    loop {
        sleep(HEAP_TRIM_INTERVAL).await;
        heap::trim();
    }
}

/// The variables for traces are often inherited, and meant for other programs. So a bad one stops nothing but traces.
fn start_log_and_traces(dialer: &Dialer, port: u16) -> anyhow::Result<Option<TraceExporter>> {
    let exporter = TraceExporter::from_environment(dialer.clone(), node_name(port));
    let tracer = exporter.as_ref().ok().and_then(Option::as_ref).map(TraceExporter::tracer);
    log::start(Level::INFO, tracer)?;
    Ok(exporter.unwrap_or_else(|error| {
        tracing::warn!("No traces are sent. {error:#}");
        None
    }))
}

fn node_name(port: u16) -> String {
    format!("{}:{port}", host_name())
}

async fn lock_home(home: &Home) -> anyhow::Result<File> {
    if let Some(lock) = home.try_lock_server()? {
        return Ok(lock);
    }
    let status = client::status(home).await;
    let location = status.map(|status| format!(" at {} (process {})", status.url, status.process_id));
    bail!(
        "Guichet is already running{}. `guichet approvals watch` answers its requests, and `guichet stop` stops it. \
         A second server needs another GUICHET_HOME.",
        location.unwrap_or_default()
    )
}

/// A server that a client starts trusts no folder, and goes on with those of the last.
async fn select_projects(home: &Home, paths: &[PathBuf], args: &ServeArgs) -> anyhow::Result<ProjectSelection> {
    if args.detached {
        ProjectSelection::resume(home, paths.first().map(|path| ProjectFolder::open(path)).transpose()?)
    } else {
        serving::select_projects(home, paths).await
    }
}

fn load_projects(home: &Home, selection: &ProjectSelection) -> anyhow::Result<Arc<Projects>> {
    let guests = selection.guests.clone();
    let mark_guest = move |project: &mut Project| {
        project.is_guest = guests.iter().any(|guest| guest.path == project.folder);
    };
    serving::load_projects(home, &selection.folders(home)?, mark_guest)
}

fn console_origin(config: &HomeConfig, console_port: u16) -> String {
    match &config.console_url {
        Some(url) => url.origin.clone(),
        None => format!("http://127.0.0.1:{console_port}"),
    }
}

fn warn_if_current_project_is_left_out(selection: &ProjectSelection, projects: &Projects) {
    if selection.named.is_empty()
        && let Some(current) = ProjectFolder::current()
        && projects.served().iter().all(|served| served.folder != current)
    {
        tracing::warn!("The project in {} is not served. To serve it, add `--project .`.", current.path.display());
    }
}

/// A runtime whose ports and socket are being served. The tokens are cancelled in their order as it stops.
struct RunningServer {
    runtime: Arc<Runtime>,
    console: Console,
    mcp_task: JoinHandle<()>,
    /// `guichet stop` cancels this.
    stop_requested: CancellationToken,
    /// Once this is cancelled, no new calls are taken.
    draining: CancellationToken,
    /// Once this is cancelled, the open connections end.
    closing: CancellationToken,
}

impl RunningServer {
    fn start(
        runtime: Arc<Runtime>,
        listeners: Listeners,
        config: &HomeConfig,
        args: &ServeArgs,
        dialer: Dialer,
    ) -> anyhow::Result<Self> {
        let stop_requested = CancellationToken::new();
        let draining = CancellationToken::new();
        let closing = CancellationToken::new();
        let gate = runtime.gate().clone();

        let console_hosts = config.allowed_hosts().chain(config.console_url.as_ref().map(|url| url.host.clone()));
        let console_admin = RuntimeAdmin::new(runtime.clone(), Via::Console);
        let console = Console::new(console_admin, console_hosts.collect(), closing.clone());
        Notifications { gate: gate.clone(), store: runtime.store().clone(), dialer, console: Some(console.clone()) }
            .start(config, runtime.projects());
        ControlServer::new(runtime.clone(), console.clone(), stop_requested.clone())
            .listen()
            .context("The operator's socket cannot be opened")?;

        let hosts = AllowedHosts {
            is_bound_to_loopback: listeners.mcp_address.ip().is_loopback(),
            allowed: config.allowed_hosts().chain(Host::parse(&args.host)).collect(),
        };
        let mcp_task =
            guichet_core::spawn(guichet_mcp::serve_http(listeners.mcp, gate, hosts, draining.clone(), closing.clone()));
        guichet_core::spawn(console.clone().serve(listeners.console));
        Ok(Self { runtime, console, mcp_task, stop_requested, draining, closing })
    }

    /// Waits for a signal or for `guichet stop`. After a gentle signal, this also lets the calls in flight end.
    async fn wait_for_stop(&self, signals: &mut StopSignals) {
        let signal = self.stop_requested.run_until_cancelled(signals.next()).await;
        self.draining.cancel();
        if signal == Some(Stop::Gently) {
            self.stop_requested.run_until_cancelled(drain_calls(self.runtime.gate(), signals)).await;
        }
    }

    async fn shut_down(self, traces: Option<TraceExporter>) {
        control::remove_socket(&self.runtime.home().control_socket());
        self.runtime.end_calls().await;
        self.closing.cancel();
        let flush_traces = OptionFuture::from(traces.map(TraceExporter::close));
        tokio::join!(self.runtime.close_providers(), flush_traces, wait_for_connections(self.mcp_task));
        self.runtime.store().audit.close().await;
    }
}

//! Starts a local server with the folders, hosts and secrets that its owner has given it.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use guichet_core::{
    conversation::ConversationKey,
    error::{ErrorCause, ToolError, ToolResult},
    network::domain::Destination,
    policy::network::Blocked,
    secret::Secrets,
    settings::local::{LocalRights, LocalServer, Package, fill_secrets},
};
use guichet_net::{ProgramProxy, policy_for_hosts};
use guichet_os::fs::private;
use guichet_sandbox::{
    Limits,
    server::{FileChange, Mount, WriteRefusal},
};
use tokio::sync::{mpsc, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{LocalProcess, RunningServer, ending::MAX_HOME_BYTES, supervisor::Supervisor};
use crate::{
    launch::{Brokering, Confinement, Launch, Launched, Layout, MAX_THREADS, path_as_text, toolchain_mounts},
    launcher::{Launcher, ProjectPaths},
    lines::LineReader,
    log::ServerLog,
    protection::{KnownProjects, Protection, WriteRules},
};

const MAX_QUEUED_LINES: usize = 64;
/// A file in one of the owner's folders may be of any size.
const NO_FILE_LIMIT: u64 = 1 << 60;

pub struct ProcessRequest<'a> {
    /// The project calls the server by this name.
    pub name: &'a str,
    pub server: &'a Arc<LocalServer>,
    pub conversation: &'a ConversationKey,
    pub secrets: &'a Arc<Secrets>,
    pub max_line_bytes: usize,
    /// The process is stopped when this is cancelled, and `tasks` has it until it is gone.
    pub closing: &'a CancellationToken,
    pub tasks: &'a TaskTracker,
}

impl Launcher {
    pub async fn start(self: &Arc<Self>, request: ProcessRequest<'_>) -> ToolResult<RunningServer> {
        let ProcessRequest { name, server, conversation, secrets, .. } = request;
        let home = self.folders.server(server).home(conversation, server.rights.shared);
        let slot =
            self.processes.reserve(conversation.agent_key(), home.clone(), request.closing.child_token()).await?;
        let log =
            Arc::new(ServerLog::new(self.folders.server(server).log_file(&conversation.project), secrets.clone()));
        let failed = |error: io::Error| {
            log.add_note(&format!("It could not be started. {error}"));
            let message = format!("The server {name} could not be started, so the call did not run. Tell the user.");
            ToolError::failed(message).with_detail(error.to_string()).caused_by(ErrorCause::Setup)
        };
        private::create_folder(&home).map_err(failed)?;
        let package = server.installation.package.as_ref().map(|package| self.folders.package(&package.id));
        if let Some(Package { version, .. }) = &server.installation.package
            && package.as_ref().is_some_and(|folder| !folder.exists())
        {
            let remedy = format!("`guichet server update {name} --to {version}` fetches it");
            return Err(failed(io::Error::other(format!("Its package is missing. {remedy}."))));
        }
        let layout = Layout::new(server.rights.unconfined, &home, package.as_deref().unwrap_or(&home));
        let mut command = vec![path_as_text(&layout.package.join(&server.installation.program))];
        for argument in &server.installation.arguments {
            command.push(fill_secrets(argument, secrets)?);
        }
        let variables = variables_of(&server.rights, secrets, &layout.home)?;

        let projects = KnownProjects::list(self, server).map_err(failed)?;
        let (protection, mut mounts) = self.protect(server, projects.paths.clone()).await.map_err(failed)?;
        mounts.insert(layout.home.clone(), Mount::Writable(home.clone()));
        mounts.extend(package.map(|package| (layout.package.clone(), Mount::ReadOnly(package))));
        let limits = limits_of(&server.rights);
        let confinement = Confinement {
            mounts,
            links: server.rights.links.clone(),
            limits,
            proxy: self.proxy_for(&request, &log),
            brokering: Some(brokering_under(protection.write_rules(), log.clone())),
        };
        let launch = Launch {
            command,
            variables,
            home: &layout.home,
            directory: working_directory(server, &layout),
            toolchain: &server.installation.toolchain,
            confinement: if server.rights.unconfined { None } else { Some(confinement) },
        };
        let Launched { child, streams, proxy } = launch.start(&self.sandbox).await.map_err(failed)?;
        log.add_note(&format!("It was started for the agent {}.", conversation.agent));

        let (input, lines_to_write) = mpsc::channel(MAX_QUEUED_LINES);
        let process = Arc::new(LocalProcess {
            input,
            log,
            protection,
            needs_restart: false.into(),
            secrets: secrets.clone(),
            secret_names: server.secrets().into_iter().collect(),
            projects,
            entry: slot.entry.clone(),
            ending: watch::Sender::new(None),
        });
        let limits = if server.rights.unconfined { None } else { Some(limits) };
        let supervisor = Supervisor { process: process.clone(), child, home, limits, proxy, slot };
        request.tasks.spawn(supervisor.run(streams.input, lines_to_write, streams.errors));
        let stop_guard = process.entry.stop.clone().drop_guard();
        Ok(RunningServer { process, output: LineReader::new(streams.output, request.max_line_bytes), stop_guard })
    }

    /// Returns the mounts of the owner's folders and of the toolchain, with what is kept from the server in them.
    async fn protect(
        self: &Arc<Self>,
        server: &Arc<LocalServer>,
        projects: Vec<ProjectPaths>,
    ) -> io::Result<(Protection, BTreeMap<PathBuf, Mount>)> {
        if server.rights.unconfined {
            return Ok(Default::default());
        }
        let launcher = self.clone();
        let server = server.clone();
        let protecting = tokio::task::spawn_blocking(move || {
            let rights = &server.rights;
            let mut mounts = toolchain_mounts(&server.installation.toolchain);
            mounts.extend(rights.read.iter().map(|path| (path.clone(), Mount::ReadOnly(path.clone()))));
            mounts.extend(rights.write.iter().map(|path| (path.clone(), Mount::Writable(path.clone()))));
            let protection = Protection::add_to(&mut mounts, &launcher.folders.home, &projects)?;
            Ok((protection, mounts))
        });
        protecting.await?
    }

    fn proxy_for(&self, request: &ProcessRequest<'_>, log: &Arc<ServerLog>) -> ProgramProxy {
        let folder = self.folders.server(request.server);
        let name = request.name.to_owned();
        let log = log.clone();
        let on_refusal = Box::new(move |destination: &Destination, blocked: &Blocked| {
            let is_unlisted = matches!(blocked, Blocked::Unlisted(_) | Blocked::UnlistedPrivate(_));
            let reason = match blocked {
                Blocked::LeadsInward(_) => " The name leads to a private address, which must be a --domain too.",
                _ if is_unlisted => "",
                _ => " That is never allowed.",
            };
            log.add_output(format!("[guichet] It was refused a connection to {destination}.{reason}").as_bytes());
            // A name can carry a secret, and the list is shown as it is.
            if !is_unlisted || log.mask(&destination.to_string()) != destination.to_string() {
                return;
            }
            match folder.note_refusal(destination) {
                Ok(true) if !log.is_flooded() => tracing::warn!(
                    "The server {name} was refused a connection to {destination}. You can allow it in the console, or \
                     with `guichet server allow {name} --domain {destination}`."
                ),
                Ok(_) => {}
                Err(error) => tracing::debug!(%error, "A refused host could not be noted."),
            }
        });
        let policy = policy_for_hosts(&request.conversation.project, &request.server.rights.domains);
        ProgramProxy { dialer: self.dialer.clone(), policy, trusts_names: false, on_refusal }
    }
}

fn brokering_under(rules: WriteRules, log: Arc<ServerLog>) -> Brokering {
    let folders = rules.writable_folders.clone();
    let policy = move |change: FileChange<'_>| {
        let verdict = rules.check(change);
        if verdict == Err(WriteRefusal::Protected) {
            log.add_output(format!("[guichet] It was refused a change to a protected file: {change}").as_bytes());
        }
        verdict
    };
    Brokering { folders, policy: Box::new(policy) }
}

/// A value that begins with `~/` is a path in the server's own home.
fn variables_of(rights: &LocalRights, secrets: &Secrets, home: &Path) -> ToolResult<BTreeMap<String, String>> {
    let mut variables = BTreeMap::new();
    for (name, value) in &rights.env {
        let in_home = value.strip_prefix("~/").map(|rest| path_as_text(&home.join(rest)));
        variables.insert(name.clone(), fill_secrets(in_home.as_ref().unwrap_or(value), secrets)?);
    }
    for (name, secret) in &rights.env_secrets {
        variables.insert(name.clone(), secrets.operator_secret(secret)?.expose().to_owned());
    }
    Ok(variables)
}

fn limits_of(rights: &LocalRights) -> Limits {
    Limits {
        processes: MAX_THREADS,
        memory_bytes: u64::from(rights.memory_mb()) << 20,
        disk_bytes: if rights.write.is_empty() { MAX_HOME_BYTES } else { NO_FILE_LIMIT },
        output_bytes: 0,
    }
}

/// The server starts where it was added if an argument is a path from there, and otherwise in its home.
fn working_directory(server: &LocalServer, layout: &Layout) -> PathBuf {
    let is_relative_path = |word: &String| {
        let path = Path::new(word.split_once('=').map_or(word.as_str(), |(_, value)| value));
        path.is_relative() && !path.as_os_str().is_empty() && server.directory.join(path).exists()
    };
    let has_relative_path = server.installation.arguments.iter().any(is_relative_path);
    let is_given = server.rights.read.iter().chain(&server.rights.write).any(|folder| *folder == server.directory);
    if has_relative_path || is_given { server.directory.clone() } else { layout.home.clone() }
}

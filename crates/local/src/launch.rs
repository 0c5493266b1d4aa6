//! Starts one program for a local server: the server itself, or the tool that fetches its package.

use std::{
    collections::BTreeMap,
    env, io,
    path::{Path, PathBuf},
    time::Duration,
};

use guichet_core::settings::local::Toolchain;
use guichet_net::{ProgramProxy, TRUSTED_ROOTS_AS_PEM};
use guichet_os::{
    process::{
        clear_variables, contained_command,
        inherited::InheritedHandles,
        stdio::{StdioChild, StdioStreams},
    },
    system::{home_variables, system_search_path},
};
use guichet_sandbox::{
    Limits, Sandbox, receive_handles,
    server::{HOME_FOLDER, Mount, PACKAGE_FOLDER, PROXY_PORT, ROOTS_FILE, ServerPlan, WritePolicy},
};
use tokio::{io::AsyncReadExt, time::timeout};
use tokio_util::task::AbortOnDropHandle;

pub(crate) const MAX_THREADS: u32 = 256;
const SANDBOX_START_TIMEOUT: Duration = Duration::from_secs(20);
const COMPLAINT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_COMPLAINT_BYTES: u64 = 2000;
const NODE_PRELOAD: (&str, &str) = ("/run/proxy.cjs", include_str!("../script/proxy.cjs"));
const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
const ROOTS_VARIABLES: [&str; 3] = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"];

/// The paths under which a program finds its home and its package.
pub(crate) struct Layout {
    pub(crate) home: PathBuf,
    pub(crate) package: PathBuf,
}

pub(crate) struct Launch<'a> {
    pub(crate) command: Vec<String>,
    /// These come on top of the few that every program gets.
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) home: &'a Path,
    pub(crate) directory: PathBuf,
    pub(crate) toolchain: &'a Toolchain,
    /// Without this, the program has all the rights of Guichet's user.
    pub(crate) confinement: Option<Confinement>,
}

pub(crate) struct Confinement {
    pub(crate) mounts: BTreeMap<PathBuf, Mount>,
    pub(crate) links: BTreeMap<PathBuf, PathBuf>,
    pub(crate) limits: Limits,
    pub(crate) proxy: ProgramProxy,
    pub(crate) brokering: Option<Brokering>,
}

/// The folders in which a policy decides on each change.
pub(crate) struct Brokering {
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) policy: WritePolicy,
}

pub(crate) struct Launched {
    pub(crate) child: StdioChild,
    pub(crate) streams: StdioStreams,
    pub(crate) proxy: Option<AbortOnDropHandle<()>>,
}

impl Layout {
    pub(crate) fn new(is_unconfined: bool, home: &Path, package: &Path) -> Self {
        if is_unconfined {
            Self { home: home.to_owned(), package: package.to_owned() }
        } else {
            Self { home: HOME_FOLDER.into(), package: PACKAGE_FOLDER.into() }
        }
    }
}

impl Launch<'_> {
    pub(crate) async fn start(self, sandbox: &Sandbox) -> io::Result<Launched> {
        let mut variables = base_variables(self.home, self.toolchain)?;
        let Some(Confinement { mounts, mut links, limits, proxy, brokering }) = self.confinement else {
            variables.extend(network_variables_of_host());
            variables.extend(self.variables);
            let mut command = contained_command(self.command[0].as_ref());
            clear_variables(&mut command);
            command.args(&self.command[1..]).current_dir(self.directory).envs(variables);
            let (child, streams) = StdioChild::spawn(command, InheritedHandles::default())?;
            return Ok(Launched { child, streams, proxy: None });
        };
        variables.extend(ROOTS_VARIABLES.map(|name| (name.to_owned(), ROOTS_FILE.to_owned())));
        variables.extend(self.variables);
        variables.extend(PROXY_VARIABLES.map(|name| (name.to_owned(), format!("http://127.0.0.1:{PROXY_PORT}"))));
        let node_options = variables.entry("NODE_OPTIONS".to_owned()).or_default();
        *node_options = format!("--require {} {node_options}", NODE_PRELOAD.0);
        links.extend(self.toolchain.links.clone());
        let files = vec![NODE_PRELOAD, (ROOTS_FILE, TRUSTED_ROOTS_AS_PEM.as_str())];
        let (brokered_folders, policy) = brokering.map(|Brokering { folders, policy }| (folders, policy)).unzip();
        let plan = ServerPlan {
            command: self.command,
            variables,
            directory: self.directory,
            mounts,
            links,
            files,
            limits,
            brokered_folders: brokered_folders.unwrap_or_default(),
        };

        let (child, streams) = sandbox.start_server(plan)?;
        if let Ok(Ok((listener, broker))) = timeout(SANDBOX_START_TIMEOUT, receive_handles(&streams.input)).await {
            if let Some((broker, policy)) = broker.zip(policy) {
                broker.start(policy)?;
            }
            return Ok(Launched { child, streams, proxy: Some(proxy.serve(listener)) });
        }
        let mut complaint = String::new();
        // What has come by then is all that the sandbox has to say.
        let _ =
            timeout(COMPLAINT_TIMEOUT, streams.errors.take(MAX_COMPLAINT_BYTES).read_to_string(&mut complaint)).await;
        child.kill().await;
        Err(io::Error::other(format!("The sandbox did not start. {}", complaint.trim())))
    }
}

pub(crate) fn toolchain_mounts(toolchain: &Toolchain) -> BTreeMap<PathBuf, Mount> {
    toolchain.paths.iter().map(|path| (path.clone(), Mount::ReadOnly(path.clone()))).collect()
}

pub(crate) fn path_as_text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn base_variables(home: &Path, toolchain: &Toolchain) -> io::Result<BTreeMap<String, String>> {
    let folders = toolchain.search_path.iter().cloned().chain(system_search_path());
    let search_path = env::join_paths(folders).map_err(io::Error::other)?;
    let variables = [
        ("PATH", path_as_text(search_path.as_ref())),
        ("LANG", "C.UTF-8".to_owned()),
        ("PYTHONUNBUFFERED", "1".to_owned()),
    ];
    let homes = home_variables().iter().map(|name| (*name, path_as_text(home)));
    Ok(variables.into_iter().chain(homes).map(|(name, value)| (name.to_owned(), value)).collect())
}

/// A program outside the sandbox has no proxy of ours, so it must know the network's.
fn network_variables_of_host() -> impl Iterator<Item = (String, String)> {
    let names = PROXY_VARIABLES.into_iter().chain(["NO_PROXY", "no_proxy"]).chain(ROOTS_VARIABLES);
    names.filter_map(|name| Some((name.to_owned(), env::var(name).ok()?)))
}

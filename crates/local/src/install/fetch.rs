//! Fetches a package with the owner's npm or uv. Those run confined, with no secret, no folder of the owner's, and no
//! host but the registry.

use std::{
    collections::{BTreeMap, BTreeSet},
    env::consts::EXE_SUFFIX,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use guichet_core::{
    network::domain::{Destination, DomainPattern},
    policy::network::Blocked,
    secret::redaction::mask_url_passwords,
    settings::local::{HostGrant, Installation, Package, Toolchain},
    text::cut,
};
use guichet_net::{ProgramProxy, policy_for_hosts};
use guichet_os::{
    fs::{private, real_path},
    system::{NPM_PROGRAM_SUFFIX, PYTHON_PROGRAMS_FOLDER},
};
use guichet_sandbox::{Limits, server::Mount};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{io::AsyncRead, time::timeout};
use url::Url;

use super::{
    InstallRequest,
    package_command::{Ecosystem, PackageCommand},
    registry::{PYPI_FILES, npm_registry, python_index},
    toolchain::{add_file, add_program, ask_host},
};
use crate::{
    folders::remove_or_warn,
    launch::{Confinement, Launch, Launched, Layout, MAX_THREADS, path_as_text, toolchain_mounts},
    launcher::Launcher,
    lines::{Line, LineReader},
};

const FETCH_TIMEOUT: Duration = Duration::from_secs(600);
const FETCH_LIMITS: Limits =
    Limits { processes: MAX_THREADS, memory_bytes: 4 << 30, disk_bytes: 4 << 30, output_bytes: 0 };
const MAX_SHOWN_LINES: usize = 15;
const MAX_SHOWN_LINE_BYTES: usize = 500;
const MAX_SHOWN_HOSTS: usize = 5;
const MAX_MANIFEST_BYTES: u64 = 1 << 20;
const MAX_VERSION_CHARS: usize = 100;

struct Fetch<'a> {
    launcher: &'a Launcher,
    request: &'a InstallRequest<'a>,
    command: &'a PackageCommand,
    folder: PathBuf,
    /// The installer's caches go here, and are deleted afterwards.
    home: PathBuf,
    layout: Layout,
}

pub(super) async fn fetch(
    launcher: &Launcher,
    request: &InstallRequest<'_>,
    command: PackageCommand,
) -> anyhow::Result<Installation> {
    let folder = launcher.folders.package(&request.package_id);
    let home = folder.with_extension("home");
    private::create_folder(&folder)?;
    private::create_folder(&home)?;
    let layout = Layout::new(request.is_unconfined, &home, &folder);
    let fetch = Fetch { launcher, request, command: &command, folder, home, layout };
    let installed = match command.ecosystem {
        Ecosystem::Npm => fetch.with_npm().await,
        Ecosystem::Python => fetch.with_uv().await,
    };
    remove_or_warn(&fetch.home);
    if installed.is_err() {
        remove_or_warn(&fetch.folder);
    }
    installed.with_context(|| format!("{} could not be fetched", command.package_name()))
}

impl Fetch<'_> {
    async fn with_npm(&self) -> anyhow::Result<Installation> {
        let mut toolchain = Toolchain::default();
        add_program(&mut toolchain, &self.beside_command("node"), self.request.directory)?;
        let mut installer_toolchain = toolchain.clone();
        let npm = add_program(&mut installer_toolchain, &self.beside_command("npm"), self.request.directory)?;
        let prefix = path_as_text(&self.layout.package);
        let mut words = vec![path_as_text(&npm), "install".to_owned(), format!("--prefix={prefix}")];
        words.extend(["--no-audit", "--no-fund", "--no-update-notifier", "--fetch-retries=0"].map(str::to_owned));
        let scopes = self.command.requirements.iter().filter_map(|name| name.strip_prefix('@')?.split_once('/'));
        let mut registries = Vec::new();
        for key in scopes.map(|(scope, _)| format!("@{scope}:registry")).chain(["registry".to_owned()]) {
            if let Some(registry) = npm_registry(&npm, &key)? {
                words.push(format!("--{key}={registry}"));
                registries.push(registry);
            }
        }
        words.extend_from_slice(&self.command.requirements);
        self.run(words, &installer_toolchain, &registries).await?;

        let name = self.command.package_name();
        let manifest = self.read_manifest(&Path::new("node_modules").join(name).join("package.json"))?;
        let program = match &self.command.program {
            Some(program) => program,
            None => program_in_manifest(name, &manifest)
                .context("It has no one program. Name the package with -p, and then the program.")?,
        };
        toolchain.search_path.push(self.layout.package.join("node_modules/.bin"));
        let program = Path::new("node_modules").join(".bin").join(format!("{program}{NPM_PROGRAM_SUFFIX}"));
        self.installation(program, manifest["version"].as_str(), toolchain)
    }

    async fn with_uv(&self) -> anyhow::Result<Installation> {
        let mut installer_toolchain = Toolchain::default();
        let uv = add_program(&mut installer_toolchain, &self.beside_command("uv"), self.request.directory)?;
        let mut find = vec!["python", "find", "--no-project", "--system", "--no-python-downloads"];
        find.extend(self.command.python.as_deref());
        let python = ask_host(&uv, &find, Path::new("/"))?;
        let mut toolchain = Toolchain::default();
        // A virtual environment that was made through a link would follow that link to the next version.
        let python = add_file(&mut toolchain, &real_path(python.as_ref())?)?;
        add_file(&mut installer_toolchain, &python)?;

        let index = python_index()?;
        let environment = path_as_text(&self.layout.package.join("venv"));
        let with_uv = |words: &[&str]| {
            Vec::from_iter([path_as_text(&uv)].into_iter().chain(words.iter().map(|word| (*word).to_owned())))
        };
        let create = with_uv(&["venv", "--no-config", "--python", &path_as_text(&python), &environment]);
        self.run(create, &installer_toolchain, &[]).await?;
        let mut install = with_uv(&["pip", "install", "--no-config", "--compile-bytecode", "--link-mode=copy"]);
        install.extend([format!("--python={environment}"), format!("--default-index={index}")]);
        install.extend_from_slice(&self.command.requirements);
        self.run(install, &installer_toolchain, &[index]).await?;

        let name = self.command.package_name();
        let program = self.command.program.as_deref().unwrap_or(name);
        let programs = Path::new("venv").join(PYTHON_PROGRAMS_FOLDER);
        toolchain.search_path.insert(0, self.layout.package.join(&programs));
        self.installation(
            programs.join(format!("{program}{EXE_SUFFIX}")),
            self.python_version_of(name).as_deref(),
            toolchain,
        )
    }

    /// Returns the installer's path if the owner gave `npx` or `uvx` by its path, and otherwise its name.
    fn beside_command(&self, name: &str) -> String {
        let beside = Path::new(&self.request.command[0]).with_file_name(name);
        if beside.is_absolute() && beside.exists() { path_as_text(&beside) } else { name.to_owned() }
    }

    async fn run(&self, command: Vec<String>, toolchain: &Toolchain, registries: &[Url]) -> anyhow::Result<()> {
        let refused = Arc::new(Mutex::new(BTreeSet::new()));
        let confinement = self.confinement(toolchain, registries, refused.clone())?;
        let launch = Launch {
            command,
            variables: BTreeMap::new(),
            home: &self.layout.home,
            directory: self.layout.package.clone(),
            toolchain,
            confinement: if self.request.is_unconfined { None } else { Some(confinement) },
        };
        let Launched { mut child, streams, proxy: _proxy, .. } = launch.start(&self.launcher.sandbox).await?;
        drop(streams.input);
        let running = async { tokio::join!(child.wait(), last_lines(streams.output), last_lines(streams.errors)) };
        let outcome = timeout(FETCH_TIMEOUT, running).await;
        child.kill().await;
        let (code, output, errors) = outcome.ok().context("That took longer than ten minutes.")?;
        if code == 0 {
            return Ok(());
        }
        let hosts = Vec::from_iter(refused.lock().iter().cloned()).join(", ");
        let remedy = format!("\nIt was refused {hosts}. If the package needs that, add --fetch-domain HOST.");
        bail!(
            "{}{}",
            mask_url_passwords(&[output, errors].concat().join("\n")),
            if hosts.is_empty() { "" } else { &remedy }
        )
    }

    fn confinement(
        &self,
        toolchain: &Toolchain,
        registries: &[Url],
        refused: Arc<Mutex<BTreeSet<String>>>,
    ) -> anyhow::Result<Confinement> {
        let mut hosts = self.request.fetch_domains.to_vec();
        for registry in registries {
            hosts.extend(Destination::of(registry).map(|host| HostGrant::Pattern(DomainPattern::exactly(&host))));
            if registry.host_str() == Some(PYPI_FILES.0) {
                hosts.push(PYPI_FILES.1.parse()?);
            }
        }
        let on_refusal = Box::new(move |destination: &Destination, _: &Blocked| {
            let mut refused = refused.lock();
            if refused.len() < MAX_SHOWN_HOSTS {
                refused.insert(destination.to_string());
            }
        });
        let policy = policy_for_hosts(self.request.project, &hosts);
        let proxy = ProgramProxy { dialer: self.launcher.dialer.clone(), policy, trusts_names: true, on_refusal };
        let mut mounts = toolchain_mounts(toolchain);
        mounts.insert(self.layout.home.clone(), Mount::Writable(self.home.clone()));
        mounts.insert(self.layout.package.clone(), Mount::Writable(self.folder.clone()));
        Ok(Confinement { mounts, links: BTreeMap::new(), limits: FETCH_LIMITS, proxy, brokering: None })
    }

    /// The package's own scripts may have put anything at that path.
    fn read_manifest(&self, path: &Path) -> anyhow::Result<Value> {
        let folder = cap_std::fs::Dir::open_ambient_dir(&self.folder, cap_std::ambient_authority())?;
        let metadata = folder.metadata(path)?;
        ensure!(metadata.is_file() && metadata.len() <= MAX_MANIFEST_BYTES, "Its package.json is no manifest.");
        Ok(serde_json::from_slice(&folder.read(path)?)?)
    }

    /// A package's metadata is in a folder that is named `NAME-VERSION.dist-info`.
    fn python_version_of(&self, package: &str) -> Option<String> {
        let fold = |name: &str| name.to_lowercase().replace(['-', '.'], "_");
        let libraries = self.folder.join("venv/lib");
        // On Unix, a folder that is named for Python's version lies between.
        let versions = fs::read_dir(&libraries).ok()?.flatten().map(|entry| entry.path());
        let parents = versions.chain([libraries]);
        let mut entries = parents.filter_map(|parent| fs::read_dir(parent.join("site-packages")).ok()).flatten();
        entries.find_map(|entry| {
            let folder = entry.ok()?.file_name().into_string().ok()?;
            let (name, version) = folder.strip_suffix(".dist-info")?.split_once('-')?;
            if fold(name) == fold(package) { Some(version.to_owned()) } else { None }
        })
    }

    fn installation(
        &self,
        program: PathBuf,
        version: Option<&str>,
        toolchain: Toolchain,
    ) -> anyhow::Result<Installation> {
        let name = program.file_name().unwrap_or_default().display();
        ensure!(self.folder.join(&program).symlink_metadata().is_ok(), "It has no program named {name}.");
        let package = Package {
            name: self.command.package_name().to_owned(),
            version: cut(version.context("It does not say which version it is.")?, MAX_VERSION_CHARS).to_owned(),
            id: self.request.package_id.clone(),
        };
        Ok(Installation { program, arguments: self.command.arguments.clone(), toolchain, package: Some(package) })
    }
}

/// Chooses as npx does: the program that is named like the package, or else the only one.
fn program_in_manifest<'a>(package: &'a str, manifest: &'a Value) -> Option<&'a str> {
    let own_name = package.rsplit('/').next()?;
    match &manifest["bin"] {
        Value::Object(programs) if !programs.contains_key(own_name) => {
            let (name, file) = programs.iter().next()?;
            if programs.values().all(|other| other == file) { name.rsplit('/').next() } else { None }
        }
        Value::Null => None,
        _ => Some(own_name),
    }
}

async fn last_lines(output: impl AsyncRead + Unpin) -> Vec<String> {
    let mut reader = LineReader::new(output, MAX_SHOWN_LINE_BYTES);
    let mut lines = Vec::new();
    while let Some(Line::Whole(line) | Line::TooLong(line)) = reader.next().await {
        if lines.len() == MAX_SHOWN_LINES {
            lines.remove(0);
        }
        lines.push(String::from_utf8_lossy(&line).into_owned());
    }
    lines
}

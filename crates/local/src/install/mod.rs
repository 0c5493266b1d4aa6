//! Finds out once, when a server is added or updated, how its command is run. A package is fetched then, and pinned.

mod fetch;
mod package_command;
mod registry;
mod toolchain;

use std::{
    collections::BTreeMap,
    env::{
        self,
        consts::{EXE_EXTENSION, EXE_SUFFIX},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use guichet_core::{
    names::ProjectName,
    settings::local::{HostGrant, Installation, LocalRights, Toolchain},
};
use guichet_net::{ProgramProxy, policy_for_hosts};
use guichet_os::system::PYTHON_PROGRAMS_FOLDER;
use guichet_sandbox::{Limits, Sandbox, server::can_be_given};

pub use self::package_command::PackageCommand;
use self::toolchain::{add_file, add_program, follow_links};
use crate::{
    launch::{Confinement, Launch, MAX_THREADS, path_as_text},
    launcher::Launcher,
    protection::protected_path_around,
};

/// The first argument of these that is a file is the script to run.
const INTERPRETERS: [&str; 9] = ["node", "python", "bun", "deno", "ruby", "php", "perl", "bash", "sh"];
const CHECK_LIMITS: Limits = Limits { processes: MAX_THREADS, memory_bytes: 256 << 20, disk_bytes: 0, output_bytes: 0 };

pub struct InstallRequest<'a> {
    pub project: &'a ProjectName,
    pub command: &'a [String],
    pub directory: &'a Path,
    pub is_unconfined: bool,
    /// A package is fetched at this version, whatever the command asks for.
    pub version: Option<&'a str>,
    /// The fetch may reach these hosts besides the registry.
    pub fetch_domains: &'a [HostGrant],
    /// A package that is fetched gets this id, which no other may have.
    pub package_id: String,
}

pub async fn install(launcher: &Launcher, request: &InstallRequest<'_>) -> anyhow::Result<Installation> {
    if !request.is_unconfined {
        check_sandbox(launcher, request.project).await?;
    }
    let mut installation = match PackageCommand::parse(request.command)? {
        Some(mut package) => {
            if let Some(version) = request.version {
                package.require_version(version)?;
            }
            fetch::fetch(launcher, request, package).await?
        }
        None => {
            ensure!(request.version.is_none(), "Only a package of npx or uvx has a version to choose.");
            find_installed(request.command, request.directory)?
        }
    };
    if request.is_unconfined {
        installation.toolchain.search_path.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    }
    Ok(installation)
}

fn find_installed(command: &[String], directory: &Path) -> anyhow::Result<Installation> {
    let (name, arguments) = command.split_first().context("Give the command after --.")?;
    let mut toolchain = Toolchain::default();
    let program = add_program(&mut toolchain, name, directory)?;
    let mut arguments = arguments.to_vec();
    let file_name = program.file_name().unwrap_or_default().to_string_lossy();
    let stem = file_name.strip_suffix(EXE_SUFFIX).unwrap_or(&file_name);
    let is_interpreter = INTERPRETERS.contains(&stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
    let script = arguments.iter_mut().find(|word| !word.starts_with('-') && *word != "run");
    if is_interpreter
        && let Some(script) = script
        && directory.join(&script).is_file()
    {
        *script = path_as_text(&directory.join(&script));
        let real = follow_links(script.as_ref(), &mut toolchain.links)?;
        toolchain.paths.insert(real);
    }
    if stem == "uv" {
        use_existing_environment(&mut arguments, directory, &mut toolchain)?;
    }
    Ok(Installation { program, arguments, toolchain, package: None })
}

/// `uv run` would replace a project's virtual environment if it could not see that environment's Python.
fn use_existing_environment(
    arguments: &mut Vec<String>,
    directory: &Path,
    toolchain: &mut Toolchain,
) -> anyhow::Result<()> {
    let Some(run) = arguments.iter().position(|word| word == "run") else { return Ok(()) };
    let mut words = arguments.iter().flat_map(|word| word.splitn(2, '='));
    let named = words.find(|word| matches!(*word, "--directory" | "--project")).and_then(|_| words.next());
    let project = directory.join(named.unwrap_or_default());
    if !project.join("pyproject.toml").is_file() {
        return Ok(());
    }
    let python = project.join(".venv").join(PYTHON_PROGRAMS_FOLDER).join("python").with_extension(EXE_EXTENSION);
    ensure!(python.exists(), "{} has no virtual environment. Run `uv sync` there first.", project.display());
    add_file(toolchain, &python)?;
    arguments.insert(run + 1, "--no-sync".to_owned());
    Ok(())
}

/// Starts a sandbox with nothing in it, so that a machine without one refuses a server as it is added.
pub async fn check_sandbox(launcher: &Launcher, project: &ProjectName) -> anyhow::Result<()> {
    let policy = policy_for_hosts(project, &[]);
    let proxy =
        ProgramProxy { dialer: launcher.dialer.clone(), policy, trusts_names: false, on_refusal: Box::new(|_, _| {}) };
    let confinement =
        Confinement { mounts: BTreeMap::new(), links: BTreeMap::new(), limits: CHECK_LIMITS, proxy, brokering: None };
    let launch = Launch {
        command: vec!["true".to_owned()],
        variables: BTreeMap::new(),
        home: Path::new("/"),
        directory: PathBuf::from("/"),
        toolchain: &Toolchain::default(),
        confinement: Some(confinement),
    };
    let launched = launch.start(&launcher.sandbox).await.map_err(|error| {
        anyhow!(
            "There is no sandbox for it. {error} {} With --unconfined it would run with all your rights.",
            Sandbox::remedy()
        )
    })?;
    launched.child.kill().await;
    Ok(())
}

/// Adds a folder or a file to those that a server may read, or write too.
pub fn give_folder(
    launcher: &Launcher,
    rights: &mut LocalRights,
    path: &Path,
    is_writable: bool,
) -> anyhow::Result<()> {
    let given = std::path::absolute(path)?;
    let real = follow_links(&given, &mut rights.links)?;
    let shown = real.display();
    ensure!(
        real.to_str().is_some() && can_be_given(&real),
        "{shown} cannot be given to a server. Give a folder in it."
    );
    ensure!(!real.starts_with(&launcher.folders.home), "{shown} is of Guichet's home, which no server may see.");
    if !is_writable {
        if !rights.write.contains(&real) {
            rights.read.insert(real);
        }
        return Ok(());
    }
    let projects = (launcher.list_projects)()?;
    if let Some(protected) = protected_path_around(&given, &real, &launcher.folders.home, &projects) {
        return Err(anyhow!(
            "No server may write to {}, which says what Guichet or a client runs.",
            protected.display()
        ));
    }
    rights.read.remove(&real);
    rights.write.insert(real);
    Ok(())
}

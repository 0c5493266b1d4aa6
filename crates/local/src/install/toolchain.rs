//! Finds a program on the owner's `PATH`, and the parts of the host that it needs in order to run.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Read,
    path::{Component, Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, bail, ensure};
use guichet_core::settings::local::Toolchain;
use guichet_sandbox::server::is_system_path;

const MAX_LINKS: usize = 40;
const MAX_INTERPRETERS: usize = 4;
const MAX_FIRST_LINE_BYTES: u64 = 1000;
/// Each of these keeps stand-ins in a folder named `shims`, and has a command `which` for the real program.
const VERSION_MANAGERS: [&str; 5] = ["pyenv", "nodenv", "rbenv", "asdf", "mise"];

/// Returns the path by which the program is to be started, and adds what it needs to `toolchain`.
pub(super) fn add_program(toolchain: &mut Toolchain, name: &str, directory: &Path) -> anyhow::Result<PathBuf> {
    let program = find_program(name, directory)?;
    let mut next = Some(program.clone());
    for _ in 0..MAX_INTERPRETERS {
        let Some(file) = next else { return Ok(program) };
        let real = add_file(toolchain, &file)?;
        next = interpreter_of(&real).map(|interpreter| find_program(&interpreter, directory)).transpose()?;
    }
    bail!("{name} is a script whose interpreters go in a circle.")
}

fn find_program(name: &str, directory: &Path) -> anyhow::Result<PathBuf> {
    let found = which::which_in(name, std::env::var_os("PATH"), directory);
    let found =
        found.ok().with_context(|| format!("The program {name} was not found. Install it, or give its path."))?;
    let Some(shims) = found.parent().filter(|folder| folder.ends_with("shims")) else { return Ok(found) };
    let root = shims.parent().unwrap_or(shims);
    let manager = VERSION_MANAGERS.into_iter().find(|manager| root.to_string_lossy().contains(manager));
    let manager =
        manager.with_context(|| format!("{} is a stand-in. Give the real program's path.", found.display()))?;
    let manager = which::which(manager).unwrap_or_else(|_| root.join("bin").join(manager));
    let name = found.file_name().unwrap_or_default().to_string_lossy();
    Ok(ask_host(&manager, &["which", &name], directory)?.into())
}

/// Runs one of the owner's own tools outside the sandbox, to read a setting of theirs.
pub(super) fn ask_host(program: &Path, arguments: &[&str], directory: &Path) -> anyhow::Result<String> {
    let failed = || format!("`{} {}` failed", program.display(), arguments.join(" "));
    let output = Command::new(program)
        .args(arguments)
        .current_dir(directory)
        .stdin(Stdio::null())
        .output()
        .with_context(failed)?;
    ensure!(output.status.success(), "{}: {}", failed(), String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Adds a program with the installation that it is part of, and returns its real path.
pub(super) fn add_file(toolchain: &mut Toolchain, file: &Path) -> anyhow::Result<PathBuf> {
    let mut links = BTreeMap::new();
    let real = follow_links(file, &mut links)?;
    // A virtual environment's Python is a link to another installation, and needs both.
    let environments =
        links.keys().filter_map(|link| link.parent()?.parent()).filter(|root| root.join("pyvenv.cfg").is_file());
    let needed = environments.map(Path::to_owned).chain([installation_of(&real)]);
    toolchain.paths.extend(needed.filter(|path| !is_system_path(path)));
    toolchain.links.extend(links);
    if let Some(folder) = file.parent()
        && !is_system_path(folder)
        && !toolchain.search_path.iter().any(|known| known == folder)
    {
        toolchain.search_path.push(folder.to_owned());
    }
    Ok(real)
}

/// Returns the folder that a program was installed as, or the program alone. A folder such as `~/.local` has a `bin`
/// too, and much else that is no server's business.
fn installation_of(program: &Path) -> PathBuf {
    if let Some(modules) = program.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
        return modules.to_owned();
    }
    let Some(root) = program.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent) else {
        return program.to_owned();
    };
    let libraries = fs::read_dir(root.join("lib")).into_iter().flatten().flatten();
    let has_python = libraries.map(|library| library.path().join("os.py")).any(|module| module.is_file());
    let is_installation = has_python || root.join("pyvenv.cfg").is_file();
    if !is_installation {
        return program.to_owned();
    }
    let is_owners_folder = directories::BaseDirs::new()
        .is_some_and(|user| user.home_dir().starts_with(root) || user.data_dir().starts_with(root));
    if is_owners_folder { program.to_owned() } else { root.to_owned() }
}

/// Returns the real path, and notes each link on the way, so that the sandbox can have the same ones.
pub(super) fn follow_links(path: &Path, links: &mut BTreeMap<PathBuf, PathBuf>) -> anyhow::Result<PathBuf> {
    let mut real = PathBuf::new();
    let mut rest = path.to_owned();
    let mut link_count = 0;
    while let Some(first) = rest.components().next() {
        let mut after = PathBuf::from_iter(rest.components().skip(1));
        match first {
            Component::ParentDir => drop(real.pop()),
            Component::CurDir => {}
            name => real.push(name),
        }
        if let Ok(target) = real.read_link() {
            link_count += 1;
            ensure!(link_count <= MAX_LINKS, "The links in {} go in a circle.", path.display());
            links.insert(real.clone(), target.clone());
            real.pop();
            after = target.join(after);
        }
        rest = after;
    }
    ensure!(real.exists(), "{} does not exist.", path.display());
    Ok(real)
}

/// Returns the program that a script's first line names.
fn interpreter_of(script: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(MAX_FIRST_LINE_BYTES).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let mut words = start.strip_prefix("#!")?.lines().next()?.split_whitespace();
    let program = words.next()?;
    if !program.ends_with("/env") {
        return Some(program.to_owned());
    }
    words.find(|word| !word.starts_with('-') && !word.contains('=')).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use guichet_os::fs::pointer;

    use super::*;

    fn make_files(root: &Path, files: &[&str]) {
        for file in files {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), "").unwrap();
        }
    }

    #[test]
    fn a_virtual_environment_brings_its_python_and_no_folder_that_only_links_to_it() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        make_files(
            &root,
            &["3.12.1/bin/python", "3.12.1/lib/python3.12/os.py", "tool/pyvenv.cfg", "tool/bin/a", "own/bin/b"],
        );
        pointer::create("3.12.1".as_ref(), &root.join("3.12")).unwrap();
        pointer::create(&root.join("3.12/bin/python"), &root.join("tool/bin/python")).unwrap();
        pointer::create("../../tool/bin/python".as_ref(), &root.join("own/bin/python")).unwrap();
        let mut toolchain = Toolchain::default();
        assert_eq!(add_file(&mut toolchain, &root.join("own/bin/python")).unwrap(), root.join("3.12.1/bin/python"));
        assert_eq!(toolchain.paths, [root.join("3.12.1"), root.join("tool")].into());
        assert_eq!(toolchain.links.len(), 3);
    }

    #[test]
    fn a_program_among_others_comes_alone() {
        let root = tempfile::tempdir().unwrap();
        make_files(root.path(), &["bin/node", "credentials.toml", "lib/python3.11/site-packages/a.py"]);
        assert_eq!(installation_of(&root.path().join("bin/node")), root.path().join("bin/node"));
    }
}

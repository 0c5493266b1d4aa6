//! A home and a project in a temporary folder, and the operator's commands that act on them.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use guichet_testkit::require;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    assertions::text,
    process::{ChildGuard, CommandOutput, run_to_end},
    users::current_user,
};

pub(crate) const GUICHET: &str = env!("CARGO_BIN_EXE_guichet");

/// Gives Guichet, and each process that it starts, 1 GiB of memory. The test runner caps the time.
const MEMORY_CAP: [&str; 2] = ["/usr/bin/prlimit", "--data=1073741824:"];

/// Every machine has these, so a test need not list them in `needs.txt`.
const BASIC_PROGRAMS: [&str; 7] = [MEMORY_CAP[0], "find", "nsenter", "setpriv", "sh", "sudo", "unshare"];

/// The audit log names this server in the rows of the operator's own changes.
const OPERATOR: &str = "(operator)";

pub(crate) struct Setup {
    pub(crate) home: PathBuf,
    /// The folder of the project, which is named `shop`.
    pub(crate) project: PathBuf,
    /// The folder that holds the other two.
    pub(crate) root: TempDir,
    /// The environment of each command. Of two variables with one name, the later counts.
    pub(crate) variables: Vec<(&'static str, String)>,
    /// The words that stand before Guichet's own arguments.
    pub(crate) launcher: Vec<String>,
}

impl Setup {
    /// Makes a project with `settings` as its `guichet.toml`, and with these allowed domains.
    pub(crate) fn new(settings: &str, domains: &[&str]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().join("home");
        let project = root.path().join("shop");
        let variables = vec![
            ("GUICHET_HOME", home.display().to_string()),
            // The developer's own keyring must stay out of the tests.
            ("DBUS_SESSION_BUS_ADDRESS", "disabled:".into()),
        ];
        let launcher = MEMORY_CAP.into_iter().chain([GUICHET]).map(str::to_owned).collect();
        let setup = Self { home, project, root, variables, launcher };
        setup.write("guichet.toml", settings);
        setup.write("domains.json", json!(domains).to_string());
        setup
    }

    /// Writes a file of the project.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.project.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Reads a file of the project.
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.project.join(name)).unwrap()
    }

    pub(crate) fn set_variable(&mut self, name: &'static str, value: &str) {
        self.variables.retain(|(other, _)| *other != name);
        self.variables.push((name, value.to_owned()));
    }

    /// Lets a shell script stand in for the program that `variable` names.
    pub(crate) fn with_script(mut self, variable: &'static str, script: &str) -> Self {
        let path = self.root.path().join(variable.trim_start_matches("GUICHET_").to_lowercase());
        fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        self.variables.push((variable, path.display().to_string()));
        self
    }

    /// Runs Guichet as the user with that id, whoever runs the tests. A client then needs a token.
    pub(crate) fn run_as(mut self, user: u32) -> Self {
        if user == current_user() {
            return self;
        }
        // That user may not be able to reach the build folder.
        let program = self.root.path().join("guichet");
        if fs::hard_link(GUICHET, &program).is_err() {
            fs::copy(GUICHET, &program).unwrap();
        }
        fs::set_permissions(self.root.path(), fs::Permissions::from_mode(0o777)).unwrap();
        let switch_user = match current_user() {
            0 => format!("setpriv --reuid={user} --regid={user} --clear-groups env"),
            _ => "sudo -n env".to_owned(),
        };
        self.launcher = switch_user.split(' ').map(str::to_owned).collect();
        self.launcher.extend(self.variables.iter().map(|(name, value)| format!("{name}={value}")));
        // libfaketime must be loaded only after the switch, since it makes a semaphore for the user that it first meets.
        self.variables.retain(|(name, _)| *name != "LD_PRELOAD");
        self.launcher.extend(MEMORY_CAP.map(str::to_owned));
        self.launcher.push(program.display().to_string());
        self
    }

    /// Mounts a tmpfs in a namespace that the server and the commands then enter. It lasts as long as the process.
    pub(crate) fn mount_tmpfs(&mut self, folder: &Path, megabytes: u32) -> ChildGuard {
        let mount = format!("mount -t tmpfs -o size={megabytes}m,mode=700 none \"$0\" && echo mounted && exec cat");
        let mut unshare = self.program("unshare");
        unshare.args(["-Urm", "sh", "-c", &mount]).arg(folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut namespace = ChildGuard(unshare.spawn().unwrap());
        let mut lines = BufReader::new(namespace.0.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), "mounted");
        let enter = format!("nsenter --target={} --user --mount --preserve-credentials --wd", namespace.0.id());
        self.launcher.splice(..0, enter.split(' ').map(str::to_owned));
        namespace
    }

    /// Prepares any program to run in the project's folder, with the test's environment.
    pub(crate) fn program(&self, program: &str) -> Command {
        if !BASIC_PROGRAMS.contains(&program) {
            require(program);
        }
        let mut command = Command::new(program);
        for name in ["GUICHET_MASTER_KEY", "GUICHET_TOKEN", "GUICHET_DATABASE_URL", "GUICHET_BLOB_URL"] {
            command.env_remove(name);
        }
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"] {
            command.env_remove(name).env_remove(name.to_lowercase());
        }
        command.envs(self.variables.clone());
        command.current_dir(&self.project).stdin(Stdio::null());
        command
    }

    /// Prepares a command of Guichet's.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(&self.launcher[0]);
        command.args(&self.launcher[1..]).args(arguments);
        command
    }

    pub(crate) async fn run(&self, arguments: &[&str]) -> CommandOutput {
        run_to_end(self.command(arguments)).await
    }

    /// Runs a command that must succeed, and returns its standard output.
    pub(crate) async fn succeeds(&self, arguments: &[&str]) -> String {
        let ended = self.run(arguments).await;
        assert!(ended.is_success, "{arguments:?}: {ended:?}");
        ended.output
    }

    /// Runs a command that must fail, and returns all that it printed.
    pub(crate) async fn fails(&self, arguments: &[&str]) -> String {
        let ended = self.run(arguments).await;
        assert!(!ended.is_success, "{arguments:?}: {ended:?}");
        ended.output + &ended.errors
    }

    /// Runs a command that lists something, with `--json`.
    pub(crate) async fn list_as_json(&self, arguments: &[&str]) -> Vec<Value> {
        serde_json::from_str(&self.succeeds(&[arguments, &["--json"]].concat()).await).unwrap()
    }

    /// Trusts the project. A test needs this before a server has done it, and after changing where secrets go.
    pub(crate) async fn trust(&self) {
        self.succeeds(&["trust", "--yes"]).await;
    }

    pub(crate) async fn trusted(self) -> Self {
        self.trust().await;
        self
    }

    pub(crate) async fn set_secret(&self, name: &str, value: &str, hosts: &[&str]) {
        let mut command = self.command(&["secret", "set", name]);
        command.args(hosts.iter().flat_map(|host| ["--host", host]));
        let input = self.root.path().join("input");
        fs::write(&input, format!("{value}\r\n")).unwrap();
        command.stdin(fs::File::open(&input).unwrap());
        // Tests search every file for the value.
        fs::remove_file(input).unwrap();
        assert!(run_to_end(command).await.is_success);
    }

    /// Joins the text of every file, but for those of a running Chromium.
    pub(crate) fn text_of_all_files(&self) -> String {
        text_under(self.root.path())
    }

    /// Lists the audit log's rows of calls, oldest first.
    pub(crate) async fn audited_calls(&self) -> Vec<Value> {
        self.audit_rows().await.filter(|row| row["server"] != OPERATOR).collect()
    }

    /// Lists the audit log's rows of the operator's changes and decisions, oldest first.
    pub(crate) async fn audited_changes(&self) -> Vec<Value> {
        self.audit_rows().await.filter(|row| row["server"] == OPERATOR).collect()
    }

    /// Lists each audited call as its tool and its decision, such as `click denied`.
    pub(crate) async fn audited_decisions(&self) -> Vec<String> {
        self.audited_calls()
            .await
            .iter()
            .map(|row| format!("{} {}", text(&row["tool"]), text(&row["decision"])))
            .collect()
    }

    async fn audit_rows(&self) -> impl Iterator<Item = Value> {
        self.list_as_json(&["audit", "list", "--limit", "0"]).await.into_iter().rev()
    }
}

fn text_under(folder: &Path) -> String {
    let mut text = String::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.ends_with("run") {
            continue;
        }
        if path.is_dir() {
            text += &text_under(&path);
        } else {
            // A socket cannot be read, and a file may be gone by now.
            text += &String::from_utf8_lossy(&fs::read(path).unwrap_or_default());
        }
    }
    text
}

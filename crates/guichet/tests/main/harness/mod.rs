//! A home and a project in a temporary folder, the commands that act on them, and a server that serves them.

mod client;

use std::{
    fs,
    io::{BufRead, BufReader},
    ops::Deref,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use guichet_testkit::{Site, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) use self::client::{Answer, Client, message, read_until};

pub(crate) const GUICHET: &str = env!("CARGO_BIN_EXE_guichet");
pub(crate) const ALLOW_ALL: &str = "[[rules]]\ndecision = 'allow'\n";

/// Besides, results are typed.
pub(crate) const FOR_A_PROGRAM: &str = "[agents.local]\nfence = false\n[[rules]]\ndecision = 'allow'\n";

/// Guichet, and each process that it starts, has 1 GiB. The test runner caps the time.
const CAP: [&str; 2] = ["/usr/bin/prlimit", "--data=1073741824:"];

pub(crate) struct Place {
    pub(crate) home: PathBuf,
    pub(crate) project: PathBuf,
    pub(crate) root: TempDir,
    pub(crate) variables: Vec<(&'static str, String)>,
    /// The words that stand before Guichet's own arguments.
    pub(crate) launcher: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) is_success: bool,
    pub(crate) output: String,
    pub(crate) errors: String,
}

impl Place {
    pub(crate) fn new(settings: &str, domains: &[&str]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().join("home");
        let project = root.path().join("shop");
        fs::create_dir(&project).unwrap();
        // The developer's own keyring must stay out of it.
        let variables =
            vec![("GUICHET_HOME", home.display().to_string()), ("DBUS_SESSION_BUS_ADDRESS", "disabled:".into())];
        let launcher = CAP.into_iter().chain([GUICHET]).map(str::to_owned).collect();
        let place = Self { home, project, root, variables, launcher };
        place.write("guichet.toml", settings);
        place.write("domains.json", json!(domains).to_string());
        place
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.project.join(name).parent().unwrap()).unwrap();
        fs::write(self.project.join(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.project.join(name)).unwrap()
    }

    /// Runs Chromium through a shell script, whose arguments are Guichet's flags.
    pub(crate) fn with_chromium_script(self, script: &str) -> Self {
        self.with_script("GUICHET_CHROMIUM", script)
    }

    /// A shell script stands in for the program that `variable` names.
    pub(crate) fn with_script(mut self, variable: &'static str, script: &str) -> Self {
        let path = self.root.path().join(variable.trim_start_matches("GUICHET_").to_lowercase());
        fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        self.variables.push((variable, path.display().to_string()));
        self
    }

    /// Runs Guichet as the user with that id, whoever runs the tests. A client then needs a token.
    pub(crate) fn run_by(mut self, user: u32) -> Self {
        let own = rustix::process::getuid().as_raw();
        if user == own {
            return self;
        }
        // That user may not be able to reach the build folder.
        let program = self.root.path().join("guichet");
        fs::hard_link(GUICHET, &program).or_else(|_| fs::copy(GUICHET, &program).map(drop)).unwrap();
        fs::set_permissions(self.root.path(), fs::Permissions::from_mode(0o777)).unwrap();
        let variables = self.variables.iter().map(|(name, value)| format!("{name}={value}"));
        let change = match own {
            0 => format!("setpriv --reuid={user} --regid={user} --clear-groups env"),
            _ => "sudo -n env".to_owned(),
        };
        let words = change.split(' ').map(str::to_owned).chain(variables).chain(CAP.map(str::to_owned));
        self.launcher = words.chain([program.display().to_string()]).collect();
        self
    }

    /// Mounts a tmpfs in a namespace that the server and the commands then enter. It lasts as long as the process.
    pub(crate) fn mount_tmpfs(&mut self, folder: &Path, megabytes: u32) -> Running {
        let mount = format!("mount -t tmpfs -o size={megabytes}m,mode=700 none \"$0\" && echo mounted && exec cat");
        let mut unshare = self.program("unshare");
        unshare.args(["-Urm", "sh", "-c", &mount]).arg(folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut namespace = Running(unshare.spawn().unwrap());
        assert_eq!(BufReader::new(namespace.0.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "mounted");
        let enter = format!("nsenter --target={} --user --mount --preserve-credentials --wd", namespace.0.id());
        self.launcher.splice(..0, enter.split(' ').map(str::to_owned));
        namespace
    }

    pub(crate) fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for name in ["GUICHET_MASTER_KEY", "GUICHET_TOKEN", "GUICHET_DATABASE_URL", "GUICHET_BLOB_URL"] {
            command.env_remove(name);
        }
        command.envs(self.variables.clone());
        command.current_dir(&self.project).stdin(Stdio::null());
        command
    }

    pub(crate) fn command(&self, words: &[&str]) -> Command {
        let mut command = self.program(&self.launcher[0]);
        command.args(&self.launcher[1..]).args(words);
        command
    }

    pub(crate) async fn run(&self, words: &[&str]) -> Ran {
        finish(self.command(words)).await
    }

    pub(crate) async fn succeeds(&self, words: &[&str]) -> String {
        let ran = self.run(words).await;
        assert!(ran.is_success, "{words:?}: {ran:?}");
        ran.output
    }

    pub(crate) async fn fails(&self, words: &[&str]) -> String {
        let ran = self.run(words).await;
        assert!(!ran.is_success, "{words:?}: {ran:?}");
        ran.output + &ran.errors
    }

    /// For a test that runs commands before any server has trusted the project, or that changes where secrets go.
    pub(crate) async fn trust(&self) {
        self.succeeds(&["trust", "--yes"]).await;
    }

    pub(crate) async fn trusted(self) -> Self {
        self.trust().await;
        self
    }

    pub(crate) async fn set_secret(&self, name: &str, value: &str, hosts: &[&str]) {
        let mut command = self.command(&["secret", "set", name]);
        let input = self.root.path().join("input");
        fs::write(&input, format!("{value}\r\n")).unwrap();
        command.args(hosts.iter().flat_map(|host| ["--host", host])).stdin(fs::File::open(&input).unwrap());
        fs::remove_file(input).unwrap();
        assert!(finish(command).await.is_success);
    }

    /// The text of every file, but for those of a running Chromium.
    pub(crate) fn everything(&self) -> String {
        fn within(folder: &Path) -> String {
            let read = |entry: std::io::Result<fs::DirEntry>| match entry.unwrap().path() {
                path if path.ends_with("run") => String::new(),
                path if path.is_dir() => within(&path),
                path => String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned(),
            };
            fs::read_dir(folder).unwrap().map(read).collect()
        }
        within(self.root.path())
    }

    pub(crate) async fn listing(&self, words: &[&str]) -> Vec<Value> {
        serde_json::from_str(&self.succeeds(&[words, &["--json"]].concat()).await).unwrap()
    }

    async fn rows_where(&self, are_changes: bool) -> Vec<Value> {
        let rows = self.listing(&["audit", "list", "--limit", "0"]).await.into_iter().rev();
        rows.filter(|row| (row["server"] == "(operator)") == are_changes).collect()
    }

    /// The calls, oldest first.
    pub(crate) async fn audited(&self) -> Vec<Value> {
        self.rows_where(false).await
    }

    /// The operator's changes and decisions, oldest first.
    pub(crate) async fn changes(&self) -> Vec<Value> {
        self.rows_where(true).await
    }

    pub(crate) async fn steps(&self) -> Vec<String> {
        self.audited().await.iter().map(|row| format!("{} {}", text(&row["tool"]), text(&row["decision"]))).collect()
    }

    pub(crate) async fn serve(self) -> Server {
        self.serve_with(&["--project", "."]).await
    }

    pub(crate) async fn serve_with(self, flags: &[&str]) -> Server {
        self.start(&[&["serve", "--port", "0"], flags].concat(), "/mcp\n").await
    }

    /// `path` is what follows the port in the server's greeting.
    pub(crate) async fn start(self, words: &[&str], path: &str) -> Server {
        if words[0] == "powershell" {
            self.trust().await;
        }
        let log = fs::File::create(self.root.path().join("log")).unwrap();
        let process = Running(self.command(words).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        let mut server = Server { process, port: 0, place: self };
        server.port = port_in(&server.await_log(path).await);
        server
    }
}

pub(crate) fn port_in(greeting: &str) -> u16 {
    greeting
        .split_once(" at http://")
        .unwrap()
        .1
        .split('/')
        .next()
        .unwrap()
        .rsplit(':')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

/// Whether any process has `word` in its command line.
pub(crate) fn is_running(word: &str) -> bool {
    let line = |entry: fs::DirEntry| fs::read(entry.path().join("cmdline")).ok();
    fs::read_dir("/proc").unwrap().flatten().filter_map(line).any(|line| String::from_utf8_lossy(&line).contains(word))
}

pub(crate) async fn finish(command: Command) -> Ran {
    let done = tokio::process::Command::from(command).kill_on_drop(true).output().await.unwrap();
    let [output, errors] = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { is_success: done.status.success(), output, errors }
}

/// A process that is asked to stop when the test ends.
pub(crate) struct Running(pub(crate) Child);

impl Running {
    pub(crate) fn stop(&mut self, signal: Signal) {
        if self.0.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.0), signal).unwrap();
            self.0.wait().unwrap();
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop(Signal::INT);
    }
}

pub(crate) struct Server {
    pub(crate) process: Running,
    pub(crate) port: u16,
    pub(crate) place: Place,
}

impl Deref for Server {
    type Target = Place;

    fn deref(&self) -> &Place {
        &self.place
    }
}

impl Server {
    pub(crate) async fn await_log(&self, part: &str) -> String {
        let log = || fs::read_to_string(self.root.path().join("log")).unwrap();
        eventually(&format!("{part:?} in the log"), async || Some(log()).filter(|log| log.contains(part))).await
    }

    pub(crate) async fn restarted(self, signal: Signal) -> Self {
        let Self { mut process, place, .. } = self;
        process.stop(signal);
        place.serve().await
    }

    pub(crate) fn client(&self) -> Client {
        Client::new(self.port)
    }

    pub(crate) async fn client_of(&self, agent: &str) -> Client {
        self.client()
            .with("authorization", format!("Bearer {}", self.succeeds(&["agent", "token", agent]).await.trim()))
    }

    pub(crate) async fn request(&self, is_waiting: bool) -> Value {
        let find =
            async || self.listing(&["approvals", "list"]).await.into_iter().rfind(|it| it["waiting"] == is_waiting);
        eventually("an approval request", find).await
    }

    /// Answers the request that a caller waits on, and returns it.
    pub(crate) async fn answer(&self, words: &[&str]) -> Value {
        let request = self.request(true).await;
        self.succeeds(&[&["approvals"], words, &[text(&request["id"])]].concat()).await;
        request
    }
}

/// A server whose rules allow everything, and a client that is on `html`.
pub(crate) async fn on_page(html: &str) -> (Server, Site, Client) {
    let site = Site::http().await;
    let server = Place::new(ALLOW_ALL, &[&site.pattern(), &format!("127.0.0.1:{}", site.port)]).serve().await;
    let client = server.client();
    client.show(&site, html).await;
    (server, site, client)
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
pub(crate) fn has(text: impl AsRef<str>, part: impl AsRef<str>) {
    assert!(text.as_ref().contains(part.as_ref()), "{:?} is not in:\n{}", part.as_ref(), text.as_ref());
}

#[track_caller]
pub(crate) fn lacks(text: impl AsRef<str>, part: &str) {
    assert!(!text.as_ref().contains(part), "{part:?} is in:\n{}", text.as_ref());
}

/// The ref on the line of `listing` that holds `part`.
#[track_caller]
pub(crate) fn ref_of(listing: &str, part: &str) -> String {
    let line = listing.lines().find(|line| line.contains(part)).unwrap_or_else(|| panic!("no {part} in:\n{listing}"));
    line.split_once("[ref=").unwrap().1.split_once(']').unwrap().0.to_owned()
}

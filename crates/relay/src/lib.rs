//! What `guichet stdio` becomes once the server runs: two threads that copy lines, and outlive a restart of the server.
//!
//! A client keeps this process for hours, so it begins anew, without the memory that finding the server took.

mod refusal;
mod session;

use std::{
    ffi::{OsStr, OsString},
    io::{self, BufRead, BufReader, Read, Write},
    net::Shutdown,
    path::PathBuf,
    process::{Command, Stdio},
    sync::Arc,
    thread::{self, JoinHandle},
};

use anyhow::{Context, anyhow, bail, ensure};
use guichet_config::{CONTROL_SOCKET_NAME, Home};
use guichet_mcp::MAX_MESSAGE_BYTES;
use guichet_os::{code_pages, ipc, process::this_program};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::refusal::refuse_requests;
use self::session::{Head, Session, error_reply};

/// This first argument makes the binary a relay.
pub const ARGUMENT: &str = "stdio-relay";
/// The relay gets its settings in this variable. They may hold a token, which others could read in an argument.
const SETTINGS_VARIABLE: &str = "GUICHET_RELAY_SETTINGS";
const BUFFER_BYTES: usize = 1 << 16;
const SERVER_STOPPED: &str = "The server has stopped.";

/// The lines that ask the control socket for an MCP session.
#[derive(Serialize, Deserialize)]
pub struct OpenRequests {
    pub first: String,
    /// This one is for a server that has been started again.
    pub resumed: String,
}

#[derive(Serialize, Deserialize)]
struct RelaySettings {
    /// The path is taken before an upgrade can replace the file.
    program: OsString,
    home: OsString,
    project_folder: Option<OsString>,
    requests: OpenRequests,
}

struct Relay {
    settings: RelaySettings,
    session: Arc<Mutex<Session>>,
    to_server: ipc::BlockingStream,
    reader: JoinHandle<()>,
}

/// Replaces this process with a relay, and so returns only if that fails.
pub fn exec(home: &Home, project_folder: Option<PathBuf>, requests: OpenRequests) -> anyhow::Result<()> {
    let program = std::env::current_exe()?;
    let mut command = Command::new(&program);
    let settings = RelaySettings {
        program: program.into(),
        home: home.path.clone().into(),
        project_folder: project_folder.map(Into::into),
        requests,
    };
    command.arg(ARGUMENT).env(SETTINGS_VARIABLE, serde_json::to_string(&settings)?);
    Err(this_program::replace_with(command).into())
}

pub fn run() -> anyhow::Result<()> {
    let Ok(settings) = std::env::var(SETTINGS_VARIABLE) else { bail!("Run `guichet stdio`.") };
    let settings: RelaySettings = serde_json::from_str(&settings)?;
    let from_server = connect(&settings.home, &settings.requests.first).map_err(refuse_requests)?;
    let session = Arc::default();
    let to_server = from_server.get_ref().try_clone()?;
    let reader = start_reader(from_server, &session);
    let mut relay = Relay { settings, session, to_server, reader };
    code_pages::release();
    loop {
        // A line past the limit goes in pieces, and the server refuses it.
        let mut line = Vec::new();
        if io::stdin().lock().take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        relay.pass_to_server(&line);
    }
    // The server answers what it has been sent, then closes its side. This fails only if it has gone already.
    let _ = relay.to_server.shutdown(Shutdown::Write);
    relay.reader.join().map_err(|_| anyhow!(SERVER_STOPPED))
}

impl Relay {
    fn pass_to_server(&mut self, line: &[u8]) {
        let head = Head::of(line);
        loop {
            let mut session = self.session.lock();
            if session.is_connected || head.id.is_none() || head.method.is_none() {
                session.note_from_client(&head, line);
                break;
            }
            drop(session);
            let id = head.id.as_ref().unwrap_or(&Value::Null);
            // A client that only checks its connection must not start a server.
            if head.method.as_deref() == Some("ping") {
                return send_message(&json!({"jsonrpc": "2.0", "id": id, "result": {}}));
            }
            if let Err(error) = self.reconnect() {
                return send_message(&error_reply(id, &format!("{error:#}")));
            }
        }
        // If the server has gone, the other thread learns of that, and tells the client.
        let _ = self.to_server.write_all(line);
    }

    fn reconnect(&mut self) -> anyhow::Result<()> {
        self.ensure_server_runs()?;
        let mut from_server = connect(&self.settings.home, &self.settings.requests.resumed)?;
        let mut to_server = from_server.get_ref().try_clone()?;
        // The last server's reader has ended, so nothing else waits for this lock.
        let session = self.session.lock();
        if let Some(handshake) = &session.handshake {
            to_server.write_all(handshake).context(SERVER_STOPPED)?;
            from_server.skip_until(b'\n').context(SERVER_STOPPED)?;
            let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
            writeln!(to_server, "{initialized}").context(SERVER_STOPPED)?;
            send_message(&json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
        }
        for subscription in session.subscriptions.values() {
            to_server.write_all(subscription).context(SERVER_STOPPED)?;
        }
        drop(session);
        self.to_server = to_server;
        self.reader = start_reader(from_server, &self.session);
        Ok(())
    }

    /// A new process makes the checks that `stdio` made at first: of the project's trust, and of `guichet stop`.
    fn ensure_server_runs(&self) -> anyhow::Result<()> {
        let RelaySettings { program, home, project_folder, .. } = &self.settings;
        let mut command = Command::new(program);
        command.args(["stdio", "--start-only"]).env("GUICHET_HOME", home).env_remove(SETTINGS_VARIABLE);
        if let Some(folder) = project_folder {
            command.arg("--project").arg(folder);
        }
        let ended = command.stdin(Stdio::null()).output().context("Guichet cannot be started again")?;
        ensure!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr).trim());
        Ok(())
    }
}

fn connect(home: &OsStr, request: &str) -> anyhow::Result<BufReader<ipc::BlockingStream>> {
    let mut stream = ipc::connect_blocking(home.as_ref(), CONTROL_SOCKET_NAME).context(SERVER_STOPPED)?;
    writeln!(stream, "{request}").context(SERVER_STOPPED)?;
    let mut from_server = BufReader::with_capacity(BUFFER_BYTES, stream);
    let mut reply = String::new();
    from_server.read_line(&mut reply).context(SERVER_STOPPED)?;
    let reply: Result<(), String> = serde_json::from_str(&reply).context(SERVER_STOPPED)?;
    reply.map_err(anyhow::Error::msg)?;
    Ok(from_server)
}

fn start_reader(mut from_server: BufReader<ipc::BlockingStream>, session: &Arc<Mutex<Session>>) -> JoinHandle<()> {
    let session = session.clone();
    session.lock().is_connected = true;
    thread::spawn(move || {
        loop {
            let mut line = Vec::new();
            // The client does not get a line that the server did not finish.
            if from_server.read_until(b'\n', &mut line).is_err() || !line.ends_with(b"\n") {
                break;
            }
            let head = Head::of(&line);
            session.lock().note_from_server(&head);
            send_line(&line);
        }
        let endings = session.lock().disconnect();
        endings.iter().for_each(send_message);
    })
}

fn send_message(message: &Value) {
    send_line(format!("{message}\n").as_bytes());
}

fn send_line(line: &[u8]) {
    let mut output = io::stdout().lock();
    // A client that has gone has closed our input too, which ends the relay.
    let _ = output.write_all(line).and_then(|()| output.flush());
}

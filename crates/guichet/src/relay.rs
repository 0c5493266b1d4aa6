//! What `guichet stdio` becomes once the server runs: two threads that copy bytes. A client keeps it for hours, so it
//! begins anew, without the memory that finding the server took.

use std::{
    io::{BufRead, BufReader, IsTerminal, Read, Write},
    net::Shutdown,
    path::PathBuf,
    process::Command,
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    time::Duration,
};

use anyhow::{Context, anyhow};
use guichet_operator::{Home, SOCKET};
use guichet_os::{ipc, process::this_program};
use serde_json::{Value, json};

use crate::control::Order;

/// The argument that makes the binary such a process.
pub(crate) const ARGUMENT: &str = "stdio-relay";
/// It may hold a token, which others could read in an argument.
const ORDER: &str = "GUICHET_RELAY_ORDER";
/// A client that is refused is answered until it has been silent for this long, or has sent this much.
const REFUSAL_IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REFUSED_BYTES: u64 = 1 << 20;
const INVALID_REQUEST: i32 = -32600;

/// Returns only if it fails.
pub(crate) fn become_one(home: &Home, order: &Order) -> anyhow::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(ARGUMENT).arg(&home.path).env(ORDER, serde_json::to_string(order)?);
    Err(this_program::replace_with(command).into())
}

pub(crate) fn run() -> anyhow::Result<()> {
    static HAS_SENT_ALL: AtomicBool = AtomicBool::new(false);
    const STOPPED: &str = "The server has stopped.";
    let (home, order) = std::env::args_os().nth(2).zip(std::env::var(ORDER).ok()).context("Run `guichet stdio`.")?;
    let mut to_server = ipc::connect_blocking(&PathBuf::from(home), SOCKET).context(STOPPED)?;
    let mut from_server = BufReader::new(to_server.try_clone()?);
    let mut reply = String::new();
    writeln!(to_server, "{order}").and_then(|()| from_server.read_line(&mut reply)).context(STOPPED)?;
    let admitted = serde_json::from_str::<Result<(), String>>(&reply).context(STOPPED)?;
    admitted.map_err(|refusal| anyhow!(refusal)).inspect_err(refuse_requests)?;

    std::thread::spawn(move || {
        HAS_SENT_ALL.store(pass_on(std::io::stdin(), &mut to_server).is_ok(), Ordering::SeqCst);
        // The server answers what it has been sent, then closes its side.
        let _ = to_server.shutdown(Shutdown::Write);
    });
    let _ = pass_on(from_server, std::io::stdout());
    anyhow::ensure!(HAS_SENT_ALL.load(Ordering::SeqCst), STOPPED);
    Ok(())
}

/// Answers the client's first requests with `error`, since a client shows that and hides standard error.
pub(crate) fn refuse_requests(error: &anyhow::Error) {
    if std::io::stdin().is_terminal() {
        return;
    }
    let (sender, lines) = mpsc::sync_channel(0);
    std::thread::spawn(move || {
        let input = BufReader::new(std::io::stdin().take(MAX_REFUSED_BYTES));
        input.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    while let Ok(line) = lines.recv_timeout(REFUSAL_IDLE_TIMEOUT) {
        let request = serde_json::from_str::<Value>(&line).unwrap_or_default();
        if let (Some(id), Some(_)) = (request.get("id"), request.get("method")) {
            let error = json!({"code": INVALID_REQUEST, "message": format!("{error:#}")});
            let _ = writeln!(std::io::stdout(), "{}", json!({"jsonrpc": "2.0", "id": id, "error": error}));
        }
    }
}

/// Unlike `io::copy`, it holds nothing back until more comes.
fn pass_on(mut from: impl Read, mut to: impl Write) -> std::io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..length]).and_then(|()| to.flush())?;
    }
    Ok(())
}

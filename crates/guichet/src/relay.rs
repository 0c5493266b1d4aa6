//! What `guichet stdio` becomes once the server runs: two threads that copy bytes.
//!
//! A client keeps this process for hours, so it begins anew, without the memory that finding the server took.

use std::{
    io::{self, BufRead, BufReader, IsTerminal, Read, Write},
    net::Shutdown,
    path::PathBuf,
    process::Command,
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use guichet_config::{CONTROL_SOCKET_NAME, Home};
use guichet_os::{ipc, process::this_program};
use serde_json::{Value, json};

use crate::control::protocol::{OpenMcp, Request};

/// This first argument makes the binary a relay.
pub(crate) const ARGUMENT: &str = "stdio-relay";
/// The relay gets its request in this variable. The request may hold a token, which others could read in an argument.
const REQUEST_VARIABLE: &str = "GUICHET_RELAY_ORDER";
/// A client that is refused is answered until it has been silent for this long.
const REFUSAL_IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REFUSED_BYTES: u64 = 1 << 20;
const BUFFER_BYTES: usize = 1 << 16;
const INVALID_REQUEST: i32 = -32600;
const SERVER_STOPPED: &str = "The server has stopped.";

/// Replaces this process with a relay, and so returns only if that fails.
pub(crate) fn exec(home: &Home, request: OpenMcp) -> anyhow::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(ARGUMENT).arg(&home.path).env(REQUEST_VARIABLE, serde_json::to_string(&request.into_message())?);
    Err(this_program::replace_with(command).into())
}

pub(crate) fn run() -> anyhow::Result<()> {
    static HAS_SENT_ALL: AtomicBool = AtomicBool::new(false);
    let (Some(home), Ok(request)) = (std::env::args_os().nth(2), std::env::var(REQUEST_VARIABLE)) else {
        return Err(anyhow!("Run `guichet stdio`."));
    };
    let mut to_server = ipc::connect_blocking(&PathBuf::from(home), CONTROL_SOCKET_NAME).context(SERVER_STOPPED)?;
    let mut from_server = BufReader::new(to_server.try_clone()?);
    let mut reply = String::new();
    writeln!(to_server, "{request}").context(SERVER_STOPPED)?;
    from_server.read_line(&mut reply).context(SERVER_STOPPED)?;
    let reply: Result<<OpenMcp as Request>::Reply, String> = serde_json::from_str(&reply).context(SERVER_STOPPED)?;
    if let Err(refusal) = reply {
        return Err(refuse_requests(anyhow!(refusal)));
    }

    std::thread::spawn(move || {
        HAS_SENT_ALL.store(copy_unbuffered(io::stdin(), &mut to_server).is_ok(), Ordering::SeqCst);
        // The server answers what it has been sent, then closes its side. This fails only if it has gone already.
        let _ = to_server.shutdown(Shutdown::Write);
    });
    // However the copy ends, what counts is whether the client had finished.
    let _ = copy_unbuffered(from_server, io::stdout());
    ensure!(HAS_SENT_ALL.load(Ordering::SeqCst), SERVER_STOPPED);
    Ok(())
}

/// Answers the client's first requests with `error`, since a client shows that and hides standard error. Then this
/// gives the error back.
pub(crate) fn refuse_requests(error: anyhow::Error) -> anyhow::Error {
    if io::stdin().is_terminal() {
        return error;
    }
    let (sender, lines) = mpsc::sync_channel(0);
    std::thread::spawn(move || {
        let input = BufReader::new(io::stdin().take(MAX_REFUSED_BYTES));
        input.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    while let Ok(line) = lines.recv_timeout(REFUSAL_IDLE_TIMEOUT) {
        let request = serde_json::from_str::<Value>(&line).unwrap_or_default();
        if let (Some(id), Some(_)) = (request.get("id"), request.get("method")) {
            let error = json!({"code": INVALID_REQUEST, "message": format!("{error:#}")});
            // A client that has gone needs no answer.
            let _ = writeln!(io::stdout(), "{}", json!({"jsonrpc": "2.0", "id": id, "error": error}));
        }
    }
    error
}

/// Unlike `io::copy`, this holds nothing back until more comes.
fn copy_unbuffered(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    while let length @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..length])?;
        to.flush()?;
    }
    Ok(())
}

//! Tells a client why `guichet stdio` cannot serve it.

use std::{
    io::{self, BufRead, BufReader, IsTerminal, Read, Write},
    sync::mpsc,
    time::Duration,
};

use serde_json::Value;

use crate::session::error_reply;

/// A client that is refused is answered until it has been silent for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REFUSED_BYTES: u64 = 1 << 20;

/// Answers the client's first requests with `error`, since a client shows that and hides standard error. Then this
/// gives the error back.
pub fn refuse_requests(error: anyhow::Error) -> anyhow::Error {
    if io::stdin().is_terminal() {
        return error;
    }
    let (sender, lines) = mpsc::sync_channel(0);
    std::thread::spawn(move || {
        let input = BufReader::new(io::stdin().take(MAX_REFUSED_BYTES));
        input.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    while let Ok(line) = lines.recv_timeout(IDLE_TIMEOUT) {
        let request = serde_json::from_str::<Value>(&line).unwrap_or_default();
        if let (Some(id), Some(_)) = (request.get("id"), request.get("method")) {
            // A client that has gone needs no answer.
            let _ = writeln!(io::stdout(), "{}", error_reply(id, &format!("{error:#}")));
        }
    }
    error
}

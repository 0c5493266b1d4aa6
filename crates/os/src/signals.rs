//! The signals that ask a server to stop.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Listens for the signals from the moment that it is made.
pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

#[derive(PartialEq)]
pub enum Stop {
    AtOnce,
    /// The server stops once the calls in flight have ended.
    Gently,
}

impl StopSignals {
    pub fn new() -> io::Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    pub async fn next(&mut self) -> Stop {
        tokio::select! {
            _ = self.interrupt.recv() => Stop::AtOnce,
            _ = self.terminate.recv() => Stop::Gently,
        }
    }
}

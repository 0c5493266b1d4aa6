//! The signals that ask a server to stop.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};

/// Listens for the signals from the moment that it is made.
#[cfg(unix)]
pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

/// Listens for the signals from the moment that it is made.
#[cfg(windows)]
pub struct StopSignals {
    interrupt: CtrlC,
    terminate: CtrlBreak,
}

#[derive(PartialEq)]
pub enum Stop {
    AtOnce,
    /// The server stops once the calls in flight have ended.
    Gently,
}

impl StopSignals {
    #[cfg(windows)]
    pub fn new() -> io::Result<Self> {
        Ok(Self { interrupt: ctrl_c()?, terminate: ctrl_break()? })
    }

    #[cfg(unix)]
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

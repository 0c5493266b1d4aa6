//! The waits with which a server stops.

use std::time::Duration;

use guichet_gate::Gate;
use guichet_os::signals::StopSignals;
use tokio::time::{sleep, timeout};

/// This is within the 30 s that most supervisors give.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);
/// The answers of the last calls are still on their way when those calls have ended.
const LAST_ANSWERS_DELAY: Duration = Duration::from_millis(250);
const CONNECTION_CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Lets the calls in flight end, unless that takes too long or another signal comes.
pub(super) async fn drain_calls(gate: &Gate, signals: &mut StopSignals) {
    tracing::info!("Stopping, once the calls in flight have ended.");
    tokio::select! {
        was_busy = gate.drain() => if was_busy { sleep(LAST_ANSWERS_DELAY).await },
        () = sleep(DRAIN_TIMEOUT) => tracing::warn!("The calls that still run are cancelled."),
        _ = signals.next() => {}
    }
}

/// Gives the task that serves a port a moment to close its connections.
pub(super) async fn wait_for_connections(serving: impl Future) {
    if timeout(CONNECTION_CLOSE_TIMEOUT, serving).await.is_err() {
        tracing::debug!("Some connections were still open at the end.");
    }
}

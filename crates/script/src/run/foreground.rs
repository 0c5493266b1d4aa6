//! Runs a script for a caller who waits for its result.

use std::{convert::Infallible, future::pending, time::Duration};

use guichet_core::{
    error::ToolResult,
    tool::call::{Call, Progress},
};
use tokio::time::timeout;

use super::{
    Execution,
    log::ScriptLog,
    result::ScriptResult,
    slots::{ProcessSlots, too_many_scripts_error},
};

const WAIT_REPORT_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) async fn run_in_foreground(
    execution: &Execution,
    slots: &ProcessSlots,
    call: &Call,
) -> ToolResult<ScriptResult> {
    let key = &call.conversation.key;
    let slot = if call.is_nested() {
        // A script that waited for a slot while it held one could wait for ever.
        timeout(Duration::ZERO, call.acquire(slots.nested(key))).await
    } else {
        timeout(execution.timeout, call.acquire(slots.top_level(key))).await
    };
    let _slot = slot.map_err(|_| too_many_scripts_error())??;
    let log = ScriptLog::forwarding_to(call);
    let result = tokio::select! {
        result = execution.run(&log) => result.map_err(|error| log.attach_to(error))?,
        never = report_approval_waits(call) => match never {},
    };
    Ok(ScriptResult::finished(result, log.lines()))
}

/// A script's own calls have no client, so the script's client is told of their waits.
async fn report_approval_waits(call: &Call) -> Infallible {
    let Some(listener) = call.progress_reporter() else { return pending().await };
    let waits = &call.caller_context.waits;
    loop {
        waits.until_waiting().await;
        if let Some(approval) = waits.list().first() {
            listener.report(Progress::Waiting(approval.to_string())).await;
        }
        // A time-out means only that the wait goes on, and is reported again.
        let _ = timeout(WAIT_REPORT_INTERVAL, waits.until_answered()).await;
    }
}

//! Sees a request through to a local server's process, so that it is not lost to another request that ends the process.
//!
//! A request that can be repeated is then sent to the next process, and one that cannot has had the process to itself.

use std::time::Duration;

use guichet_core::settings::ServerSettings;
use guichet_local::Ending;
use serde_json::Value;
use tokio::{
    sync::{SemaphorePermit, watch},
    time::{sleep, timeout},
};

use super::{
    mcp_client::{McpClient, until_timed_out},
    request::UpstreamRequest,
    running_requests::Turn,
    session_table::SessionSlot,
};
use crate::error::{UpstreamError, UpstreamResult};

/// A request waits for its turn for this many times its own time limit.
const TURN_TIMEOUT_FACTOR: u32 = 10;

impl McpClient {
    pub(super) async fn request_from_process(&self, request: &mut UpstreamRequest<'_>) -> UpstreamResult<Value> {
        let slot = self.slot();
        let requests = &slot.running_requests;
        let may_overlap = request.is_idempotent || self.context().current_setting(|settings| settings.parallel_writes);
        let mut turn = if may_overlap { Turn::Shared } else { Turn::Exclusive };
        let mut may_be_repeated = request.is_idempotent;
        loop {
            let _permit = self.await_turn_in_time(&slot, turn).await?;
            self.await_responsive_process(&slot).await;
            let mut running = requests.start();
            let outcome = self.request_in_time(request).await;
            running.finish();
            let has_crashed = matches!(&outcome, Err(UpstreamError::Ended { ending, .. }) if ending.is_crash());
            if !(has_crashed && may_be_repeated && running.has_overlapped_another()) {
                return outcome;
            }
            request.start_over();
            turn = Turn::Exclusive;
            may_be_repeated = false;
        }
    }

    async fn await_turn_in_time<'a>(&self, slot: &'a SessionSlot, turn: Turn) -> UpstreamResult<SemaphorePermit<'a>> {
        let call_timeout = self.context().current_setting(ServerSettings::call_timeout);
        let turn_timeout = call_timeout * TURN_TIMEOUT_FACTOR;
        let cause = tokio::select! {
            biased;
            permit = slot.running_requests.await_turn(turn) => return Ok(permit),
            () = sleep(turn_timeout) => format!("was busy with other calls for {} s", turn_timeout.as_secs()),
            // The answer may never come, or may itself wait for this call.
            () = until_unanswered_for(call_timeout, &slot.open_questions) => {
                "waits for the answer to a question that another call has asked".to_owned()
            }
        };
        let server = &self.context().server.name;
        Err(UpstreamError::local(format!("The server {server} {cause}, so this call was not sent.")))
    }

    /// Holds a request back while the process is busy with others and answers no ping. If it is then killed for hanging,
    /// this request is not lost with it, and has all its time in the next process.
    async fn await_responsive_process(&self, slot: &SessionSlot) {
        let requests = &slot.running_requests;
        if requests.is_empty() && !requests.has_cancelled_request() {
            return;
        }
        // After a failure, the request itself finds out what has become of the process.
        let Ok(session) = Box::pin(self.session()).await else { return requests.forget_cancelled_requests() };
        if !requests.has_cancelled_request() {
            tokio::select! {
                _ = Box::pin(self.ping(&session)) => return,
                () = requests.until_empty() => {}
            }
        }
        // A cancelled request has no time-out left to end a hang.
        if requests.has_cancelled_request() {
            let call_timeout = self.context().current_setting(ServerSettings::call_timeout);
            let has_hung = tokio::select! {
                _ = Box::pin(self.ping(&session)) => false,
                () = until_timed_out(call_timeout, slot.open_questions.clone()) => true,
            };
            if has_hung && let Some(pipe) = &session.pipe {
                pipe.process.kill(Ending::Hung);
                pipe.process.until_ended().await;
            }
            requests.forget_cancelled_requests();
        }
    }
}

async fn until_unanswered_for(time_limit: Duration, open_questions: &watch::Sender<usize>) {
    let mut count = open_questions.subscribe();
    // The waits cannot fail, since the sender outlives them.
    while count.wait_for(|count| *count > 0).await.is_ok() {
        if timeout(time_limit, count.wait_for(|count| *count == 0)).await.is_err() {
            return;
        }
    }
}

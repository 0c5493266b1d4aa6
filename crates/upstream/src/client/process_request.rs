//! Sees a request through to a local server's process, so that it is not lost to another request that ends the process.
//!
//! A request that can be repeated is then sent to the next process, and one that cannot has had the process to itself.

use guichet_core::settings::ServerSettings;
use guichet_local::Ending;
use serde_json::Value;
use tokio::{sync::SemaphorePermit, time::timeout};

use super::{
    mcp_client::{McpClient, until_timed_out},
    request::UpstreamRequest,
    running_requests::{RunningRequests, Turn},
    session_table::SessionSlot,
};
use crate::error::{UpstreamError, UpstreamResult};

/// A request waits for its turn for this many times its own time limit.
const TURN_TIMEOUT_FACTOR: u32 = 10;

impl McpClient {
    pub(super) async fn request_from_process(&self, request: &mut UpstreamRequest<'_>) -> UpstreamResult<Value> {
        let slot = self.slot();
        let requests = &slot.running_requests;
        let own_questions = request.relay().map(|relay| &relay.open_questions);
        let may_overlap = request.is_idempotent || self.context().current_setting(|settings| settings.parallel_writes);
        let mut turn = if may_overlap { Turn::Shared } else { Turn::Exclusive };
        let mut may_be_repeated = request.is_idempotent;
        loop {
            let permit = self.await_turn_in_time(requests, turn).await?;
            self.await_responsive_process(&slot).await;
            let mut running = requests.start();
            // Among requests that overlap, a question does not say which it is for.
            let open_questions = match turn {
                Turn::Shared => Some(&slot.open_questions),
                Turn::Exclusive => own_questions,
            };
            let outcome = tokio::select! {
                biased;
                outcome = self.request_in_time(request) => outcome,
                never = requests.hold_turn(permit, turn, open_questions) => match never {},
            };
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

    async fn await_turn_in_time<'a>(
        &self,
        requests: &'a RunningRequests,
        turn: Turn,
    ) -> UpstreamResult<SemaphorePermit<'a>> {
        let turn_timeout = self.context().current_setting(ServerSettings::call_timeout) * TURN_TIMEOUT_FACTOR;
        timeout(turn_timeout, requests.await_turn(turn)).await.map_err(|_| {
            let server = &self.context().server.name;
            let seconds = turn_timeout.as_secs();
            UpstreamError::local(format!(
                "The server {server} was busy with other calls for {seconds} s, so this one was not sent."
            ))
        })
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

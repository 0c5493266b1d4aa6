//! Speaks with a local server over its standard streams, with one message on each line.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use guichet_core::settings::local::LocalServer;
use guichet_local::{Ending, Launcher, Line, LineReader, LocalProcess, ProcessRequest, RunningServer};
use serde::Serialize;
use serde_json::Value;
use tokio::{
    process::ChildStdout,
    time::{sleep, timeout},
};
use tokio_util::sync::DropGuard;

use super::inbox::Inbox;
use crate::{
    error::{UpstreamError, UpstreamResult},
    http::{MAX_MESSAGE_BYTES, RequestContext},
    transport::jsonrpc::{check_value_count, default_reply, parse_line},
};

/// The end of a process and that of its output come this close together, unless something holds the other open.
const ENDING_TIMEOUT: Duration = Duration::from_millis(500);

/// A session's own process, which is asked to end when this is dropped.
pub(super) struct Pipe {
    pub(super) process: Arc<LocalProcess>,
    _stop_guard: DropGuard,
}

impl Pipe {
    /// Starts the server, and fills `inbox` with what it writes.
    pub(super) async fn open(
        context: &RequestContext,
        declaration: &Arc<LocalServer>,
        launcher: &Arc<Launcher>,
        inbox: &Arc<Inbox>,
    ) -> UpstreamResult<Self> {
        let request = ProcessRequest {
            name: &context.server.name,
            server: declaration,
            conversation: &context.conversation.key,
            secrets: &context.secrets,
            max_line_bytes: MAX_MESSAGE_BYTES,
            closing: &context.server.closing,
            tasks: &context.server.tasks,
        };
        let RunningServer { process, output, stop_guard } = launcher.start(request).await?;
        let reader = PipeReader { process: process.clone(), inbox: Arc::downgrade(inbox) };
        inbox.set_listener(guichet_core::spawn(reader.run(output)));
        Ok(Self { process, _stop_guard: stop_guard })
    }

    pub(super) async fn send(&self, message: &impl Serialize) -> UpstreamResult<()> {
        let line = serde_json::to_vec(message).map_err(|error| UpstreamError::local(error.to_string()))?;
        self.process.send(line).await;
        Ok(())
    }

    /// Says why no answer will come, once the process is gone.
    pub(super) async fn explain_ending(&self) -> UpstreamError {
        let ending = self.process.until_ended().await;
        UpstreamError::Ended { ending, last_output: self.process.recent_output() }
    }
}

struct PipeReader {
    process: Arc<LocalProcess>,
    /// The inbox owns the reader's task.
    inbox: Weak<Inbox>,
}

impl PipeReader {
    async fn run(self, output: LineReader<ChildStdout>) {
        let past_ending = async {
            self.process.until_ended().await;
            sleep(ENDING_TIMEOUT).await;
        };
        tokio::select! {
            () = self.dispatch_lines(output) => {}
            () = past_ending => {}
        }
        if timeout(ENDING_TIMEOUT, self.process.until_ended()).await.is_err() {
            self.process.stop();
        }
        if let Some(inbox) = self.inbox.upgrade() {
            inbox.close_requests();
        }
    }

    async fn dispatch_lines(&self, mut output: LineReader<ChildStdout>) {
        while let Some(line) = output.next().await {
            let Line::Whole(line) = line else {
                return self.process.kill(Ending::LineTooLong { max_bytes: MAX_MESSAGE_BYTES });
            };
            if check_value_count(&line).is_err() {
                return self.process.kill(Ending::TooManyValues);
            }
            let (noise, messages) = parse_line(&line);
            self.process.log_noise(noise);
            for message in messages {
                self.dispatch(message).await;
            }
        }
    }

    async fn dispatch(&self, message: Value) {
        let Some(inbox) = self.inbox.upgrade() else { return };
        if let Err(unclaimed) = inbox.deliver(message).await
            && let Some(reply) = default_reply(&unclaimed)
        {
            self.process.try_send(reply.to_string().into_bytes());
        }
    }
}

//! Talks to one `pwsh` process, which runs scripts one after another. `worker.ps1` is the other side.

use std::{path::PathBuf, time::Duration};

use futures::FutureExt;
use guichet_core::{
    error::ToolResult,
    settings::powershell::{Mode, Streams},
    text::cut,
};
use guichet_os::process::{
    inherited::{InheritedHandles, PipeReader, PipeWriter},
    supervised::{CapturedOutput, SupervisedChild},
};
use guichet_sandbox::Sandbox;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    installation::start_error,
    launch::{WorkerConfig, WorkerPipes, launch_in_sandbox, launch_on_host},
};
use crate::run::{limit::Limit, loan::LoanedWorkspace, sandbox_error};

const START_TIMEOUT: Duration = Duration::from_secs(60);
/// A worker has this long to clean up after a script and open the next runspace.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(5);
/// A worker has this long after a script's time is up to format and send what the script had written.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(4);
/// A worker whose script has exceeded another limit has this long to send what the script had written.
const PARTIAL_OUTPUT_TIMEOUT: Duration = Duration::from_secs(1);
/// A worker that has closed its pipe has this long to exit, so that its exit code is known.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_READY_LINE_BYTES: u64 = 100;
const MAX_START_ERROR_CHARS: usize = 1000;

/// `Read-Request` in `worker.ps1` reads these fields by name.
#[derive(Serialize)]
pub(super) struct WorkerRequest {
    pub(super) script: String,
    pub(super) parameters: Map<String, Value>,
    pub(super) folder: Option<PathBuf>,
    pub(super) timeout_ms: u64,
    pub(super) max_chars: usize,
    pub(super) validates: bool,
    pub(super) blocks_dangerous: bool,
    pub(super) restricted: Vec<String>,
}

/// A script can write what it likes here, so a response is trusted no more than the script.
#[derive(Deserialize)]
struct WorkerResponse {
    #[serde(flatten)]
    streams: Streams,
    timed_out: bool,
}

#[derive(Clone, Copy)]
pub(super) enum ScriptEnd {
    Finished,
    MetLimit(Limit),
    WorkerDied,
    Cancelled,
}

#[derive(Clone, Copy, PartialEq)]
enum WorkerState {
    Starting,
    Ready,
    /// The worker has been sent a script, and has not yet said that it is ready again.
    Used,
}

pub(super) struct PowerShellWorker {
    pub(super) process: SupervisedChild,
    pub(super) config: WorkerConfig,
    /// Counts the calls that had to wait for it to clean up after the one before.
    pub(super) delayed_calls: u32,
    requests: PipeWriter,
    responses: BufReader<PipeReader>,
    state: WorkerState,
    /// A worker on the host has its files in this folder.
    _folder: Option<TempDir>,
}

impl PowerShellWorker {
    /// Starts a worker in a sandbox if it is given a workspace, and otherwise on the host.
    pub(super) fn start(
        config: WorkerConfig,
        sandbox: &Sandbox,
        workspace: Option<&LoanedWorkspace>,
    ) -> ToolResult<Self> {
        let mut handles = InheritedHandles::default();
        let (requests, requests_path) = handles.add_pipe_to_child().map_err(start_error)?;
        let (responses, responses_path) = handles.add_pipe_from_child().map_err(start_error)?;
        let pipes = WorkerPipes { handles, requests_path, responses_path };
        let (process, folder) = match workspace {
            Some(workspace) => (launch_in_sandbox(&config, sandbox, workspace, pipes).map_err(sandbox_error)?, None),
            None => {
                let (process, folder) = launch_on_host(&config, pipes).map_err(start_error)?;
                (process, Some(folder))
            }
        };
        let responses = BufReader::new(responses);
        Ok(Self {
            process,
            config,
            delayed_calls: 0,
            requests,
            responses,
            state: WorkerState::Starting,
            _folder: folder,
        })
    }

    pub(super) fn is_starting(&self) -> bool {
        self.state == WorkerState::Starting
    }

    /// Whether [`Self::wait_until_ready`] would return at once.
    pub(super) fn has_responded(&mut self) -> bool {
        self.state == WorkerState::Ready || self.responses.fill_buf().now_or_never().is_some()
    }

    /// Waits for a fresh runspace. A worker that a script has changed for good ends instead.
    pub(super) async fn wait_until_ready(&mut self) -> ToolResult<()> {
        if self.state == WorkerState::Ready || self.read_ready_line().await {
            self.state = WorkerState::Ready;
            // Whatever the worker has printed so far is not the next script's.
            self.process.take_output();
            return Ok(());
        }
        self.process.kill().await;
        let output = self.process.take_output();
        if self.config.mode == Mode::Sandbox && Sandbox::failed_to_start(&output) {
            return Err(sandbox_error(output.stderr));
        }
        Err(start_error(format!("pwsh did not become ready. {}", cut(&output.stderr, MAX_START_ERROR_CHARS))))
    }

    async fn read_ready_line(&mut self) -> bool {
        let time_limit = if self.is_starting() { START_TIMEOUT } else { CLEANUP_TIMEOUT };
        tokio::select! {
            line = read_line(&mut self.responses, MAX_READY_LINE_BYTES) => line == b"ready\n",
            _ = self.process.wait() => false,
            () = sleep(time_limit) => false,
        }
    }

    pub(super) async fn run(
        &mut self,
        request: &WorkerRequest,
        workspace: Option<&LoanedWorkspace>,
        cancel: &CancellationToken,
    ) -> (Streams, ScriptEnd) {
        self.state = WorkerState::Used;
        let Self { process, requests, responses, .. } = self;
        let request_line = json!(request).to_string() + "\n";
        let process_id = process.id;
        let mut response = std::pin::pin!(read_response(responses, request.max_chars));
        let exchange = async {
            // A worker that cannot be written to has died, which the lack of a response says too.
            requests.write_all(request_line.as_bytes()).await.ok()?;
            response.as_mut().await
        };
        let limit_exceeded = async {
            match workspace {
                Some(workspace) => workspace.until_limit_exceeded(process_id).await,
                None => std::future::pending().await,
            }
        };
        let mut streams = Streams::default();
        let end = tokio::select! {
            biased;
            response = exchange => match response {
                Some(response) => {
                    streams = response.streams;
                    if response.timed_out { ScriptEnd::MetLimit(Limit::Time) } else { ScriptEnd::Finished }
                }
                None => ScriptEnd::WorkerDied,
            },
            _ = process.wait() => ScriptEnd::WorkerDied,
            limit = limit_exceeded => ScriptEnd::MetLimit(limit),
            () = sleep(Duration::from_millis(request.timeout_ms) + RESPONSE_TIMEOUT) => ScriptEnd::MetLimit(Limit::Time),
            () = cancel.cancelled() => ScriptEnd::Cancelled,
        };
        match end {
            ScriptEnd::Finished | ScriptEnd::Cancelled | ScriptEnd::MetLimit(Limit::Time) => {}
            ScriptEnd::MetLimit(_) => {
                // A line that comes during a script asks for its output so far. A worker may be past answering.
                let partial = async { requests.write_all(b"\n").await.ok().and(response.await) };
                if let Ok(Some(response)) = timeout(PARTIAL_OUTPUT_TIMEOUT, partial).await {
                    streams = response.streams;
                }
            }
            ScriptEnd::WorkerDied => {
                if let Ok(code) = timeout(EXIT_TIMEOUT, process.wait()).await {
                    streams.exit_code = Some(code);
                }
                streams.errors = vec!["PowerShell ended during the script.".to_owned()];
                streams.error_count = 1;
            }
        }
        merge_console_output(&mut streams, process.take_output(), request.max_chars);
        (streams, end)
    }
}

/// Gives `None` if the worker ends, or sends anything but a response.
async fn read_response(responses: &mut BufReader<PipeReader>, max_chars: usize) -> Option<WorkerResponse> {
    // A response has three streams, each character of which may be an escape of six bytes.
    let max_bytes = 20 * max_chars as u64 + (1 << 16);
    serde_json::from_slice(&read_line(responses, max_bytes).await).ok()
}

async fn read_line(responses: &mut BufReader<PipeReader>, max_bytes: u64) -> Vec<u8> {
    let mut line = Vec::new();
    if let Err(error) = responses.take(max_bytes).read_until(b'\n', &mut line).await {
        tracing::debug!(%error, "A PowerShell worker's pipe could not be read.");
    }
    line
}

/// Adds what `[Console]` and `Start-Process` wrote, which passes by PowerShell's streams.
fn merge_console_output(streams: &mut Streams, console: CapturedOutput, max_chars: usize) {
    let mut parts = vec![streams.output.trim_matches(['\r', '\n']), console.stdout.trim_end()];
    parts.retain(|part| !part.is_empty());
    let merged = parts.join("\n");
    streams.output = cut(&merged, max_chars).to_owned();
    streams.cut |= console.is_cut || streams.output.len() < merged.len();
    if !console.stderr.trim().is_empty() {
        streams.errors.push(cut(console.stderr.trim_end(), max_chars).to_owned());
        streams.error_count = streams.error_count.saturating_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merge(output: &str, stdout: &str, stderr: &str) -> Streams {
        let mut streams = Streams { output: output.to_owned(), ..Streams::default() };
        let console = CapturedOutput { stdout: stdout.to_owned(), stderr: stderr.to_owned(), is_cut: false };
        merge_console_output(&mut streams, console, 7);
        streams
    }

    #[test]
    fn console_output_follows_the_pipelines() {
        let streams = merge("\none\n", "two\n", "");
        assert_eq!((streams.output.as_str(), streams.cut), ("one\ntwo", false));
    }

    #[test]
    fn the_limit_holds_for_both_outputs_together() {
        let streams = merge("one", "three", "");
        assert_eq!((streams.output.as_str(), streams.cut), ("one\nthr", true));
    }

    #[test]
    fn standard_error_is_one_error_unless_it_is_blank() {
        assert_eq!(merge("", "", "a\nb\n").errors, ["a\nb"]);
        assert_eq!(merge("", "", " \n").error_count, 0);
    }
}

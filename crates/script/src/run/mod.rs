//! Runs a script from the server's side: starts its process, and answers its calls until it ends or must be ended.

mod calls;
pub(crate) mod foreground;
pub(crate) mod log;
pub(crate) mod result;
pub(crate) mod slots;
pub(crate) mod worker_tab;

use std::{process::Stdio, sync::Arc, time::Duration};

use futures::{SinkExt, StreamExt, channel::mpsc, stream::FuturesUnordered};
use guichet_core::{
    error::{ToolError, ToolResult},
    tool::{
        call::Progress,
        invoker::{CallerContext, Invoker},
    },
};
use guichet_os::process::this_program::spawn_confined;
use serde_json::{Value, json};
use tokio::{
    process::{Child, ChildStdin},
    time::sleep,
};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec, LinesCodecError};

use self::{
    calls::{CallHandler, parse_json},
    log::ScriptLog,
    worker_tab::WorkerTab,
};
use crate::{
    api::{ApiFunction, list_functions},
    engine::{self, MAX_HEAP_BYTES, MAX_STACK_BYTES},
    protocol::{EngineLimit, MAX_LINE_BYTES, ScriptMessage, StartMessage},
};

pub(crate) const MAX_SOURCE_BYTES: usize = 4 << 20;
const MAX_SCRIPT_DEPTH: u8 = 8;
/// `engine/event_loop.js` keeps to 32 calls that give promises, and to one direct call.
const MAX_CALLS_IN_FLIGHT: usize = 33;
const ACCESS_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Describes one run of a script.
pub(crate) struct Execution {
    pub(crate) source: String,
    pub(crate) args: Value,
    /// The time that the script spends waiting for approvals does not count.
    pub(crate) timeout: Duration,
    /// The script's calls are made in this context.
    pub(crate) caller_context: CallerContext,
    pub(crate) invoker: Arc<dyn Invoker>,
    pub(crate) kind: ExecutionKind,
}

pub(crate) enum ExecutionKind {
    Script,
    /// The script is compiled, and not run.
    SyntaxCheck,
    Worker {
        /// `g.worker.getContext()` gives this.
        context: Value,
        tab: Arc<WorkerTab>,
    },
}

impl Execution {
    /// Gives what the script returned. Dropping the future kills the script's process, and cancels its calls.
    pub(crate) async fn run(&self, log: &ScriptLog) -> ToolResult<Value> {
        self.check_limits()?;
        let child = spawn_confined(engine::ARGUMENT, None, Stdio::piped());
        let mut child =
            child.map_err(|error| ToolError::failed(format!("The script could not be started: {error}.")))?;
        let served = self.caller_context.waits.timeout(self.timeout, self.serve_process(&mut child, log));
        tokio::select! {
            outcome = served => outcome.unwrap_or_else(|| Err(timeout_error(self.timeout))),
            error = self.until_access_withdrawn() => Err(error),
        }
    }

    fn check_limits(&self) -> ToolResult<()> {
        if self.caller_context.depth > MAX_SCRIPT_DEPTH {
            let message = format!("Scripts may start one another to a depth of {MAX_SCRIPT_DEPTH}, and no further.");
            return Err(ToolError::failed(message));
        }
        if self.source.len() > MAX_SOURCE_BYTES {
            let message = format!("The script is larger than the limit of {} MiB.", MAX_SOURCE_BYTES >> 20);
            return Err(ToolError::invalid(message));
        }
        Ok(())
    }

    async fn until_access_withdrawn(&self) -> ToolError {
        loop {
            sleep(ACCESS_CHECK_INTERVAL).await;
            if let Err(error) = self.invoker.session(&self.caller_context).await {
                return error;
            }
        }
    }

    /// Sends the script to its process, and handles the process's messages until one says how the script ended.
    async fn serve_process(&self, child: &mut Child, log: &ScriptLog) -> ToolResult<Value> {
        let stdin = child.stdin.take().ok_or_else(crash_error)?;
        let stdout = child.stdout.take().ok_or_else(crash_error)?;
        let mut incoming = FramedRead::new(stdout, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
        let tools = self.invoker.tools(&self.caller_context.key.project);
        let functions = list_functions(tools.iter().map(|tool| tool.spec()));
        let handler = CallHandler { execution: self, functions: &functions };

        // The script may be busy, or writing, while a response is on its way, so reading never waits for writing.
        let (sender, outgoing) = mpsc::unbounded();
        let send = |line: String| {
            // This fails only once the process has closed its input, and its output will then end too.
            let _ = sender.unbounded_send(line);
        };
        send(format!("{}\n{}", json!(self.start_message(&functions)), json!(self.source)));
        let mut writing = std::pin::pin!(write_lines(stdin, outgoing));
        let mut in_flight = FuturesUnordered::new();
        loop {
            let line = tokio::select! {
                line = incoming.next() => line,
                Some(response) = in_flight.next() => {
                    send(response);
                    continue;
                }
                () = &mut writing => continue,
            };
            match parse_message(line)? {
                ScriptMessage::Call { .. } if in_flight.len() >= MAX_CALLS_IN_FLIGHT => return Err(crash_error()),
                ScriptMessage::Call { id, function, args } => in_flight.push(handler.respond(id, function, args)),
                ScriptMessage::Log(text) => log.record(Progress::Log(text)).await,
                ScriptMessage::Step(step) => log.record(Progress::Step(step)).await,
                ScriptMessage::Returned(None) => return Ok(Value::Null),
                ScriptMessage::Returned(Some(json)) => return parse_json(&json),
                ScriptMessage::Threw(error) => {
                    return Err(ToolError::failed("The script threw an error.").with_detail(error));
                }
                ScriptMessage::Exceeded(limit) => return Err(limit_error(limit)),
            }
        }
    }

    fn start_message<'a>(&'a self, functions: &'a [ApiFunction<'_>]) -> StartMessage<'a> {
        let worker_context = match &self.kind {
            ExecutionKind::Worker { context, .. } => Some(context),
            ExecutionKind::Script | ExecutionKind::SyntaxCheck => None,
        };
        StartMessage {
            args: &self.args,
            functions: functions.iter().map(|function| (function.name.as_str(), function.binding.is_direct)).collect(),
            worker_context,
            is_syntax_check: matches!(self.kind, ExecutionKind::SyntaxCheck),
        }
    }
}

/// Never returns, since it is the process's output that says how the script ended.
async fn write_lines(stdin: ChildStdin, lines: mpsc::UnboundedReceiver<String>) {
    if let Err(error) = FramedWrite::new(stdin, LinesCodec::new()).send_all(&mut lines.map(Ok)).await {
        tracing::debug!(%error, "A script's process has stopped reading.");
    }
    std::future::pending().await
}

fn parse_message(line: Option<Result<String, LinesCodecError>>) -> ToolResult<ScriptMessage> {
    match line {
        Some(Ok(line)) => serde_json::from_str(&line).map_err(|_| crash_error()),
        Some(Err(LinesCodecError::MaxLineLengthExceeded)) => Err(ToolError::failed(format!(
            "The script gave more than the limit of {} MiB at once, and was stopped.",
            MAX_LINE_BYTES >> 20
        ))),
        Some(Err(LinesCodecError::Io(_))) | None => Err(crash_error()),
    }
}

fn crash_error() -> ToolError {
    ToolError::failed("The script's process ended unexpectedly. It may have done part of its work.")
}

fn timeout_error(timeout: Duration) -> ToolError {
    ToolError::failed(format!(
        "The script timed out: it was stopped at its time limit of {} s. timeout_seconds sets another.",
        timeout.as_secs_f32()
    ))
}

fn limit_error(limit: EngineLimit) -> ToolError {
    ToolError::failed(match limit {
        EngineLimit::Memory => format!(
            "The script ran out of memory: the limit is {} MiB. Keep large data in the store.",
            MAX_HEAP_BYTES >> 20
        ),
        EngineLimit::Stack => {
            format!("The script's recursion went too deep: the limit of its stack is {} MiB.", MAX_STACK_BYTES >> 20)
        }
    })
}

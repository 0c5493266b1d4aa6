//! One run of a script, as the server sees it: a process whose calls are answered until it ends or must be ended.

mod calls;
pub(crate) mod journal;

use std::{io, process::Stdio, sync::Arc, time::Duration};

use futures::{SinkExt, StreamExt, stream::FuturesUnordered};
use guichet_core::{
    error::{ToolError, ToolResult},
    tool::{
        call::Progress,
        invoker::{CallerContext, Invoker},
    },
};
use guichet_os::process::this_program::confined_command;
use serde_json::{Value, json};
use tokio::{process::Child, time::sleep};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec, LinesCodecError};

use self::{calls::Calls, journal::Journal};
use crate::{
    api::functions,
    engine::{ARGUMENT, MEMORY, STACK},
    wire::{Limit, MAX_LINE_BYTES, Plan, Said},
    workers::tab::OwnTab,
};

pub(crate) const MAX_SOURCE_BYTES: usize = 4 << 20;
const MAX_SCRIPT_DEPTH: u8 = 8;
/// The prelude keeps to 32, and to one more that the script waits for.
const MAX_IN_FLIGHT: usize = 33;

pub(crate) struct Run {
    pub(crate) source: String,
    pub(crate) args: Value,
    pub(crate) time: Duration,
    /// For the calls that it makes.
    pub(crate) caller_context: CallerContext,
    pub(crate) invoker: Arc<dyn Invoker>,
    pub(crate) part: Part,
}

pub(crate) enum Part {
    Script,
    /// Only its syntax is checked.
    Trial,
    Worker {
        context: Value,
        tab: Arc<OwnTab>,
    },
}

impl Run {
    /// Gives what the script returned. Dropping the future kills its process, and cancels its calls.
    pub(crate) async fn finish(&self, journal: &Journal) -> ToolResult<Value> {
        if self.caller_context.depth > MAX_SCRIPT_DEPTH {
            return Err(ToolError::failed(format!(
                "Scripts may start one another to a depth of {MAX_SCRIPT_DEPTH}, and no further."
            )));
        }
        if self.source.len() > MAX_SOURCE_BYTES {
            return Err(ToolError::invalid(format!(
                "The script is larger than the limit of {} MiB.",
                MAX_SOURCE_BYTES >> 20
            )));
        }
        let child = confined_command(ARGUMENT).stdin(Stdio::piped()).spawn();
        let mut child =
            child.map_err(|error| ToolError::failed(format!("The script could not be started: {error}.")))?;
        let watch = async {
            loop {
                sleep(Duration::from_secs(1)).await;
                self.invoker.session(&self.caller_context).await?;
            }
        };
        tokio::select! {
            ended = self.caller_context.waits.timeout(self.time, self.converse(&mut child, journal)) => ended.unwrap_or_else(|| {
                Err(ToolError::failed(format!(
                    "The script timed out: it was stopped at its time limit of {} s. timeout_seconds sets another.",
                    self.time.as_secs_f32()
                )))
            }),
            withdrawn = watch => withdrawn,
        }
    }

    async fn converse(&self, child: &mut Child, journal: &Journal) -> ToolResult<Value> {
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or_else(crashed)?;
        let mut said = FramedRead::new(output, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
        let tools = self.invoker.tools(&self.caller_context.key.project);
        let calls = Calls { run: self, functions: functions(tools.iter().map(|tool| tool.spec())) };
        let plan = Plan {
            args: &self.args,
            functions: calls.functions.iter().map(|it| (it.name.as_str(), it.binding.is_direct)).collect(),
            context: if let Part::Worker { context, .. } = &self.part { Some(context) } else { None },
            is_trial: matches!(self.part, Part::Trial),
        };
        // The script may be busy, or writing, while an answer is on its way, so reading never waits for writing.
        let (to_script, lines) = futures::channel::mpsc::unbounded();
        let _ = to_script.unbounded_send(Ok(format!("{}\n{}", json!(plan), json!(self.source))));
        let mut writing = std::pin::pin!(async {
            let _ = FramedWrite::new(input, LinesCodec::new()).send_all(&mut { lines }).await;
            std::future::pending::<()>().await;
        });
        let mut in_flight = FuturesUnordered::new();
        loop {
            let line = tokio::select! {
                line = said.next() => line,
                Some(answer) = in_flight.next() => {
                    let _ = to_script.unbounded_send(Ok::<String, LinesCodecError>(answer));
                    continue;
                }
                () = &mut writing => continue,
            };
            match read(line)? {
                Said::Call { .. } if in_flight.len() >= MAX_IN_FLIGHT => return Err(crashed()),
                Said::Call { id, function, given } => in_flight.push(calls.answer(id, function, given)),
                Said::Log(text) => journal.note(Progress::Log(text)).await,
                Said::Step(step) => journal.note(Progress::Step(step)).await,
                Said::Returned(None) => return Ok(Value::Null),
                Said::Returned(Some(json)) => return calls::parse(&json),
                Said::Threw(error) => return Err(ToolError::failed("The script threw an error.").with_detail(error)),
                Said::Passed(limit) => return Err(passed(limit)),
            }
        }
    }
}

fn read(line: Option<Result<String, LinesCodecError>>) -> ToolResult<Said> {
    match line.unwrap_or(Err(io::Error::from(io::ErrorKind::UnexpectedEof).into())) {
        Ok(line) => serde_json::from_str(&line).map_err(|_| crashed()),
        Err(LinesCodecError::MaxLineLengthExceeded) => Err(ToolError::failed(format!(
            "The script gave more than the limit of {} MiB at once, and was stopped.",
            MAX_LINE_BYTES >> 20
        ))),
        Err(LinesCodecError::Io(_)) => Err(crashed()),
    }
}

fn crashed() -> ToolError {
    ToolError::failed("The script's process ended unexpectedly. It may have done part of its work.")
}

fn passed(limit: Limit) -> ToolError {
    ToolError::failed(match limit {
        Limit::Memory => {
            format!("The script ran out of memory: the limit is {} MiB. Keep large data in the store.", MEMORY >> 20)
        }
        Limit::Stack => format!("The script's recursion went too deep: the limit of its stack is {} MiB.", STACK >> 20),
    })
}

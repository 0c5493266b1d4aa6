//! Keeps the readers' processes. Starting one takes longer than reading a page, so each serves many and ends when idle.

use std::{
    io,
    process::Stdio,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use guichet_core::{
    error::{ToolError, ToolResult},
    tool::call::Call,
};
use guichet_os::process::this_program::spawn_confined;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout},
    sync::Semaphore,
    time::{sleep, timeout},
};

use crate::{
    child::{ARGUMENT, MAX_MEMORY_BYTES},
    error::ReadResult,
    protocol::{PageContent, ReadRequest},
};

const MAX_PROCESSES: usize = 4;
const MAX_ANSWER_BYTES: u64 = 32 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);

type IdleProcesses = Mutex<Vec<ReaderProcess>>;

pub struct ReaderPool {
    slots: Arc<Semaphore>,
    idle: Arc<IdleProcesses>,
}

/// Dropping this kills the process.
struct ReaderProcess {
    _child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    last_use: Instant,
}

impl Default for ReaderPool {
    fn default() -> Self {
        Self { slots: Arc::new(Semaphore::new(MAX_PROCESSES)), idle: Arc::default() }
    }
}

impl ReaderPool {
    pub async fn read(&self, call: &Call, request: &ReadRequest) -> ToolResult<PageContent> {
        let _slot = call.acquire(self.slots.clone()).await?;
        let idle_process = self.idle.lock().pop();
        let mut process = idle_process
            .map_or_else(ReaderProcess::start, Ok)
            .map_err(|error| ToolError::failed(format!("The page's reader could not be started: {error}.")))?;
        let Ok(Ok(outcome)) = timeout(READ_TIMEOUT, process.exchange(request)).await else {
            return Err(ToolError::failed(format!(
                "Reading the page passes the limit of {} s, {} MiB of memory or {} MiB of result.",
                READ_TIMEOUT.as_secs(),
                MAX_MEMORY_BYTES >> 20,
                MAX_ANSWER_BYTES >> 20
            )));
        };
        process.last_use = Instant::now();
        self.idle.lock().push(process);
        guichet_core::spawn(end_idle_processes(Arc::downgrade(&self.idle)));
        Ok(outcome?)
    }
}

async fn end_idle_processes(idle: Weak<IdleProcesses>) {
    sleep(IDLE_TIMEOUT).await;
    if let Some(idle) = idle.upgrade() {
        idle.lock().retain(|process| process.last_use.elapsed() < IDLE_TIMEOUT);
    }
}

impl ReaderProcess {
    fn start() -> io::Result<Self> {
        let mut child = spawn_confined(ARGUMENT, None, Stdio::piped())?;
        let input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let output = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        Ok(Self { _child: child, input, output, last_use: Instant::now() })
    }

    async fn exchange(&mut self, request: &ReadRequest) -> io::Result<ReadResult<PageContent>> {
        let mut line = serde_json::to_vec(request)?;
        line.push(b'\n');
        self.input.write_all(&line).await?;
        self.input.flush().await?;
        line.clear();
        (&mut self.output).take(MAX_ANSWER_BYTES).read_until(b'\n', &mut line).await?;
        Ok(serde_json::from_slice(&line)?)
    }
}

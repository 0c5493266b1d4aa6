//! Runs a writer's statements on one thread. The allocator keeps a heap for each thread, so a large write that went from
//! one blocking thread to the next would leave its peak in each of them.

use std::io;

use tokio::{
    runtime::{Builder, Runtime},
    task::JoinHandle,
};

/// The runtime is there only for its blocking thread, which starts when it is needed and ends when it is idle.
pub(super) struct WriterThread(Option<Runtime>);

impl WriterThread {
    pub(super) fn new() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().max_blocking_threads(1).thread_name("sqlite-writer").build()?;
        Ok(Self(Some(runtime)))
    }

    pub(super) fn spawn<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        self.0.as_ref().expect("a runtime until the drop").spawn_blocking(work)
    }
}

impl Drop for WriterThread {
    fn drop(&mut self) {
        // A plain drop would wait for the thread, which a task must not do.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

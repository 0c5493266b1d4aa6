//! Names the tools that a worker calls. Other servers provide them, so whoever composes the servers fills this in.

#[derive(Clone, Copy)]
pub struct WorkerTools {
    pub open_tab: &'static str,
    pub close_tab: &'static str,
    pub dequeue: &'static str,
    pub commit: &'static str,
    pub abort: &'static str,
}

//! Scripts, the tasks and workers that run them, and the tools of `tools.json`.

mod crawl;
mod custom;
mod execution;
mod workers;

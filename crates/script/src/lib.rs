//! The `script` server: JavaScript in a process of its own, whose every reach outward is a call through the gate.
//!
//! `engine` is a script's process and `run` is the server's side of it. They speak `protocol`. `api` makes `g` from the
//! tools' declarations. `tasks` and `workers` run scripts in the background, and `tools` offers all this to agents.

mod api;
mod background;
pub mod engine;
mod protocol;
mod run;
mod saved;
mod service;
mod sites;
mod tasks;
mod tools;
mod worker_tools;
mod workers;

pub use crate::{
    api::declarations::declarations,
    run::log::LOG_HEADING,
    service::ScriptService,
    tasks::{TaskStatus, TaskSummary},
    tools::{SCRIPT_SERVER, custom::script_tools},
    worker_tools::WorkerTools,
    workers::status::WorkerPoolStatus,
};

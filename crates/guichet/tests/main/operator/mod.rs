//! The operator's commands and files, and how the operator hears of a request.

mod commands;
mod connect;
mod files;
mod notifications;
mod packages;
mod run_script;
mod setup;
mod trust;

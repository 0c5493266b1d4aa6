//! The operator's commands and files, and how the operator hears of a request.

mod commands;
mod connect;
mod files;
mod from_source;
mod notifications;
mod packages;
mod setup;
mod trust;

//! The servers `workspace` and `powershell`: a conversation's files, and the programs that run on them.
//!
//! `tools` has a file for each tool. `command` runs bash and Python, `powershell` runs PowerShell, and `run` holds what
//! those two share.

mod command;
mod flow_sources;
mod picture;
mod powershell;
mod run;
mod runner;
mod text_file;
mod tools;

pub use crate::{
    runner::ProgramRunner,
    tools::{powershell_server, specs, workspace_server},
};

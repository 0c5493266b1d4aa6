//! The `guichet` program: the command line, the operator's socket, and the wiring of the server.

mod approval_prompt;
mod cli;
mod commands;
mod control;
mod dispatch;
mod server;
mod terminal;

use std::{io, num::NonZeroUsize, process::ExitCode, thread};

use guichet_os::process::this_program;
use tokio::runtime::Builder;

use crate::{
    cli::{Cli, Command},
    terminal::{OutputError, print_note},
};

pub fn run() -> ExitCode {
    this_program::prepare();
    // Each script and each client starts a process, so these come before all that such a process does not need.
    let outcome = match std::env::args_os().nth(1).unwrap_or_default().to_str() {
        Some(guichet_script::engine::ARGUMENT) => guichet_script::engine::serve(),
        Some(guichet_documents::child::ARGUMENT) => guichet_documents::child::run().map_err(Into::into),
        Some(guichet_html::child::ARGUMENT) => guichet_html::child::run().map_err(Into::into),
        Some(guichet_browser::sealer::ARGUMENT) => guichet_browser::sealer::run().map_err(Into::into),
        Some(guichet_relay::ARGUMENT) => guichet_relay::run(),
        Some(argument) if let Some(helper) = find_helper(argument) => Err(helper().into()),
        _ => run_command(),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // Whoever reads the output, such as `head`, has had enough.
    if error.downcast_ref().is_some_and(OutputError::is_broken_pipe) {
        return ExitCode::SUCCESS;
    }
    if server::log::is_json() {
        tracing::error!("{error:#}");
    } else {
        print_note(format_args!("{error:#}"));
    }
    ExitCode::FAILURE
}

fn find_helper(argument: &str) -> Option<fn() -> io::Error> {
    guichet_os::process::find_helper(argument).or_else(|| guichet_sandbox::find_helper(argument))
}

fn run_command() -> anyhow::Result<()> {
    let cli = Cli::from_arguments();
    let is_server = matches!(cli.command, Command::Serve(_) | Command::PowerShell(_));
    let mut builder = if is_server { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let runtime = builder.worker_threads(worker_count()).enable_all().build()?;
    let outcome = runtime.block_on(dispatch::run(cli));
    // A thread may be blocked on standard input for ever.
    runtime.shutdown_background();
    outcome
}

/// Half the cores are left to Chromium, scripts and SQLite's threads, which do the heavy work. A call also costs up to
/// twice as much when its tasks move between cores.
fn worker_count() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get).div_ceil(2)
}

//! The `guichet` binary: the command line, the operator's socket, and the wiring of the server.

mod cli;
mod commands;
mod control;
mod prompt;
mod relay;
mod server;
mod terminal;

use std::{io::ErrorKind, process::ExitCode};

use guichet_os::process::subreaper;
use guichet_sandbox::switch_user;
use tokio::runtime::Builder;

fn run_command() -> anyhow::Result<()> {
    let cli = cli::Cli::read();
    let is_server = matches!(cli.command, cli::Command::Serve(_) | cli::Command::PowerShell(_));
    let mut runtime = if is_server { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let runtime = runtime.enable_all().build()?;
    let outcome = runtime.block_on(commands::run(cli));
    // A thread may be blocked on standard input for ever.
    runtime.shutdown_background();
    outcome
}

fn main() -> ExitCode {
    // Each script and each client starts a process, so these come before all that such a process does not need.
    let outcome = match std::env::args_os().nth(1).unwrap_or_default().to_str() {
        Some(guichet_script::engine::ARGUMENT) => guichet_script::engine::serve(),
        Some(guichet_documents::child::ARGUMENT) => guichet_documents::child::run().map_err(Into::into),
        Some(switch_user::ARGUMENT) => Err(switch_user::run().into()),
        Some(subreaper::ARGUMENT) => Err(subreaper::run().into()),
        Some(guichet_browser::sealer::ARGUMENT) => guichet_browser::sealer::run().map_err(Into::into),
        Some(relay::ARGUMENT) => relay::run(),
        _ => run_command(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever reads the output, such as `head`, has had enough.
        Err(error)
            if error.downcast_ref::<terminal::Unread>().is_some_and(|it| it.0.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) if server::log::is_json() => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
        Err(error) => {
            terminal::note(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

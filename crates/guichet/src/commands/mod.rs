//! The operator's commands, a file for each.

mod agent;
mod approvals;
mod audit;
mod background;
mod call;
mod check;
mod connect;
mod console;
mod doctor;
mod domain;
mod init;
mod login;
mod manuals;
mod place;
mod run;
mod secret;
mod server;
mod stdio;
mod storage;
mod trust;

use std::path::PathBuf;

use anyhow::ensure;
use guichet_operator::{Home, files::Folder};

use self::place::Place;
use crate::{
    cli::{Cli, Command},
    terminal::write,
};

pub(crate) async fn run(Cli { project, command }: Cli) -> anyhow::Result<()> {
    let place = || {
        ensure!(project.len() < 2, "Only `guichet serve` takes --project more than once.");
        let chosen = project.first().map(|path| Folder::at(path)).transpose()?.or_else(Folder::current);
        Ok(Place::new(Home::open()?, chosen))
    };
    let dir_or_here = |dir: &Option<PathBuf>| dir.as_ref().or(project.first()).cloned().unwrap_or_else(|| ".".into());
    match command {
        Command::Serve(flags) => crate::server::serve(&Home::open()?, &project, flags).await,
        Command::PowerShell(flags) => {
            let place = place()?;
            let folder = place.trusted_choice().await?.cloned().map_or_else(|| place.home.default_project(), Ok)?;
            crate::server::powershell::serve(&place.home, folder, flags).await
        }
        Command::Init { dir } => init::run(&Home::open()?, &dir_or_here(&dir)),
        Command::Trust(flags) => trust::run(&Home::open()?, &dir_or_here(&flags.dir), &flags).await,
        Command::Stdio { token, conversation, compact } => stdio::run(&place()?, token, conversation, compact).await,
        Command::Start => background::start(&place()?).await,
        Command::Stop => background::stop(&Home::open()?).await,
        Command::Doctor => doctor::run(&place()?).await,
        Command::Check => check::run(&place()?).await,
        Command::Connect(flags) => connect::run(&place()?, flags).await,
        Command::Call(flags) => call::run(&place()?, flags).await,
        Command::Run(flags) => run::run(&place()?, flags).await,
        Command::Types => Ok(write(guichet_script::declarations(&place()?.folder_to_read().await?.tools()))?),
        Command::Secret(command) => secret::run(&place()?, command).await,
        Command::Login { url, profile } => login::run(&place()?, &url, &profile).await,
        Command::Console { print } => console::run(&place()?, !print).await,
        Command::Approvals(command) => approvals::run(&place()?, command).await,
        Command::Audit(command) => audit::run(&place()?, command).await,
        Command::Domain(command) => domain::run(&place()?, command).await,
        Command::Agent(command) => agent::run(&place()?, command).await,
        Command::Server(command) => server::run(&place()?, command).await,
        Command::Backup { dir } => storage::back_up(&Home::open()?, &dir).await,
        Command::Restore { dir, replace } => storage::restore(&Home::open()?, &dir, replace).await,
        Command::Migrate => storage::migrate(&Home::open()?).await,
        Command::Prune => storage::prune(&Home::open()?).await,
        Command::Key => storage::print_key(&Home::open()?).await,
        Command::Completions { shell } => manuals::completions(shell),
        Command::Man { dir } => manuals::man(&dir),
    }
}

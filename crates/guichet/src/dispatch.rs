//! Leads from each command on the command line to the function that carries it out.

use std::path::PathBuf;

use guichet_config::Home;

use crate::{
    cli::{Cli, Command},
    commands::{self, CommandContext},
    server,
};

pub(crate) async fn run(Cli { project, command }: Cli) -> anyhow::Result<()> {
    let context = || CommandContext::new(&project);
    let dir_or_here = |dir: &Option<PathBuf>| dir.as_ref().or(project.first()).cloned().unwrap_or_else(|| ".".into());
    match command {
        Command::Serve(args) => server::serve(&Home::open()?, &project, args).await,
        Command::PowerShell(args) => {
            let context = context()?;
            let folder = match context.trusted_choice().await? {
                Some(folder) => folder.clone(),
                None => context.home.default_project()?,
            };
            server::powershell::serve(&context.home, folder, args).await
        }
        Command::Init { dir } => commands::init::run(&Home::open()?, &dir_or_here(&dir)),
        Command::Trust(args) => commands::trust::run(&Home::open()?, &dir_or_here(&args.dir), &args).await,
        Command::Stdio(args) => commands::stdio::run(&context()?, args).await,
        Command::Start => commands::background::start(&context()?).await,
        Command::Stop => commands::background::stop(&Home::open()?).await,
        Command::Doctor => commands::doctor::run(&context()?).await,
        Command::Check => commands::check::run(&context()?).await,
        Command::Setup(args) => commands::setup::run(&context()?, args).await,
        Command::Connect(args) => commands::connect::run(&context()?, args).await,
        Command::Call(args) => commands::call::run(&context()?, args).await,
        Command::Run(args) => commands::run::run(&context()?, args).await,
        Command::Types => commands::run::print_types(&context()?).await,
        Command::Secret(command) => commands::secret::run(&context()?, command).await,
        Command::Login { url, profile } => commands::login::run(&context()?, &url, &profile).await,
        Command::Console { print } => commands::console::run(&context()?, !print).await,
        Command::Approvals(command) => commands::approvals::run(&context()?, command).await,
        Command::Audit(command) => commands::audit::run(&context()?, command).await,
        Command::Domain(command) => commands::domain::run(&context()?, command).await,
        Command::Agent(command) => commands::agent::run(&context()?, command).await,
        Command::Server(command) => commands::server::run(&context()?, command).await,
        Command::Backup { dir } => commands::storage::back_up(&Home::open()?, &dir).await,
        Command::Restore { dir, replace } => commands::storage::restore(&Home::open()?, &dir, replace).await,
        Command::Migrate => commands::storage::migrate(&Home::open()?).await,
        Command::Prune => commands::storage::prune(&Home::open()?).await,
        Command::Key => commands::storage::print_key(&Home::open()?).await,
        Command::Completions { shell } => commands::manuals::print_completions(shell),
        Command::Man { dir } => commands::manuals::write_man_pages(&dir),
    }
}

//! `guichet trust` shows what a folder's files grant, and trusts it once the operator agrees.

use std::{io::IsTerminal, path::Path};

use anyhow::ensure;
use guichet_admin::{
    HomeAdmin,
    trust::{has_data_of, trust_project},
};
use guichet_config::{
    Home, ProjectFiles, ProjectFolder,
    trust::{IfTaken, Trust, TrustLevel, describe_grants},
};

use crate::{
    cli::TrustArgs,
    control::{client, protocol::Reload},
    terminal::{confirm, print_line, print_note},
};

pub(crate) async fn run(home: &Home, path: &Path, args: &TrustArgs) -> anyhow::Result<()> {
    let folder = ProjectFolder::open(path)?;
    let project = ProjectFiles::read(home, &folder)?.parse()?.value;
    let name = &project.name;
    let trust = Trust::of(home);
    let if_taken = if args.move_name { IfTaken::Move } else { IfTaken::Refuse };
    trust.check_name(&trust.read_register()?, &folder, name, if_taken)?;

    print_line(format_args!("The project \"{name}\" in {}\n", folder.path.display()))?;
    // The check fails for a folder that is not trusted yet.
    let level = trust.check(&folder, name).ok();
    print_line(describe_grants(&folder, &project, level.as_ref()))?;
    let is_agreed = level.is_some_and(|level| level != TrustLevel::Empty && level.held(&project).is_empty());
    if is_agreed {
        print_line("It is trusted already, and no edit waits.")?;
    }
    let owner = trust.owner(name)?;
    let previous_owner = owner.as_ref().filter(|owner| **owner != folder);
    if let Some(previous_owner) = previous_owner {
        let path = previous_owner.path.display();
        print_line(format_args!("It takes the name from {path}, with its data, secrets and logins.\n"))?;
    } else if owner.is_none() && has_data_of(home, name).await? {
        print_line("It gets the data, secrets and logins that this home already holds under that name.\n")?;
    }
    ensure!(is_agreed || args.yes || ask_for_confirmation()?, "Nothing was changed.");

    trust_project(&HomeAdmin::open(home).await?, &folder, &project, previous_owner, if_taken).await?;
    print_line(format_args!("Trusted {}.", folder.path.display()))?;
    if let Ok(status) = client::ask(&home.control_socket(), Reload).await
        && let Err(not_served) = status.require_project(&folder)
    {
        print_note(not_served);
    }
    Ok(())
}

fn ask_for_confirmation() -> anyhow::Result<bool> {
    ensure!(std::io::stdin().is_terminal(), "There is no terminal in which to ask. To trust the folder, add --yes.");
    confirm("Trust it?")
}

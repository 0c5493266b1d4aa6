//! `guichet trust`.

use std::{io::IsTerminal, path::Path};

use anyhow::ensure;
use guichet_operator::{
    Home, OperatorAudit, Selection, Via,
    files::{Folder, Sources},
    trust::{IfTaken, Trust, TrustLevel, describe_grants},
};
use serde_json::json;

use crate::{
    cli::TrustFlags,
    control::{Order, Status, client},
    terminal::{note, say, write},
};

pub(super) async fn run(home: &Home, path: &Path, flags: &TrustFlags) -> anyhow::Result<()> {
    let folder = Folder::at(path)?;
    let (project, _) = Sources::read(home, folder.clone())?.parse()?;
    let name = &project.name;
    let trust = Trust::of(home);
    let if_taken = if flags.move_name { IfTaken::Move } else { IfTaken::Refuse };
    trust.check_grant(&folder, name, if_taken)?;

    say(format_args!("The project \"{name}\" in {}\n", folder.path.display()))?;
    let earlier = trust.check(&folder, name).ok();
    say(describe_grants(&folder, &project, earlier.as_ref()))?;
    let is_agreed = earlier.is_some_and(|level| level != TrustLevel::Empty && level.held(&project).is_empty());
    if is_agreed {
        say("It is trusted already, and no edit waits.")?;
    }
    let owner = trust.owner(name)?;
    let loser = owner.clone().filter(|owner| *owner != folder);
    if let Some(loser) = &loser {
        say(format_args!("It takes the name from {}, with its data, secrets and logins.\n", loser.path.display()))?;
    } else if owner.is_none() && home.has_data_of(name).await? {
        say("It gets the data, secrets and logins that this home already holds under that name.\n")?;
    }
    ensure!(is_agreed || flags.yes || confirm()?, "Nothing was changed.");

    let operator_audit = OperatorAudit { store: home.store().await?, project: Some(name.clone()), via: Via::Command };
    let arguments = match &loser {
        Some(loser) => json!({"folder": folder.path, "moved_from": loser.path}),
        None => json!({"folder": folder.path}),
    };
    operator_audit.record("project_trust", arguments, async { trust.grant(&folder, &project, if_taken) }).await?;
    if let Some(loser) = &loser {
        Selection::follow_move(home, loser, &folder)?;
    }
    say(format_args!("Trusted {}.", folder.path.display()))?;
    if let Ok(status) = client::ask::<Status>(home, Order::Reload).await
        && let Err(unserved) = status.serving(&folder)
    {
        note(unserved);
    }
    Ok(())
}

fn confirm() -> anyhow::Result<bool> {
    ensure!(std::io::stdin().is_terminal(), "There is no terminal in which to ask. To trust the folder, add --yes.");
    write("Trust it? [y/N] ")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

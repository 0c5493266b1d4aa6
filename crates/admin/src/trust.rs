//! Grants trust to folders, and gives them their project names. `guichet_config::trust` checks both.

use std::collections::BTreeSet;

use anyhow::ensure;
use guichet_config::{
    DEFAULT_PROJECT, Home, ProjectFolder, ProjectSelection,
    trust::{
        Exposure, IfTaken, NameClaim, Trust, TrustLevel, TrustRegister, exposures_of, trust_command, untrusted_error,
    },
};
use guichet_core::{names::ProjectName, settings::project::Project};
use guichet_runtime::storage::open_store;
use serde_json::json;

use crate::{
    edit::edit_state_file,
    handles::{HomeAdmin, ProjectAdmin},
};

/// Trusts the folder with all that `project` grants, as `guichet trust` does once the operator has said yes.
/// `previous_owner` is the other folder from which the operator has agreed to take the project's name.
pub async fn trust_project(
    admin: &HomeAdmin,
    folder: &ProjectFolder,
    project: &Project,
    previous_owner: Option<&ProjectFolder>,
    if_taken: IfTaken,
) -> anyhow::Result<()> {
    let mut arguments = json!({"folder": folder.path});
    if let Some(previous_owner) = previous_owner {
        arguments["moved_from"] = json!(previous_owner.path);
    }
    let grant = async { grant_all(admin.home(), folder, project, if_taken) };
    admin.audit_in(&project.name).record("project_trust", arguments, grant).await?;
    let Some(previous_owner) = previous_owner else { return Ok(()) };
    // The next server that a client starts must serve the project where it now is.
    edit_state_file(&ProjectSelection::file(admin.home()), |selection: &mut ProjectSelection| {
        selection.replace_folder(previous_owner, folder);
        Ok(())
    })
}

/// Checks a folder that a command or a client has chosen. A trusted folder passes while its settings are broken, and
/// one without project files takes its name here.
pub async fn admit_folder(home: &Home, folder: &ProjectFolder) -> anyhow::Result<()> {
    let trust = Trust::of(home);
    let Ok((name, _)) = folder.read_settings() else {
        return if trust.trusted_name(folder)?.is_some() { Ok(()) } else { Err(untrusted_error(folder)) };
    };
    if trust.check(folder, &name)? != TrustLevel::Empty || trust.owner(&name)?.is_some() {
        return Ok(());
    }
    check_name_is_unused(home, folder, &name).await?;
    edit_claim(home, folder, &name, IfTaken::Refuse, |_| {})
}

/// Whether the home holds data, secrets, files or logins under this name.
pub async fn has_data_of(home: &Home, project: &ProjectName) -> anyhow::Result<bool> {
    // Opening the store gives the folders of format 1 their present names.
    let store = open_store(home).await?;
    let name = guichet_store::folder_name(project.as_str());
    let has_files = ["profiles", "workspaces", guichet_store::workspace::LOCAL_FOLDER]
        .iter()
        .any(|kind| home.path.join(kind).join(&name).exists());
    Ok(has_files || store.has_data_of(project).await?)
}

/// A folder may take a new name unasked, but not an ownerless one under which something is stored.
async fn check_name_is_unused(home: &Home, folder: &ProjectFolder, name: &ProjectName) -> anyhow::Result<()> {
    let trust = Trust::of(home);
    ensure!(
        trust.is_default_project(folder) || trust.owner(name)?.is_some() || !has_data_of(home, name).await?,
        "This home has data under the name \"{name}\", and no folder owns that name yet. To give it to {}, run `{}`.",
        folder.path.display(),
        trust_command(folder)
    );
    Ok(())
}

pub(crate) fn grant_all(
    home: &Home,
    folder: &ProjectFolder,
    project: &Project,
    if_taken: IfTaken,
) -> anyhow::Result<()> {
    edit_claim(home, folder, &project.name, if_taken, |claim| {
        claim.is_trusted = true;
        claim.exposures = exposures_of(project);
    })
}

/// Trusts a folder that `serve --project` names. Only the first time says yes to its exposures, because a supervisor
/// or a habit repeats that command after every pull.
pub(crate) async fn grant_by_serving(home: &Home, folder: &ProjectFolder, project: &Project) -> anyhow::Result<()> {
    let is_first_time = !Trust::of(home).read_register()?.has_served(folder);
    if !is_first_time {
        check_name_is_unused(home, folder, &project.name).await?;
    }
    edit_claim(home, folder, &project.name, IfTaken::Refuse, |claim| {
        claim.is_trusted = true;
        claim.has_been_served = true;
        if is_first_time {
            claim.exposures = exposures_of(project);
        }
    })
}

/// Notes that a server runs the folder, which has passed [`Trust::check`].
pub(crate) fn mark_served(home: &Home, folder: &ProjectFolder, name: &ProjectName) -> anyhow::Result<()> {
    edit_claim(home, folder, name, IfTaken::Refuse, |claim| {
        claim.is_trusted |= Trust::of(home).is_default_project(folder);
        claim.has_been_served = true;
    })
}

/// Returns the project's folder for an edit of the operator's own. A folder that gets its first project file in this
/// way stays usable.
pub(crate) fn prepare_edit(admin: &ProjectAdmin) -> anyhow::Result<&ProjectFolder> {
    prepare_exposing_edit(admin, BTreeSet::new())
}

/// Does as [`prepare_edit`] for an edit that adds `exposures`, which then need no further yes.
pub(crate) fn prepare_exposing_edit(
    admin: &ProjectAdmin,
    exposures: BTreeSet<Exposure>,
) -> anyhow::Result<&ProjectFolder> {
    Trust::of(admin.home()).check(admin.folder(), admin.name())?;
    edit_claim(admin.home(), admin.folder(), admin.name(), IfTaken::Refuse, |claim| {
        claim.is_trusted = true;
        claim.exposures.extend(exposures);
    })?;
    Ok(admin.folder())
}

fn edit_claim(
    home: &Home,
    folder: &ProjectFolder,
    name: &ProjectName,
    if_taken: IfTaken,
    change: impl FnOnce(&mut NameClaim),
) -> anyhow::Result<()> {
    let trust = Trust::of(home);
    if trust.is_default_project(folder) && name.as_str() == DEFAULT_PROJECT {
        return Ok(());
    }
    edit_state_file(&trust.register_file(), |register: &mut TrustRegister| {
        trust.check_name(register, folder, name, if_taken)?;
        change(register.claim(folder, name));
        Ok(())
    })
}

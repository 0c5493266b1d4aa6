//! Renames the folders of format 1, which kept capitals and the names of devices, to their portable names.

use std::{fs, io, path::Path};

use guichet_core::path::portable_name;

use crate::folder_name::{is_plain, join_folder_names};

/// This file says that a home's workspaces have been gone through, which takes a moment if there are thousands.
const DONE_MARKER: &str = ".format-2";
/// Workspaces lie in folders by project, agent and conversation.
const WORKSPACE_DEPTH: usize = 3;
/// Profiles lie in folders by project and name.
const PROFILE_DEPTH: usize = 2;

/// It can be run again if it is cut short, and after a backup of format 1 has brought its profiles.
pub fn migrate_folder_names(home: &Path) -> io::Result<()> {
    rename_within(&home.join("profiles"), PROFILE_DEPTH)?;
    let workspaces = home.join("workspaces");
    if workspaces.is_dir() && !workspaces.join(DONE_MARKER).exists() {
        rename_within(&workspaces, WORKSPACE_DEPTH)?;
        // On a full disk, the next start goes through them again.
        let _ = fs::write(workspaces.join(DONE_MARKER), "");
    }
    Ok(())
}

fn rename_within(folder: &Path, depth: usize) -> io::Result<()> {
    if depth == 0 || !folder.is_dir() {
        return Ok(());
    }
    for entry in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()? {
        rename_within(&entry.path(), depth - 1)?;
        let Ok(old_name) = entry.file_name().into_string() else { continue };
        let new_name = portable(&old_name);
        if new_name != old_name {
            move_missing(&entry.path(), &folder.join(new_name), depth - 1)?;
        }
    }
    Ok(())
}

/// The folder of an end user's conversation has two names, with `@` between them. A hashed or portable name stays.
fn portable(name: &str) -> String {
    let convert = |part: &str| if part.chars().all(is_plain) { portable_name::escape(part) } else { part.to_owned() };
    join_folder_names(name.split('@').map(convert))
}

/// A restored backup may bring a project that the home has already. As in any restore, what the home has then stays.
fn move_missing(from: &Path, to: &Path, depth: usize) -> io::Result<()> {
    if !to.exists() {
        return fs::rename(from, to);
    }
    if depth > 0 {
        for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
            move_missing(&entry.path(), &to.join(entry.file_name()), depth - 1)?;
        }
    }
    // A folder that could not be moved is left for the operator, and so is the one around it.
    let _ = fs::remove_dir(from);
    Ok(())
}

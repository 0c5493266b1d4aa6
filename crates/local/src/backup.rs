//! Copies the homes of local servers into a backup, and back. A server may be at work in its home, so no link is
//! followed out of it.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::Path,
};

use cap_std::{ambient_authority, fs::Dir};
use guichet_os::fs::{open_without_blocking, private};

use crate::folders::{HOMES, SERVERS};

const MAX_DEPTH: usize = 100;

/// Copies each server's home that `from` has and `to` lacks. Both are laid out as Guichet's home is.
pub fn copy_missing_homes(from: &Path, to: &Path) -> io::Result<()> {
    // A folder that is not there has no homes in it.
    let entries_of = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    for server in entries_of(&from.join(SERVERS)) {
        for home in entries_of(&server.path().join(HOMES)) {
            let target = to.join(SERVERS).join(server.file_name()).join(HOMES).join(home.file_name());
            if !target.exists() {
                let source = Dir::open_ambient_dir(home.path(), ambient_authority());
                unless_gone(source.and_then(|source| copy_folder(&source, &target, 0)))?;
            }
        }
    }
    Ok(())
}

fn copy_folder(from: &Dir, to: &Path, depth: usize) -> io::Result<()> {
    if depth > MAX_DEPTH {
        return Err(io::Error::other(format!("A server's home is more than {MAX_DEPTH} folders deep.")));
    }
    private::create_folder(to)?;
    for entry in from.entries()? {
        let entry = entry?;
        let name = entry.file_name();
        let kind = entry.file_type()?;
        if kind.is_dir() {
            unless_gone(entry.open_dir().and_then(|folder| copy_folder(&folder, &to.join(&name), depth + 1)))?;
        } else if kind.is_file() {
            unless_gone(copy_file(from, name.as_ref(), &to.join(&name)))?;
        }
    }
    Ok(())
}

fn copy_file(folder: &Dir, name: &Path, to: &Path) -> io::Result<()> {
    let mut source = open_without_blocking(folder, name)?;
    let mut target = File::create(to)?;
    io::copy(&mut source, &mut target)?;
    target.set_permissions(source.metadata()?.permissions())
}

fn unless_gone(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

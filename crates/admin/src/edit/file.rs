//! Replaces a file all at once, so that nobody reads half of it.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, ensure};
use guichet_config::{SourceFile, files::state};
use guichet_os::fs::{lock_folder, real_path};
use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

/// Replaces the file with what `change` makes of it. Edits by several commands take turns.
pub(crate) fn edit_file(path: &Path, change: impl FnOnce(&SourceFile) -> anyhow::Result<String>) -> anyhow::Result<()> {
    let failed = || format!("{} cannot be written", path.display());
    // A link is followed, so that it stays a link. A file that does not exist yet has no other path.
    let real = real_path(path).unwrap_or_else(|_| path.to_owned());
    let folder = real.parent().with_context(failed)?;
    let _lock = lock_folder(folder).with_context(failed)?;

    let source = SourceFile::read(path)?;
    let mut text = change(&source)?;
    if source.text.contains("\r\n") {
        text = text.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    if text == source.text {
        return Ok(());
    }
    ensure!(!source.is_lossy, "{} is not in UTF-8, and an edit would damage it. Save it as UTF-8.", path.display());
    let replacement = write_replacement(folder, &real, text.as_bytes()).with_context(failed)?;
    // The operator's text editor does not take the lock.
    let is_unchanged = SourceFile::read(path)? == source;
    ensure!(is_unchanged, "{} was changed meanwhile, and is left as it is. Try again.", path.display());
    replacement.persist(&real).with_context(failed)?;
    Ok(())
}

/// Gives the file the bytes of `copy`. It keeps its own mode, and a link stays a link.
pub(crate) fn restore_file(path: &Path, copy: &Path) -> anyhow::Result<()> {
    let restore = || {
        let real = real_path(path)?;
        let replacement = write_replacement(real.parent().unwrap_or(path), &real, &fs::read(copy)?)?;
        replacement.persist(&real).map(drop).map_err(io::Error::from)
    };
    restore().with_context(|| format!("{} cannot be written", path.display()))
}

fn write_replacement(folder: &Path, original: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    if let Ok(metadata) = fs::metadata(original) {
        file.as_file().set_permissions(metadata.permissions())?;
    }
    file.as_file().sync_all()?;
    Ok(file)
}

/// Changes one of the files in which Guichet keeps notes of its own.
pub(crate) fn edit_state_file<T: Serialize + DeserializeOwned + Default>(
    path: &Path,
    change: impl FnOnce(&mut T) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    edit_file(path, |source| {
        let mut content = state::parse(source)?;
        change(&mut content)?;
        state::to_text(content)
    })
}

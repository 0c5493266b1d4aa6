//! Files and folders: who may open them, whether they have changed, and how much room their disk has.

pub mod access;
pub mod disk;
pub mod pointer;
pub mod private;
pub mod stamp;
pub mod watch;

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use cap_std::fs::Dir;
use tempfile::NamedTempFile;

/// Whether a name stands for one file only, whatever its characters. The disks of Windows and macOS take two spellings
/// for one name, and Windows gives some names a meaning.
pub const TAKES_ANY_NAME: bool = cfg!(target_os = "linux");

/// Whether a file that one process has locked cannot be read by another.
pub const HAS_BINDING_LOCKS: bool = cfg!(windows);

/// Puts a temporary file in the place of `path`. On Windows, the file's own `persist` would fail for a long path, and
/// while the old file is open.
pub fn persist(staged: NamedTempFile, path: &Path) -> io::Result<()> {
    let (_, staged_path) = staged.keep()?;
    fs::rename(&staged_path, path).inspect_err(|_| {
        // The failure to rename is the one to report.
        let _ = fs::remove_file(&staged_path);
    })
}

/// Resolves every link in `path`. On Windows the result has no `\\?\` before it, which many programs do not take.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    dunce::canonicalize(path)
}

/// Waits for an exclusive lock on a folder, which lasts until the file is dropped. It leaves nothing in the folder.
pub fn lock_folder(folder: &Path) -> io::Result<File> {
    let file = if cfg!(windows) {
        // Windows locks only files.
        let stamp::FileId { volume, number } = stamp::FileId::of(folder)?;
        File::create(std::env::temp_dir().join(format!("guichet-{volume}-{number}.lock")))?
    } else {
        File::open(folder)?
    };
    file.lock()?;
    Ok(file)
}

/// Opens a file to read it. It returns at once even for a named pipe, which would otherwise wait for a writer.
#[cfg(unix)]
pub fn open_without_blocking(folder: &Dir, path: &Path) -> io::Result<File> {
    use cap_std::fs::{OpenOptions, OpenOptionsExt};

    let mut options = OpenOptions::new();
    options.read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits().cast_signed());
    Ok(folder.open_with(path, &options)?.into_std())
}

/// No pipe lies in a folder of Windows.
#[cfg(windows)]
pub fn open_without_blocking(folder: &Dir, path: &Path) -> io::Result<File> {
    Ok(folder.open(path)?.into_std())
}

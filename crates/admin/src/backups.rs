//! Backs an installation up, restores it, and moves it to PostgreSQL. A backup is a home without its master key.

use std::{fs, io, path::Path};

use anyhow::{Context, anyhow, ensure};
use guichet_browser::{ProfileKey, seal_profiles};
use guichet_config::Home;
use guichet_os::fs::{disk, private, real_path};
use guichet_runtime::storage::{backing_from_environment, bind_home_to_store, open_store};
use guichet_store::{
    DATABASE_FILE, Store, StoreConfig, StoreError,
    master_key::{self, KeyError},
    transfer::{Progress, StoreCounts},
};
use serde_json::json;
use tempfile::TempDir;

use crate::handles::HomeAdmin;

/// Lists what a home has besides its store, and how many folders down are the things that are put back one by one.
const HOME_FILES: [(&str, u8); 4] =
    [("config.toml", 0), ("local-servers.json", 0), ("default", u8::MAX), ("profiles", 2)];
/// This file is written last, and says how much the backup holds.
const MANIFEST: &str = "backup.json";

pub struct CopyCounts {
    pub rows: u64,
    pub blobs: u64,
    /// This is false if the target had begun a log of its own, which it keeps.
    pub includes_audit_log: bool,
}

pub async fn back_up(home: &Home, folder: &Path, progress: Progress<'_>) -> anyhow::Result<CopyCounts> {
    let folder = std::path::absolute(folder)?;
    let partial = create_partial_folder(home, &folder)?;
    let admin = HomeAdmin::open(home).await?;
    let source = admin.store();
    source.check_blobs().await?;
    let copy = async {
        let target = Store::open(partial.path(), &StoreConfig::with_key(&source.key.expose())).await?;
        let rows = target.copy_data_from(source, progress).await?;
        let blobs = target.copy_blobs_from(source, progress).await?;
        let includes_audit_log = target.copy_audit_log_from(source, progress).await?;
        target.flush().await?;
        copy_missing_home_files(&home.path, partial.path())?;
        seal_profiles(partial.path(), &ProfileKey::new(&source.key))?;
        let manifest = json!(target.count_contents().await?).to_string();
        fs::write(partial.path().join(MANIFEST), manifest).with_context(|| unwritable(&folder))?;
        // Windows renames no folder in which a file is open, and none over an empty one.
        target.close_files();
        let _ = fs::remove_dir(&folder);
        disk::sync(partial.path()).with_context(|| unwritable(&folder))?;
        fs::rename(partial.path(), &folder).with_context(|| unwritable(&folder))?;
        anyhow::Ok(CopyCounts { rows, blobs, includes_audit_log })
    };
    admin.audit().record("backup", json!({"folder": folder}), copy).await
}

/// Makes the folder beside `folder` in which the backup is written. It gets its name only once it is whole.
fn create_partial_folder(home: &Home, folder: &Path) -> anyhow::Result<TempDir> {
    let is_free = fs::read_dir(folder).map_or_else(|_| !folder.exists(), |mut entries| entries.next().is_none());
    ensure!(is_free, "{} exists already. Name a new folder.", folder.display());
    let parent = folder.parent().with_context(|| unwritable(folder))?;
    fs::create_dir_all(parent).with_context(|| unwritable(folder))?;
    let parent = real_path(parent)?;
    ensure!(!parent.starts_with(&home.path), "Keep a backup outside Guichet's home, {}.", home.path.display());
    let partial = TempDir::with_prefix_in("guichet-partial-", parent).with_context(|| unwritable(folder))?;
    private::create_folder(partial.path())?;
    Ok(partial)
}

fn unwritable(folder: &Path) -> String {
    format!("{} cannot be written", folder.display())
}

pub async fn restore(
    home: &Home,
    folder: &Path,
    may_replace: bool,
    progress: Progress<'_>,
) -> anyhow::Result<CopyCounts> {
    let manifest = read_manifest(folder).with_context(|| {
        format!("{} is not a backup, or not a finished one: it has no {MANIFEST}.", folder.display())
    })?;
    let folder = real_path(folder)?;
    ensure!(folder != home.path, "That is Guichet's own home. Name a folder that `guichet backup` made.");
    let key = find_master_key(home).await?;
    let (source, _working_copy) = Store::open_backup(&folder, &key, &home.path).await.map_err(explain_open_error)?;
    check_is_whole(&source.count_contents().await?, &manifest)?;

    let admin = HomeAdmin::open(home).await?;
    let target = admin.store();
    target.check_blobs().await?;
    ensure!(
        may_replace || !target.has_data().await?,
        "This installation has data, secrets or tokens. Add --replace to put the backup's in their place."
    );
    let includes_audit_log = target.copy_audit_log_from(&source, progress).await?;
    let copy = async {
        // The data comes first, because it alone can be taken back.
        let rows = target.copy_data_from(&source, progress).await?;
        let files = async {
            target.adopt_blobs().await?;
            let blobs = target.copy_blobs_from(&source, progress).await?;
            copy_missing_home_files(&folder, &home.path)?;
            // A backup in format 1 has its profiles in clear, and under their old names.
            guichet_store::migrate_folder_names(&home.path)?;
            seal_profiles(&home.path, &ProfileKey::new(&target.key))?;
            anyhow::Ok(CopyCounts { rows, blobs, includes_audit_log })
        };
        files.await.context("The data is restored, and not all the files. Run it again, with --replace")
    };
    admin.audit().record("restore", json!({"from": folder}), copy).await
}

/// A manifest that cannot be read is as good as none.
fn read_manifest(folder: &Path) -> Option<StoreCounts> {
    serde_json::from_slice(&fs::read(folder.join(MANIFEST)).ok()?).ok()
}

/// A new home must not make a key of its own, nor be set up with one that turns out to be wrong.
async fn find_master_key(home: &Home) -> anyhow::Result<String> {
    if let Some(key) = backing_from_environment().master_key {
        return Ok(key);
    }
    if home.path.join(DATABASE_FILE).exists() {
        return Ok(open_store(home).await?.key.expose());
    }
    let file = home.path.join(master_key::KEY_FILE);
    fs::read_to_string(&file).map_err(|_| {
        anyhow!(
            "A backup opens only with its master key. Give that in {}, or in {}.",
            StoreConfig::MASTER_KEY_VARIABLE,
            file.display()
        )
    })
}

fn explain_open_error(error: StoreError) -> anyhow::Error {
    match error {
        StoreError::Key(KeyError::Different(..)) => anyhow!(
            "That backup was made with another master key. Restore it into a new GUICHET_HOME, with its key in {}.",
            StoreConfig::MASTER_KEY_VARIABLE
        ),
        other => other.into(),
    }
}

fn check_is_whole(found: &StoreCounts, manifest: &StoreCounts) -> anyhow::Result<()> {
    ensure!(
        found.rows >= manifest.rows && found.audit_rows >= manifest.audit_rows && found.blobs >= manifest.blobs,
        "Part of that backup is missing, so nothing was restored. It should hold {}, and holds {}.",
        json!(manifest),
        json!(found)
    );
    Ok(())
}

/// Copies the home's SQLite store to the database that the environment names. The SQLite files stay as they are.
pub async fn migrate(home: &Home, progress: Progress<'_>) -> anyhow::Result<CopyCounts> {
    let backing = backing_from_environment();
    ensure!(
        backing.database_url.is_some(),
        "Name the PostgreSQL database to move to, in {}.",
        StoreConfig::DATABASE_URL_VARIABLE
    );
    ensure!(home.path.join(DATABASE_FILE).exists(), "{} has no {DATABASE_FILE} to move.", home.path.display());
    let server_lock = home.try_lock_server()?;
    ensure!(server_lock.is_some(), "The server is running, and would go on writing to SQLite. Run `guichet stop`.");

    let mut old_backing = StoreConfig { master_key: backing.master_key, ..StoreConfig::default() };
    let last_blob_url = Store::open(&home.path, &old_backing).await?.last_blob_url().await?;
    old_backing.blob_url = last_blob_url.filter(|url| !url.is_empty());
    let source = Store::open(&home.path, &old_backing).await?;
    let admin = HomeAdmin::open(home).await?;
    let target = admin.store();
    ensure!(target.is_new().await?, "That database has data or an audit log already. Move to an empty one.");
    source.check_blobs().await?;
    target.check_blobs().await?;

    let blobs_stay = backing.blob_url == old_backing.blob_url;
    let blobs = if blobs_stay { 0 } else { target.copy_blobs_from(&source, progress).await? };
    // A row of its own would begin the target's log, so this change alone is recorded after it is made.
    let rows = target.copy_data_and_log_from(&source, progress).await?;
    admin.audit().record("migrate", json!({"from": home.path}), bind_home_to_store(home, target)).await?;
    Ok(CopyCounts { rows, blobs, includes_audit_log: true })
}

/// Copies those of [`HOME_FILES`], and of the local servers' homes, that `to` lacks.
fn copy_missing_home_files(from: &Path, to: &Path) -> anyhow::Result<()> {
    for (name, depth) in HOME_FILES {
        copy_missing(&from.join(name), &to.join(name), depth).with_context(|| format!("{name} cannot be copied"))?;
    }
    guichet_local::copy_missing_homes(from, to).context("The homes of the local servers cannot be copied")
}

fn copy_missing(from: &Path, to: &Path, depth: u8) -> io::Result<()> {
    if !to.exists() {
        return copy_tree(from, to);
    }
    if depth > 0 {
        // A file, or a folder that `from` lacks, has no entries to add.
        for entry in fs::read_dir(from).into_iter().flatten().flatten() {
            copy_missing(&entry.path(), &to.join(entry.file_name()), depth - 1)?;
        }
    }
    Ok(())
}

/// A profile may be in use, so a file that has gone meanwhile is skipped.
fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    match copy_entry(from, to) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Sockets, and links to folders, are left out.
fn copy_entry(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = fs::metadata(from)?;
    if metadata.is_file() && metadata.len() == 0 {
        // On Windows, the lock of a profile that is in use cannot be read.
        fs::write(to, "")?;
    } else if metadata.is_file() {
        fs::copy(from, to)?;
    } else if metadata.is_dir() && !from.is_symlink() {
        private::create_folder(to)?;
        for entry in fs::read_dir(from)?.flatten() {
            copy_tree(&entry.path(), &to.join(entry.file_name()))?;
        }
    }
    Ok(())
}

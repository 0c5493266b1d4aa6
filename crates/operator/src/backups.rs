//! Backs an installation up, restores it, and moves it to PostgreSQL. A backup is a home, without its master key.

use std::{fs, io, path::Path, sync::Arc};

use anyhow::{Context, ensure};
use guichet_browser::{ProfileKey, seal_profiles};
use guichet_os::fs::{disk, private};
use guichet_store::{
    Backing, DATABASE_FILE, Store, master_key,
    transfer::{Census, Progress},
};
use serde_json::json;

use crate::{Home, OperatorAudit, Via};

/// What a home has besides its store, and how many folders down are the things that are put back one by one.
const FILES: [(&str, u8); 3] = [("config.toml", 0), ("default", u8::MAX), ("profiles", 2)];
/// It is written last, and says how much the backup holds.
const MANIFEST: &str = "backup.json";

pub struct Copied {
    pub rows: u64,
    pub blobs: u64,
    /// False if the target had begun a log of its own, which it keeps.
    pub has_the_log: bool,
}

fn operator_audit(store: Arc<Store>) -> OperatorAudit {
    OperatorAudit { store, project: None, via: Via::Command }
}

pub async fn back_up(home: &Home, folder: &Path, progress: Progress<'_>) -> anyhow::Result<Copied> {
    let folder = std::path::absolute(folder)?;
    let is_free = fs::read_dir(&folder).map_or_else(|_| !folder.exists(), |mut entries| entries.next().is_none());
    ensure!(is_free, "{} exists already. Name a new folder.", folder.display());
    let unwritable = || format!("{} cannot be written", folder.display());
    let parent = folder.parent().with_context(unwritable)?;
    fs::create_dir_all(parent).with_context(unwritable)?;
    let parent = parent.canonicalize()?;
    ensure!(!parent.starts_with(&home.path), "Keep a backup outside Guichet's home, {}.", home.path.display());
    // It has its name only once it is whole.
    let partial = tempfile::Builder::new().prefix("guichet-partial-").tempdir_in(parent).with_context(unwritable)?;
    private::create_folder(partial.path())?;

    let source = home.store().await?;
    source.check_blobs().await?;
    let copy = async {
        let target = Store::open(partial.path(), &Backing::with_key(&source.key.expose())).await?;
        let rows = target.take_data(&source, progress).await?;
        let blobs = target.take_blobs(&source, progress).await?;
        let has_the_log = target.take_audit_log(&source, progress).await?;
        target.flush().await?;
        add_files(&home.path, partial.path())?;
        seal_profiles(partial.path(), &ProfileKey::new(&source.key))?;
        fs::write(partial.path().join(MANIFEST), json!(target.census().await?).to_string()).with_context(unwritable)?;
        disk::sync(partial.path()).and_then(|()| fs::rename(partial.path(), &folder)).with_context(unwritable)?;
        anyhow::Ok(Copied { rows, blobs, has_the_log })
    };
    operator_audit(source.clone()).record("backup", json!({"folder": folder}), copy).await
}

pub async fn restore(home: &Home, folder: &Path, may_replace: bool, progress: Progress<'_>) -> anyhow::Result<Copied> {
    let manifest = fs::read(folder.join(MANIFEST)).ok().and_then(|json| serde_json::from_slice::<Census>(&json).ok());
    let manifest = manifest.with_context(|| {
        format!("{} is not a backup, or not a finished one: it has no {MANIFEST}.", folder.display())
    })?;
    let folder = folder.canonicalize()?;
    ensure!(folder != home.path, "That is Guichet's own home. Name a folder that `guichet backup` made.");
    // A new home must not make a key of its own, nor be set up with one that turns out to be wrong.
    let key = match Home::backing().master_key {
        Some(key) => key,
        None if home.path.join(DATABASE_FILE).exists() => home.store().await?.key.expose(),
        None => fs::read_to_string(home.path.join(master_key::FILE)).ok().with_context(|| {
            let file = home.path.join(master_key::FILE);
            format!("A backup opens only with its master key. Give that in {}, or in {}.", Backing::KEY, file.display())
        })?,
    };
    let (source, _copy) = Store::open_backup(&folder, &key, &home.path).await.map_err(|error| match error {
        guichet_store::StoreError::Key(master_key::KeyError::Different(..)) => anyhow::anyhow!(
            "That backup was made with another master key. Restore it into a new GUICHET_HOME, with its key in {}.",
            Backing::KEY
        ),
        other => other.into(),
    })?;
    let found = source.census().await?;
    ensure!(
        found.rows >= manifest.rows && found.audit_rows >= manifest.audit_rows && found.blobs >= manifest.blobs,
        "Part of that backup is missing, so nothing was restored. It should hold {}, and holds {}.",
        json!(manifest),
        json!(found)
    );
    let target = home.store().await?;
    target.check_blobs().await?;
    ensure!(
        may_replace || !target.has_data().await?,
        "This installation has data, secrets or tokens. Add --replace to put the backup's in their place."
    );
    let has_the_log = target.take_audit_log(&source, progress).await?;
    let copy = async {
        // The data comes first, because it alone can be taken back.
        let rows = target.take_data(&source, progress).await?;
        let files = async {
            target.adopt_blobs().await?;
            let blobs = target.take_blobs(&source, progress).await?;
            add_files(&folder, &home.path)?;
            // A backup in format 1 has its profiles in clear.
            seal_profiles(&home.path, &ProfileKey::new(&target.key))?;
            anyhow::Ok(Copied { rows, blobs, has_the_log })
        };
        files.await.context("The data is restored, and not all the files. Run it again, with --replace")
    };
    operator_audit(target.clone()).record("restore", json!({"from": folder}), copy).await
}

/// The home's own files stay as they are.
pub async fn migrate(home: &Home, progress: Progress<'_>) -> anyhow::Result<Copied> {
    let backing = Home::backing();
    ensure!(backing.database_url.is_some(), "Name the PostgreSQL database to move to, in {}.", Backing::DATABASE);
    ensure!(home.path.join(DATABASE_FILE).exists(), "{} has no {DATABASE_FILE} to move.", home.path.display());
    let _claim =
        home.claim()?.context("The server is running, and would go on writing to SQLite. Run `guichet stop`.")?;
    let mut before = Backing { master_key: backing.master_key, ..Backing::default() };
    before.blob_url = Store::open(&home.path, &before).await?.last_blob_url().await?.filter(|url| !url.is_empty());
    let source = Store::open(&home.path, &before).await?;
    let target = home.store().await?;
    ensure!(target.is_new().await?, "That database has data or an audit log already. Move to an empty one.");
    source.check_blobs().await?;
    target.check_blobs().await?;
    let blobs = if backing.blob_url == before.blob_url { 0 } else { target.take_blobs(&source, progress).await? };
    // A row of its own would begin the log, so this one deed is recorded after it is done.
    let rows = target.take_data_and_log(&source, progress).await?;
    operator_audit(target.clone()).record("migrate", json!({"from": home.path}), home.keep_to(&target)).await?;
    Ok(Copied { rows, blobs, has_the_log: true })
}

/// Those that `to` lacks.
fn add_files(from: &Path, to: &Path) -> anyhow::Result<()> {
    FILES.into_iter().try_for_each(|(name, depth)| {
        add_missing(&from.join(name), &to.join(name), depth).with_context(|| format!("{name} cannot be copied"))
    })
}

fn add_missing(from: &Path, to: &Path, depth: u8) -> io::Result<()> {
    if !to.exists() {
        return copy_tree(from, to);
    }
    let mut inside = fs::read_dir(from).into_iter().flatten().flatten().filter(|_| depth > 0);
    inside.try_for_each(|entry| add_missing(&entry.path(), &to.join(entry.file_name()), depth - 1))
}

/// A profile may be in use, so its files come and go. Its sockets and locks are left out.
fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let copied = fs::metadata(from).and_then(|found| match found.is_dir() {
        true if !from.is_symlink() => {
            private::create_folder(to)?;
            fs::read_dir(from)?.flatten().try_for_each(|entry| copy_tree(&entry.path(), &to.join(entry.file_name())))
        }
        _ if found.is_file() => fs::copy(from, to).map(drop),
        _ => Ok(()),
    });
    copied.or_else(|error| (error.kind() == io::ErrorKind::NotFound).then_some(()).ok_or(error))
}

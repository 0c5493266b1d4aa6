//! Hands a workspace's folders to a run, and holds what the run left to the limits.

use std::{
    cmp::Reverse,
    collections::HashSet,
    io,
    path::{Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};
use guichet_core::{error::ToolResult, path::Area};
use guichet_os::fs::{
    access::UserId,
    stamp::{FileId, FileStamp},
};

use super::{
    MAX_ENTRIES, Usage, Workspace,
    scan::{ScannedEntry, unlock},
    sync::Index,
    unsaved,
};

#[derive(Clone)]
pub struct Loan {
    /// It holds the three areas.
    pub root: PathBuf,
    /// The id changes if the folder is made again.
    pub root_id: FileId,
    /// The files belong to this user, if not to Guichet's own.
    pub user: Option<UserId>,
    /// The limits, or what was there if that was more. A run can then still delete.
    pub most: Usage,
}

#[derive(Default)]
pub struct Returned {
    /// The paths of the files that are new or changed.
    pub saved: Vec<String>,
    /// As the run left it.
    pub usage: Usage,
    /// How many entries had to go.
    pub removed: usize,
}

impl Workspace {
    /// `choose_user` says who is to own the files of a root folder, if anyone but Guichet's user.
    pub fn lend(&self, choose_user: impl FnOnce(FileId) -> Option<UserId>) -> ToolResult<Loan> {
        let found = self.scan()?;
        let root_id = FileId::of(&self.root).map_err(unsaved)?;
        let user = choose_user(root_id);
        if let Some(user) = user {
            for area in Area::ALL {
                change_owner(&self.area(area)?, user, found.iter().filter(|entry| entry.area == area));
            }
        }
        let Usage { bytes, entries, .. } = Usage::of(&found);
        let most = Usage { bytes: self.max_bytes(bytes)?, entries: entries.max(MAX_ENTRIES), is_too_deep: false };
        Ok(Loan { root: self.root.clone(), root_id, user, most })
    }

    pub fn take_back(&self, loan: &Loan) -> ToolResult<Returned> {
        let found = self.scan()?;
        let usage = Usage::of(&found);
        let is_over = usage.bytes > loan.most.bytes || usage.entries > loan.most.entries || usage.is_too_deep;
        let removed = if is_over { self.trim(found, loan.most)? } else { 0 };
        Ok(Returned { saved: self.save()?, usage, removed })
    }

    /// Undoes the largest changes and the latest additions, until the rest fits. Deletions are all undone, since a
    /// file that is removed here may have been moved from there.
    fn trim(&self, found: Vec<ScannedEntry>, most: Usage) -> ToolResult<usize> {
        let _turn = self.take_turn("save")?;
        let index = self.index()?;
        let mut usage = Usage::of(&found);
        let mut removed = 0;
        let present: HashSet<_> = found.iter().filter_map(ScannedEntry::path).map(|path| path.to_string()).collect();
        for (_, kept) in index.files.iter().filter(|(path, _)| !present.contains(*path)) {
            (usage.bytes, usage.entries) = (usage.bytes + kept.stamp.bytes, usage.entries + 1);
        }
        let mut changes = Vec::from_iter(found.iter().filter_map(|found| Change::of(found, &index)));
        let mut undo = |change: &Change<'_>, usage: &mut Usage| {
            let area = self.area(change.found.area)?;
            let within = &change.found.within;
            let removal = match change.found.metadata.is_dir() {
                true if change.found.is_too_deep() => self.discard(&area, change.found),
                true => area.remove_dir(within),
                false => area.remove_file(within),
            };
            if removal.is_ok() {
                usage.bytes = usage.bytes.saturating_sub(change.growth);
                usage.entries -= usize::from(change.is_new);
                removed += 1;
            }
            ToolResult::Ok(())
        };
        changes.sort_by_key(|change| Reverse(change.growth));
        for change in &changes {
            if change.found.is_too_deep() || usage.bytes > most.bytes && change.growth > 0 {
                undo(change, &mut usage)?;
            }
        }
        // A folder goes only once it is empty, so those that are left are tried again, the deepest first.
        changes.sort_by_key(|change| Reverse(FileStamp::of(&change.found.metadata).changed));
        for _ in 0..2 {
            for change in changes.iter().filter(|change| change.is_new) {
                if usage.entries > most.entries {
                    undo(change, &mut usage)?;
                }
            }
            changes.sort_by_key(|change| Reverse(change.found.within.iter().count()));
        }
        self.restore(index).map(|()| removed)
    }

    /// Removes a tree of any depth, by moving each of its folders to the top before it is emptied.
    fn discard(&self, area: &Dir, tree: &ScannedEntry) -> io::Result<()> {
        let place = tempfile::tempdir_in(&self.root)?;
        let bin = Dir::open_ambient_dir(&place, ambient_authority())?;
        let mut next = 0_u64;
        let mut last = 0_u64;
        area.rename(&tree.within, &bin, "0")?;
        while next <= last {
            let folder = bin.open_dir(next.to_string())?;
            for entry in folder.entries()? {
                let (name, metadata) = entry.and_then(|entry| Ok((entry.file_name(), entry.metadata()?)))?;
                if metadata.is_dir() {
                    last += 1;
                    unlock(&folder, &name, &metadata);
                    folder.rename(name, &bin, last.to_string())?;
                } else {
                    folder.remove_file(name)?;
                }
            }
            bin.remove_dir(next.to_string())?;
            next += 1;
        }
        Ok(())
    }
}

/// Something that is not as it was last saved.
struct Change<'a> {
    found: &'a ScannedEntry,
    growth: u64,
    is_new: bool,
}

impl<'a> Change<'a> {
    fn of(found: &'a ScannedEntry, index: &Index) -> Option<Self> {
        let path = found.path().map(|path| path.to_string()).unwrap_or_default();
        let before = index.files.get(&path).map(|kept| kept.stamp).filter(|_| found.metadata.is_file());
        let is_the_same = before == Some(FileStamp::of(&found.metadata))
            || found.metadata.is_dir() && index.folders.contains(&path) && !found.is_too_deep();
        let growth = found.bytes().saturating_sub(before.map_or(0, |stamp| stamp.bytes));
        (found.area != Area::Uploads && !is_the_same).then_some(Self { found, growth, is_new: before.is_none() })
    }
}

/// An entry whose owner cannot be changed stays closed to the run.
fn change_owner<'a>(area: &Dir, user: UserId, found: impl Iterator<Item = &'a ScannedEntry>) {
    let change = |path: &Path| {
        // Another run may be swapping a folder for a link, so the folder is opened within the area first.
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(".".as_ref());
        user.take_ownership(&area.open_dir(parent)?, path.file_name().unwrap_or(".".as_ref()))
    };
    let foreign = found.filter(|entry| !user.owns(&entry.metadata)).map(|entry| entry.within.as_path());
    for path in [Path::new(".")].into_iter().chain(foreign) {
        if let Err(error) = change(path) {
            tracing::debug!(%error, "The owner of a workspace's entry could not be changed.");
        }
    }
}

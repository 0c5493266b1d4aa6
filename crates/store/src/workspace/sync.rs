//! Keeps a workspace's files and folders in the blob store, from which each node brings its own folder up to date.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{ErrorKind, Read, Seek, Write},
    path::PathBuf,
};

use cap_std::fs::Metadata;
use guichet_core::{
    error::{ToolError, ToolResult},
    path::WorkspacePath,
};
use guichet_os::fs::{access::make_private, stamp::FileStamp};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::{Workspace, failure, place, relative, unsaved};
use crate::{
    blobs::within,
    disk::Priority,
    quota::{self, FILE_BYTES},
    random,
};

const FORMAT: u32 = 1;
pub(super) const INDEX: &str = "index.json";
pub(super) const LOCAL_INDEX: &str = ".saved.json";
/// Holds the hash of the stored index that the folder last agreed with.
const SEEN: &str = ".seen";

/// What was last saved. It is stored beside the blobs, and in the workspace's folder.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Index {
    format: u32,
    pub(super) folders: BTreeSet<String>,
    pub(super) files: BTreeMap<String, SavedFile>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedFile {
    blob: String,
    /// BLAKE3. A file whose stamp alone has changed is not stored again.
    hash: String,
    pub(super) stamp: FileStamp,
}

impl Index {
    pub(super) fn blobs(&self) -> impl Iterator<Item = &str> {
        self.files.values().map(|kept| kept.blob.as_str())
    }

    /// What it counts for in its project's quota.
    fn bytes(&self) -> u64 {
        let entries = (self.files.len() + self.folders.len()) as u64;
        self.files.values().map(|kept| kept.stamp.bytes).sum::<u64>() + entries * FILE_BYTES
    }

    pub(super) fn read(json: &[u8]) -> ToolResult<Self> {
        let index = serde_json::from_slice(json).ok().filter(|index: &Self| index.format <= FORMAT);
        index
            .ok_or_else(|| ToolError::failed("The workspace's index is damaged, or of a later version. Tell the user."))
    }
}

impl Workspace {
    /// Returns the paths of the files that were new or changed.
    pub(super) fn save(&self) -> ToolResult<Vec<String>> {
        let _turn = self.take_turn("save")?;
        let runtime = Handle::current();
        let _everywhere = runtime.block_on(self.nodes.lock(&[self.stored.as_ref()]))?;
        self.follow_the_stored()?;
        let (old, mut new, mut changed) = (self.index()?, Index { format: FORMAT, ..Index::default() }, Vec::new());
        for found in self.scan()? {
            let Some(path) = found.path() else { continue };
            let name = path.to_string();
            let stamp = FileStamp::of(&found.metadata);
            match old.files.get(&name) {
                _ if found.metadata.is_dir() => drop(new.folders.insert(name)),
                _ if !found.metadata.is_file() => {}
                Some(kept) if kept.stamp == stamp => drop(new.files.insert(name, kept.clone())),
                // A run that has not ended may be writing it, and is held to the quota only then.
                kept if stamp.bytes > self.quota => new.files.extend(kept.map(|kept| (name, kept.clone()))),
                kept => {
                    let Ok(mut file) = self.open(&path) else { continue };
                    let hash = hash_of(&file, stamp.bytes)?;
                    let blob = match kept.filter(|kept| kept.hash == hash) {
                        Some(kept) => kept.blob.clone(),
                        None => {
                            let blob = random::name::<24>();
                            file.rewind().map_err(unsaved)?;
                            runtime.block_on(self.blobs.put_file(within(&self.stored, &blob), file, stamp.bytes))?;
                            changed.push(name.clone());
                            blob
                        }
                    };
                    new.files.insert(name, SavedFile { blob, hash, stamp });
                }
            }
        }
        if new != old {
            let json =
                self.note(&new, |json| Ok(runtime.block_on(self.blobs.put(&within(&self.stored, INDEX), json))?))?;
            self.note_as_seen(Some(&json))?;
            let is_gone =
                |(path, kept): &(&String, &SavedFile)| new.files.get(*path).is_none_or(|now| now.blob != kept.blob);
            for (_, kept) in old.files.iter().filter(is_gone) {
                let _ = runtime.block_on(self.blobs.delete(&within(&self.stored, &kept.blob)));
            }
            runtime.block_on(quota::set_blob_size(&self.database, self.project.as_str(), &self.stored, new.bytes()))?;
        }
        changed.sort();
        Ok(changed)
    }

    pub(super) fn catch_up(&self) -> ToolResult<()> {
        if self.has_seen(self.stored_index()?.as_deref()) {
            return Ok(());
        }
        // Even a workspace that is only read has its folders made.
        self.disk.release_if_full(Priority::Agent);
        let _turn = self.take_turn("save")?;
        let _everywhere = Handle::current().block_on(self.nodes.lock(&[self.stored.as_ref()]))?;
        self.follow_the_stored()
    }

    /// Makes here the changes that were saved elsewhere. Of two changes to one file, the one that is saved last stands.
    fn follow_the_stored(&self) -> ToolResult<()> {
        let json = self.stored_index()?;
        if self.has_seen(json.as_deref()) {
            return Ok(());
        }
        // Where nothing is stored, the files that are here stay, and are saved again with the next change.
        let mut new = Index { format: FORMAT, ..Index::default() };
        if let Some(json) = &json {
            new = Index::read(json)?;
            let old = if self.index_file().exists() { self.index()? } else { Index::default() };
            for (name, kept) in &old.files {
                match new.files.get_mut(name).filter(|now| now.blob == kept.blob) {
                    Some(same) => same.stamp = kept.stamp,
                    None => self.remove_if_unchanged(&name.parse()?, kept)?,
                }
            }
            for folder in old.folders.iter().rev().filter(|folder| !new.folders.contains(*folder)) {
                let folder: WorkspacePath = folder.parse()?;
                let _ = self.area(folder.area)?.remove_dir(relative(&folder));
            }
            for folder in &new.folders {
                let folder: WorkspacePath = folder.parse()?;
                let _ = self.area(folder.area)?.create_dir_all(relative(&folder));
            }
            // What was deleted here, and is not saved yet, must not come back.
            let is_the_same =
                |name: &String, now: &SavedFile| old.files.get(name).is_some_and(|kept| kept.blob == now.blob);
            self.put_back(new.files.iter_mut().filter(|(name, now)| !is_the_same(name, now)))?;
        }
        self.note(&new, |_| Ok(()))?;
        self.note_as_seen(json.as_deref())
    }

    fn remove_if_unchanged(&self, path: &WorkspacePath, kept: &SavedFile) -> ToolResult<()> {
        let area = self.area(path.area)?;
        let is_unchanged = |found: Metadata| {
            // A link to a file changes its stamp, and not what it holds.
            found.is_file()
                && (FileStamp::of(&found) == kept.stamp
                    || self.open(path).and_then(|file| hash_of(&file, found.len())).is_ok_and(|hash| hash == kept.hash))
        };
        if area.symlink_metadata(relative(path)).is_ok_and(is_unchanged) {
            area.remove_file(relative(path)).map_err(unsaved)
        } else {
            Ok(())
        }
    }

    fn stored_index(&self) -> ToolResult<Option<Vec<u8>>> {
        Ok(Handle::current().block_on(self.blobs.read(&within(&self.stored, INDEX)))?)
    }

    fn has_seen(&self, stored: Option<&[u8]>) -> bool {
        let hash = blake3::hash(stored.unwrap_or_default());
        std::fs::read(self.root.join(SEEN)).is_ok_and(|seen| seen == hash.as_bytes()) && self.index_file().exists()
    }

    fn note_as_seen(&self, stored: Option<&[u8]>) -> ToolResult<()> {
        std::fs::write(self.root.join(SEEN), blake3::hash(stored.unwrap_or_default()).as_bytes()).map_err(unsaved)
    }

    /// Puts back the files of `index`, unless something is in their place.
    pub(super) fn restore(&self, mut index: Index) -> ToolResult<()> {
        self.put_back(index.files.iter_mut())?;
        self.note(&index, |_| Ok(())).map(drop)
    }

    fn put_back<'a>(&self, files: impl Iterator<Item = (&'a String, &'a mut SavedFile)>) -> ToolResult<()> {
        for (name, kept) in files {
            let path: WorkspacePath = name.parse()?;
            let area = self.area(path.area)?;
            if !area.symlink_metadata(relative(&path)).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                continue;
            }
            let mut staged = self.stage()?;
            Handle::current().block_on(self.blobs.copy_to(&within(&self.stored, &kept.blob), &mut staged))?;
            make_private(staged.as_file(), kept.stamp.is_executable).map_err(unsaved)?;
            kept.stamp = FileStamp::of(&Metadata::from_file(staged.as_file()).map_err(unsaved)?);
            place(staged.path(), &area, &path).map_err(|error| failure(&path, &error))?;
        }
        Ok(())
    }

    pub(super) fn index(&self) -> ToolResult<Index> {
        Index::read(&std::fs::read(self.index_file()).map_err(unsaved)?)
    }

    /// Writes the folder's own copy, once `first` has had the same bytes, and returns them.
    fn note(&self, index: &Index, first: impl FnOnce(Vec<u8>) -> ToolResult<()>) -> ToolResult<Vec<u8>> {
        let json = serde_json::to_vec(index).map_err(|error| unsaved(error.into()))?;
        let mut staged = self.stage()?;
        staged.write_all(&json).map_err(unsaved)?;
        first(json.clone())?;
        staged.persist(self.index_file()).map(|_| json).map_err(|error| unsaved(error.error))
    }

    fn index_file(&self) -> PathBuf {
        self.root.join(LOCAL_INDEX)
    }
}

fn hash_of(file: &std::fs::File, bytes: u64) -> ToolResult<String> {
    Ok(blake3::Hasher::new().update_reader(file.take(bytes)).map_err(unsaved)?.finalize().to_string())
}

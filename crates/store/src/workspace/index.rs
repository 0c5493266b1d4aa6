//! Describes what a workspace held when it was last saved. The index is stored as JSON, so its fields keep their names.

use std::collections::{BTreeMap, BTreeSet};

use guichet_core::error::{ToolError, ToolResult};
use guichet_os::fs::stamp::FileStamp;
use serde::{Deserialize, Serialize};

use super::errors::workspace_write_error;
use crate::quota::FILE_OVERHEAD_BYTES;

const FORMAT: u32 = 1;
/// The index has this name among the workspace's blobs.
pub(super) const INDEX_BLOB: &str = "index.json";
/// Each node has its own copy of the index under this name, with the stamps of its own files.
pub(super) const LOCAL_INDEX_FILE: &str = ".saved.json";

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Index {
    format: u32,
    pub(super) folders: BTreeSet<String>,
    /// The files are listed by their paths.
    pub(super) files: BTreeMap<String, SavedFile>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedFile {
    /// The content is in the blob of this name. New content always gets a new name.
    pub(super) blob: String,
    /// With this BLAKE3 hash, a file whose stamp alone has changed is not stored again.
    pub(super) hash: String,
    pub(super) stamp: FileStamp,
}

impl Index {
    pub(super) fn empty() -> Self {
        Self { format: FORMAT, folders: BTreeSet::new(), files: BTreeMap::new() }
    }

    pub(super) fn from_json(json: &[u8]) -> ToolResult<Self> {
        match serde_json::from_slice::<Self>(json) {
            Ok(index) if index.format <= FORMAT => Ok(index),
            _ => Err(ToolError::failed("The workspace's index is damaged, or of a later version. Tell the user.")),
        }
    }

    pub(super) fn to_json(&self) -> ToolResult<Vec<u8>> {
        serde_json::to_vec(self).map_err(|error| workspace_write_error(error.into()))
    }

    pub(super) fn blobs(&self) -> impl Iterator<Item = &str> {
        self.files.values().map(|file| file.blob.as_str())
    }

    /// Whether this index has the content of `file` at `path`.
    pub(super) fn has_same_blob(&self, path: &str, file: &SavedFile) -> bool {
        self.files.get(path).is_some_and(|listed| listed.blob == file.blob)
    }

    /// Returns how much the workspace counts for in its project's quota.
    pub(super) fn quota_bytes(&self) -> u64 {
        let entries = (self.files.len() + self.folders.len()) as u64;
        self.files.values().map(|file| file.stamp.bytes).sum::<u64>() + entries * FILE_OVERHEAD_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = concat!(
        r#"{"format":1,"folders":["work/a"],"files":{"work/a/b.txt":{"blob":"x1","hash":"00","#,
        r#""stamp":{"bytes":5,"is_executable":false,"inode":7,"changed":[1,2]}}}}"#
    );

    #[test]
    fn a_stored_index_is_written_back_byte_for_byte() {
        assert_eq!(Index::from_json(STORED.as_bytes()).unwrap().to_json().unwrap(), STORED.as_bytes());
    }

    #[test]
    fn an_index_of_a_later_format_is_refused() {
        assert!(Index::from_json(STORED.replace(r#""format":1"#, r#""format":2"#).as_bytes()).is_err());
    }

    #[test]
    fn each_file_and_folder_counts_towards_the_quota() {
        assert_eq!(Index::from_json(STORED.as_bytes()).unwrap().quota_bytes(), 5 + 2 * 4096);
    }
}

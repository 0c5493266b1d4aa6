//! Only a sandbox's folders are watched, and this system has no sandbox.

use std::{io, path::Path};

use super::FolderChange;

pub enum FolderWatcher {}

impl FolderWatcher {
    pub fn new() -> io::Result<Self> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "this system has no sandbox"))
    }

    pub fn add(&mut self, _: &Path) -> io::Result<()> {
        match *self {}
    }

    pub fn folder_count(&self) -> usize {
        match *self {}
    }

    pub fn take_changes(&mut self) -> Vec<FolderChange> {
        match *self {}
    }
}

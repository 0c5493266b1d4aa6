//! A file inherits its rights from the private folder that it lies in, and no sandbox changes them. So nothing is to do.

use std::{ffi::OsStr, fs::File, io};

use cap_std::fs::{Dir, Metadata};

use super::UserId;

/// No program runs as another user here.
impl UserId {
    pub fn owns(self, _: &Metadata) -> bool {
        false
    }

    pub fn take_ownership(self, _: &Dir, _: &OsStr) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

pub fn make_private(_: &File, _is_executable: bool) -> io::Result<()> {
    Ok(())
}

pub fn make_readable_by_all(_: &File) -> io::Result<()> {
    Ok(())
}

pub fn restore_owner_access(_: &Dir, _: &OsStr, _: &Metadata) -> io::Result<()> {
    Ok(())
}

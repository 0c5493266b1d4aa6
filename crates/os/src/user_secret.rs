//! Encrypts a small secret so that only this user can read it, where the system has a way that needs no keyring.

use std::io;

/// Whether [`protect`] works here. On Windows it is DPAPI.
pub const IS_SUPPORTED: bool = cfg!(windows);

#[cfg(windows)]
pub fn protect(secret: &[u8]) -> io::Result<Vec<u8>> {
    crate::win32::dpapi::protect(secret)
}

#[cfg(windows)]
pub fn unprotect(protected: &[u8]) -> io::Result<Vec<u8>> {
    crate::win32::dpapi::unprotect(protected)
}

#[cfg(unix)]
pub fn protect(_: &[u8]) -> io::Result<Vec<u8>> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(unix)]
pub fn unprotect(_: &[u8]) -> io::Result<Vec<u8>> {
    Err(io::Error::other("only Windows can read it, as the user who made it"))
}

//! What identifies a file, whether it is encrypted, and how much room its disk has.

use std::{
    fs::File,
    io,
    os::windows::{
        fs::{MetadataExt, OpenOptionsExt},
        io::AsRawHandle,
    },
    path::Path,
    ptr::null_mut,
};

use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, EncryptFileW, FILE_ATTRIBUTE_ENCRYPTED, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, GetDiskFreeSpaceExW, GetFileInformationByHandle,
};

use super::{check, wide};

/// Opens a file or a folder only to ask about it, which keeps nobody from using it.
pub(crate) fn open_to_inspect(path: &Path, follows_link: bool) -> io::Result<File> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | if follows_link { 0 } else { FILE_FLAG_OPEN_REPARSE_POINT };
    File::options().access_mode(0).custom_flags(flags).open(path)
}

/// Gives the number of the file's volume, and its own number within that.
pub(crate) fn identity(file: &File) -> io::Result<(u64, u64)> {
    let mut found = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: The handle is open, and the pointer has room for the structure.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut found) })?;
    Ok((found.dwVolumeSerialNumber.into(), u64::from(found.nFileIndexHigh) << 32 | u64::from(found.nFileIndexLow)))
}

/// Has the Encrypting File System encrypt each file that is made in `folder`, under our user's key.
pub(crate) fn encrypt(folder: &Path) -> io::Result<()> {
    // SAFETY: The name ends in a zero.
    check(unsafe { EncryptFileW(wide(folder).as_ptr()) })
}

pub(crate) fn is_encrypted(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.file_attributes() & FILE_ATTRIBUTE_ENCRYPTED != 0)
}

/// Gives the size of the disk, and how many of its bytes our user may still fill.
pub(crate) fn total_and_free_bytes(folder: &Path) -> io::Result<(u64, u64)> {
    let mut free = 0;
    let mut total = 0;
    // SAFETY: The name ends in a zero, and each pointer that is not null has room for a count.
    check(unsafe { GetDiskFreeSpaceExW(wide(folder).as_ptr(), &mut free, &mut total, null_mut()) })?;
    Ok((total, free))
}

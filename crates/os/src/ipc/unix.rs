//! An endpoint is a Unix socket.

pub use std::os::unix::net::UnixStream as BlockingStream;
use std::{
    fs::{self, File, Permissions},
    io,
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
};

pub use tokio::net::{
    UnixListener as Listener, UnixStream as Stream,
    unix::{OwnedReadHalf, OwnedWriteHalf},
};

/// A socket's address holds little more than this.
const MAX_ADDRESS_BYTES: usize = 100;

struct Address {
    path: PathBuf,
    /// A deep folder is named by its descriptor, which must stay open while the address is in use.
    _folder: File,
}

impl Address {
    fn of(folder: &Path, name: &str) -> io::Result<Self> {
        let mut path = folder.join(name);
        let folder = File::open(folder)?;
        // Other systems refuse a long address, and say so.
        if cfg!(target_os = "linux") && path.as_os_str().len() >= MAX_ADDRESS_BYTES {
            path = format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into();
        }
        Ok(Self { path, _folder: folder })
    }
}

/// The caller must hold the folder's lock, because an endpoint that is there already is replaced.
pub fn listen(folder: &Path, name: &str) -> io::Result<Listener> {
    let address = Address::of(folder, name)?;
    // There is usually nothing to remove. If something stays in the way, binding reports it.
    let _ = fs::remove_file(&address.path);
    let listener = Listener::bind(&address.path)?;
    fs::set_permissions(&address.path, Permissions::from_mode(0o600))?;
    Ok(listener)
}

pub async fn connect(folder: &Path, name: &str) -> io::Result<Stream> {
    let address = Address::of(folder, name)?;
    Stream::connect(&address.path).await
}

pub fn connect_blocking(folder: &Path, name: &str) -> io::Result<BlockingStream> {
    let address = Address::of(folder, name)?;
    BlockingStream::connect(&address.path)
}

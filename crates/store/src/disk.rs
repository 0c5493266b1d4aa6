//! Keeps room on the home's disk. What agents store stops short of filling it. In case something else fills it, a file
//! holds space in reserve, and gives that up a slice at a time.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use guichet_os::fs::disk::{self, DiskSpace};

use crate::error::{StoreError, StoreResult};

const RESERVE_FILE: &str = "reserve";
const MAX_RESERVE_BYTES: u64 = 32 << 20;
const MAX_HEADROOM_BYTES: u64 = 256 << 20;
/// On a small disk, the reserve and the headroom are each an eighth of it.
const SMALL_DISK_DIVISOR: u64 = 8;
/// Free space is counted up to this much, so that it can be added to as a signed number.
const MAX_FREE_BYTES: u64 = 1 << 60;
/// Whatever filled the disk may take what is left of a slice, so slices are small.
const SLICE_BYTES: u64 = 32 << 10;
const MAX_SLICE_DOUBLINGS: u32 = 16;
/// A refill leaves this much free, since the reserve may just have given it to another process.
const REFILL_MARGIN_BYTES: u64 = 1 << 20;
/// This many agents must use up their shares before the agents' half of the reserve is gone.
const AGENTS_SHARING_THE_RESERVE: u64 = 4;

#[derive(Clone)]
pub(crate) struct Disk {
    home: PathBuf,
}

/// Agents may use half of the reserve, and the operator all of it.
#[derive(Clone, Copy)]
pub(crate) enum Priority {
    Agent,
    Operator,
}

struct Space {
    free: u64,
    headroom: u64,
    full_reserve: u64,
}

/// Returns how many more bytes may be stored in `folder` before its disk is down to the headroom.
pub fn available_disk_bytes(folder: &Path) -> io::Result<u64> {
    let space = Disk::of(folder).space()?;
    Ok(space.free.saturating_sub(space.headroom))
}

impl Disk {
    pub(crate) fn of(home: &Path) -> Self {
        Self { home: home.to_owned() }
    }

    /// Returns how many more bytes agents may store. The number is negative once the headroom is being used.
    pub(crate) fn available_bytes(&self) -> StoreResult<i64> {
        let failed = |error: io::Error| StoreError::Open { place: "The home".to_owned(), cause: error.to_string() };
        let space = self.space().map_err(failed)?;
        Ok(space.free.cast_signed() - space.headroom.cast_signed())
    }

    /// Gives up a slice of the reserve, which doubles with each `attempt` of one write. Returns whether any was left.
    pub(crate) fn release_reserve(&self, priority: Priority, attempt: u32) -> bool {
        self.truncate_reserve(priority, attempt).unwrap_or_else(|error| {
            tracing::debug!(%error, "The disk's reserve could not be released.");
            false
        })
    }

    fn truncate_reserve(&self, priority: Priority, attempt: u32) -> io::Result<bool> {
        let min_length = match priority {
            Priority::Agent => self.space()?.full_reserve / 2,
            Priority::Operator => 0,
        };
        let reserve = File::options().write(true).open(self.home.join(RESERVE_FILE))?;
        reserve.lock()?;
        let length = reserve.metadata()?.len();
        if length <= min_length {
            return Ok(false);
        }
        let slice = SLICE_BYTES << attempt.min(MAX_SLICE_DOUBLINGS);
        reserve.set_len(length.saturating_sub(slice).max(min_length))?;
        Ok(true)
    }

    /// Returns how much of the reserve one agent's audit rows may use. It returns `None` if `bytes` more would need no
    /// reserve, or if the disk cannot be measured.
    pub(crate) fn agents_share_if_full(&self, bytes: u64) -> Option<u64> {
        let space = self.space().ok()?;
        // A row is in the write-ahead log too, and a disk that is full has what the reserve has just given up.
        let is_full = space.free < 2 * (bytes + REFILL_MARGIN_BYTES);
        if is_full { Some(space.full_reserve / 2 / AGENTS_SHARING_THE_RESERVE) } else { None }
    }

    /// Makes room for a few small files, if there is none.
    pub(crate) fn release_if_full(&self, priority: Priority) {
        if self.space().is_ok_and(|space| space.free < SLICE_BYTES) {
            self.release_reserve(priority, 1);
        }
    }

    /// Brings the reserve to its size, or as near to that as the disk allows.
    pub(crate) fn refill_reserve(&self) -> io::Result<()> {
        let space = self.space()?;
        let mut reserve =
            File::options().write(true).create(true).truncate(false).open(self.home.join(RESERVE_FILE))?;
        reserve.lock()?;
        let length = reserve.seek(SeekFrom::End(0))?;
        let growth = space.full_reserve.saturating_sub(length).min(space.free.saturating_sub(REFILL_MARGIN_BYTES));
        if growth == 0 {
            return Ok(());
        }
        if disk::allocate(&reserve, length, growth)? {
            return Ok(());
        }
        // A file system that cannot allocate may compress, so zeros would hold nothing.
        let mut noise = vec![0; growth as usize];
        getrandom::fill(&mut noise).map_err(|error| io::Error::other(error.to_string()))?;
        reserve.write_all(&noise)
    }

    fn space(&self) -> io::Result<Space> {
        let DiskSpace { total_bytes: total, free_bytes } = disk::space(&self.home)?;
        // A file system that states no size is taken to have no limit.
        let free = if total == 0 { u64::MAX } else { free_bytes };
        Ok(Space {
            free: free.min(MAX_FREE_BYTES),
            headroom: MAX_HEADROOM_BYTES.min(total / SMALL_DISK_DIVISOR),
            full_reserve: MAX_RESERVE_BYTES.min(total / SMALL_DISK_DIVISOR),
        })
    }
}

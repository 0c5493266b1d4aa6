//! A process that waits beside each open profile, and seals it if Guichet is killed. It is this binary, started again.

use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use guichet_os::process::{clear_variables, piped::DELAY_AFTER_LOCK, this_program};
use tokio::process::Command;

use super::{LOCK_POLL_INTERVAL, ProfileKey, sealing, working_folder};

/// The argument that makes the binary such a process.
pub const ARGUMENT: &str = "seal-profile";
/// Chromium holds the profile's lock until it has ended.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// The process acts once this is dropped, or once its holder is gone.
pub(super) struct Sealer {
    _pipe: io::PipeWriter,
}

impl Sealer {
    pub(super) fn start(profile: &Path, working: &Path, key: &ProfileKey) -> io::Result<Self> {
        let (input, mut pipe) = io::pipe()?;
        pipe.write_all(&key.0)?;
        let mut command = this_program::command(ARGUMENT);
        clear_variables(&mut command);
        command.args([profile, working]).stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
        Command::from(command).spawn()?;
        Ok(Self { _pipe: pipe })
    }
}

pub fn run() -> io::Result<()> {
    let paths = Vec::from_iter(std::env::args_os().skip(2).map(PathBuf::from));
    let mut key = Vec::new();
    io::stdin().read_to_end(&mut key)?;
    let (Ok(key), [profile, working]) = (key.try_into(), &paths[..]) else {
        return Err(io::Error::other("Only Guichet itself runs this command."));
    };
    let deadline = Instant::now() + LOCK_TIMEOUT;
    while working_folder::find_linked(profile).as_ref() == Some(working) {
        if let Some(_lock) = sealing::try_lock(profile)? {
            std::thread::sleep(DELAY_AFTER_LOCK);
            return sealing::seal(profile, &ProfileKey(key));
        }
        if Instant::now() > deadline {
            return Err(io::ErrorKind::TimedOut.into());
        }
        std::thread::sleep(LOCK_POLL_INTERVAL);
    }
    // It is sealed already, or it was never filled, or the profile has been deleted.
    working_folder::remove_unlinked(working)
}

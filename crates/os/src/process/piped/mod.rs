//! A child that is driven over a pair of pipes and ends when they close, as Chromium does.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::time::Duration;

#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;

const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

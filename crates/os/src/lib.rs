//! All that Guichet needs of the operating system. No other crate but `sandbox` knows which system it runs on.
//!
//! Each module has the same interface on Linux, macOS and Windows. A small difference is a pair of functions, and a large
//! one is a file for each system. The calls of the Windows API are in `win32`. Only Linux's sandbox uses `seccomp`.

pub mod code_pages;
pub mod desktop;
pub mod fs;
pub mod heap;
pub mod ipc;
pub mod open_files;
pub mod peer;
pub mod process;
#[cfg(target_os = "linux")]
pub mod seccomp;
pub mod signals;
pub mod system;
pub mod terminal;
pub mod user_secret;
#[cfg(windows)]
mod win32;

//! All that Guichet needs of the operating system. No other crate but `sandbox` knows which system it runs on.

pub mod desktop;
pub mod fs;
pub mod ipc;
pub mod open_files;
pub mod peer;
pub mod process;
pub mod signals;
pub mod system;
pub mod terminal;

//! The formats of the operator's files, with a module for each.

pub mod domains;
pub mod home_config;
pub mod local_servers;
pub mod powershell;
pub mod settings;
pub mod state;
pub mod tools;

//! Edits the operator's files as a person would: in the style that each has, and with every comment kept.

pub(crate) mod agents;
pub(crate) mod client_files;
mod comments;
pub(crate) mod domains;
mod file;
mod json_lists;
pub(crate) mod rules;
pub(crate) mod servers;
mod toml;
mod toml_lists;

pub(crate) use self::file::{edit_file, edit_state_file, restore_file};

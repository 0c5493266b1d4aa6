//! Reads and checks the operator's files, and decides how far each project is trusted.
//!
//! Nothing here edits a file. That is left to `guichet_admin`.

pub mod built_in;
pub mod files;
mod folder;
mod home;
mod project_files;
mod projects;
mod selection;
mod shell;
mod source;
pub mod trust;

pub use crate::{
    folder::ProjectFolder,
    home::{CONTROL_SOCKET_NAME, ControlSocket, DEFAULT_PROJECT, Home, non_empty_variable},
    project_files::ProjectFiles,
    projects::{Projects, ServedProject},
    selection::ProjectSelection,
    shell::shell_quote,
    source::{SourceFile, WithWarnings, unknown_name},
};

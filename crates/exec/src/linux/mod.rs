//! What running programs needs of Linux.

pub mod entry;
mod filter;
pub(crate) mod open_files;
mod process;
mod sandbox;
mod tree;

pub(crate) use self::{
    process::{Printed, Process},
    sandbox::{Plan, ROOT, Sandbox},
    tree::Tree,
};

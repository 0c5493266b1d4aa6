//! Every change that the console or a command can make, and everything that they can read.
//!
//! A caller holds a [`HomeAdmin`], a [`ProjectAdmin`] or a [`RuntimeAdmin`], and passes it to a function of the module
//! for the topic. The store, the gate and the browser in those handles are private to this crate, as are the editors of
//! files and the writer of audit rows. So a change that has no function here cannot be made.

pub mod agents;
pub mod approvals;
mod audit;
pub mod audit_log;
pub mod background;
pub mod backups;
pub mod browser;
pub mod clients;
pub mod collections;
pub mod data;
pub mod diagnostics;
pub mod domains;
mod edit;
pub mod files;
pub mod grants;
mod handles;
pub mod init;
pub mod master_key;
pub mod retention;
pub mod secrets;
pub mod servers;
pub mod serving;
pub mod sessions;
pub mod trust;
mod unmasking;

pub use guichet_store::{StoreError, StoreResult, random};

pub use crate::{
    audit::Via,
    handles::{HomeAdmin, ProjectAdmin, RuntimeAdmin},
};

/// Gives property tests a fixed seed and no regression files, so that they have the same result everywhere.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(9315),
        failure_persistence: None,
        ..Default::default()
    }
}

//! Holds the types that every other crate uses, and the policy that can be decided without I/O.
//!
//! The modules point one way. In order, each may use those before it: `blocking`, `task`, `text`, `trace`, `ability`,
//! `error`, `json`, `names`, `path`, `network`, `secret`, `spec`, `settings`, `policy`, `conversation` and `tool`.

pub mod ability;
pub mod blocking;
pub mod conversation;
pub mod error;
pub mod json;
pub mod names;
pub mod network;
pub mod path;
pub mod policy;
pub mod secret;
pub mod settings;
pub mod spec;
mod task;
pub mod text;
pub mod tool;
pub mod trace;

pub use task::spawn;

/// Gives property tests a fixed seed and no regression files, so that they have the same result everywhere.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(9315),
        failure_persistence: None,
        ..Default::default()
    }
}

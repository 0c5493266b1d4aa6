//! The words that every other crate speaks, and the policy that can be decided without I/O.

pub mod address;
pub mod approval_waits;
pub mod binding;
pub mod builtin;
pub mod call;
pub mod conversation;
pub mod custom;
pub mod domain;
pub mod error;
pub mod flow;
pub mod foreign;
pub mod grant;
pub mod invoker;
pub mod javascript;
pub mod json;
pub mod mentions;
pub mod names;
pub mod network;
pub mod output;
pub mod path;
pub mod powershell;
pub mod project;
pub mod redaction;
pub mod relay;
pub mod rule;
pub mod secret;
pub mod settings;
pub mod shorten;
pub mod site;
pub mod spelling;
pub mod template;
pub mod text;
pub mod tool;
pub mod trace;
pub mod upstream;
pub mod webhook;
pub mod words;

/// A fixed seed and no regression files, so that a property test gives the same result everywhere.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(9315),
        failure_persistence: None,
        ..Default::default()
    }
}

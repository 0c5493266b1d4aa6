//! Puts a server together from its store, its providers of tools and its gate, and keeps it running.
//!
//! Whoever has a [`Runtime`] can change anything. So only `guichet_admin` and the server's own wiring are given one.

mod health_probes;
mod node_affinity;
pub mod providers;
mod recovery;
mod runtime;
pub mod storage;

pub use crate::runtime::{Runtime, RuntimeOptions};

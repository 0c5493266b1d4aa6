//! The way of a call through the gate.
//!
//! A door hands the call to [`Gate::call`] in `gate.rs`, and a script to the invoker in `invoker.rs`. `task.rs` gives
//! it a task of its own, which takes the steps of `pass.rs`, writes the last audit row and replies.

mod call_state;
mod call_tracker;
mod caller;
mod deadline;
mod gate;
mod invoker;
mod pass;
mod task;
#[cfg(test)]
mod tests;
mod unfinished;

pub use self::gate::{CallRequest, Gate};

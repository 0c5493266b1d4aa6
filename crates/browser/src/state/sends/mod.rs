//! Holds what pages send until the operator has seen it, on the sites where the agent acts without being asked.
//!
//! `screening` decides whether a paused request passes, is held or is dropped. `holding` takes a held one through the
//! gate, and `dropping` logs a dropped one. `request`, `body` and `graphql` describe it for the operator.

mod body;
mod dropping;
mod graphql;
mod holding;
mod report;
mod request;
mod screening;
mod state;
mod tracker;

pub use self::holding::send_spec;
pub(super) use self::screening::{confirm, may_change_something, must_confirm};
pub(crate) use self::{
    report::{HELD_ADVICE, SendReport},
    tracker::{RunningAction, Sends},
};

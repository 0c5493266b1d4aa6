//! Holds what pages send until the operator has seen it, on the sites where the agent acts without being asked.

mod body;
mod graphql;
mod holding;
mod report;
mod request;
mod screening;
mod state;

pub use self::holding::send_spec;
pub(crate) use self::{
    report::{HELD_ADVICE, SendReport},
    screening::{confirm, may_change_something, must_confirm},
    state::{RunningAction, Sends},
};

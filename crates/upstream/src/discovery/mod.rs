//! Asks an upstream for all that it offers, and says how that differs from the last time.

mod changes;
mod fetch;
mod lists;
mod schemas;

pub use self::{
    changes::{Change, Changes, DiscoveryReport},
    lists::{Discovery, LeftOut},
};
pub(crate) use self::{
    fetch::discover,
    lists::{Entry, ListKind},
};

//! Applies the operator's policy to calls. The policy itself is pure, and is in [`guichet_core::policy`].

mod enforcer;
pub(crate) mod flow;
mod rules;
mod throttle;

pub(crate) use self::{
    enforcer::{PolicyChanges, PolicyEnforcer, access_withdrawn, before_start},
    rules::{apply_rules, site_for_rules},
    throttle::Throttle,
};

//! The one gate that every call goes through. It knows tools and callers, and no protocol.
//!
//! Start at `Gate::pass` in `pipeline/pass.rs`, which lists the steps of a call. Every other module is a part that
//! those steps use, and none of them knows the [`Gate`].

pub mod approval;
mod audit;
mod conversations;
pub mod health;
pub mod identity;
pub mod output;
mod pipeline;
mod policy;
mod telemetry;
mod tools;

pub use crate::{
    output::stored_media,
    pipeline::{CallRequest, Gate},
    tools::{
        CallTarget, FencedDeclaration, ListedOffer, ListedTool, check_schema, describe_hidden_upstreams,
        gate_tool_specs, transfer_spec,
    },
};

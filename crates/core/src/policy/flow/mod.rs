//! The flow guard remembers what a conversation has read, and decides which calls must therefore ask.
//!
//! It never looks for private data in a call, since a model can encode that. It knows which recipients and sites the
//! operator has approved, and which addresses were copied whole from outside text.
//!
//! Start at [`Flow`], in `guard`. It makes a [`Review`] of each [`Proposal`], from what `private_reads`, `approvals`
//! and `links` remember, and `explanation` puts that review into words.

mod approvals;
mod explanation;
mod guard;
mod links;
mod outbound;
mod private_reads;
mod reach;
mod recent;
mod recipients;
mod review;
mod source;
#[cfg(test)]
mod tests;

pub use self::{
    explanation::{Explanation, FlaggedValue, list_sites},
    guard::{Flow, FlowState},
    links::{NavigationKind, may_encode_a_link},
    outbound::{Outbound, Payload, Sink},
    reach::{Reach, named_sites, script_sites},
    review::{Proposal, Review},
    source::Source,
};

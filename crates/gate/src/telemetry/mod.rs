//! Reports calls to the operator's monitoring, as metrics and as tracing spans.

mod metrics;
mod outcome;
pub(crate) mod spans;

pub(crate) use self::{metrics::Metrics, outcome::outcome_label};

//! Writes the gate's rows in the audit log: a call's intent before it runs, and its outcome or its refusal after.

mod call_audit;
mod masking;
mod rejected;
mod retention;
mod unanswered;

pub(crate) use self::{
    call_audit::{Audited, CallAudit},
    rejected::record_rejected_request,
    unanswered::UnansweredBudget,
};

//! Approvals: which calls wait for the operator, and what the operator's answer does.
//!
//! - `ApprovalRequirement::decide`, in `requirement.rs`, decides whether a call needs approval.
//! - `Approvals::ask`, in `approvals.rs`, makes the request, and `waiting.rs` waits for its answer.
//! - `ApprovalQueue::decide_approval`, in `queue.rs`, applies the answer to the calls that wait.

mod allowance;
mod approvals;
mod console_link;
mod file_holds;
mod named_files;
mod queue;
mod queued_request;
mod request;
mod requirement;
mod sends;
mod sharing;
mod ticket;
mod waiting;

pub use self::{
    allowance::Allowance,
    approvals::Approvals,
    console_link::{ConsoleLink, OpenPage},
    request::{AnswerError, ApprovalAnswer, ApprovalRequest, ApprovalScope},
};
pub(crate) use self::{
    file_holds::{FileHold, FileHolds},
    named_files::{check_files_unchanged, digest_named_files},
    queued_request::{ApprovalQuestion, ApprovalSnapshot},
    requirement::{ApprovalOutcome, ApprovalRequirement},
    sends::confirms_sends,
    sharing::ApprovalSharing,
    waiting::{await_answer, is_background, max_wait, report_waiting},
};

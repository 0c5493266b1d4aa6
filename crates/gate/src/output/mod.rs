//! Turns a tool's result into what its caller receives: redaction, then media policy, then spill, then fence.

mod fence;
mod presenter;
mod redaction;
mod response;
mod stored;

pub(crate) use self::{
    fence::{Fence, is_fenced},
    presenter::{GrantedTool, Presenter},
    redaction::{passwords_for, redact_result},
    stored::StoredResult,
};
pub use self::{
    response::{CallResponse, CallStatus},
    stored::stored_media,
};

pub mod allowance;
pub mod approvals;
pub mod console_link;
pub(crate) mod file_holds;
pub(crate) mod requirement;
pub(crate) mod sends;
pub(crate) mod sharing;
pub(crate) mod waiting;

//! What the gate does to every call: approvals, the audit log, secrets and the flow guard.

mod approval_links;
mod approvals;
mod approved_files;
mod audit;
mod audit_rows;
mod flow;
mod readiness;
mod secrets;
mod withdrawal;

//! Says how the gate treats the tools of the `data` server, and which quota they write under.

use guichet_core::{spec::ToolPolicy, tool::call::Call};
use guichet_store::quota::Quota;

/// What is stored may be written back, so a word in it is not masked for having been typed as a password.
pub(crate) const READS: ToolPolicy = ToolPolicy::READS.verbatim().reads_project_data();
pub(crate) const WRITES: ToolPolicy = ToolPolicy::MOVES.verbatim();
/// Deleting entries one by one empties a collection as surely as clearing it does.
pub(crate) const DELETES: ToolPolicy = ToolPolicy::ACTS.covered_by_script().verbatim();

pub(crate) fn project_quota(call: &Call) -> Quota {
    Quota::of(&call.conversation.project())
}

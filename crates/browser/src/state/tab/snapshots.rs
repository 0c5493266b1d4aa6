//! What one snapshot of a tab leaves for the next.

#[derive(Default)]
pub(crate) struct SnapshotMemory {
    pub(crate) progress: Option<SnapshotProgress>,
    pub(crate) baseline: Option<Baseline>,
}

/// How far the latest snapshot has come, so that a cursor can continue it.
pub(crate) struct SnapshotProgress {
    /// Numbers the cursors.
    pub(crate) number: u64,
    /// The frames that are being read, outermost first.
    pub(crate) open_frames: Vec<OpenFrame>,
    /// The last part and the cursor that gave it are kept, in case that reply was lost.
    pub(crate) last_cursor: Option<String>,
    pub(crate) last_part: SnapshotPart,
}

pub(crate) struct OpenFrame {
    pub(crate) id: String,
    /// The frame's lines are indented by this many levels.
    pub(crate) depth: usize,
}

#[derive(Clone)]
pub(crate) struct SnapshotPart {
    pub(crate) text: String,
    /// The cursor for the next part, if there is one.
    pub(crate) cursor: Option<String>,
}

/// The outline as the agent last read it, from the top of the page.
pub(crate) struct Baseline {
    pub(crate) document_id: String,
    pub(crate) text: String,
    pub(crate) is_whole: bool,
    /// Whether the next part that a cursor gives follows on `text`.
    pub(crate) is_growing: bool,
}

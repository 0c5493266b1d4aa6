//! Compares a page's outline with what the agent has read of it.

use std::time::{Duration, Instant};

use guichet_core::{blocking, text::limit::TextLimit};
use similar::{
    Change, ChangeTag, DiffOp, DiffTag,
    algorithms::{Capture, Compact, Replace, myers},
};

use super::snapshot::read_outline;
use crate::{
    page::{Page, error::PageResult},
    state::tab::snapshots::Baseline,
};

/// What lies beyond this is not compared.
const MAX_BASELINE_BYTES: usize = 1 << 20;
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);
const CONTEXT_LINES: usize = 1;

pub(super) enum PartKind {
    TopOfPage,
    /// The first part of one element or frame.
    Element,
    /// A part that a cursor gave.
    Continuation,
}

/// Adds a part of a snapshot to the baseline, if it follows on from the top of the page.
pub(super) fn note_part_read(page: &mut Page, kind: PartKind, text: &str, is_whole: bool) {
    let document_id = page.tab.document_id();
    let Some(memory) = page.snapshot_memory() else { return };
    match (kind, &mut memory.baseline) {
        (PartKind::TopOfPage, baseline) => {
            *baseline = Some(Baseline { document_id, text: text.to_owned(), is_whole, is_growing: true });
        }
        (PartKind::Continuation, Some(baseline)) if baseline.is_growing && baseline.text.len() < MAX_BASELINE_BYTES => {
            baseline.text += text;
            baseline.is_whole = is_whole;
        }
        (_, Some(baseline)) => baseline.is_growing = false,
        (_, None) => {}
    }
}

/// Returns `None` if there is nothing to compare with, or if the changes would not fit the budget.
pub(crate) async fn read_changes(page: &mut Page, budget: TextLimit) -> PageResult<Option<String>> {
    let document_id = page.tab.document_id();
    let baseline = page.snapshot_memory().and_then(|memory| memory.baseline.take());
    let Some(old) = baseline.filter(|old| old.document_id == document_id) else { return Ok(None) };
    let new = read_outline(page, TextLimit::of_chars(old.text.len().saturating_add(budget.chars))).await?;
    let Comparison { mut changes, compared_text } =
        blocking::run_if(blocking::is_large(new.text.len()), || compare(&old.text, &new.text, old.is_whole));
    if !budget.admits(&changes) || old.is_whole && !new.is_whole {
        return Ok(None);
    }
    if changes.is_empty() {
        changes += "Nothing has changed.\n";
    }
    if !old.is_whole {
        changes += "(Only the part of the page that had been read was compared.)\n";
    }
    if let Some(memory) = page.snapshot_memory() {
        memory.baseline = Some(Baseline { text: compared_text, is_growing: false, ..old });
    }
    Ok(Some(changes))
}

struct Comparison {
    /// The lines that differ, each group with a line around it.
    changes: String,
    /// The part of the new text that the changes account for.
    compared_text: String,
}

fn compare(old: &str, new: &str, is_old_whole: bool) -> Comparison {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let mut steps = diff_lines(&old, &new);
    // What follows the end of a part is not new, only unread.
    steps.pop_if(|last| !is_old_whole && last.tag() == DiffTag::Insert);
    let compared_lines = steps.last().map_or(0, |last| last.new_range().end);
    let format_group = |group: Vec<DiffOp>| {
        String::from_iter(group.iter().flat_map(|step| step.iter_changes(&old, &new)).map(format_change))
    };
    let groups = Vec::from_iter(similar::group_diff_ops(steps, CONTEXT_LINES).into_iter().map(format_group));
    Comparison { changes: groups.join("…\n"), compared_text: new[..compared_lines].concat() }
}

/// `TextDiff` would bring every algorithm of the library into the binary.
fn diff_lines(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    let mut steps = Compact::new(Replace::new(Capture::new()), old, new);
    let deadline = Instant::now() + DIFF_TIMEOUT;
    let Ok(()) = myers::diff_deadline(&mut steps, old, 0..old.len(), new, 0..new.len(), Some(deadline));
    steps.into_inner().into_inner().into_ops()
}

fn format_change(change: Change<&str>) -> String {
    let sign = match change.tag() {
        ChangeTag::Equal => ' ',
        ChangeTag::Delete => '-',
        ChangeTag::Insert => '+',
    };
    format!("{sign} {}", change.value())
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "a\nb\nc\nd\ne\nf\n";
    const NEW: &str = "a\nB\nc\nd\ne\nf\ng\n";

    #[test]
    fn each_change_has_a_line_around_it() {
        let comparison = compare(OLD, NEW, true);
        assert_eq!(comparison.changes, "  a\n- b\n+ B\n  c\n…\n  f\n+ g\n");
        assert_eq!(comparison.compared_text, NEW);
    }

    #[test]
    fn the_unread_rest_of_a_page_is_no_change() {
        let comparison = compare(OLD, NEW, false);
        assert_eq!(comparison.changes, "  a\n- b\n+ B\n  c\n");
        assert_eq!(comparison.compared_text, "a\nB\nc\nd\ne\nf\n");
    }
}

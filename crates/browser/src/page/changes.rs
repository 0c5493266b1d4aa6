//! Compares a page's outline with what the agent has read of it.

use std::time::Duration;

use similar::{ChangeTag, DiffTag, TextDiff};

use super::{Page, page_error::PageResult};

/// In bytes. What lies beyond is not compared.
const MAX_BASELINE_BYTES: usize = 1 << 20;
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// The outline as the agent last read it, from the top of the page.
pub(crate) struct Baseline {
    document: String,
    text: String,
    is_whole: bool,
    /// Whether the next part that a cursor gives follows on `text`.
    is_growing: bool,
}

impl Page {
    pub(super) fn note_read(&mut self, text: &str, is_a_later_part: bool, is_of_the_page: bool, is_whole: bool) {
        let document = self.tab.document();
        let Some(memory) = &mut self.turn else { return };
        match &mut memory.baseline {
            _ if is_of_the_page && !is_a_later_part => {
                memory.baseline = Some(Baseline { document, text: text.to_owned(), is_whole, is_growing: true });
            }
            Some(read) if is_a_later_part && read.is_growing && read.text.len() < MAX_BASELINE_BYTES => {
                read.text += text;
                read.is_whole = is_whole;
            }
            read => read.iter_mut().for_each(|read| read.is_growing = false),
        }
    }

    /// `None` if there is nothing to compare with, or if the changes would not fit the budget.
    pub(crate) async fn changes(&mut self, budget: usize) -> PageResult<Option<String>> {
        let document = self.tab.document();
        let baseline = self.turn.as_mut().and_then(|memory| memory.baseline.take());
        let Some(old) = baseline.filter(|old| old.document == document) else { return Ok(None) };
        let (new, is_whole) = self.outline(old.text.len() + budget).await?;
        let (mut changes, text) = compare(&old.text, &new, old.is_whole);
        if changes.len() > budget || old.is_whole && !is_whole {
            return Ok(None);
        }
        if changes.is_empty() {
            changes += "Nothing has changed.\n";
        }
        if !old.is_whole {
            changes += "(Only the part of the page that had been read was compared.)\n";
        }
        if let Some(memory) = &mut self.turn {
            memory.baseline = Some(Baseline { text, is_growing: false, ..old });
        }
        Ok(Some(changes))
    }
}

/// The lines that differ, each group with a line around it, and the part of `new` that they account for.
fn compare(old: &str, new: &str, is_old_whole: bool) -> (String, String) {
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old, new);
    let mut steps = diff.ops().to_vec();
    // What follows the end of a part is not new, only unread.
    steps.pop_if(|last| !is_old_whole && last.tag() == DiffTag::Insert);
    let known = new.split_inclusive('\n').take(steps.last().map_or(0, |last| last.new_range().end)).collect();
    let line = |change: similar::Change<&str>| match change.tag() {
        ChangeTag::Equal => format!("  {}", change.value()),
        ChangeTag::Delete => format!("- {}", change.value()),
        ChangeTag::Insert => format!("+ {}", change.value()),
    };
    let groups = similar::group_diff_ops(steps, 1).into_iter();
    let groups =
        groups.map(|group| group.iter().flat_map(|step| diff.iter_changes(step)).map(line).collect::<String>());
    (Vec::from_iter(groups).join("…\n"), known)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unread_rest_of_a_page_is_no_change() {
        let old = "a\nb\nc\nd\ne\nf\n";
        let new = "a\nB\nc\nd\ne\nf\ng\n";
        assert_eq!(compare(old, new, true), ("  a\n- b\n+ B\n  c\n…\n  f\n+ g\n".to_owned(), new.to_owned()));
        assert_eq!(compare(old, new, false), ("  a\n- b\n+ B\n  c\n".to_owned(), "a\nB\nc\nd\ne\nf\n".to_owned()));
    }
}

//! Changes the lists of texts in a JSON file that is one list, or an object of lists, and keeps its layout.
//!
//! The parser's editable tree takes time for the whole list at each change, so it is changed once at most.

use std::ops::Range;

use jsonc_parser::{
    CollectOptions, ParseOptions, Scanner,
    ast::{Array, Value},
    common::Ranged,
    cst::CstRootNode,
    parse_to_ast,
    tokens::Token,
};

/// A list on one line is spread over lines when it gets an entry, unless it is longer than this.
const MAX_ENTRIES_TO_SPREAD: usize = 200;
/// Stands for the new entries until they are put in. No entry is like it, and no comment holds it by chance.
const PLACEHOLDER: &str = "\u{f8ff}new entries\u{f8ff}";

/// Adds to the file's one list, or to its list under `key`.
pub(super) fn push_entries(text: &str, key: &str, entries: &[String]) -> anyhow::Result<String> {
    if entries.is_empty() {
        return Ok(text.to_owned());
    }
    let root = CstRootNode::parse(text, &ParseOptions::default())?;
    let list = root.object_value().map_or_else(|| root.array_value_or_set(), |object| object.array_value_or_set(key));
    if list.elements().len() <= MAX_ENTRIES_TO_SPREAD {
        list.ensure_multiline();
    }
    let placeholder = list.append(PLACEHOLDER.into()).to_string();
    let text = root.to_string();
    let (before, after) = text.rsplit_once(&placeholder).ok_or_else(|| anyhow::anyhow!("The list took no entry."))?;
    let separator = match before.rsplit_once('\n') {
        Some((_, indent)) if indent.trim().is_empty() => format!(",\n{indent}"),
        _ => ", ".to_owned(),
    };
    let quoted = Vec::from_iter(entries.iter().map(|entry| serde_json::Value::from(entry.as_str()).to_string()));
    Ok([before, &quoted.join(&separator), after].concat())
}

/// Removes from the file's one list, or from its lists under `keys`. An entry that has a line to itself takes that
/// line with it.
pub(super) fn remove_entries(text: &str, keys: &[&str], is_removed: impl Fn(&str) -> bool) -> anyhow::Result<String> {
    let root = parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default())?.value;
    let lists = match &root {
        Some(Value::Object(object)) => keys.iter().filter_map(|key| object.get_array(key)).collect(),
        root => Vec::from_iter(root.as_ref().and_then(Value::as_array)),
    };
    let mut cuts = Vec::from_iter(lists.into_iter().flat_map(|list| cuts_in(text, list, &is_removed)));
    cuts.sort_by_key(|cut| cut.start);
    let mut kept = String::new();
    let mut done = 0;
    for cut in cuts {
        kept += &text[done..cut.start.max(done)];
        done = done.max(cut.end);
    }
    Ok(kept + &text[done..])
}

/// Returns the ranges of `text` that must go for the removed entries of `list`.
fn cuts_in(text: &str, list: &Array<'_>, is_removed: impl Fn(&str) -> bool) -> Vec<Range<usize>> {
    let mut cuts = Vec::new();
    let mut last_kept = None;
    for entry in &list.elements {
        if !entry.as_string_lit().is_some_and(|entry| is_removed(&entry.value)) {
            last_kept = Some(entry);
            continue;
        }
        let mut range = entry.start()..entry.end();
        match comma_after(text, range.end) {
            Some(comma) if is_blank(&text[range.end..comma]) => range.end = comma + 1,
            Some(comma) => cuts.push(comma..comma + 1),
            // The list had no trailing comma, and must not be left with one.
            None => {
                let comma = last_kept.and_then(|kept| comma_after(text, kept.end()));
                cuts.extend(comma.map(|comma| comma..with_spaces_after(text, comma + 1)));
            }
        }
        cuts.push(whole_line(text, &range).unwrap_or(range.start..with_spaces_after(text, range.end)));
    }
    cuts
}

fn comma_after(text: &str, offset: usize) -> Option<usize> {
    let mut scanner = Scanner::new(&text[offset..], &Default::default());
    loop {
        match scanner.scan().ok()?? {
            Token::CommentLine(_) | Token::CommentBlock(_) => {}
            Token::Comma => return Some(offset + scanner.token_start()),
            _ => return None,
        }
    }
}

fn is_blank(text: &str) -> bool {
    text.trim_matches([' ', '\t']).is_empty()
}

/// Moves `offset` past any spaces, unless they stand before a comment.
fn with_spaces_after(text: &str, offset: usize) -> usize {
    let rest = text[offset..].trim_start_matches([' ', '\t']);
    if rest.starts_with('/') { offset } else { text.len() - rest.len() }
}

/// Returns the line of `range`, if that has nothing else but perhaps a comment at its end.
fn whole_line(text: &str, range: &Range<usize>) -> Option<Range<usize>> {
    let above = text[..range.start].trim_end_matches([' ', '\t']);
    let rest = text[range.end..].trim_start_matches([' ', '\t', '\r']);
    if !above.ends_with('\n') || !(rest.starts_with('\n') || rest.starts_with("//")) {
        return None;
    }
    Some(above.len()..text.len() - rest.len() + rest.find('\n')? + 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Matches what may stand around an entry.
    const FILLER: &str = r"( |\n|/\*,\*/|//,\n){0,2}";

    #[test]
    fn what_stays_keeps_its_layout() {
        let cases = [
            (r#"["x", "a", "x", "b", "x"]"#, r#"["a", "b"]"#),
            ("[\n  \"a\", // A\n  \"x\" // X\n]", "[\n  \"a\" // A\n]"),
            (
                "{\"b\": [\n  \"x\",\n  // Above.\n  \"a\",\n], \"c\": [\"x\"]}",
                "{\"b\": [\n  // Above.\n  \"a\",\n], \"c\": []}",
            ),
        ];
        for (before, after) in cases {
            assert_eq!(remove_entries(before, &["b", "c"], |entry| entry == "x").unwrap(), after);
        }
    }

    #[test]
    fn a_short_list_gets_a_line_for_each_entry() {
        let added = push_entries(r#"["a"]"#, "b", &["c".to_owned(), "d".to_owned()]);
        assert_eq!(added.unwrap(), "[\n  \"a\",\n  \"c\",\n  \"d\"\n]");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_list_in_any_layout_has_the_right_entries_afterwards(
            entries in prop::collection::vec((FILLER, "[ax]", FILLER), 0..6),
            has_trailing_comma: bool,
        ) {
            let written = entries.iter().map(|(before, entry, after)| format!("{before}\"{entry}\"{after}"));
            let written = Vec::from_iter(written);
            let end = if has_trailing_comma && !entries.is_empty() { ",]" } else { "]" };
            let text = remove_entries(&format!("[{}{end}", written.join(",")), &[], |entry| entry == "x").unwrap();
            let text = push_entries(&text, "b", &["c".to_owned(), "d".to_owned()]).unwrap();

            let kept = entries.iter().map(|(_, entry, _)| entry.as_str()).filter(|entry| *entry == "a");
            let strict = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
            let read = CstRootNode::parse(&text, &strict).unwrap().to_serde_value();
            prop_assert_eq!(read, Some(serde_json::Value::from_iter(kept.chain(["c", "d"]))));
        }
    }
}

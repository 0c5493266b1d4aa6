//! Changes a list in TOML, and keeps its layout. In `toml_edit`, what stands before an entry holds the comment at the
//! end of the line above, and what trails the list holds that of its last line.

use std::collections::HashSet;

use toml_edit::{Array, Item, RawString, Value};

use super::toml::{remove_key, set_value};

/// Writes the `tools` of a grant or a ceiling. To have no list means all tools.
pub(super) fn set_tool_list(table: &mut Item, names: Option<&[String]>) {
    match names {
        Some(names) => set_list(table, "tools", names),
        None => remove_key(table, "tools"),
    }
}

/// The names that stay keep their places.
pub(super) fn set_list(table: &mut Item, key: &str, names: &[String]) {
    let mut list = table.get(key).and_then(Item::as_array).cloned().unwrap_or_default();
    let wanted = HashSet::<_>::from_iter(names.iter().map(String::as_str));
    remove_entries(&mut list, |entry| entry.as_str().is_none_or(|name| !wanted.contains(name)));
    let mut listed = HashSet::<_>::from_iter(list.iter().filter_map(Value::as_str));
    let new = Vec::from_iter(names.iter().filter(|name| listed.insert(name.as_str())).cloned());
    push_entries(&mut list, &new);
    set_value(table, key, list);
}

/// The comment at the end of an entry's line goes with it.
pub(super) fn remove_entries(list: &mut Array, is_removed: impl Fn(&Value) -> bool) {
    if !list.iter().any(&is_removed) {
        return;
    }
    move_suffix_to_list(list);
    let mut kept = Vec::<Value>::new();
    while let Some(last) = list.len().checked_sub(1) {
        let entry = list.remove(last);
        if !is_removed(&entry) {
            kept.push(entry);
            continue;
        }
        let before = text_of(entry.decor().prefix());
        let after = kept.last().map_or_else(|| text_of(Some(list.trailing())), |next| text_of(next.decor().prefix()));
        let joined = match (before.rsplit_once('\n'), after.split_once('\n')) {
            (Some((above, _)), Some((_, below))) => format!("{above}\n{below}"),
            (Some(_), None) => before,
            (None, _) => after,
        };
        match kept.last_mut() {
            Some(next) => next.decor_mut().set_prefix(joined),
            None => list.set_trailing(joined),
        }
    }
    for entry in kept.into_iter().rev() {
        list.push_formatted(entry);
    }
    format_if_on_one_line(list);
}

pub(super) fn push_entries(list: &mut Array, texts: &[String]) {
    if texts.is_empty() {
        return;
    }
    move_suffix_to_list(list);
    let indents = list.iter().filter_map(|entry| Some(text_of(entry.decor().prefix()).rsplit_once('\n')?.1.to_owned()));
    let indent = indents.last().unwrap_or_else(|| "  ".to_owned());
    for text in texts {
        match text_of(Some(list.trailing())).rsplit_once('\n') {
            Some((above, below)) => {
                list.push_formatted(Value::from(text).decorated(format!("{above}\n{indent}"), ""));
                list.set_trailing(format!("\n{below}"));
                list.set_trailing_comma(true);
            }
            None => list.push(text),
        }
    }
    format_if_on_one_line(list);
}

/// Without a comma after it, the last entry holds what would trail the list. This moves that to the list.
fn move_suffix_to_list(list: &mut Array) {
    if list.trailing_comma() {
        return;
    }
    let trailing = text_of(Some(list.trailing()));
    let Some(last) = list.iter_mut().last() else { return };
    let suffix = text_of(last.decor().suffix());
    last.decor_mut().set_suffix("");
    list.set_trailing(suffix + &trailing);
}

fn format_if_on_one_line(list: &mut Array) {
    if !list.iter().any(|entry| entry.to_string().contains('\n')) && !text_of(Some(list.trailing())).contains('\n') {
        list.fmt();
    }
}

fn text_of(text: Option<&RawString>) -> String {
    text.and_then(RawString::as_str).unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use toml_edit::DocumentMut;

    use super::{super::comments::keep_in_toml, *};

    fn with_names(before: &str, names: &[&str]) -> String {
        let mut document: DocumentMut = before.parse().unwrap();
        set_list(document.as_item_mut(), "t", &Vec::from_iter(names.iter().map(ToString::to_string)));
        keep_in_toml(document.to_string(), before)
    }

    #[test]
    fn a_list_keeps_its_layout_and_each_comment_once() {
        let before = "t = [ # all\n  'a', # A\n  # Above.\n  'b', # B\n  'c' # C\n]\n";
        let cases = [
            (&["a", "c", "d"][..], "t = [ # all\n  'a', # A\n  # Above.\n  'c', # C\n  \"d\",\n]\n# B\n"),
            (&["b"], "t = [ # all\n  # Above.\n  'b' # B\n]\n# A\n# C\n"),
            (&["d"], "t = [ # all\n  # Above.\n  \"d\",\n]\n# A\n# B\n# C\n"),
            (&["c", "b", "a"], before),
        ];
        for (names, after) in cases {
            assert_eq!(with_names(before, names), after);
        }
        assert_eq!(with_names("t = ['a', 'b'] # T\n", &["b", "c"]), "t = ['b', \"c\"] # T\n");
        assert_eq!(with_names("t = [\n  'a', 'b',\n  'c']\n", &["b", "c", "d"]), "t = [\n  'b',\n  'c', \"d\"]\n");
    }
}

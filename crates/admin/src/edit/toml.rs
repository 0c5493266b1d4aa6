//! Changes the tables and values of a TOML file.

use guichet_config::{ProjectFolder, SourceFile, files::settings};
use guichet_core::settings::Settings;
use toml_edit::{DocumentMut, InlineTable, Item, Table, Value, value};

use super::{comments, file::edit_file};

/// Gives `change` the settings as `guichet.toml` has them now. What it makes of the file must be valid.
pub(super) fn edit_settings(
    folder: &ProjectFolder,
    change: impl FnOnce(&Settings, &mut Item) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let tools = folder.read_tools();
    edit_file(&folder.settings_file(), |source| {
        let before = settings::parse(source, &tools)?.value;
        let text = edit_document(&source.text, |document| change(&before, document.as_item_mut()))?;
        let edited = SourceFile { text, ..source.clone() };
        settings::parse(&edited, &tools)?;
        Ok(edited.text)
    })
}

/// Returns `text` as `change` leaves it. In a file that had only comments, those stay at the top.
pub(super) fn edit_document(
    text: &str,
    change: impl FnOnce(&mut DocumentMut) -> anyhow::Result<()>,
) -> anyhow::Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let mut heading = String::new();
    if document.is_empty() && !text.is_empty() {
        document.set_trailing("");
        heading = format!("{}\n\n", text.trim_end());
    }
    change(&mut document)?;
    Ok(comments::keep_in_toml(heading + &document.to_string(), text))
}

/// Returns the table at `path`. A missing one is made, and gets a heading only if it comes to hold a value.
pub(super) fn table_at<'a>(root: &'a mut Item, path: &[&str]) -> &'a mut Item {
    path.iter().fold(root, |parent, key| {
        if parent.get(key).is_none() {
            let mut table = Table::new();
            table.set_implicit(true);
            parent[key] = if parent.is_table() { Item::Table(table) } else { value(InlineTable::new()) };
        }
        &mut parent[key]
    })
}

/// Has an empty table still written, since to have none may mean something else.
pub(super) fn keep_if_empty(table: &mut Item) {
    match table {
        Item::Table(table) if table.is_empty() => {
            table.set_implicit(false);
            table.set_dotted(false);
        }
        Item::Value(Value::InlineTable(table)) if table.is_empty() => table.set_dotted(false),
        _ => {}
    }
}

pub(super) fn remove_key(table: &mut Item, key: &str) {
    if let Some(table) = table.as_table_like_mut() {
        table.remove(key);
    }
    keep_if_empty(table);
}

pub(super) fn set_value(table: &mut Item, key: &str, new: impl Into<Value>) {
    let mut new = new.into();
    if let Some(old) = table.get(key).and_then(Item::as_value) {
        *new.decor_mut() = old.decor().clone();
    } else if let Some(inline) = table.as_inline_table_mut() {
        // The space before the closing brace belongs to the value that was last.
        inline.fmt();
    }
    table[key] = Item::Value(new);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_name(text: &str) -> String {
        let set_name = |document: &mut DocumentMut| {
            set_value(document.as_item_mut(), "name", "shop");
            Ok(())
        };
        edit_document(text, set_name).unwrap()
    }

    #[test]
    fn a_changed_value_keeps_its_comment() {
        assert_eq!(with_name("name = 'old' # Ours.\n"), "name = \"shop\" # Ours.\n");
    }

    #[test]
    fn the_comments_of_an_otherwise_empty_file_stay_at_its_top() {
        assert_eq!(with_name("# Settings.\n"), "# Settings.\n\nname = \"shop\"\n");
    }
}

//! Changes TOML as a person would: in the style that it has, and with every comment kept.

use guichet_core::settings::Settings;
use toml_edit::{InlineTable, Item, Table, Value, value};

use super::{Folder, Source, comments, settings::parse};

/// `change` is given the settings as the file has them now. What it makes of the file must be valid.
pub(super) fn edit_settings(
    folder: &Folder,
    change: impl FnOnce(&Settings, &mut Item) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let tools = folder.tools();
    Source::edit(&folder.settings_file(), |source| {
        let (settings, _) = parse(source, &tools)?;
        let (heading, mut document) = source.toml_document()?;
        change(&settings, document.as_item_mut())?;
        let text = comments::keep_in_toml(heading + &document.to_string(), &source.text);
        parse(&Source { text: text.clone(), ..source.clone() }, &tools).map(|_| text)
    })
}

/// The table at `path`. One that is missing is made, and gets a heading only if it comes to hold a value.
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

/// An empty table is still written, since to have none may mean something else.
pub(super) fn keep_written(table: &mut Item) {
    match table {
        Item::Table(table) if table.is_empty() => {
            table.set_implicit(false);
            table.set_dotted(false);
        }
        Item::Value(Value::InlineTable(table)) if table.is_empty() => table.set_dotted(false),
        _ => {}
    }
}

pub(super) fn remove(table: &mut Item, key: &str) {
    table.as_table_like_mut().and_then(|table| table.remove(key));
    keep_written(table);
}

pub(super) fn set(table: &mut Item, key: &str, new: impl Into<Value>) {
    let mut new = new.into();
    match table.get(key).and_then(Item::as_value) {
        Some(old) => *new.decor_mut() = old.decor().clone(),
        // The space before its closing brace belongs to the value that was last.
        None => table.as_inline_table_mut().into_iter().for_each(InlineTable::fmt),
    }
    table[key] = Item::Value(new);
}

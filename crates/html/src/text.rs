//! Writes what a page shows as plain text.

use scraper::ElementRef;

use crate::{
    dom::{Child, children_of, collapse_whitespace, matches_css, self_and_ancestors, tag_of, truncate},
    error::ReadResult,
    shown::{check_mark, field_text, icon_name, is_embedded, is_shown, shown_text, strip_invisible, text_content},
    style::{Display, Layout, Style},
    tables::{CurrentTable, MAX_REPEATED_CHARS, Row, is_table_row},
};

/// Says which icons have their names in the text.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Icons {
    All,
    OutsideButtons,
    None,
}

/// Joins pieces of text, with the widest break that was asked for between each two.
struct TextWriter {
    text: String,
    line_breaks: usize,
    separator: Option<char>,
    icons: Icons,
}

/// An element that is hidden as a whole gives the text that is written in it.
pub(crate) fn text_of(element: ElementRef<'_>, icons: Icons) -> ReadResult<String> {
    let style = Style::of(element);
    if !style.is_rendered() {
        return Ok(field_text(element).unwrap_or_else(|| strip_invisible(&text_content(element)).trim().to_owned()));
    }
    let mut writer = TextWriter { text: String::new(), line_breaks: 0, separator: None, icons };
    writer.write_element(element, style, Layout::Flow, None)?;
    Ok(writer.text)
}

/// The names of buttons that show only an icon are left out, unless the cell has nothing else.
pub(crate) fn cell_value(cell: ElementRef<'_>) -> ReadResult<String> {
    let text = text_of(cell, Icons::OutsideButtons)?;
    if text.is_empty() { text_of(cell, Icons::All) } else { Ok(text) }
}

/// Returns a cell's value on one line, without tabs.
pub(crate) fn cell_text(cell: ElementRef<'_>) -> ReadResult<String> {
    let mut value = cell_value(cell)?;
    if value.contains('\n') {
        value = Vec::from_iter(value.lines().map(str::trim).filter(|line| !line.is_empty())).join(" ");
    }
    Ok(value.trim_end().replace('\t', "    "))
}

impl TextWriter {
    fn write_element(
        &mut self,
        element: ElementRef<'_>,
        style: Style,
        parent_layout: Layout,
        table: Option<&CurrentTable<'_>>,
    ) -> ReadResult<()> {
        let tag = tag_of(element);
        if tag == "br" {
            self.line_breaks += 1;
            return Ok(());
        }
        if let Some(table) = table
            && is_table_row(element)
        {
            return table.take_rows()?.into_iter().try_for_each(|row| self.write_row(row));
        }
        self.set_apart(tag, style, parent_layout);
        if style.is_invisible || !self.write_leaf(element) {
            let own_table = CurrentTable::of(element);
            let table = if tag == "table" || own_table.is_some() { own_table.as_ref() } else { table };
            self.write_children(element, style, table)?;
        }
        self.set_apart(tag, style, parent_layout);
        Ok(())
    }

    /// Asks for the break that an element's layout puts on one side of it.
    fn set_apart(&mut self, tag: &str, style: Style, parent_layout: Layout) {
        if style.display == Display::TableCell {
            self.separator = Some('\t');
        } else if parent_layout == Layout::Row && tag != "p" {
            self.separate();
        } else if !style.is_inline() {
            self.end_line(if tag == "p" { 2 } else { 1 });
        } else if tag == "button" {
            self.separate();
        }
    }

    /// Writes a field, a check mark or an icon. Returns whether the element is finished, so that its children are skipped.
    fn write_leaf(&mut self, element: ElementRef<'_>) -> bool {
        if is_embedded(element) {
            return true;
        }
        let mark = check_mark(element);
        self.write_apart(mark);
        if let Some(value) = field_text(element) {
            self.write_apart(&value);
            return true;
        }
        let icon = if mark.is_empty() { icon_name(element) } else { String::new() };
        if icon.is_empty() {
            return false;
        }
        let is_in_button = || self_and_ancestors(element).any(|above| matches_css!(above, "button, [role=button]"));
        if self.icons == Icons::All || self.icons == Icons::OutsideButtons && !is_in_button() {
            self.write_apart(&icon);
        }
        true
    }

    fn write_children(
        &mut self,
        element: ElementRef<'_>,
        style: Style,
        table: Option<&CurrentTable<'_>>,
    ) -> ReadResult<()> {
        for child in children_of(element) {
            match child {
                Child::Text(text) if style.keeps_spaces => self.write(&shown_text(text, style).replace('\u{a0}', " ")),
                Child::Text(text) => self.write_flowing(&shown_text(text, style)),
                Child::Element(child) => {
                    let child_style = style.of_child(child);
                    if is_shown(child, child_style) {
                        self.write_element(child, child_style, style.layout, table)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn write_row(&mut self, row: Row<'_>) -> ReadResult<()> {
        let mut texts = Vec::new();
        for slot in row.collapse_title().slots {
            let text = slot.cell.map(cell_text).transpose()?.unwrap_or_default();
            texts.push(if slot.is_repeat { truncate(&text, MAX_REPEATED_CHARS) } else { text });
        }
        self.end_line(1);
        self.write(&texts.join("\t"));
        self.end_line(1);
        Ok(())
    }

    /// Asks for a space before the next piece. A tab wins over it.
    fn separate(&mut self) {
        self.separator.get_or_insert(' ');
    }

    fn end_line(&mut self, count: usize) {
        self.line_breaks = self.line_breaks.max(count);
    }

    fn write(&mut self, piece: &str) {
        if piece.is_empty() {
            return;
        }
        let line_breaks = std::mem::take(&mut self.line_breaks);
        let separator = self.separator.take();
        if !self.text.is_empty() {
            self.text.extend(std::iter::repeat_n('\n', line_breaks));
            self.text.extend(if line_breaks == 0 { separator } else { None });
        }
        self.text += piece;
    }

    fn write_apart(&mut self, piece: &str) {
        if !piece.is_empty() {
            self.separate();
            self.write(piece);
            self.separate();
        }
    }

    /// Writes a piece whose white space collapses as it does in HTML.
    fn write_flowing(&mut self, piece: &str) {
        if piece.starts_with(char::is_whitespace) {
            self.separate();
        }
        self.write(&collapse_whitespace(piece));
        if piece.ends_with(char::is_whitespace) {
            self.separate();
        }
    }
}

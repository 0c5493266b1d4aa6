//! Turns the plain HTML that `plain_html.rs` and the browser's `markdown.js` write into Markdown.

use htmd::{
    HtmlToMarkdown,
    element_handler::{Context, Element, HandlerResult, Handlers},
    options::{BulletListMarker, Options},
};

/// This stands between two cells until their row is written. Both writers take it out of the page's own text.
const CELL_END: char = '\u{1}';

pub fn from_html(html: &str) -> std::io::Result<String> {
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    // The library's own tables pad each cell to the width of the longest.
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .add_handler(vec!["table"], write_table)
        .add_handler(vec!["tbody"], write_rows)
        .add_handler(vec!["tr"], write_row)
        .add_handler(vec!["td"], write_cell)
        .add_handler(vec!["check-mark"], write_check_mark);
    converter.build().convert(html)
}

fn content(handlers: &dyn Handlers, element: &Element) -> String {
    handlers.walk_children_content(element.node, Context::INLINE)
}

fn write_table(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let rows = content(handlers, element);
    let mut table = String::new();
    for (index, row) in rows.trim().lines().enumerate() {
        table += &format!("| {}\n", row.replace(CELL_END, " | ").trim_end());
        if index == 0 {
            table += &format!("|{}\n", "---|".repeat(row.matches(CELL_END).count()));
        }
    }
    Some(format!("\n\n{table}\n").into())
}

fn write_rows(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    Some(content(handlers, element).into())
}

fn write_row(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    Some(format!("{}\n", content(handlers, element)).into())
}

fn write_cell(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let text = content(handlers, element);
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    Some(format!("{}{CELL_END}", line.replace('|', "\\|")).into())
}

fn write_check_mark(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let mark = match content(handlers, element).as_str() {
        "checked" => "[x]",
        "mixed" => "[-]",
        _ => "[ ]",
    };
    Some(mark.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_written_without_padding() {
        let html = "<table><tr><td>Name</td><td>Note</td></tr><tr><td>a</td><td>x | y</td></tr></table>";
        assert_eq!(from_html(html).unwrap().trim(), "| Name | Note |\n|---|---|\n| a | x \\| y |");
    }
}

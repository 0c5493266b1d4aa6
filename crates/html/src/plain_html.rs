//! Writes what a page shows as HTML that has only the tags that Markdown can express.

use scraper::ElementRef;

use crate::{
    dom::{Child, children_of, tag_of, truncate},
    error::ReadResult,
    page::Page,
    shown::{check_mark, field_text, icon_name, is_embedded, is_shown, shown_text},
    style::Style,
    table_data::take_headers,
    tables::{CurrentTable, MAX_REPEATED_CHARS, Slot, is_table_row},
    text::{Icons, cell_text, text_of},
};

const INLINE_TAGS: [&str; 8] = ["a", "b", "code", "del", "em", "i", "s", "strong"];
const HEADING_TAGS: [&str; 6] = ["h1", "h2", "h3", "h4", "h5", "h6"];
const OTHER_BLOCK_TAGS: [&str; 10] = ["blockquote", "br", "dd", "dl", "dt", "hr", "li", "ol", "p", "ul"];
/// Limits the nesting of the HTML, because the converter is recursive.
const MAX_MARKDOWN_DEPTH: usize = 60;
const MAX_ALT_CHARS: usize = 300;

#[derive(Clone, Copy)]
struct Scope<'a> {
    page: &'a Page,
    depth: usize,
    /// Whether it is in a link, a heading or a cell, where Markdown has no blocks.
    is_one_line: bool,
    table: Option<&'a CurrentTable<'a>>,
}

pub(crate) fn plain_html_of(page: &Page, element: ElementRef<'_>) -> ReadResult<String> {
    Scope { page, depth: 0, is_one_line: false, table: None }.write_element(element, Style::of(element))
}

impl Scope<'_> {
    fn write_element(self, element: ElementRef<'_>, style: Style) -> ReadResult<String> {
        if !is_shown(element, style) {
            return Ok(String::new());
        }
        if let Some(table) = self.table
            && is_table_row(element)
        {
            return self.write_table(table);
        }
        let tag = tag_of(element);
        let is_block = !style.is_inline() || tag == "br";
        let is_block_tag = !self.is_one_line && (HEADING_TAGS.contains(&tag) || OTHER_BLOCK_TAGS.contains(&tag));
        let has_room = self.depth < MAX_MARKDOWN_DEPTH;
        let keeps_tag = has_room && (is_block_tag || INLINE_TAGS.contains(&tag));
        let leaf = if style.is_invisible { None } else { self.write_leaf(element)? };
        let is_wrapped = keeps_tag && (leaf.is_none() || tag == "a" || is_block);
        let inner_scope = Self { depth: self.depth + usize::from(keeps_tag || is_block), ..self };
        let content = leaf.map_or_else(|| inner_scope.write_children(element, style), Ok)?;
        let html = if is_wrapped { self.wrap(element, &content) } else { content };
        Ok(match tag {
            "button" if !is_block => format!(" {html} "),
            _ if !is_block || keeps_tag && is_block_tag => html,
            _ if self.is_one_line => format!(" {html} "),
            _ if has_room => format!("<div>{html}</div>"),
            _ => format!("{html}<br>"),
        })
    }

    /// Moves the spaces at the content's ends outside the tag, where Markdown's emphasis needs them.
    fn wrap(self, element: ElementRef<'_>, content: &str) -> String {
        let tag = tag_of(element);
        let link = if tag == "a" { self.short_url(element.attr("href")) } else { None };
        let attributes = attribute("href", link.as_deref()) + &attribute("start", element.attr("start"));
        let end_tag = if tag == "br" || tag == "hr" { String::new() } else { format!("</{tag}>") };
        let before = if content.starts_with(char::is_whitespace) { " " } else { "" };
        let after = if content.ends_with(char::is_whitespace) { " " } else { "" };
        format!("{before}<{tag}{attributes}>{}{end_tag}{after}", content.trim())
    }

    /// Returns only the path for a URL on the page's own site, and `None` for a scheme that is not worth a link.
    fn short_url(self, written: Option<&str>) -> Option<String> {
        let url = self.page.resolve(written?)?;
        let path = url.as_str().strip_prefix(&self.page.url.origin().ascii_serialization());
        match path {
            _ if !["http", "https", "mailto", "tel"].contains(&url.scheme()) => None,
            Some(path) if path.starts_with('/') && !path.starts_with("//") => Some(path.to_owned()),
            _ => Some(url.into()),
        }
    }

    /// Writes a code block, a field or a picture. Returns `None` for an element that is read by its children.
    fn write_leaf(self, element: ElementRef<'_>) -> ReadResult<Option<String>> {
        if is_embedded(element) {
            return Ok(Some(String::new()));
        }
        if tag_of(element) == "pre" && !self.is_one_line {
            let code = element.descendent_elements().find(|inner| tag_of(*inner) == "code");
            let language = code.and_then(|code| code.value().classes().find(|name| name.starts_with("language-")));
            let text = escape(&text_of(element, Icons::All)?);
            return Ok(Some(format!("<pre><code{}>{text}</code></pre>", attribute("class", language))));
        }
        let mark = check_mark_html(element);
        if let Some(value) = field_text(element) {
            return Ok(Some(format!(" {mark}{} ", escape(&value))));
        }
        let icon = if mark.is_empty() { icon_name(element) } else { String::new() };
        if tag_of(element) == "img"
            && let Some(source) = self.short_url(element.attr("src"))
        {
            let alt = truncate(&icon, MAX_ALT_CHARS);
            return Ok(Some(format!("<img{}{}>", attribute("src", Some(&source)), attribute("alt", Some(&alt)))));
        }
        Ok(if icon.is_empty() { None } else { Some(format!(" {} ", escape(&icon))) })
    }

    fn write_children(self, element: ElementRef<'_>, style: Style) -> ReadResult<String> {
        let tag = tag_of(element);
        let is_one_line =
            self.is_one_line || HEADING_TAGS.contains(&tag) || tag == "a" && element.attr("href").is_some();
        let own_table = CurrentTable::of(element);
        let table = if tag == "table" || own_table.is_some() { own_table.as_ref() } else { self.table };
        let scope = Scope { is_one_line, table: if is_one_line { None } else { table }, ..self };
        let mut html = check_mark_html(element).to_owned();
        for child in children_of(element) {
            html += &match child {
                Child::Element(child) => scope.write_element(child, style.of_child(child))?,
                Child::Text(text) => {
                    let text = escape(&shown_text(text, style)).replace('\u{a0}', " ");
                    if style.keeps_spaces && !is_one_line { text.replace('\n', "<br>") } else { text }
                }
            };
        }
        Ok(html)
    }

    /// Markdown has one row of headers, and no spans.
    fn write_table(self, table: &CurrentTable<'_>) -> ReadResult<String> {
        let mut rows = table.take_rows()?;
        let headers = take_headers(&mut rows)?;
        if headers.is_empty() {
            return Ok(String::new());
        }
        let mut html = String::from("<table><tr>");
        html.extend(headers.iter().map(|header| format!("<td>{}</td>", escape(header))));
        for row in rows {
            let slots = row.collapse_title().slots;
            html += "</tr><tr>";
            for column in 0..headers.len() {
                let cell = slots.get(column).map(|slot| self.write_cell(*slot)).transpose()?;
                html += &format!("<td>{}</td>", cell.unwrap_or_default());
            }
        }
        Ok(html + "</tr></table>")
    }

    fn write_cell(self, slot: Slot<'_>) -> ReadResult<String> {
        let Some(cell) = slot.cell else { return Ok(String::new()) };
        let repeated = if slot.is_repeat { cell_text(cell)? } else { String::new() };
        if repeated.chars().count() > MAX_REPEATED_CHARS {
            return Ok(escape(&truncate(&repeated, MAX_REPEATED_CHARS)));
        }
        Self { is_one_line: true, table: None, ..self }.write_element(cell, Style::of(cell))
    }
}

/// A check mark is an element of our own, since the converter would escape its brackets.
fn check_mark_html(element: ElementRef<'_>) -> &'static str {
    match check_mark(element) {
        "[x]" => "<check-mark>checked</check-mark> ",
        "[-]" => "<check-mark>mixed</check-mark> ",
        "[ ]" => "<check-mark>unchecked</check-mark> ",
        _ => "",
    }
}

fn attribute(name: &str, value: Option<&str>) -> String {
    value.map(|value| format!(" {name}=\"{}\"", escape(value).replace('"', "&quot;"))).unwrap_or_default()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

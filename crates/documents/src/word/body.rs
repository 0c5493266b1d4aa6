//! Reads paragraphs and tables, in a document's body or in any other of its parts.

use std::collections::HashMap;

use roxmltree::Node;

use super::{
    numbering::Numbering,
    styles::{Format, Styles},
};
use crate::{note::DocumentNote, package::Relationship, table::format_row, xml::Element};

/// Word itself allows 63 columns.
const MAX_TABLE_COLUMNS: usize = 256;
const BODY_TEXT_LEVEL: usize = 9;

pub(super) struct BodyReader {
    styles: Styles,
    numbering: Numbering,
    /// Maps the id of each link in the current part to its address.
    links: HashMap<String, String>,
    /// Numbers the footnotes, endnotes and comments that the text has referred to, by their kind and then their id.
    references: HashMap<&'static str, HashMap<String, usize>>,
    pub(super) notes: Vec<DocumentNote>,
}

impl BodyReader {
    pub(super) fn new(styles: Styles, numbering: Numbering) -> Self {
        Self { styles, numbering, links: HashMap::new(), references: HashMap::new(), notes: Vec::new() }
    }

    pub(super) fn set_links(&mut self, relationships: &[Relationship]) {
        let links = relationships.iter().filter(|relationship| relationship.kind == "hyperlink");
        self.links = links.map(|link| (link.id.clone(), link.target.clone())).collect();
    }

    fn add_note(&mut self, note: DocumentNote) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Gives a line for each paragraph and each row within `parent`.
    pub(super) fn read_blocks(&mut self, parent: Node<'_, '_>) -> Vec<String> {
        let mut lines = Vec::new();
        for node in parent.children() {
            match node.local_name() {
                "p" => lines.extend(self.read_paragraph(node)),
                "tbl" => lines.extend(self.read_table(node)),
                "altChunk" => self.add_note(DocumentNote::EmbeddedContent),
                "Fallback" => {}
                _ => lines.extend(self.read_blocks(node)),
            }
        }
        lines
    }

    /// Reads the footnotes, endnotes or comments in `root`, in the order in which the text refers to them.
    pub(super) fn read_annotations(&mut self, root: Node<'_, '_>) -> Vec<String> {
        let mut numbered_lines = Vec::new();
        for node in root.children() {
            let number =
                self.references.get(node.local_name()).and_then(|numbers| numbers.get(node.local_attribute("id")?));
            let Some(&number) = number else { continue };
            let author = node.local_attribute("author").map(|author| format!("{author}: ")).unwrap_or_default();
            let text = self.read_blocks(node).join(" ");
            numbered_lines
                .push((number, format!("{}: {author}{}", reference_mark(node.local_name(), number), text.trim())));
        }
        numbered_lines.sort();
        numbered_lines.into_iter().map(|(_, line)| line).collect()
    }

    fn read_paragraph(&mut self, node: Node<'_, '_>) -> Option<String> {
        let format = self.styles.format_of(node);
        let level = format.list_level.unwrap_or(0);
        let mark = node.child("pPr").and_then(|properties| properties.child("rPr"));
        let is_deleted = mark.is_some_and(|mark| mark.child("del").or(mark.child("moveFrom")).is_some());
        let label = if is_deleted { None } else { format.list.and_then(|list| self.numbering.next_label(list, level)) };
        let mut text = self.read_children(node, format);
        // Word cuts text into runs at will.
        for seam in ["</ins><ins>", "</del><del>", "</s><s>", "</sup><sup>"] {
            text = text.replace(seam, "");
        }
        if text.trim().is_empty() {
            return None;
        }
        let opening = match format.outline_level {
            Some(outline @ ..BODY_TEXT_LEVEL) => "#".repeat(outline + 1) + " ",
            _ if label.is_some() => "  ".repeat(level),
            _ => String::new(),
        };
        let label = label.map(|label| label + " ").unwrap_or_default();
        Some(format!("{opening}{label}{}", text.trim_end()))
    }

    fn read_table(&mut self, table: Node<'_, '_>) -> Vec<String> {
        let mut lines = Vec::new();
        let mut above: Vec<String> = Vec::new();
        for row in find_nested(table, "tr") {
            let properties = row.child("trPr");
            let skipped = properties.and_then(|properties| properties.child_number("gridBefore")).unwrap_or(0);
            let mut cells = vec![String::new(); skipped.min(MAX_TABLE_COLUMNS)];
            for cell in find_nested(row, "tc") {
                let properties = cell.child("tcPr");
                let merge = properties.and_then(|properties| properties.child("vMerge"));
                if merge.is_some_and(|merge| merge.local_attribute("val") != Some("restart")) {
                    cells.push(above.get(cells.len()).cloned().unwrap_or_default());
                } else {
                    cells.push(self.read_blocks(cell).join("\n"));
                }
                let span = properties.and_then(|properties| properties.child_number("gridSpan")).unwrap_or(1);
                cells.resize(cells.len() + span.clamp(1, MAX_TABLE_COLUMNS) - 1, String::new());
            }
            let mut line = format_row(cells.clone());
            if properties.is_some_and(|properties| properties.child("del").is_some()) {
                line = self.mark_tracked_change("del", &line);
            }
            lines.push(line);
            above = cells;
        }
        // Two tables in a row must not read as one.
        lines.push(String::new());
        lines
    }

    fn read_children(&mut self, parent: Node<'_, '_>, format: Format) -> String {
        parent.children().map(|node| self.read_inline(node, format)).collect()
    }

    fn read_inline(&mut self, node: Node<'_, '_>, format: Format) -> String {
        match node.local_name() {
            "t" | "delText" => node.text().unwrap_or_default().to_owned(),
            "tab" | "ptab" => "\t".to_owned(),
            "br" | "cr" => "\n".to_owned(),
            "noBreakHyphen" => "-".to_owned(),
            "sym" => read_symbol(node).to_string(),
            "checkBox" => read_check_box(node).to_string(),
            "r" => self.read_run(node, format),
            "ins" | "moveTo" => self.read_tracked_change("ins", node, format),
            "del" | "moveFrom" => self.read_tracked_change("del", node, format),
            "hyperlink" => {
                let text = self.read_children(node, format);
                match node.local_attribute("id").and_then(|id| self.links.get(id)) {
                    Some(address) if *address != text && !text.is_empty() => format!("[{text}]({address})"),
                    _ => text,
                }
            }
            "footnoteReference" => self.read_reference("footnote", node),
            "endnoteReference" => self.read_reference("endnote", node),
            "commentReference" => self.read_reference("comment", node),
            "txbxContent" => format!("[Text box: {}]", self.read_blocks(node).join("\n")),
            "pic" => describe_picture(node),
            "chart" | "OLEObject" | "relIds" => {
                self.add_note(DocumentNote::EmbeddedContent);
                "[Embedded object]".to_owned()
            }
            // These are the parts of an equation whose digits would otherwise run together.
            "num" => format!("({})/", self.read_children(node, format)),
            "den" => format!("({})", self.read_children(node, format)),
            "sup" => format!("^({})", self.read_children(node, format)),
            "sub" => format!("_({})", self.read_children(node, format)),
            "rad" => format!("√({})", self.read_children(node, format)),
            // A fallback repeats, for older programs, what stands before it.
            "pPr" | "rPr" | "sdtPr" | "Fallback" => String::new(),
            _ => self.read_children(node, format),
        }
    }

    fn read_run(&mut self, node: Node<'_, '_>, paragraph_format: Format) -> String {
        let format = self.styles.format_of(node).or(paragraph_format);
        let has_text = node.child("t").is_some();
        if has_text && format.is_hidden == Some(true) {
            self.add_note(DocumentNote::HiddenText);
            return String::new();
        }
        let mut text = self.read_children(node, format);
        if has_text && format.is_superscript == Some(true) {
            text = format!("<sup>{text}</sup>");
        }
        if has_text && format.is_struck == Some(true) {
            text = format!("<s>{text}</s>");
        }
        text
    }

    fn read_tracked_change(&mut self, tag: &str, node: Node<'_, '_>, format: Format) -> String {
        let text = self.read_children(node, format);
        if text.is_empty() { text } else { self.mark_tracked_change(tag, &text) }
    }

    fn mark_tracked_change(&mut self, tag: &str, text: &str) -> String {
        self.add_note(DocumentNote::TrackedChanges);
        format!("<{tag}>{text}</{tag}>")
    }

    fn read_reference(&mut self, kind: &'static str, node: Node<'_, '_>) -> String {
        let numbers = self.references.entry(kind).or_default();
        let next = numbers.len() + 1;
        reference_mark(kind, *numbers.entry(node.local_attribute("id").unwrap_or_default().to_owned()).or_insert(next))
    }
}

fn reference_mark(kind: &str, number: usize) -> String {
    if kind == "footnote" { format!("[^{number}]") } else { format!("[^{kind} {number}]") }
}

/// Finds the rows of a table or the cells of a row, which content controls may wrap.
fn find_nested<'a, 'input>(parent: Node<'a, 'input>, name: &'static str) -> Vec<Node<'a, 'input>> {
    parent
        .children()
        .flat_map(|node| if node.local_name() == name { vec![node] } else { find_nested(node, name) })
        .collect()
}

fn describe_picture(node: Node<'_, '_>) -> String {
    let description = node
        .ancestors()
        .find_map(|frame| frame.child("docPr"))
        .and_then(|properties| properties.local_attribute("descr"));
    match description {
        Some(description) if !description.is_empty() => format!("[Picture: {description}]"),
        _ => "[Picture]".to_owned(),
    }
}

fn read_check_box(node: Node<'_, '_>) -> char {
    let state = node.child("checked").or(node.child("default"));
    if state.is_some_and(Element::is_switched_on) { '☒' } else { '☐' }
}

/// Reads a character of a symbol font. Only the ticks and boxes of forms are known.
fn read_symbol(node: Node<'_, '_>) -> char {
    let code = node.local_attribute("char").and_then(|code| u16::from_str_radix(code, 16).ok()).unwrap_or(0);
    match (node.local_attribute("font"), code & 0xff) {
        (Some("Wingdings"), 0x6f | 0xa8) => '☐',
        (Some("Wingdings"), 0x78 | 0xfd) => '☒',
        (Some("Wingdings"), 0xfe) => '☑',
        (Some("Wingdings"), 0xfc) => '✓',
        (Some("Wingdings"), 0xfb) => '✗',
        _ => char::REPLACEMENT_CHARACTER,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::xml;

    fn read(body: &str) -> (Vec<String>, Vec<DocumentNote>) {
        let mut reader = BodyReader::new(Styles::default(), Numbering::default());
        let lines = reader.read_blocks(xml::parse(&format!("<body>{body}</body>")).unwrap().root_element());
        (lines, reader.notes)
    }

    #[test]
    fn an_insertion_that_word_cut_in_two_is_marked_once() {
        let (lines, notes) = read("<p><ins><r><t>ne</t></r></ins><ins><r><t>w</t></r></ins></p>");
        assert_eq!(lines, ["<ins>new</ins>"]);
        assert_eq!(notes, [DocumentNote::TrackedChanges]);
    }

    #[test]
    fn hidden_text_is_left_out_with_a_note() {
        let (lines, notes) = read("<p><r><t>shown</t></r><r><rPr><vanish/></rPr><t>hidden</t></r></p>");
        assert_eq!(lines, ["shown"]);
        assert_eq!(notes, [DocumentNote::HiddenText]);
    }

    #[test]
    fn a_cell_that_is_merged_downwards_is_repeated() {
        let first = "<tr><tc><p><r><t>North</t></r></p></tc></tr>";
        let second = "<tr><tc><tcPr><vMerge/></tcPr></tc></tr>";
        let (lines, _) = read(&format!("<tbl>{first}{second}</tbl>"));
        assert_eq!(lines, ["| North |", "| North |", ""]);
    }
}

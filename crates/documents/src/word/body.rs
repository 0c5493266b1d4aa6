//! Reads paragraphs and tables, in a document's body or in any other of its parts.

use std::collections::HashMap;

use roxmltree::Node;

use super::{
    numbering::Numbering,
    styles::{Format, Styles},
};
use crate::{
    note::Note,
    package::{Element, Relationship},
    table_row,
};

/// Word allows 63.
const MAX_TABLE_COLUMNS: usize = 256;
const BODY_TEXT_LEVEL: usize = 9;

pub(super) struct BodyReader {
    styles: Styles,
    numbering: Numbering,
    /// The addresses of the current part's links, by id.
    links: HashMap<String, String>,
    /// By their kind and id, the numbers of the notes that the text has referred to.
    references: HashMap<&'static str, HashMap<String, usize>>,
    pub(super) notes: Vec<Note>,
}

impl BodyReader {
    pub(super) fn new(styles: Styles, numbering: Numbering) -> Self {
        Self { styles, numbering, links: HashMap::new(), references: HashMap::new(), notes: Vec::new() }
    }

    pub(super) fn set_links(&mut self, relationships: &[Relationship]) {
        let links = relationships.iter().filter(|it| it.kind == "hyperlink");
        self.links = links.map(|it| (it.id.clone(), it.target.clone())).collect();
    }

    fn note(&mut self, note: Note) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// A line for each paragraph and each row within `parent`.
    pub(super) fn lines(&mut self, parent: Node<'_, '_>) -> Vec<String> {
        let mut lines = Vec::new();
        for node in parent.children() {
            match node.name() {
                "p" => lines.extend(self.paragraph(node)),
                "tbl" => lines.extend(self.table(node)),
                "altChunk" => self.note(Note::EmbeddedContent),
                "Fallback" => {}
                _ => lines.extend(self.lines(node)),
            }
        }
        lines
    }

    /// The footnotes, endnotes or comments in `root`, in the order in which the text refers to them.
    pub(super) fn notes_in(&mut self, root: Node<'_, '_>) -> Vec<String> {
        let mut notes = Vec::new();
        for node in root.children() {
            let number = self.references.get(node.name()).and_then(|numbers| numbers.get(node.get("id")?));
            let Some(&number) = number else { continue };
            let author = node.get("author").map(|author| format!("{author}: ")).unwrap_or_default();
            let text = self.lines(node).join(" ");
            notes.push((number, format!("{}: {author}{}", reference_mark(node.name(), number), text.trim())));
        }
        notes.sort();
        notes.into_iter().map(|(_, line)| line).collect()
    }

    fn paragraph(&mut self, node: Node<'_, '_>) -> Option<String> {
        let format = self.styles.format_of(node);
        let level = format.list_level.unwrap_or(0);
        let mark = node.child("pPr").and_then(|it| it.child("rPr"));
        let is_deleted = mark.is_some_and(|mark| mark.child("del").or(mark.child("moveFrom")).is_some());
        let label = if is_deleted { None } else { format.list.and_then(|list| self.numbering.next_label(list, level)) };
        let mut text = self.inline(node, format);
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

    fn table(&mut self, table: Node<'_, '_>) -> Vec<String> {
        let mut lines = Vec::new();
        let mut above: Vec<String> = Vec::new();
        for row in within(table, "tr") {
            let properties = row.child("trPr");
            let skipped = properties.and_then(|it| it.number_of("gridBefore")).unwrap_or(0);
            let mut cells = vec![String::new(); skipped.min(MAX_TABLE_COLUMNS)];
            for cell in within(row, "tc") {
                let properties = cell.child("tcPr");
                let merge = properties.and_then(|it| it.child("vMerge"));
                if merge.is_some_and(|merge| merge.get("val") != Some("restart")) {
                    cells.push(above.get(cells.len()).cloned().unwrap_or_default());
                } else {
                    cells.push(self.lines(cell).join("\n"));
                }
                let span = properties.and_then(|it| it.number_of("gridSpan")).unwrap_or(1);
                cells.resize(cells.len() + span.clamp(1, MAX_TABLE_COLUMNS) - 1, String::new());
            }
            let mut line = table_row(cells.clone());
            if properties.is_some_and(|it| it.child("del").is_some()) {
                line = self.tracked("del", &line);
            }
            lines.push(line);
            above = cells;
        }
        // Two tables in a row must not read as one.
        lines.push(String::new());
        lines
    }

    fn inline(&mut self, parent: Node<'_, '_>, format: Format) -> String {
        parent.children().map(|node| self.piece(node, format)).collect()
    }

    fn piece(&mut self, node: Node<'_, '_>, format: Format) -> String {
        match node.name() {
            "t" | "delText" => node.text().unwrap_or_default().to_owned(),
            "tab" | "ptab" => "\t".to_owned(),
            "br" | "cr" => "\n".to_owned(),
            "noBreakHyphen" => "-".to_owned(),
            "sym" => symbol(node).to_string(),
            "checkBox" => check_box(node).to_string(),
            "r" => self.run(node, format),
            "ins" | "moveTo" => self.tracked_within("ins", node, format),
            "del" | "moveFrom" => self.tracked_within("del", node, format),
            "hyperlink" => {
                let text = self.inline(node, format);
                match node.get("id").and_then(|id| self.links.get(id)) {
                    Some(address) if *address != text && !text.is_empty() => format!("[{text}]({address})"),
                    _ => text,
                }
            }
            "footnoteReference" => self.refer("footnote", node),
            "endnoteReference" => self.refer("endnote", node),
            "commentReference" => self.refer("comment", node),
            "txbxContent" => format!("[Text box: {}]", self.lines(node).join("\n")),
            "pic" => picture(node),
            "chart" | "OLEObject" | "relIds" => {
                self.note(Note::EmbeddedContent);
                "[Embedded object]".to_owned()
            }
            // These are the parts of an equation whose digits would otherwise run together.
            "num" => format!("({})/", self.inline(node, format)),
            "den" => format!("({})", self.inline(node, format)),
            "sup" => format!("^({})", self.inline(node, format)),
            "sub" => format!("_({})", self.inline(node, format)),
            "rad" => format!("√({})", self.inline(node, format)),
            // A fallback repeats, for older programs, what stands before it.
            "pPr" | "rPr" | "sdtPr" | "Fallback" => String::new(),
            _ => self.inline(node, format),
        }
    }

    fn run(&mut self, node: Node<'_, '_>, of_paragraph: Format) -> String {
        let format = self.styles.format_of(node).or(of_paragraph);
        let has_text = node.child("t").is_some();
        if has_text && format.is_hidden == Some(true) {
            self.note(Note::HiddenText);
            return String::new();
        }
        let mut text = self.inline(node, format);
        if has_text && format.is_superscript == Some(true) {
            text = format!("<sup>{text}</sup>");
        }
        if has_text && format.is_struck == Some(true) {
            text = format!("<s>{text}</s>");
        }
        text
    }

    fn tracked_within(&mut self, tag: &str, node: Node<'_, '_>, format: Format) -> String {
        let text = self.inline(node, format);
        if text.is_empty() { text } else { self.tracked(tag, &text) }
    }

    fn tracked(&mut self, tag: &str, text: &str) -> String {
        self.note(Note::TrackedChanges);
        format!("<{tag}>{text}</{tag}>")
    }

    fn refer(&mut self, kind: &'static str, node: Node<'_, '_>) -> String {
        let numbers = self.references.entry(kind).or_default();
        let next = numbers.len() + 1;
        reference_mark(kind, *numbers.entry(node.get("id").unwrap_or_default().to_owned()).or_insert(next))
    }
}

fn reference_mark(kind: &str, number: usize) -> String {
    if kind == "footnote" { format!("[^{number}]") } else { format!("[^{kind} {number}]") }
}

/// The rows of a table or the cells of a row, which content controls may wrap.
fn within<'a, 'input>(parent: Node<'a, 'input>, name: &'static str) -> Vec<Node<'a, 'input>> {
    parent.children().flat_map(|node| if node.name() == name { vec![node] } else { within(node, name) }).collect()
}

fn picture(node: Node<'_, '_>) -> String {
    let description = node.ancestors().find_map(|frame| frame.child("docPr")).and_then(|it| it.get("descr"));
    match description {
        Some(description) if !description.is_empty() => format!("[Picture: {description}]"),
        _ => "[Picture]".to_owned(),
    }
}

fn check_box(node: Node<'_, '_>) -> char {
    let state = node.child("checked").or(node.child("default"));
    if state.is_some_and(|state| !matches!(state.get("val"), Some("0" | "false" | "off"))) { '☒' } else { '☐' }
}

/// Of the characters in symbol fonts, the ticks and boxes of forms are known.
fn symbol(node: Node<'_, '_>) -> char {
    let code = node.get("char").and_then(|code| u16::from_str_radix(code, 16).ok()).unwrap_or(0);
    match (node.get("font"), code & 0xff) {
        (Some("Wingdings"), 0x6f | 0xa8) => '☐',
        (Some("Wingdings"), 0x78 | 0xfd) => '☒',
        (Some("Wingdings"), 0xfe) => '☑',
        (Some("Wingdings"), 0xfc) => '✓',
        (Some("Wingdings"), 0xfb) => '✗',
        _ => char::REPLACEMENT_CHARACTER,
    }
}

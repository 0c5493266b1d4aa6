//! Reads the text of a Word document, with Markdown's marks for headings, tables, links and footnotes.

mod body;
mod numbering;
mod styles;

use std::collections::HashSet;

use roxmltree::Node;

use self::{body::BodyReader, numbering::Numbering, styles::Styles};
use crate::{
    error::ReadResult,
    package::{Package, Relationship},
    protocol::MessageWriter,
    xml::{self, Element},
};

/// These kinds of part follow the body, each under its heading.
const TRAILING_PARTS: [(&str, &str); 5] = [
    ("footnotes", "Footnotes"),
    ("endnotes", "Endnotes"),
    ("comments", "Comments"),
    ("header", "Page header"),
    ("footer", "Page footer"),
];

pub(crate) fn send_text(mut package: Package<'_>, output: &mut MessageWriter) -> ReadResult<()> {
    let main_part = package.main_part.clone();
    let relationships = package.read_relationships(&main_part)?;
    let styles = read_optional_part(&mut package, &relationships, "styles", Styles::read)?;
    let numbering = read_optional_part(&mut package, &relationships, "numbering", Numbering::read)?;
    let mut reader = BodyReader::new(styles, numbering);

    reader.set_links(&relationships);
    for line in reader.read_blocks(xml::parse(&package.read_part(&main_part)?)?.root_element()) {
        output.send_line(line);
    }
    for (kind, heading) in TRAILING_PARTS {
        // Each section of a document may repeat the same header.
        let mut seen = HashSet::new();
        for part in relationships.iter().filter(|part| part.kind == kind) {
            let lines = read_trailing_part(&mut package, &part.target, &mut reader)?;
            if lines.is_empty() || !seen.insert(lines.clone()) {
                continue;
            }
            output.send_line(format!("--- {heading} ---"));
            for line in lines {
                output.send_line(line);
            }
        }
    }
    for note in reader.notes {
        output.send_note(note);
    }
    Ok(())
}

fn read_optional_part<T: Default>(
    package: &mut Package<'_>,
    relationships: &[Relationship],
    kind: &str,
    read: fn(Node<'_, '_>) -> T,
) -> ReadResult<T> {
    let Some(part) = relationships.iter().find(|part| part.kind == kind) else { return Ok(T::default()) };
    let text = package.read_part(&part.target)?;
    Ok(read(xml::parse(&text)?.root_element()))
}

fn read_trailing_part(package: &mut Package<'_>, path: &str, reader: &mut BodyReader) -> ReadResult<Vec<String>> {
    reader.set_links(&package.read_relationships(path)?);
    let text = package.read_part(path)?;
    let document = xml::parse(&text)?;
    let root = document.root_element();
    match root.local_name() {
        "hdr" | "ftr" => Ok(reader.read_blocks(root)),
        _ => Ok(reader.read_annotations(root)),
    }
}

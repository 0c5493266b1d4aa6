//! The text of a Word document, with Markdown's marks for headings, tables, links and footnotes.

mod body;
mod numbering;
mod styles;

use std::collections::HashSet;

use self::{body::BodyReader, numbering::Numbering, styles::Styles};
use crate::{
    child::Output,
    failure::ReadResult,
    package::{Element, Package, Relationship, parse},
};

/// The parts that follow the body, each with its heading.
const LATER_PARTS: [(&str, &str); 5] = [
    ("footnotes", "Footnotes"),
    ("endnotes", "Endnotes"),
    ("comments", "Comments"),
    ("header", "Page header"),
    ("footer", "Page footer"),
];

pub(crate) fn send_text(mut package: Package<'_>, output: &mut Output) -> ReadResult<()> {
    let main_part = package.main_part.clone();
    let relationships = package.relationships(&main_part)?;
    let styles = Styles::read(parse(&optional_part(&mut package, &relationships, "styles")?)?.root_element());
    let numbering = Numbering::read(parse(&optional_part(&mut package, &relationships, "numbering")?)?.root_element());
    let mut reader = BodyReader::new(styles, numbering);

    reader.set_links(&relationships);
    for line in reader.lines(parse(&package.text(&main_part)?)?.root_element()) {
        output.line(line);
    }
    for (kind, heading) in LATER_PARTS {
        let mut seen = HashSet::new();
        for part in relationships.iter().filter(|part| part.kind == kind) {
            reader.set_links(&package.relationships(&part.target)?);
            let text = package.text(&part.target)?;
            let document = parse(&text)?;
            let root = document.root_element();
            let lines = if ["hdr", "ftr"].contains(&root.name()) { reader.lines(root) } else { reader.notes_in(root) };
            if !lines.is_empty() && seen.insert(lines.clone()) {
                output.line(format!("--- {heading} ---"));
                lines.into_iter().for_each(|line| output.line(line));
            }
        }
    }
    reader.notes.into_iter().for_each(|note| output.note(note));
    Ok(())
}

fn optional_part(package: &mut Package<'_>, relationships: &[Relationship], kind: &str) -> ReadResult<String> {
    match relationships.iter().find(|part| part.kind == kind) {
        Some(part) => package.text(&part.target),
        None => Ok("<none/>".to_owned()),
    }
}

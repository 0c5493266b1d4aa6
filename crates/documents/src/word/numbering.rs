//! Counts list items and numbered headings as Word does, so that "clause 4.2" can be found.

use std::collections::HashMap;

use roxmltree::Node;

use crate::xml::Element;

const MAX_LEVELS: usize = 9;
/// Word itself counts no further in letters.
const MAX_NUMBER_IN_LETTERS: usize = 780;

#[derive(Clone, Default)]
struct ListLevel {
    start: usize,
    /// Names the kind of numeral, such as `lowerRoman`.
    format: String,
    /// Places the number of each level in the label, as in `%1.%2)`.
    template: String,
    /// Whether every number in the label is in digits.
    is_legal: bool,
}

struct List {
    /// Lists with the same definition count on from one another.
    definition: usize,
    levels: [ListLevel; MAX_LEVELS],
    /// Marks the levels that start again at this list's first item.
    restarts: [bool; MAX_LEVELS],
}

#[derive(Default)]
pub(super) struct Numbering {
    lists: HashMap<usize, List>,
    /// Maps each definition to the number of its latest item at each level.
    counts: HashMap<usize, [Option<usize>; MAX_LEVELS]>,
}

fn level_index(node: Node<'_, '_>) -> Option<usize> {
    node.local_attribute("ilvl")?.parse().ok().filter(|index| *index < MAX_LEVELS)
}

fn read_levels(parent: Node<'_, '_>, levels: &mut [ListLevel; MAX_LEVELS]) {
    for node in parent.children_named("lvl") {
        let Some(index) = level_index(node) else { continue };
        levels[index] = ListLevel {
            start: node.child_number("start").unwrap_or(0),
            format: node.child_value("numFmt").unwrap_or("decimal").to_owned(),
            template: node.child_value("lvlText").unwrap_or_default().to_owned(),
            is_legal: node.child("isLgl").is_some(),
        };
    }
}

fn definition_id(definition: Node<'_, '_>) -> Option<usize> {
    definition.local_attribute("abstractNumId")?.parse().ok()
}

impl List {
    fn read(node: Node<'_, '_>, root: Node<'_, '_>, definitions: &HashMap<usize, Node<'_, '_>>) -> Option<Self> {
        let named = *definitions.get(&node.child_number("abstractNumId")?)?;
        // A list style keeps its levels in another definition.
        let mut list = match named.child_value("numStyleLink") {
            Some(style) => {
                let mut all = root.children_named("abstractNum");
                Self::from_definition(all.find(|other| other.child_value("styleLink") == Some(style))?)?
            }
            None => Self::from_definition(named)?,
        };
        for change in node.children_named("lvlOverride") {
            read_levels(change, &mut list.levels);
            if let Some(index) = level_index(change)
                && let Some(start) = change.child_number("startOverride")
            {
                list.levels[index].start = start;
                list.restarts[index] = true;
            }
        }
        Some(list)
    }

    fn from_definition(definition: Node<'_, '_>) -> Option<Self> {
        let mut levels = Default::default();
        read_levels(definition, &mut levels);
        Some(Self { definition: definition_id(definition)?, levels, restarts: [false; MAX_LEVELS] })
    }
}

impl Numbering {
    pub(super) fn read(root: Node<'_, '_>) -> Self {
        let definitions =
            root.children_named("abstractNum").filter_map(|node| Some((definition_id(node)?, node))).collect();
        let read_list = |node: Node<'_, '_>| {
            let id = node.local_attribute("numId")?.parse().ok()?;
            Some((id, List::read(node, root, &definitions)?))
        };
        Self { lists: root.children_named("num").filter_map(read_list).collect(), counts: HashMap::new() }
    }

    /// Counts one more item, and gives its label.
    pub(super) fn next_label(&mut self, list: usize, index: usize) -> Option<String> {
        let list = self.lists.get_mut(&list)?;
        let level = list.levels.get(index)?;
        let counts = self.counts.entry(list.definition).or_default();
        if std::mem::take(&mut list.restarts[index]) {
            counts[index] = None;
        }
        counts[index] = Some(counts[index].map_or(level.start, |count| count.saturating_add(1)));
        counts[index + 1..].fill(None);
        if level.format == "bullet" {
            return Some("-".to_owned());
        }
        let mut label = level.template.clone();
        for (place, outer) in list.levels.iter().enumerate().take(index + 1) {
            let count = *counts[place].get_or_insert(outer.start);
            let format = if level.is_legal { "decimal" } else { &outer.format };
            label = label.replace(&format!("%{}", place + 1), &format_number(count, format));
        }
        if label.is_empty() { None } else { Some(label) }
    }
}

fn format_number(number: usize, format: &str) -> String {
    let has_letters = (1..=MAX_NUMBER_IN_LETTERS).contains(&number);
    match format {
        "none" => String::new(),
        "decimalZero" => format!("{number:02}"),
        "lowerLetter" if has_letters => format_letters(number),
        "upperLetter" if has_letters => format_letters(number).to_uppercase(),
        "lowerRoman" if has_letters => format_roman(number),
        "upperRoman" if has_letters => format_roman(number).to_uppercase(),
        _ => number.to_string(),
    }
}

/// After z come aa and bb.
fn format_letters(number: usize) -> String {
    char::from(b'a' + ((number - 1) % 26) as u8).to_string().repeat(number.div_ceil(26))
}

fn format_roman(number: usize) -> String {
    const HUNDREDS: [&str; 10] = ["", "c", "cc", "ccc", "cd", "d", "dc", "dcc", "dccc", "cm"];
    const TENS: [&str; 10] = ["", "x", "xx", "xxx", "xl", "l", "lx", "lxx", "lxxx", "xc"];
    const UNITS: [&str; 10] = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"];
    [HUNDREDS[number / 100 % 10], TENS[number / 10 % 10], UNITS[number % 10]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::xml;

    #[test]
    fn numbers_are_spelled_as_word_spells_them() {
        assert_eq!(format_number(28, "lowerLetter"), "bb");
        assert_eq!(format_number(494, "upperRoman"), "CDXCIV");
        assert_eq!(format_number(7, "decimalZero"), "07");
        assert_eq!(format_number(0, "lowerLetter"), "0");
    }

    #[test]
    fn an_inner_level_starts_again_under_each_outer_item() {
        let definitions = r#"<numbering>
            <abstractNum abstractNumId="0">
                <lvl ilvl="0"><start val="1"/><lvlText val="%1."/></lvl>
                <lvl ilvl="1"><start val="1"/><lvlText val="%1.%2"/></lvl>
            </abstractNum>
            <num numId="1"><abstractNumId val="0"/></num>
        </numbering>"#;
        let mut numbering = Numbering::read(xml::parse(definitions).unwrap().root_element());
        let labels = [0, 1, 1, 0, 1].map(|level| numbering.next_label(1, level).unwrap());
        assert_eq!(labels, ["1.", "1.1", "1.2", "2.", "2.1"]);
    }
}

//! Counts list items and numbered headings as Word does, so that "clause 4.2" can be found.

use std::collections::HashMap;

use roxmltree::Node;

use crate::package::Element;

const LEVELS: usize = 9;
/// Word itself counts no further in letters.
const MAX_IN_LETTERS: usize = 780;

#[derive(Clone, Default)]
struct Level {
    start: usize,
    /// Such as `lowerRoman`.
    format: String,
    /// Such as `%1.%2)`.
    template: String,
    /// Whether every number in the label is in digits.
    is_legal: bool,
}

struct List {
    /// Lists with the same definition count on from one another.
    definition: usize,
    levels: [Level; LEVELS],
    /// The levels that start again at this list's first item.
    restarts: [bool; LEVELS],
}

#[derive(Default)]
pub(super) struct Numbering {
    lists: HashMap<usize, List>,
    /// By definition, the number of the latest item at each level.
    counts: HashMap<usize, [Option<usize>; LEVELS]>,
}

fn level_index(node: Node<'_, '_>) -> Option<usize> {
    node.get("ilvl")?.parse().ok().filter(|index| *index < LEVELS)
}

fn read_levels(parent: Node<'_, '_>, levels: &mut [Level; LEVELS]) {
    for node in parent.named("lvl") {
        let Some(index) = level_index(node) else { continue };
        levels[index] = Level {
            start: node.number_of("start").unwrap_or(0),
            format: node.value_of("numFmt").unwrap_or("decimal").to_owned(),
            template: node.value_of("lvlText").unwrap_or_default().to_owned(),
            is_legal: node.child("isLgl").is_some(),
        };
    }
}

impl Numbering {
    pub(super) fn read(root: Node<'_, '_>) -> Self {
        let id_of = |node: Node<'_, '_>| node.get("abstractNumId")?.parse::<usize>().ok();
        let definitions: HashMap<_, _> = root.named("abstractNum").filter_map(|it| Some((id_of(it)?, it))).collect();
        let read = |node: Node<'_, '_>| {
            let mut definition = *definitions.get(&node.number_of("abstractNumId")?)?;
            // A list style keeps its levels in another definition.
            if let Some(style) = definition.value_of("numStyleLink") {
                definition = root.named("abstractNum").find(|it| it.value_of("styleLink") == Some(style))?;
            }
            let mut list =
                List { definition: id_of(definition)?, levels: Default::default(), restarts: [false; LEVELS] };
            read_levels(definition, &mut list.levels);
            for change in node.named("lvlOverride") {
                read_levels(change, &mut list.levels);
                if let Some((index, start)) = level_index(change).zip(change.number_of("startOverride")) {
                    list.levels[index].start = start;
                    list.restarts[index] = true;
                }
            }
            Some((node.get("numId")?.parse().ok()?, list))
        };
        Self { lists: root.named("num").filter_map(read).collect(), counts: HashMap::new() }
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
            label = label.replace(&format!("%{}", place + 1), &spelled(count, format));
        }
        if label.is_empty() { None } else { Some(label) }
    }
}

fn spelled(number: usize, format: &str) -> String {
    let has_letters = (1..=MAX_IN_LETTERS).contains(&number);
    match format {
        "none" => String::new(),
        "decimalZero" => format!("{number:02}"),
        "lowerLetter" if has_letters => letters(number),
        "upperLetter" if has_letters => letters(number).to_uppercase(),
        "lowerRoman" if has_letters => roman(number),
        "upperRoman" if has_letters => roman(number).to_uppercase(),
        _ => number.to_string(),
    }
}

/// After z come aa and bb.
fn letters(number: usize) -> String {
    char::from(b'a' + ((number - 1) % 26) as u8).to_string().repeat(number.div_ceil(26))
}

fn roman(number: usize) -> String {
    const HUNDREDS: [&str; 10] = ["", "c", "cc", "ccc", "cd", "d", "dc", "dcc", "dccc", "cm"];
    const TENS: [&str; 10] = ["", "x", "xx", "xxx", "xl", "l", "lx", "lxx", "lxxx", "xc"];
    const UNITS: [&str; 10] = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"];
    [HUNDREDS[number / 100 % 10], TENS[number / 10 % 10], UNITS[number % 10]].concat()
}

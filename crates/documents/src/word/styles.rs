//! Works out what a style, or a paragraph's or a run's own formatting, means for the text.

use std::collections::HashMap;

use roxmltree::Node;

use crate::xml::Element;

/// Styles may be based on one another in a circle.
const MAX_STYLE_DEPTH: usize = 20;

/// Each field is `None` where the style that this one is based on decides.
#[derive(Clone, Copy, Default)]
pub(super) struct Format {
    /// Levels count from 0, and body text has 9.
    pub(super) outline_level: Option<usize>,
    pub(super) list: Option<usize>,
    pub(super) list_level: Option<usize>,
    pub(super) is_hidden: Option<bool>,
    pub(super) is_struck: Option<bool>,
    pub(super) is_superscript: Option<bool>,
}

impl Format {
    /// Reads the formatting that a style, a paragraph or a run states itself.
    fn read(node: Node<'_, '_>) -> Self {
        let paragraph = node.child("pPr");
        let list = paragraph.and_then(|paragraph| paragraph.child("numPr"));
        let run = node.child("rPr");
        let switch = |name| Some(run?.child(name)?.is_switched_on());
        Self {
            outline_level: paragraph.and_then(|paragraph| paragraph.child_number("outlineLvl")),
            list: list.and_then(|list| list.child_number("numId")),
            list_level: list.and_then(|list| list.child_number("ilvl")),
            is_hidden: switch("vanish"),
            is_struck: switch("strike").max(switch("dstrike")),
            is_superscript: run.and_then(|run| run.child_value("vertAlign")).map(|align| align == "superscript"),
        }
    }

    pub(super) fn or(self, base: Self) -> Self {
        Self {
            outline_level: self.outline_level.or(base.outline_level),
            list: self.list.or(base.list),
            list_level: self.list_level.or(base.list_level),
            is_hidden: self.is_hidden.or(base.is_hidden),
            is_struck: self.is_struck.or(base.is_struck),
            is_superscript: self.is_superscript.or(base.is_superscript),
        }
    }
}

struct Style {
    format: Format,
    based_on: Option<String>,
}

/// Holds each style by its id.
#[derive(Default)]
pub(super) struct Styles(HashMap<String, Style>);

impl Styles {
    pub(super) fn read(root: Node<'_, '_>) -> Self {
        let read_style = |node: Node<'_, '_>| {
            let name = node.child_value("name").unwrap_or_default().to_lowercase();
            let heading_level =
                name.strip_prefix("heading ").and_then(|level| level.parse::<usize>().ok()?.checked_sub(1));
            let format = Format::read(node).or(Format { outline_level: heading_level, ..Format::default() });
            let based_on = node.child_value("basedOn").map(str::to_owned);
            Some((node.local_attribute("styleId")?.to_owned(), Style { format, based_on }))
        };
        Self(root.children_named("style").filter_map(read_style).collect())
    }

    /// Gives the format of a paragraph or a run, with what its styles add.
    pub(super) fn format_of(&self, node: Node<'_, '_>) -> Format {
        let paragraph_style = node.child("pPr").and_then(|properties| properties.child_value("pStyle"));
        let id = paragraph_style.or_else(|| node.child("rPr")?.child_value("rStyle"));
        let first = id.and_then(|id| self.0.get(id));
        let styles = std::iter::successors(first, |style| self.0.get(style.based_on.as_ref()?));
        styles.take(MAX_STYLE_DEPTH).fold(Format::read(node), |format, style| format.or(style.format))
    }
}

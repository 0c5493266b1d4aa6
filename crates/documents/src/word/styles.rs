//! What a style, or a paragraph's or a run's own formatting, means for the text.

use std::collections::HashMap;

use roxmltree::Node;

use crate::package::Element;

/// Styles may be based on one another in a circle.
const MAX_STYLE_DEPTH: usize = 20;

/// Each field is `None` where the style that this one is based on decides.
#[derive(Clone, Copy, Default)]
pub(super) struct Format {
    /// From 0. Body text has 9.
    pub(super) outline_level: Option<usize>,
    pub(super) list: Option<usize>,
    pub(super) list_level: Option<usize>,
    pub(super) is_hidden: Option<bool>,
    pub(super) is_struck: Option<bool>,
    pub(super) is_superscript: Option<bool>,
}

impl Format {
    /// `node` is a style, a paragraph or a run.
    fn of(node: Node<'_, '_>) -> Self {
        let paragraph = node.child("pPr");
        let list = paragraph.and_then(|it| it.child("numPr"));
        let run = node.child("rPr");
        let switch = |name| Some(!matches!(run?.child(name)?.get("val"), Some("0" | "false" | "off")));
        Self {
            outline_level: paragraph.and_then(|it| it.number_of("outlineLvl")),
            list: list.and_then(|it| it.number_of("numId")),
            list_level: list.and_then(|it| it.number_of("ilvl")),
            is_hidden: switch("vanish"),
            is_struck: switch("strike").max(switch("dstrike")),
            is_superscript: run.and_then(|it| it.value_of("vertAlign")).map(|it| it == "superscript"),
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

pub(super) struct Styles(HashMap<String, Style>);

impl Styles {
    pub(super) fn read(root: Node<'_, '_>) -> Self {
        let read = |node: Node<'_, '_>| {
            let name = node.value_of("name").unwrap_or_default().to_lowercase();
            let by_name = name.strip_prefix("heading ").and_then(|level| level.parse::<usize>().ok()?.checked_sub(1));
            let format = Format::of(node).or(Format { outline_level: by_name, ..Format::default() });
            let based_on = node.value_of("basedOn").map(str::to_owned);
            Some((node.get("styleId")?.to_owned(), Style { format, based_on }))
        };
        Self(root.named("style").filter_map(read).collect())
    }

    /// `node` is a paragraph or a run.
    pub(super) fn format_of(&self, node: Node<'_, '_>) -> Format {
        let of_paragraph = node.child("pPr").and_then(|it| it.value_of("pStyle"));
        let id = of_paragraph.or_else(|| node.child("rPr")?.value_of("rStyle"));
        let first = id.and_then(|id| self.0.get(id));
        let styles = std::iter::successors(first, |style| self.0.get(style.based_on.as_ref()?));
        styles.take(MAX_STYLE_DEPTH).fold(Format::of(node), |format, style| format.or(style.format))
    }
}

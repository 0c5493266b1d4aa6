//! Works out how an element is drawn, from the browser's defaults and its `style` attribute. No style sheet is read.

use scraper::ElementRef;

use crate::dom::{is_folded, parent_of, tag_of};

const UNDRAWN_TAGS: [&str; 18] = [
    "area", "base", "datalist", "defs", "desc", "head", "link", "meta", "metadata", "noembed", "noframes", "noscript",
    "param", "rp", "script", "style", "template", "title",
];
const BLOCK_TAGS: [&str; 46] = [
    "address",
    "article",
    "aside",
    "blockquote",
    "body",
    "caption",
    "center",
    "dd",
    "details",
    "dialog",
    "dir",
    "div",
    "dl",
    "dt",
    "fieldset",
    "figcaption",
    "figure",
    "footer",
    "form",
    "h1",
    "h2",
    "h3",
    "h4",
    "h5",
    "h6",
    "header",
    "hgroup",
    "hr",
    "html",
    "legend",
    "li",
    "main",
    "menu",
    "nav",
    "ol",
    "p",
    "pre",
    "search",
    "section",
    "summary",
    "table",
    "tbody",
    "tfoot",
    "thead",
    "tr",
    "ul",
];

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Display {
    None,
    #[default]
    Inline,
    InlineBlock,
    Block,
    TableCell,
}

/// Says how an element places its children.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Layout {
    #[default]
    Flow,
    /// Each child is a block, as in a grid.
    Blocks,
    /// Each child is a block, and stands beside the others.
    Row,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Style {
    pub(crate) display: Display,
    pub(crate) layout: Layout,
    /// Whether it has `visibility: hidden`, which its descendants may undo.
    pub(crate) is_invisible: bool,
    pub(crate) keeps_spaces: bool,
}

impl Style {
    pub(crate) fn of(element: ElementRef<'_>) -> Self {
        parent_of(element).map(Self::of).unwrap_or_default().of_child(element)
    }

    pub(crate) fn of_child(self, child: ElementRef<'_>) -> Self {
        let tag = tag_of(child);
        let keeps_spaces = self.keeps_spaces || tag == "pre";
        let mut style = Self { display: default_display(child), layout: Layout::Flow, keeps_spaces, ..self };
        if let Some(declarations) = child.attr("style") {
            style.apply(&declarations.to_ascii_lowercase());
        }
        if self.display == Display::None || tag != "summary" && parent_of(child).is_some_and(is_folded) {
            style.display = Display::None;
        } else if self.layout != Layout::Flow && style.is_rendered() {
            style.display = Display::Block;
        }
        style
    }

    pub(crate) fn is_rendered(self) -> bool {
        self.display != Display::None
    }

    pub(crate) fn is_inline(self) -> bool {
        matches!(self.display, Display::Inline | Display::InlineBlock)
    }

    fn apply(&mut self, declarations: &str) {
        let value_of = |wanted: &str| {
            let mut pairs = declarations.split(';').filter_map(|declaration| declaration.split_once(':'));
            let (_, value) = pairs.rfind(|(name, _)| name.trim() == wanted)?;
            Some(value.trim_end().trim_end_matches("!important").trim())
        };
        if let Some(display) = value_of("display") {
            self.display = match display {
                "none" => Display::None,
                "inline" | "contents" => Display::Inline,
                "table-cell" => Display::TableCell,
                _ if display.starts_with("inline") => Display::InlineBlock,
                _ => Display::Block,
            };
            if display.ends_with("flex") && value_of("flex-direction").is_none_or(|way| way.starts_with("row")) {
                self.layout = Layout::Row;
            } else if display.ends_with("flex") || display.ends_with("grid") {
                self.layout = Layout::Blocks;
            }
        }
        if let Some(visibility) = value_of("visibility") {
            self.is_invisible = visibility != "visible";
        }
        if let Some(white_space) = value_of("white-space") {
            self.keeps_spaces = white_space.starts_with("pre");
        }
    }
}

fn default_display(element: ElementRef<'_>) -> Display {
    let tag = tag_of(element);
    let is_hidden = element.value().attrs().any(|(name, value)| match name {
        "hidden" | "popover" => true,
        "type" => tag == "input" && value.eq_ignore_ascii_case("hidden"),
        _ => false,
    });
    match tag {
        _ if is_hidden || UNDRAWN_TAGS.contains(&tag) => Display::None,
        "dialog" if element.attr("open").is_none() => Display::None,
        "text" => Display::Block,
        "td" | "th" => Display::TableCell,
        "button" | "input" | "meter" | "progress" | "select" | "textarea" => Display::InlineBlock,
        _ if BLOCK_TAGS.contains(&tag) => Display::Block,
        _ => Display::Inline,
    }
}

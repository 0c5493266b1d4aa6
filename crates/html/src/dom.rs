//! Walks and queries the parsed page.

use scraper::{ElementRef, Node, Selector};

use crate::error::{ReadError, ReadResult};

/// Tells whether an element matches a selector of our own, which is compiled once.
macro_rules! matches_css {
    ($element:expr, $css:expr) => {{
        static SELECTOR: std::sync::LazyLock<scraper::Selector> =
            std::sync::LazyLock::new(|| scraper::Selector::parse($css).expect("a valid selector"));
        SELECTOR.matches(&$element)
    }};
}
pub(crate) use matches_css;

pub(crate) enum Child<'a> {
    Element(ElementRef<'a>),
    Text(&'a str),
}

pub(crate) fn parse_selector(css: &str) -> ReadResult<Selector> {
    Selector::parse(css).map_err(|_| ReadError::InvalidSelector { css: css.to_owned() })
}

pub(crate) fn tag_of(element: ElementRef<'_>) -> &str {
    element.value().name()
}

pub(crate) fn parent_of(element: ElementRef<'_>) -> Option<ElementRef<'_>> {
    element.parent().and_then(ElementRef::wrap)
}

pub(crate) fn self_and_ancestors(element: ElementRef<'_>) -> impl Iterator<Item = ElementRef<'_>> {
    std::iter::successors(Some(element), |element| parent_of(*element))
}

pub(crate) fn children_of(element: ElementRef<'_>) -> impl Iterator<Item = Child<'_>> {
    let is_folded = is_folded(element);
    element.children().filter_map(move |node| match node.value() {
        Node::Text(text) if !is_folded => Some(Child::Text(text)),
        _ => ElementRef::wrap(node).map(Child::Element),
    })
}

/// Whether the element is a `details` that shows only its summary.
pub(crate) fn is_folded(element: ElementRef<'_>) -> bool {
    tag_of(element) == "details" && element.attr("open").is_none()
}

pub(crate) fn has_text(element: ElementRef<'_>) -> bool {
    element.text().any(|text| !text.trim().is_empty())
}

pub(crate) fn collapse_whitespace(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// Cuts a long text, and adds an ellipsis.
pub(crate) fn truncate(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

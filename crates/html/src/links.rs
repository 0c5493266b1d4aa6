//! Lists a page's links.

use std::collections::HashSet;

use scraper::ElementRef;

use crate::{
    dom::{Child, children_of, collapse_whitespace, tag_of, truncate},
    page::Page,
    protocol::Link,
    shown::label_of,
    style::{Display, Style},
};

const MAX_TEXT_CHARS: usize = 200;
const MAX_URL_CHARS: usize = 2000;

/// Lists the links that are one of `scopes` or lie inside one.
pub(crate) fn read_links(page: &Page, scopes: &[ElementRef<'_>]) -> Vec<Link> {
    let mut seen = HashSet::new();
    let elements = scopes.iter().flat_map(ElementRef::descendent_elements);
    let anchors = elements.filter(|element| matches!(tag_of(*element), "a" | "area") && seen.insert(element.id()));
    anchors.filter_map(|anchor| read_link(page, anchor)).collect()
}

fn read_link(page: &Page, anchor: ElementRef<'_>) -> Option<Link> {
    let url = page.resolve(anchor.attr("href")?)?;
    if ["javascript", "data"].contains(&url.scheme()) {
        return None;
    }
    let text = collapse_whitespace(&name_text(anchor));
    Some(Link { text: truncate(&text, MAX_TEXT_CHARS), url: truncate(url.as_str(), MAX_URL_CHARS) })
}

/// A hidden link has its name too.
fn name_text(element: ElementRef<'_>) -> String {
    if matches!(tag_of(element), "input" | "select" | "textarea" | "script" | "style") {
        return String::new();
    }
    let mut words = label_of(element);
    if words.is_empty() {
        words.extend(children_of(element).map(|child| match child {
            Child::Text(text) => text.to_owned(),
            Child::Element(child) => name_text(child),
        }));
    }
    if Style::default().of_child(element).display == Display::Inline { words } else { format!(" {words} ") }
}

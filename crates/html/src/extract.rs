//! Reads each element that matches a selector into a record of named fields.

use guichet_core::secret::redaction::MASK;
use scraper::{ElementRef, Selector};
use serde_json::{Map, Value};

use crate::{
    dom::parse_selector,
    error::ReadResult,
    page::Page,
    shown::is_secret,
    style::Style,
    text::{Icons, text_of},
};

/// Says where a value is in an item. It is written as a selector, an `@attribute`, or both, as in `a@href`.
struct Field<'a> {
    name: &'a str,
    selector: Option<Selector>,
    attribute: Option<String>,
}

pub(crate) fn extract(
    page: &Page,
    items: &[ElementRef<'_>],
    fields: &[(String, String)],
) -> ReadResult<Vec<Map<String, Value>>> {
    let fields: Vec<_> = fields.iter().map(|(name, place)| Field::parse(name, place)).collect::<ReadResult<_>>()?;
    let read_item = |item: &ElementRef<'_>| {
        fields.iter().map(|field| Ok((field.name.to_owned(), field.read(page, *item)?.into()))).collect()
    };
    items.iter().map(read_item).collect()
}

impl<'a> Field<'a> {
    fn parse(name: &'a str, place: &str) -> ReadResult<Self> {
        let is_name = |word: &str| word.chars().all(|next| next.is_ascii_alphanumeric() || "_:-".contains(next));
        let (css, attribute) = match place.trim().rsplit_once('@') {
            Some((css, attribute)) if is_name(attribute) => (css.trim(), Some(attribute.to_ascii_lowercase())),
            _ => (place.trim(), None),
        };
        let scope = if css.starts_with('>') { ":scope " } else { "" };
        let selector = if css.is_empty() { None } else { Some(parse_selector(&format!("{scope}{css}"))?) };
        Ok(Self { name, selector, attribute })
    }

    fn read(&self, page: &Page, item: ElementRef<'_>) -> ReadResult<Option<String>> {
        let Some(element) = self.find_in(item) else { return Ok(None) };
        let Some(attribute) = self.attribute.as_deref() else { return text_of(element, Icons::All).map(Some) };
        Ok(element.attr(attribute).map(|value| match attribute {
            _ if value.is_empty() => String::new(),
            "value" if is_secret(element) => MASK.to_owned(),
            "href" | "src" | "action" => page.resolve(value).map_or_else(|| value.to_owned(), String::from),
            _ => value.to_owned(),
        }))
    }

    /// Returns the first match that is rendered, or else the first match.
    fn find_in<'b>(&self, item: ElementRef<'b>) -> Option<ElementRef<'b>> {
        let Some(selector) = &self.selector else { return Some(item) };
        item.select(selector).find(|element| Style::of(*element).is_rendered()).or_else(|| item.select(selector).next())
    }
}

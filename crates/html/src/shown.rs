//! Says what a person sees of one node: its text, a field's value, a check mark or an icon's name.

use std::{borrow::Cow, sync::LazyLock};

use guichet_core::secret::redaction::MASK;
use regex::Regex;
use scraper::ElementRef;

use crate::{
    dom::{collapse_whitespace, has_text, matches_css, self_and_ancestors, tag_of},
    style::Style,
};

const TEXT_CONTROLS: &str = "a, button, label, summary, [role=button], [role=link], [role=tab], [role^=menuitem]";
const ICON_PREFIXES: [&str; 7] = ["fa", "bi", "mdi", "glyphicon", "octicon", "icon", "lucide"];
const ICON_VARIANTS: [&str; 7] = ["solid", "regular", "light", "fw", "lg", "sm", "xs"];

/// Takes out soft hyphens, the spaces that have no width, and the control characters that the readers use as marks.
pub(crate) fn strip_invisible(text: &str) -> Cow<'_, str> {
    let is_invisible =
        |character| matches!(character, '\0'..='\u{8}' | '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}');
    if text.contains(is_invisible) { text.replace(is_invisible, "").into() } else { text.into() }
}

/// Returns a node's text as it is drawn, except that white space is left as written.
pub(crate) fn shown_text(text: &str, style: Style) -> Cow<'_, str> {
    if style.is_invisible && !text.trim().is_empty() { "".into() } else { strip_invisible(text) }
}

/// Whether the element or anything inside it is to be read. An icon that is hidden from screen readers adds nothing to
/// the words beside it.
pub(crate) fn is_shown(element: ElementRef<'_>, style: Style) -> bool {
    if !style.is_rendered() || element.attr("aria-hidden") != Some("true") || !has_text(element) {
        return style.is_rendered();
    }
    let is_icon = !has_words(element) || matches_css!(element, "i, [class*=icon i], [class*=symbols]");
    let says_more = |control: ElementRef<'_>| {
        control.attr("aria-label").is_some() || text_content(control).trim() != text_content(element).trim()
    };
    !(is_icon && self_and_ancestors(element).find(|above| matches_css!(*above, TEXT_CONTROLS)).is_some_and(says_more))
}

pub(crate) fn text_content(element: ElementRef<'_>) -> String {
    element.text().collect()
}

fn has_words(element: ElementRef<'_>) -> bool {
    element.text().any(|text| text.contains(char::is_alphanumeric))
}

/// Whether the element draws something other than its children, which no reader gives.
pub(crate) fn is_embedded(element: ElementRef<'_>) -> bool {
    matches!(tag_of(element), "iframe" | "frame" | "video" | "audio" | "canvas")
}

/// Returns the name that an element gets from outside its own text.
pub(crate) fn label_of(element: ElementRef<'_>) -> String {
    let labels = ["aria-label", "alt"].into_iter().filter_map(|name| element.attr(name));
    labels.map(collapse_whitespace).find(|label| !label.is_empty()).unwrap_or_default()
}

/// Returns the name of a picture or an icon, and an empty string for anything else.
pub(crate) fn icon_name(element: ElementRef<'_>) -> String {
    let tag = tag_of(element);
    let is_picture = tag == "img"
        || (tag == "svg" || element.attr("role") == Some("img")) && !matches_css!(element, ":has(text, a)");
    let mut name = label_of(element);
    if name.is_empty() {
        let inner_title = element.child_elements().find(|child| is_picture && tag_of(*child) == "title");
        let title = element.attr("title").map(str::to_owned).or_else(|| inner_title.map(text_content));
        name = collapse_whitespace(&title.unwrap_or_default());
    }
    if name.is_empty() {
        return if element.has_children() { name } else { icon_name_from_class(element).unwrap_or_default() };
    }
    let has_own_text = if matches_css!(element, TEXT_CONTROLS) { has_words(element) } else { has_text(element) };
    let is_named_by_content = has_own_text || matches_css!(element, ":has(input, select, textarea, [alt])");
    if is_picture || !is_named_by_content { strip_invisible(&name).into_owned() } else { String::new() }
}

/// Names an icon by its class, if it is alone in a cell. That cell would otherwise be read as empty.
fn icon_name_from_class(element: ElementRef<'_>) -> Option<String> {
    let names_icon = |(prefix, rest): (&str, &str)| ICON_PREFIXES.contains(&prefix) && !ICON_VARIANTS.contains(&rest);
    let name = element.attr("class")?.split_whitespace().rfind(|name| name.split_once('-').is_some_and(names_icon))?;
    let cell =
        self_and_ancestors(element).find(|above| tag_of(*above) == "td" || matches_css!(*above, TEXT_CONTROLS))?;
    if tag_of(cell) == "td" && !has_text(cell) { Some(format!("[icon={name}]")) } else { None }
}

pub(crate) fn is_secret(element: ElementRef<'_>) -> bool {
    static PASSWORD_NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)passw(or)?d\W*\d?$").expect("a valid pattern"));
    let mut names = ["name", "id"].into_iter().filter_map(|attribute| element.attr(attribute));
    let has_password_name = matches_css!(element, "input:is([type=text i], [type=hidden i], :not([type]))")
        && names.any(|name| PASSWORD_NAME.is_match(name));
    has_password_name
        || matches_css!(element, "input[type=password i], [style*=text-security i]")
        || matches_css!(element, "[autocomplete*=password i], [autocomplete*=one-time-code i]")
}

/// Returns the text that a field shows, or `None` for an element that is not a field.
pub(crate) fn field_text(element: ElementRef<'_>) -> Option<String> {
    let value = element.attr("value");
    let text = match tag_of(element) {
        "progress" | "meter" => format!("{}/{}", value.unwrap_or("0"), element.attr("max").unwrap_or("1")),
        "select" => select_text(element),
        "textarea" => text_content(element),
        "input" => match element.attr("type").unwrap_or_default().to_ascii_lowercase().as_str() {
            "checkbox" | "radio" | "file" => String::new(),
            "image" => label_of(element),
            kind @ ("button" | "submit" | "reset") => value.unwrap_or(kind).to_owned(),
            _ => value.unwrap_or_default().to_owned(),
        },
        _ => return None,
    };
    Some(if !text.is_empty() && is_secret(element) { MASK.to_owned() } else { strip_invisible(&text).into_owned() })
}

fn select_text(select: ElementRef<'_>) -> String {
    let options = Vec::from_iter(select.descendent_elements().filter(|element| tag_of(*element) == "option"));
    let is_selected = |option: &&ElementRef<'_>| option.attr("selected").is_some();
    let label = |option: &ElementRef<'_>| match option.attr("label") {
        Some(label) => label.to_owned(),
        None => collapse_whitespace(&text_content(*option)),
    };
    let is_list = select.attr("multiple").is_some() || select.attr("size").and_then(|size| size.parse().ok()) > Some(1);
    if is_list {
        let line = |option| format!("{} {}", if is_selected(&option) { "[x]" } else { "[ ]" }, label(option));
        return Vec::from_iter(options.iter().map(line)).join("\n");
    }
    let first_enabled = || options.iter().find(|option| option.attr("disabled").is_none());
    options.iter().rfind(is_selected).or_else(first_enabled).map(label).unwrap_or_default()
}

/// Returns `[x]`, `[ ]` or `[-]` for a checkbox or a radio button, and otherwise an empty string.
pub(crate) fn check_mark(element: ElementRef<'_>) -> &'static str {
    if tag_of(element) == "input" && matches_css!(element, "[type=checkbox i], [type=radio i]") {
        return if element.attr("checked").is_some() { "[x]" } else { "[ ]" };
    }
    match element.attr("aria-checked") {
        None => "",
        Some("true") => "[x]",
        Some("mixed") => "[-]",
        Some(_) => "[ ]",
    }
}

//! Tells a link that was copied whole from outside text from an address that the agent composed or planted.
//!
//! An agent can plant a link by handing it to a site or a server and reading it back. So a link does not count if the
//! agent had earlier supplied its host or a part of it, nor if its source had been given markup, code or a file.

use std::{collections::HashSet, sync::LazyLock};

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::Value;
use url::{Position, Url};

use super::{
    recent::RecentMap,
    recipients::{ELEMENT_KEYS, parse_bare_host},
    source::Source,
};
use crate::{
    network::domain::Destination,
    spec::{Arguments, Effect},
};

/// Once the agent has supplied this much text, no link that is seen later counts as copied.
pub(super) const MAX_SUPPLIED_BYTES: usize = 256 << 10;
const MAX_DISTRUSTED_SOURCES: usize = 1000;
/// Only this much of a result is searched for links.
const MAX_SEARCHED_BYTES: usize = 4 << 20;
/// A link that shares a run of this length with the agent's own text may have been made from it.
const MIN_SHARED_BYTES: usize = 12;
/// A longer word may be an encoding.
const MAX_PLAIN_WORD_BYTES: usize = 24;
/// A longer text may hold an encoding, and only its links are remembered.
const MAX_PLAIN_TEXT_BYTES: usize = 4096;

/// These come before the path of a link in a snapshot, in HTML and in Markdown.
const PATH_PREFIXES: [&str; 3] = ["-> ", "href=\"", "]("];

/// Matches a whole address, or a path with one of [`PATH_PREFIXES`] before it.
static LINK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?:(?i-u:https?)://|-> /|href="/|\]\(/)[^\s"<>`\\|]*"#).expect("a valid pattern"));

/// Says how a page or a request comes to another site.
#[derive(Clone, Copy, PartialEq)]
pub enum NavigationKind {
    Link,
    Redirect,
}

#[derive(Default)]
pub(super) struct Links {
    /// Maps each link to how many bytes had been supplied when it was first seen.
    seen: RecentMap<usize>,
    /// Holds, normalized, all that the agent has handed to sites and servers since its first private read.
    supplied: String,
    /// The agent may have planted any link in these sources.
    distrusted: HashSet<Source>,
    /// Whether there was more to remember than fits. No source is trusted from then on.
    has_overflowed: bool,
}

impl Links {
    pub(super) fn note_text(&mut self, text: &str, sources: &[Source]) {
        if sources.is_empty() || !sources.iter().all(|source| self.trusts(source)) {
            return;
        }
        let searched = &text[..text.floor_char_boundary(MAX_SEARCHED_BYTES)];
        for found in LINK.find_iter(searched) {
            let may_be_cut_short = found.end() == searched.len() && searched.len() < text.len();
            if !may_be_cut_short && let Some(link) = absolute_link(found.as_str(), sources) {
                self.note_link(&link.replace("&amp;", "&"));
            }
        }
    }

    fn note_link(&mut self, link: &str) {
        for key in possible_links(link).filter_map(|link| link_key(&link.parse().ok()?)) {
            self.seen.insert_if_new(&key, self.supplied.len());
        }
    }

    pub(super) fn note_supplied(&mut self, arguments: &Arguments) {
        for_each_text(arguments, &mut |text| self.supply(text));
    }

    /// Notes an address that the agent composed. Its host is left out, or no link to a site that the agent has once
    /// gone to would count as copied.
    pub(super) fn note_composed(&mut self, url: &Url) {
        self.supply(&url[Position::BeforePath..]);
        let has_an_encoding = url.query_pairs().any(|(_, value)| may_be_an_encoding(&value))
            || url.fragment().is_some_and(may_be_an_encoding);
        if has_an_encoding && let Some(site) = Destination::of(url) {
            self.distrust(Source::site(&site));
        }
    }

    pub(super) fn distrust(&mut self, source: Source) {
        if self.distrusted.len() < MAX_DISTRUSTED_SOURCES {
            self.distrusted.insert(source);
        } else {
            self.has_overflowed = true;
        }
    }

    /// Whether `url` was seen in outside text, and resembles nothing that the agent had supplied before that.
    pub(super) fn was_copied(&self, url: &Url) -> bool {
        let bytes_supplied_before = link_key(url).and_then(|key| self.seen.get(&key));
        bytes_supplied_before.is_some_and(|length| !resembles(url, &self.supplied[..*length]))
    }

    /// Whether the agent may have had a hand in an address to which a page of `source` leads, shown or not.
    pub(super) fn may_be_supplied(&self, url: &Url, source: Option<&Source>, step: NavigationKind) -> bool {
        let is_distrusted = self.has_overflowed || source.is_some_and(|source| !self.trusts(source));
        match step {
            NavigationKind::Link => is_distrusted || resembles(url, &self.supplied),
            // A redirect to a sign-in page repeats the path that was asked for.
            NavigationKind::Redirect => is_distrusted || names_host(&self.supplied, url),
        }
    }

    /// Whether the agent has supplied the host of `url`. Only a host that follows `//` counts, since an e-mail address
    /// would otherwise cut a page off from its provider.
    pub(super) fn was_host_supplied(&self, url: &Url) -> bool {
        self.supplied.contains(&format!("//{}", &url[Position::BeforeUsername..Position::AfterPort]))
    }

    pub(super) fn has_supplied_an_address(&self) -> bool {
        self.supplied.contains("//")
    }

    fn trusts(&self, source: &Source) -> bool {
        !self.has_overflowed && source.has_foreign_links() && !self.distrusted.contains(source)
    }

    /// Remembers a text that the agent hands over. It keeps only the links of a long text, so that one document does
    /// not use up the room.
    fn supply(&mut self, text: &str) {
        if text.len() > MAX_PLAIN_TEXT_BYTES {
            for link in LINK.find_iter(text) {
                self.append_supplied(link.as_str());
            }
        } else {
            self.append_supplied(text);
        }
    }

    fn append_supplied(&mut self, text: &str) {
        self.has_overflowed |= self.supplied.len() + text.len() > MAX_SUPPLIED_BYTES;
        if !self.has_overflowed {
            self.supplied += &normalize(text);
        }
    }
}

/// Completes a path with the site that the text came from. Gives `None` for a path in a text that came from no site.
fn absolute_link(found: &str, sources: &[Source]) -> Option<String> {
    let Some(path) = PATH_PREFIXES.into_iter().find_map(|prefix| found.strip_prefix(prefix)) else {
        return Some(found.to_owned());
    };
    match sources.last() {
        Some(Source::Site(site)) => Some(format!("https://{site}{path}")),
        _ => None,
    }
}

/// Spells a link for comparison. The scheme is left out, since a page gives its own links without one.
fn link_key(url: &Url) -> Option<String> {
    let site = Destination::of(url)?.without_scheme();
    let password = url.password().unwrap_or_default();
    Some(format!("{}:{password}@{site}{}", url.username(), &url[Position::BeforePath..]))
}

/// Gives the link up to each place where it may end in prose or Markdown.
fn possible_links(found: &str) -> impl Iterator<Item = &str> {
    let end = [")[", "](", ")!"].into_iter().filter_map(|seam| found.find(seam)).min();
    let whole = &found[..end.unwrap_or(found.len())];
    let without_punctuation = whole.trim_end_matches(['.', ',', ';', ':', '!', '?', '\'', '*']);
    let without_bracket = without_punctuation.strip_suffix([')', ']']).unwrap_or(without_punctuation);
    let shorter = [without_punctuation, without_bracket].into_iter().filter(move |link| link.len() < whole.len());
    shorter.chain([whole])
}

fn normalize(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().replace('+', " ").to_lowercase()
}

/// Whether `supplied` names the host of `url`, or shares a run of bytes with it.
fn resembles(url: &Url, supplied: &str) -> bool {
    if supplied.is_empty() {
        return false;
    }
    let link = normalize(&url[Position::BeforeUsername..]);
    let runs: HashSet<_> = link.as_bytes().windows(MIN_SHARED_BYTES).collect();
    names_host(supplied, url) || supplied.as_bytes().windows(MIN_SHARED_BYTES).any(|run| runs.contains(run))
}

/// Whether `supplied` names the host of `url`. The domain of an e-mail address does not count.
fn names_host(supplied: &str, url: &Url) -> bool {
    let host = &url[Position::BeforeHost..Position::AfterPort];
    let has_a_user = !url.username().is_empty();
    supplied.match_indices(host).any(|(start, _)| has_a_user || !supplied[..start].ends_with('@'))
}

pub(super) fn has_more_than_a_host(url: &Url) -> bool {
    &url[Position::BeforePath..] != "/" || !url.username().is_empty() || url.password().is_some()
}

/// Finds the arguments that are nothing but a web address, with or without its scheme. For a tool that only reads, it
/// also finds the addresses within a text, since such a tool may fetch one from a prompt.
pub(super) fn in_arguments(arguments: &Arguments, effect: Effect) -> Vec<Url> {
    let mut found = Vec::new();
    for_each_text(arguments, &mut |text| {
        let text = text.trim();
        let host = text.split(['/', '?', '#']).next().unwrap_or_default();
        if let Ok(url) = Url::parse(text)
            && matches!(url.scheme(), "http" | "https")
        {
            found.push(url);
        } else if !host.contains('@') && parse_bare_host(host).is_some() {
            found.extend(Url::parse(&format!("https://{text}")));
        } else if effect == Effect::Reads {
            found.extend(LINK.find_iter(text).flat_map(|link| Url::parse(link.as_str())));
        }
    });
    found
}

/// Whether a site or a server could turn `text` into a link that does not resemble it, as it would markup or base64.
pub fn may_encode_a_link(text: &str) -> bool {
    text.contains(['/', '<', '[', '{', '=']) || may_be_an_encoding(text)
}

fn may_be_an_encoding(text: &str) -> bool {
    text.len() > MAX_PLAIN_TEXT_BYTES
        || text.contains(['\\', '%'])
        || text.contains("&#")
        || text.split([' ', '\n', '-', '/']).any(|word| word.is_ascii() && word.len() > MAX_PLAIN_WORD_BYTES)
}

pub(super) fn any_may_encode_a_link(arguments: &Arguments) -> bool {
    let mut may_encode = false;
    for_each_text(arguments, &mut |text| may_encode |= may_encode_a_link(text));
    may_encode
}

/// Visits each text and number, and each key below the top, but not those that only name an element or a tab.
fn for_each_text(arguments: &Arguments, visit: &mut impl FnMut(&str)) {
    for (name, value) in arguments {
        for_each_text_in(name, value, visit);
    }
}

fn for_each_text_in(name: &str, value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) if ELEMENT_KEYS.contains(&name) && !text.contains("://") => {}
        Value::String(text) => visit(text),
        Value::Number(number) => visit(&number.to_string()),
        Value::Array(items) => {
            for item in items {
                for_each_text_in(name, item, visit);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                visit(key);
                for_each_text_in(key, field, visit);
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}

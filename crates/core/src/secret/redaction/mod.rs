//! Masks known values in text, in the spellings that pages and JSON give them.

mod code;
mod passwords;
mod urls;

use std::{
    borrow::Cow,
    collections::{HashSet, VecDeque},
    ops::Range,
    sync::OnceLock,
};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde_json::Value;

pub use self::{code::mask_credentials_in_code, passwords::Passwords, urls::mask_url_passwords};

/// What stands in the place of a value that must not be shown.
pub const MASK: &str = "[masked]";

/// A shorter value occurs in ordinary text by chance, and masking it there would give it away.
pub const MIN_MASKED_LENGTH: usize = 4;
const MAX_VALUES: usize = 256;

/// Whether a header of that name usually says who is asking.
pub fn is_credential(header: &str) -> bool {
    let header = header.to_lowercase();
    ["auth", "cookie", "token", "secret", "key", "session", "pass"].iter().any(|word| header.contains(word))
}

#[derive(Default)]
pub struct Redactions {
    /// Oldest first.
    known: VecDeque<String>,
    /// Kept apart, so that a page cannot push out what was typed by showing many.
    seen: VecDeque<String>,
    finder: OnceLock<AhoCorasick>,
    masks_url_passwords: bool,
}

/// Many servers read a header's UTF-8 as Latin-1, and echo it so.
fn spellings(value: &str) -> Vec<String> {
    let misread = (!value.is_ascii()).then(|| String::from_iter(value.bytes().map(char::from)));
    [value].into_iter().chain(misread.as_deref()).flat_map(encodings).collect()
}

fn encodings(value: &str) -> Vec<String> {
    let json = in_json(value);
    let ascii = |unit: u16| match u8::try_from(unit).ok().filter(u8::is_ascii) {
        Some(byte) => char::from(byte).to_string(),
        None => format!("\\u{unit:04x}"),
    };
    let html = value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let attribute = html.replace('"', "&quot;");
    let hex: String = value.bytes().map(|byte| format!("{byte:02x}")).collect();
    let mut all = vec![
        value.to_owned(),
        in_json(&json),
        json.replace('/', "\\/"),
        json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e"),
        json.encode_utf16().map(ascii).collect(),
        hex.to_uppercase(),
    ];
    all.extend(["&#39;", "&#x27;", "&#039;"].map(|apostrophe| attribute.replace('\'', apostrophe)));
    all.extend([json, html, attribute, hex].into_iter().chain(in_addresses(value)).chain(in_base64(value)));
    all.sort_unstable();
    all.dedup();
    all
}

fn in_json(text: &str) -> String {
    let json = Value::from(text).to_string();
    json[1..json.len() - 1].to_owned()
}

fn in_addresses(value: &str) -> Vec<String> {
    // A page that names no encoding sends its forms in Latin-1.
    let latin = value.chars().map(|c| u8::try_from(c).unwrap_or(b'?')).collect::<Vec<_>>();
    let forms = [value.as_bytes(), &latin].map(|bytes| url::form_urlencoded::byte_serialize(bytes).collect::<String>());
    let percent = forms[0].replace('+', "%20");
    let component = [("%21", "!"), ("%27", "'"), ("%28", "("), ("%29", ")"), ("%7E", "~")]
        .iter()
        .fold(percent.clone(), |text, (encoded, plain)| text.replace(encoded, plain));
    let strict = crate::secret::template::percent_encoded(value);
    let mut pieces = percent.split('%');
    let lower = pieces.next().unwrap_or_default().to_owned();
    let lower = pieces.fold(lower, |text, piece| format!("{text}%{}{}", piece[..2].to_lowercase(), &piece[2..]));
    [strict.replace("%2F", "/"), strict, percent, component, lower].into_iter().chain(forms).collect()
}

/// The value alone, and the characters that it decides by itself at each of the three places in a longer text.
fn in_base64(value: &str) -> Vec<String> {
    let encode = |before: usize| BASE64_STANDARD_NO_PAD.encode([&[0; 2][..before], value.as_bytes()].concat());
    let within =
        [0, 1, 2].map(|before| encode(before)[(before * 8).div_ceil(6)..(before + value.len()) * 8 / 6].to_owned());
    let long = within.into_iter().chain([encode(0)]).filter(|text| text.len() >= 7);
    long.flat_map(|text| [text.replace('+', "-").replace('/', "_"), text]).collect()
}

/// Returns whether it was new.
fn keep(values: &mut VecDeque<String>, value: &str) -> bool {
    let is_new = Redactions::can_mask(value) && values.iter().all(|kept| kept != value);
    if is_new {
        values.drain(..values.len().saturating_sub(MAX_VALUES - 1));
        values.push_back(value.to_owned());
    }
    is_new
}

impl<'a> FromIterator<&'a str> for Redactions {
    fn from_iter<Values: IntoIterator<Item = &'a str>>(values: Values) -> Self {
        let known = values.into_iter().filter(|value| Self::can_mask(value)).map(str::to_owned).collect();
        Self { known, ..Self::default() }
    }
}

impl Redactions {
    /// Besides the values that it is given, it masks the password of any address.
    fn with_url_passwords() -> Self {
        Self { masks_url_passwords: true, ..Self::default() }
    }

    pub fn can_mask(value: &str) -> bool {
        value.chars().count() >= MIN_MASKED_LENGTH
    }

    pub fn add(&mut self, value: &str) {
        if keep(&mut self.known, value) {
            self.finder.take();
        }
    }

    /// For a value that was found on a page.
    fn add_seen(&mut self, value: &str) {
        if keep(&mut self.seen, value) {
            self.finder.take();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.known.is_empty() && self.seen.is_empty()
    }

    /// Masks every string in `value`, and a number that is one of the values.
    pub fn apply_within(&self, value: &mut Value) {
        match value {
            _ if self.is_empty() && !self.masks_url_passwords => {}
            Value::String(text) => self.apply_to(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply_within(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.apply_within(field));
                // A password such as "test" or "data" must not rename the fields that a program reads.
                let is_a_word = |key: &str| key.len() <= 16 && key.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
                if fields.keys().any(|key| !is_a_word(key) && self.finds(key)) {
                    let masked = |(key, field): (String, _)| (self.apply(&key).into_owned(), field);
                    *fields = std::mem::take(fields).into_iter().map(masked).collect();
                }
            }
            Value::Number(number) if self.apply(&number.to_string()) == MASK => *value = MASK.into(),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    pub fn apply_to(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.apply(text) {
            *text = masked;
        }
    }

    pub fn finds(&self, text: &str) -> bool {
        matches!(self.apply(text), Cow::Owned(_))
    }

    pub fn apply<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.apply_except(text, "")
    }

    /// Leaves each value that `shown` has, since to mask it here would hide it from nobody.
    pub fn apply_except<'a>(&self, text: &'a str, shown: &str) -> Cow<'a, str> {
        let exempt: HashSet<_> = self.ranges_in(shown).map(|range| &shown[range]).collect();
        let text = self.mask_ranges(text, |range| !exempt.contains(&text[range]));
        if self.masks_url_passwords
            && let Cow::Owned(masked) = mask_url_passwords(&text)
        {
            return masked.into();
        }
        text
    }

    /// Masks a value only where it is one word or fills a string literal, so that no statement goes with it.
    pub fn apply_to_code(&self, code: &mut String) {
        if let Cow::Owned(masked) = self.mask_ranges(code, |range| code::is_one_operand(code, range)) {
            *code = masked;
        }
    }

    /// Matches come in the order of their ends.
    fn ranges_in(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let finder = (!self.is_empty()).then(|| self.finder()).filter(|finder| finder.is_match(text));
        finder.into_iter().flat_map(move |finder| finder.find_overlapping_iter(text)).map(|hit| hit.range())
    }

    fn mask_ranges<'a>(&self, text: &'a str, should_mask: impl Fn(Range<usize>) -> bool) -> Cow<'a, str> {
        let mut found = Vec::<Range<usize>>::new();
        for mut range in self.ranges_in(text).filter(|range| should_mask(range.clone())) {
            // A long match may take in several before it.
            while let Some(last) = found.pop_if(|last| last.end > range.start) {
                range.start = range.start.min(last.start);
            }
            found.push(range);
        }
        if found.is_empty() {
            return text.into();
        }
        let mut masked = String::new();
        let mut done = 0;
        for range in found {
            masked.extend([&text[done..range.start], MASK]);
            done = range.end;
        }
        (masked + &text[done..]).into()
    }

    fn finder(&self) -> &AhoCorasick {
        self.finder.get_or_init(|| {
            let spellings = self.known.iter().chain(&self.seen).flat_map(|value| spellings(value));
            let built = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(spellings);
            built.expect("the values are bounded far below the automaton's limits")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_masked_in_each_spelling() {
        let mut redactions = Redactions::default();
        redactions.add("p\"w d&1!");
        assert_eq!(
            redactions.apply(r#"p"w d&1! "p\"w d&1!" ?p=p%22w+d%261%21 /p%22w%20d%261!"#),
            r#"[masked] "[masked]" ?p=[masked] /[masked]"#
        );
    }

    #[test]
    fn a_key_or_a_number_is_masked_too() {
        let redactions = Redactions::from_iter(["sk-A1b2C3", "493817", "data"]);
        let mut value = serde_json::json!({"data": {"sk-A1b2C3": 493817, "total": 1493817}});
        redactions.apply_within(&mut value);
        assert_eq!(value.to_string(), r#"{"data":{"[masked]":"[masked]","total":1493817}}"#);
    }

    proptest::proptest! {
            #![proptest_config(crate::seeded())]

            #[test]
            fn a_value_is_found_wherever_it_stands_in_base64(before in ".{0,5}", value in ".{8,20}", after in ".{0,5}") {
    let redactions = Redactions::from_iter([&*value]);
    let whole = format!("{before}{value}{after}");
                assert!(redactions.finds(&base64::prelude::BASE64_STANDARD.encode(&whole)));
                assert!(redactions.finds(&base64::prelude::BASE64_URL_SAFE.encode(&whole)));
                assert!(!redactions.apply(&whole).contains(&value));
            }
        }

    #[test]
    fn latin_1_and_json_within_json_are_spellings_too() {
        let mut redactions = Redactions::default();
        redactions.add("clé\"1");
        (0..1000).for_each(|number| redactions.add_seen(&format!("decoy {number}")));
        assert_eq!(redactions.apply(r#"p=cl%E9%221 clé\\\"1"#), "p=[masked] [masked]");
    }

    #[test]
    fn a_value_inside_a_longer_one_leaves_none_of_the_longer() {
        let mut redactions = Redactions::default();
        redactions.add("hunter");
        redactions.add("my-hunter-2");
        redactions.add("is");
        assert_eq!(redactions.apply("it is my-hunter-2."), "it is [masked].");
    }

    #[test]
    fn the_last_256_values_of_each_kind_are_masked() {
        let mut redactions = Redactions::default();
        for at in 0..=256 {
            redactions.add(&format!("typed{at:03}"));
            redactions.add_seen(&format!("seen{at:03}"));
        }
        assert_eq!(redactions.apply("typed000 typed001 seen000 seen001"), "typed000 [masked] seen000 [masked]");
    }
}

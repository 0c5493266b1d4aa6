//! Masks known values in text, in the spellings that pages and JSON give them.

mod code;
mod passwords;
mod patterns;
mod spellings;
mod urls;

use std::{
    borrow::Cow,
    collections::{HashSet, VecDeque},
    ops::Range,
    sync::OnceLock,
};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use serde_json::{Map, Value};

use self::spellings::all_spellings;
pub use self::{code::mask_credentials_in_code, passwords::Passwords, urls::mask_url_passwords};
use crate::blocking;

/// Stands in the place of a value that must not be shown.
pub const MASK: &str = "[masked]";

/// A shorter value occurs in ordinary text by chance, and masking it there would give it away.
pub const MIN_MASKED_LENGTH: usize = 4;
/// Limits the values that are added one by one. The oldest makes room for the next.
const MAX_ADDED_VALUES: usize = 256;
/// Limits the total size of the values from pages, since their spellings take far more memory than they do.
const MAX_SEEN_BYTES: usize = 32 << 10;
const MAX_PLAIN_KEY_BYTES: usize = 16;

/// Whether a header of that name usually says who is asking.
pub fn is_credential(header: &str) -> bool {
    let header = header.to_lowercase();
    ["auth", "cookie", "token", "secret", "key", "session", "pass"].iter().any(|word| header.contains(word))
}

/// A set of values to mask.
#[derive(Default)]
pub struct Redactions {
    /// The secrets or the typed passwords, with the oldest first.
    known: VecDeque<String>,
    /// The values that were found on pages. They are kept apart, so that a page cannot push out a typed password by
    /// showing many.
    seen: VecDeque<String>,
    /// Finds every spelling of every value. It is built when it is first needed after a change.
    automaton: OnceLock<AhoCorasick>,
    masks_url_passwords: bool,
}

impl<'a> FromIterator<&'a str> for Redactions {
    fn from_iter<Values: IntoIterator<Item = &'a str>>(values: Values) -> Self {
        let known = values.into_iter().filter(|value| Self::can_mask(value)).map(str::to_owned).collect();
        Self { known, ..Self::default() }
    }
}

impl Redactions {
    /// Makes a set that masks the password of any URL, besides the values that are added to it.
    fn with_url_passwords() -> Self {
        Self { masks_url_passwords: true, ..Self::default() }
    }

    pub fn can_mask(value: &str) -> bool {
        value.chars().count() >= MIN_MASKED_LENGTH
    }

    pub fn add(&mut self, value: &str) {
        if push_if_new(&mut self.known, value) {
            self.automaton = OnceLock::new();
        }
    }

    /// Adds a value that was found on a page.
    fn add_seen(&mut self, value: &str) {
        if push_if_new(&mut self.seen, value) {
            self.make_room_for_last_seen();
            self.automaton = OnceLock::new();
        }
    }

    /// Drops the longest of the earlier values, so that a few long ones cannot push out a password.
    fn make_room_for_last_seen(&mut self) {
        while self.seen.iter().map(String::len).sum::<usize>() > MAX_SEEN_BYTES
            && let Some(longest) = (0..self.seen.len() - 1).rev().max_by_key(|index| self.seen[*index].len())
        {
            self.seen.remove(longest);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.known.is_empty() && self.seen.is_empty()
    }

    /// Masks every string and key in `value`, and any number that is one of the values.
    pub fn apply_within(&self, value: &mut Value) {
        if self.is_empty() && !self.masks_url_passwords {
            return;
        }
        match value {
            Value::String(text) => self.apply_to(text),
            Value::Array(items) => {
                for item in items {
                    self.apply_within(item);
                }
            }
            Value::Object(fields) => self.apply_to_fields(fields),
            Value::Number(number) if self.apply(&number.to_string()) == MASK => *value = MASK.into(),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn apply_to_fields(&self, fields: &mut Map<String, Value>) {
        for field in fields.values_mut() {
            self.apply_within(field);
        }
        // A password such as "test" or "data" must not rename the fields that a program reads.
        if fields.keys().any(|key| !is_plain_key(key) && self.finds(key)) {
            let mask_key = |(key, field): (String, Value)| (self.apply(&key).into_owned(), field);
            *fields = std::mem::take(fields).into_iter().map(mask_key).collect();
        }
    }

    /// Masks `text` in place.
    pub fn apply_to(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.apply(text) {
            *text = masked;
        }
    }

    /// Whether `text` has anything to mask.
    pub fn finds(&self, text: &str) -> bool {
        matches!(self.apply(text), Cow::Owned(_))
    }

    /// Masks `text`, which is copied only if it has anything to mask.
    pub fn apply<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.apply_except(text, "")
    }

    /// Masks `text` but for the values that `shown` has, since to mask those would hide them from nobody.
    pub fn apply_except<'a>(&self, text: &'a str, shown: &str) -> Cow<'a, str> {
        let exempt: HashSet<_> = self.find_ranges(shown).map(|range| &shown[range]).collect();
        let mask = || self.mask_ranges(text, |range| !exempt.contains(&text[range]));
        let text = blocking::run_if(!self.is_empty() && blocking::is_large(text.len()), mask);
        if self.masks_url_passwords
            && let Cow::Owned(masked) = mask_url_passwords(&text)
        {
            return masked.into();
        }
        text
    }

    /// Masks a value only where it is one word or fills a string literal, so that the mask hides no statement.
    pub fn apply_to_code(&self, code: &mut String) {
        if let Cow::Owned(masked) = self.mask_ranges(code, |range| code::is_one_operand(code, range)) {
            *code = masked;
        }
    }

    /// Finds every match, overlapping ones too, in the order of their ends.
    fn find_ranges(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let has_match = !self.is_empty() && self.automaton().is_match(text);
        let matches = if has_match { Some(self.automaton().find_overlapping_iter(text)) } else { None };
        matches.into_iter().flatten().map(|found| found.range())
    }

    fn mask_ranges<'a>(&self, text: &'a str, should_mask: impl Fn(Range<usize>) -> bool) -> Cow<'a, str> {
        let mut merged = Vec::<Range<usize>>::new();
        for mut range in self.find_ranges(text).filter(|range| should_mask(range.clone())) {
            // A long match may overlap several that ended before it.
            while let Some(last) = merged.pop_if(|last| last.end > range.start) {
                range.start = range.start.min(last.start);
            }
            merged.push(range);
        }
        if merged.is_empty() {
            return text.into();
        }
        let mut masked = String::new();
        let mut copied_bytes = 0;
        for range in merged {
            masked.extend([&text[copied_bytes..range.start], MASK]);
            copied_bytes = range.end;
        }
        (masked + &text[copied_bytes..]).into()
    }

    fn automaton(&self) -> &AhoCorasick {
        self.automaton.get_or_init(|| {
            let spellings = self.known.iter().chain(&self.seen).flat_map(|value| all_spellings(value));
            let build = || AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(spellings);
            let built = blocking::run(build);
            built.expect("the values are bounded far below the automaton's limits")
        })
    }
}

/// Adds `value` unless it is there already or is too short to mask. Returns whether it was added.
fn push_if_new(values: &mut VecDeque<String>, value: &str) -> bool {
    if !Redactions::can_mask(value) || values.iter().any(|known| known == value) {
        return false;
    }
    while values.len() >= MAX_ADDED_VALUES {
        values.pop_front();
    }
    values.push_back(value.to_owned());
    true
}

/// Whether `key` is a short word in snake case, as the name of a program's field is.
fn is_plain_key(key: &str) -> bool {
    key.len() <= MAX_PLAIN_KEY_BYTES && key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn long_values_from_pages_push_out_each_other_and_no_password() {
        let long = |number: usize| format!("{number:04}").repeat(250);
        let mut redactions = Redactions::default();
        redactions.add_seen("first password");
        for number in 0..40 {
            redactions.add_seen(&long(number));
        }
        assert_eq!(
            [long(1), long(39), "first password".into()].map(|value| redactions.finds(&value)),
            [false, true, true]
        );
    }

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

    #[test]
    fn latin_1_and_json_within_json_are_spellings_too() {
        let mut redactions = Redactions::default();
        redactions.add("clé\"1");
        for number in 0..1000 {
            redactions.add_seen(&format!("decoy {number}"));
        }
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
        for index in 0..=256 {
            redactions.add(&format!("typed{index:03}"));
            redactions.add_seen(&format!("seen{index:03}"));
        }
        assert_eq!(redactions.apply("typed000 typed001 seen000 seen001"), "typed000 [masked] seen000 [masked]");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_value_is_found_wherever_it_stands_in_base64(before in ".{0,5}", value in ".{8,20}", after in ".{0,5}") {
            let redactions = Redactions::from_iter([&*value]);
            let whole = format!("{before}{value}{after}");
            prop_assert!(redactions.finds(&BASE64_STANDARD.encode(&whole)));
            prop_assert!(redactions.finds(&BASE64_URL_SAFE.encode(&whole)));
            prop_assert!(!redactions.apply(&whole).contains(&value));
        }
    }
}

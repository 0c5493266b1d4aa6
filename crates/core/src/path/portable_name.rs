//! Spells any name so that every system takes it as it is, and no two names meet. Stored folders have such names, so
//! this must never change.
//!
//! Windows and macOS ignore case, and macOS also how an accent is composed. Windows reads `:` as a stream, `~1` as a short
//! name and `CON` as a device, and drops a dot or a space at the end. So a capital of ASCII is written `^a`, and any other
//! such character is written as its number, as in `%3a;`.

use std::iter::once;

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

const PLAIN_PUNCTUATION: &str = " !#$&'()+,-.;=@[]_{}";
const DEVICES: [&str; 6] = ["con", "prn", "aux", "nul", "conin$", "conout$"];
/// These are devices with a digit behind them.
const NUMBERED_DEVICES: [&str; 2] = ["com", "lpt"];
/// These letters of Korean compose with their neighbours, though they are no marks.
const CONJOINING_JAMO: std::ops::RangeInclusive<char> = '\u{1100}'..='\u{11ff}';

pub fn escape(name: &str) -> String {
    let mut escaped = String::new();
    for (index, character) in name.char_indices() {
        let is_last = index + character.len_utf8() == name.len();
        let has_meaning = (index == 0 && is_device(name)) || (is_last && matches!(character, '.' | ' '));
        if character.is_ascii_uppercase() {
            escaped.extend(['^', character.to_ascii_lowercase()]);
        } else if is_plain(character) && !has_meaning {
            escaped.push(character);
        } else {
            escaped += &format!("%{:x};", u32::from(character));
        }
    }
    escaped
}

/// Gives `None` for a name that [`escape`] does not make.
pub fn unescape(escaped: &str) -> Option<String> {
    let mut name = String::new();
    let mut characters = escaped.chars();
    while let Some(character) = characters.next() {
        name.push(match character {
            '^' => characters.next()?.to_ascii_uppercase(),
            '%' => {
                let digits = String::from_iter(characters.by_ref().take_while(|digit| *digit != ';'));
                char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
            }
            plain => plain,
        });
    }
    if escape(&name) == escaped { Some(name) } else { None }
}

/// Whether Windows would take the name for a device. It does so whatever the extension is.
pub fn is_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().trim_end_matches(' ').to_ascii_lowercase();
    let is_number = |rest: &str| rest.chars().count() == 1 && rest.chars().all(char::is_numeric);
    DEVICES.contains(&stem.as_str())
        || NUMBERED_DEVICES.iter().any(|device| stem.strip_prefix(device).is_some_and(is_number))
}

fn is_plain(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_alphanumeric() || PLAIN_PUNCTUATION.contains(character);
    }
    // Of the letters that share a capital, as the two small sigmas do, only one comes back from it.
    let is_the_small_form = character.to_uppercase().flat_map(char::to_lowercase).eq([character]);
    let stands_alone = !is_combining_mark(character) && !CONJOINING_JAMO.contains(&character);
    character.is_alphabetic() && is_the_small_form && stands_alone && once(character).nfc().eq([character])
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{prelude::*, string::string_regex};

    use super::*;

    const TRICKY_NAME: &str = "(con|CON|nul|com1|[aAsSkK1é茶ſ\u{212a}σςΣ한\u{1112}\u{1161}\u{301}e:~%^;. \\\\*]){1,4}";

    /// Gives what Windows or macOS could take the name for.
    fn folded(name: &str) -> String {
        name.trim_end_matches(['.', ' ']).nfd().collect::<String>().to_uppercase()
    }

    #[test]
    fn a_name_is_changed_only_where_a_system_would_misread_it() {
        let cases = [
            ("notes (2).txt", "notes (2).txt"),
            ("thé-茶-한.csv", "thé-茶-한.csv"),
            ("Report", "^report"),
            ("con.txt", "%63;on.txt"),
            ("lpt1", "%6c;pt1"),
            ("console", "console"),
            ("a.txt:stream", "a.txt%3a;stream"),
            ("c:", "c%3a;"),
            ("a.", "a%2e;"),
            ("longna~1", "longna%7e;1"),
        ];
        assert_eq!(cases.map(|(name, _)| escape(name)), cases.map(|(_, escaped)| escaped));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_escaped_name_reads_back_and_means_nothing_to_windows(name in prop_oneof![TRICKY_NAME, "(?s).+"]) {
            let escaped = escape(&name);
            prop_assert!(!is_device(&escaped) && !escaped.ends_with(['.', ' ']));
            prop_assert!(!escaped.contains(|c: char| c.is_control() || r#"<>:"/\|?*~"#.contains(c)));
            prop_assert_eq!(unescape(&escaped), Some(name));
        }

        #[test]
        fn no_two_names_meet(names in prop::collection::vec(string_regex(TRICKY_NAME).unwrap(), 100)) {
            let on_disk = BTreeSet::from_iter(names.iter().map(|name| folded(&escape(name))));
            prop_assert_eq!(on_disk.len(), BTreeSet::from_iter(names).len());
        }
    }
}

//! Cuts text, and shows the characters in it that a person would not otherwise see.

pub mod limit;
pub mod shorten;
pub mod spelling;
pub mod words;

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;

/// Matches control, format, private and unassigned characters, every space but U+0020, and those drawn as nothing.
static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u{2800}]--[ ]]").expect("a valid pattern")
});

/// Gives the first `chars` characters of `text`.
pub fn cut(text: &str, chars: usize) -> &str {
    text.char_indices().nth(chars).map_or(text, |(end, _)| &text[..end])
}

/// Takes out of an error the words that only its model can follow.
pub fn for_operator(error: &str) -> String {
    error.replace(" Tell the user.", "").replace("Tell the user: the", "The")
}

/// Puts `text` on one line, with each hidden character as a JSON escape. Compact JSON stays the same JSON.
pub fn visible(text: &str) -> Cow<'_, str> {
    HIDDEN.replace_all(text, |found: &Captures<'_>| escape_as_json(&found[0]))
}

/// Escapes hidden characters as [`visible`] does, but lets line feeds and tabs keep their effect.
pub fn visible_lines(text: &str) -> Cow<'_, str> {
    HIDDEN.replace_all(text, |found: &Captures<'_>| match &found[0] {
        layout @ ("\n" | "\t") => layout.to_owned(),
        hidden => escape_as_json(hidden),
    })
}

/// Gives the beginning of outside text on one line, with an ellipsis if there is more.
pub fn brief(text: &str, chars: usize) -> String {
    let beginning = cut(text, chars);
    let ellipsis = if beginning.len() < text.len() { "…" } else { "" };
    format!("{}{ellipsis}", visible(&beginning.replace('\n', " ")))
}

/// Gives a string as it is, and any other value as JSON.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Whether [`visible`] would escape `character`.
pub fn is_hidden(character: char) -> bool {
    !character.is_ascii_graphic() && HIDDEN.is_match(character.encode_utf8(&mut [0; 4]))
}

/// Writes a number with its noun, as in `1 row` and `2 rows`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn escape_as_json(hidden: &str) -> String {
    hidden.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn hidden_characters_are_shown() {
        assert_eq!(
            visible("a\x1b[2K\r\u{9b}\u{202e}\u{200b}\u{a0}\u{3164}\u{fe0f}\u{e0041}\x7f b"),
            r"a\u001b[2K\u000d\u009b\u202e\u200b\u00a0\u3164\ufe0f\udb40\udc41\u007f b"
        );
        assert_eq!(visible("Grüße, 日本語 🙂"), "Grüße, 日本語 🙂");
        assert_eq!(visible_lines("a\n\tb\r"), "a\n\tb\\u000d");
    }

    #[test]
    fn a_brief_text_is_one_line_that_shows_whether_it_was_cut() {
        assert_eq!([brief("a\nb", 3), brief("a\nbc", 3)], ["a b", "a b…"]);
    }

    #[test]
    fn cut_counts_characters() {
        assert_eq!([cut("héllo", 2), cut("héllo", 5), cut("héllo", 9)], ["hé", "héllo", "héllo"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn visible_json_means_the_same_and_holds_no_control(chars in prop::collection::vec(any::<char>(), 0..40)) {
            let text = String::from_iter(chars);
            let json = serde_json::to_string(&text).unwrap();
            let shown = visible(&json);
            prop_assert!(!shown.chars().any(char::is_control));
            prop_assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), text);
        }
    }
}

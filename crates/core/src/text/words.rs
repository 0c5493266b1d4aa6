//! Cuts text into the words that a search compares: without case or accents, and by the character in the scripts
//! that put no space between words. Stored indexes depend on the exact result.

use std::{iter::Peekable, ops::Range, str::CharIndices};

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

use crate::text::cut;

const MAX_WORD_CHARS: usize = 64;
const MAX_QUERY_WORDS: usize = 64;
const SNIPPET_WORDS_BEFORE_MATCH: usize = 8;
const MAX_SNIPPET_WORDS: usize = 32;
const MAX_SNIPPET_CHARS: usize = 600;

pub struct Word {
    /// The word without case or accents.
    pub folded: String,
    /// The bytes of the text that the word was made from.
    pub place: Range<usize>,
}

pub fn words(text: &str) -> impl Iterator<Item = Word> {
    let mut characters = text.char_indices().peekable();
    std::iter::from_fn(move || next_word(&mut characters)).filter(|word| !word.folded.is_empty())
}

/// Gives the folded words of `text`, each followed by a space, as an index takes them.
pub fn terms(text: &str) -> String {
    words(text).fold(String::new(), |terms, word| terms + &word.folded + " ")
}

fn next_word(characters: &mut Peekable<CharIndices<'_>>) -> Option<Word> {
    let (start, first) = characters.find(|(_, c)| c.is_alphanumeric())?;
    let mut folded = String::new();
    push_folded(first, &mut folded);
    let mut end = start + first.len_utf8();
    while let Some((index, c)) = characters.next_if(|(_, c)| continues_word(first, *c)) {
        push_folded(c, &mut folded);
        end = index + c.len_utf8();
    }
    folded.truncate(cut(&folded, MAX_WORD_CHARS).len());
    Some(Word { folded, place: start..end })
}

/// Whether `c` belongs to the word that began with `first`.
fn continues_word(first: char, c: char) -> bool {
    let is_mark = !c.is_ascii() && (is_combining_mark(c) || matches!(c, '\u{ad}' | '\u{ff9e}' | '\u{ff9f}'));
    is_mark || (c.is_alphanumeric() && !is_word_by_itself(first) && !is_word_by_itself(c))
}

/// Whether `c` is Chinese, Japanese, Korean, Thai, Lao, Burmese or Khmer.
fn is_word_by_itself(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9d}' | '\u{20000}'..='\u{3ffff}')
}

/// Whether people leave the mark out when they type. Japanese and Indian marks make another letter, so they stay.
fn is_optional_mark(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5bd}' | '\u{64b}'..='\u{655}'
        | '\u{fe00}'..='\u{fe0f}')
}

fn push_folded(c: char, folded: &mut String) {
    if c.is_ascii() {
        folded.push(c.to_ascii_lowercase());
        return;
    }
    let is_significant = |c: &char| (c.is_alphanumeric() || is_combining_mark(*c)) && !is_optional_mark(*c);
    decompose_compatible(c, |component| {
        for lower in component.to_lowercase().filter(is_significant) {
            match lower {
                'ß' => folded.push_str("ss"),
                'æ' => folded.push_str("ae"),
                'œ' => folded.push_str("oe"),
                'ø' => folded.push('o'),
                'ł' => folded.push('l'),
                'đ' => folded.push('d'),
                'ı' => folded.push('i'),
                'ς' => folded.push('σ'),
                other => folded.push(other),
            }
        }
    });
}

/// A search as a person typed it.
pub struct Query {
    /// Each phrase is a run of words that must occur. It was typed in quotes, or else between spaces.
    pub phrases: Vec<Vec<String>>,
}

impl Query {
    pub fn read(typed: &str) -> Self {
        let sections = Vec::from_iter(typed.split(['"', '“', '”']));
        let is_separator = |c: char| c.is_whitespace() || ",，、。".contains(c);
        let mut phrases = Vec::new();
        let mut words_left = MAX_QUERY_WORDS;
        for (index, section) in sections.iter().enumerate() {
            // A quote that is never closed holds nothing together.
            let is_quoted = index % 2 == 1 && index + 1 < sections.len();
            for piece in section.split(|c| !is_quoted && is_separator(c)) {
                let phrase = Vec::from_iter(words(piece).take(words_left).map(|word| word.folded));
                words_left -= phrase.len();
                if !phrase.is_empty() {
                    phrases.push(phrase);
                }
            }
        }
        Self { phrases }
    }

    /// Gives the part of `text` around its first match, or its beginning if nothing matches.
    pub fn snippet(&self, text: &str) -> String {
        let words = Vec::from_iter(words(text));
        let exact_match = self.find_first_match(&words, |word, wanted| word == wanted);
        let first_match =
            exact_match.or_else(|| self.find_first_match(&words, |word, wanted| word.starts_with(wanted)));
        let first_word = first_match.unwrap_or(0).saturating_sub(SNIPPET_WORDS_BEFORE_MATCH);
        let start = if first_word == 0 { 0 } else { words[first_word].place.start };
        let end = words.get(first_word + MAX_SNIPPET_WORDS).map_or(text.len(), |next| next.place.start);
        let excerpt = cut(&text[start..end], MAX_SNIPPET_CHARS);

        let before = if start > 0 { "…" } else { "" };
        let after = if start + excerpt.len() < text.len() { "…" } else { "" };
        let on_one_line = Vec::from_iter(excerpt.split_whitespace()).join(" ");
        format!("{before}{on_one_line}{after}")
    }

    /// Gives the index of the first word at which any phrase begins.
    fn find_first_match(&self, words: &[Word], matches: fn(&str, &str) -> bool) -> Option<usize> {
        let begins_at = |index: usize, phrase: &[String]| {
            let run = words.get(index..index + phrase.len());
            run.is_some_and(|run| run.iter().zip(phrase).all(|(word, wanted)| matches(&word.folded, wanted)))
        };
        (0..words.len()).find(|index| self.phrases.iter().any(|phrase| begins_at(*index, phrase)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn case_accents_and_width_make_no_difference() {
        let cases = [
            ("Crème BRÛLÉE, Cre\u{300}me", "creme brulee creme "),
            ("Straße Łódź Œuf İstanbul ΟΔΌΣ οδός", "strasse lodz oeuf istanbul οδοσ οδοσ "),
            ("ｉＰｈｏｎｅ15を東京で", "iphone15 を 東 京 て\u{3099} "),
            ("ｶﾞ ガ カ", "カ\u{3099} カ\u{3099} カ "),
        ];
        for (text, expected) in cases {
            assert_eq!(terms(text), expected);
        }
    }

    #[test]
    fn quotes_hold_words_together_and_nothing_else_is_syntax() {
        let phrases = Query::read(r#"e-mail "green tea" NOT* 北京 (^) "open end"#).phrases;
        let phrases = Vec::from_iter(phrases.iter().map(|phrase| phrase.join(" ")));
        assert_eq!(phrases, ["e mail", "green tea", "not", "北 京", "open", "end"]);
    }

    #[test]
    fn a_snippet_shows_the_match_as_it_was_written() {
        let text = format!("{0}Le Café\nest ici. {0}", "mot ".repeat(50));
        let expected = format!("…{}Le Café est ici. {}…", "mot ".repeat(7), "mot ".repeat(21).trim_end());
        assert_eq!(Query::read("cafe").snippet(&text), expected);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_gives_plain_words_and_a_bounded_snippet(text in r"(?s).{0,60}", typed in r"(?s).{0,20}") {
            let query = Query::read(&typed);
            for word in query.phrases.iter().flatten() {
                prop_assert!(word.chars().all(|c| c.is_ascii_alphanumeric() || !c.is_ascii()));
            }
            prop_assert!(query.snippet(&text).chars().count() <= 602);
        }
    }
}

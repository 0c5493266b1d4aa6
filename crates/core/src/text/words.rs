//! Cuts text into the words that a search compares: without case or accents, and by the character in the scripts
//! that put no space between words. Stored indexes depend on it.

use std::ops::Range;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

use crate::text::cut;

const MAX_WORD_LENGTH: usize = 64;
const MAX_QUERY_WORDS: usize = 64;
/// How many words a snippet has before its first match, and in all.
const SNIPPET: [usize; 2] = [8, 32];

pub struct Word {
    pub folded: String,
    /// In bytes.
    pub place: Range<usize>,
}

/// Chinese, Japanese, Korean, Thai, Lao, Burmese and Khmer.
fn stands_alone(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9d}' | '\u{20000}'..='\u{3ffff}')
}

/// The marks that people leave out when they type. Those of Japanese and of India make another letter, and stay.
fn is_ignored(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5bd}' | '\u{64b}'..='\u{655}' | '\u{fe00}'..='\u{fe0f}')
}

fn fold(c: char, folded: &mut String) {
    if c.is_ascii() {
        return folded.push(c.to_ascii_lowercase());
    }
    decompose_compatible(c, |part| {
        for lower in part.to_lowercase().filter(|c| (c.is_alphanumeric() || is_combining_mark(*c)) && !is_ignored(*c)) {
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

pub fn words(text: &str) -> impl Iterator<Item = Word> {
    let mut characters = text.char_indices().peekable();
    let all = std::iter::from_fn(move || {
        let (start, first) = characters.find(|(_, c)| c.is_alphanumeric())?;
        let goes_on = |(_, c): &(usize, char)| {
            let is_mark = !c.is_ascii() && (is_combining_mark(*c) || matches!(c, '\u{ad}' | '\u{ff9e}' | '\u{ff9f}'));
            is_mark || c.is_alphanumeric() && !stands_alone(first) && !stands_alone(*c)
        };
        let mut word = Word { folded: String::new(), place: start..start };
        for (at, c) in std::iter::once((start, first)).chain(std::iter::from_fn(|| characters.next_if(goes_on))) {
            fold(c, &mut word.folded);
            word.place.end = at + c.len_utf8();
        }
        word.folded.truncate(cut(&word.folded, MAX_WORD_LENGTH).len());
        Some(word)
    });
    all.filter(|word| !word.folded.is_empty())
}

/// The words, as an index takes them.
pub fn terms(text: &str) -> String {
    words(text).fold(String::new(), |terms, word| terms + &word.folded + " ")
}

/// What a person typed. Each piece between spaces, and each passage in quotes, is a run of words that must occur.
pub struct Query {
    pub phrases: Vec<Vec<String>>,
}

impl Query {
    pub fn read(typed: &str) -> Self {
        let passages = Vec::from_iter(typed.split(['"', '“', '”']));
        let is_quoted = |place: usize| place % 2 == 1 && place + 1 < passages.len();
        let separates = |c: char| c.is_whitespace() || ",，、。".contains(c);
        let pieces = passages
            .iter()
            .enumerate()
            .flat_map(|(place, passage)| passage.split(move |c| !is_quoted(place) && separates(c)));
        let mut room = MAX_QUERY_WORDS;
        let phrase = |piece| {
            let phrase = Vec::from_iter(words(piece).take(room).map(|word| word.folded));
            room -= phrase.len();
            Some(phrase).filter(|phrase| !phrase.is_empty())
        };
        Self { phrases: pieces.filter_map(phrase).collect() }
    }

    /// The passage of `text` around its first match, or its beginning.
    pub fn snippet(&self, text: &str) -> String {
        let words = Vec::from_iter(words(text));
        let find = |is_alike: fn(&str, &str) -> bool| {
            let begins_at = |at: usize, phrase: &Vec<String>| {
                let run = words.get(at..at + phrase.len());
                run.is_some_and(|run| run.iter().zip(phrase).all(|(word, wanted)| is_alike(&word.folded, wanted)))
            };
            (0..words.len()).find(|at| self.phrases.iter().any(|phrase| begins_at(*at, phrase)))
        };
        let found = find(|word, wanted| word == wanted).or_else(|| find(|word, wanted| word.starts_with(wanted)));
        let first = found.unwrap_or(0).saturating_sub(SNIPPET[0]);
        let start = if first == 0 { 0 } else { words[first].place.start };
        let end = words.get(first + SNIPPET[1]).map_or(text.len(), |next| next.place.start);
        let passage = cut(&text[start..end], 600);
        let dots = |is_cut: bool| if is_cut { "…" } else { "" };
        let squeezed = Vec::from_iter(passage.split_whitespace()).join(" ");
        format!("{}{squeezed}{}", dots(start > 0), dots(start + passage.len() < text.len()))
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

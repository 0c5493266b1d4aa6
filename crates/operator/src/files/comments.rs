//! A comment on something that an edit removed may be about more than that, so it goes to the file's end.

use std::collections::HashMap;

use jsonc_parser::{Scanner, tokens::Token};
use toml_parser::lexer::TokenKind;

pub(super) fn keep_in_toml(text: String, before: &str) -> String {
    keep(text, before, |text| {
        let tokens = toml_parser::Source::new(text).lex().filter(|token| token.kind() == TokenKind::Comment);
        tokens.map(|token| text[token.span().start()..token.span().end()].to_owned()).collect()
    })
}

pub(super) fn keep_in_json(text: String, before: &str) -> String {
    keep(text, before, |text| {
        let mut scanner = Scanner::new(text, &Default::default());
        let mut comments = Vec::new();
        while let Ok(Some(token)) = scanner.scan() {
            if matches!(token, Token::CommentLine(_) | Token::CommentBlock(_)) {
                comments.push(text[scanner.token_start()..scanner.token_end()].trim_end().to_owned());
            }
        }
        comments
    })
}

fn keep(mut text: String, before: &str, comments: fn(&str) -> Vec<String>) -> String {
    let mut kept = HashMap::<String, usize>::new();
    for comment in comments(&text) {
        *kept.entry(comment).or_default() += 1;
    }
    for comment in comments(before) {
        match kept.get_mut(&comment) {
            Some(count @ 1..) => *count -= 1,
            _ => text += &format!("{}{comment}\n", if text.is_empty() || text.ends_with('\n') { "" } else { "\n" }),
        }
    }
    text
}

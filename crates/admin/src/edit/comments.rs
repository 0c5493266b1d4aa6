//! Keeps every comment through an edit. A comment on something that was removed may be about more than that, so it
//! moves to the end of the file.

use std::collections::HashMap;

use jsonc_parser::{Scanner, tokens::Token};
use toml_parser::lexer::TokenKind;

pub(super) fn keep_in_toml(text: String, before: &str) -> String {
    append_lost_comments(text, before, |text| {
        let tokens = toml_parser::Source::new(text).lex().filter(|token| token.kind() == TokenKind::Comment);
        tokens.map(|token| text[token.span().start()..token.span().end()].to_owned()).collect()
    })
}

pub(super) fn keep_in_json(text: String, before: &str) -> String {
    append_lost_comments(text, before, |text| {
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

fn append_lost_comments(mut text: String, before: &str, find_comments: fn(&str) -> Vec<String>) -> String {
    let mut remaining = HashMap::<String, usize>::new();
    for comment in find_comments(&text) {
        *remaining.entry(comment).or_default() += 1;
    }
    for comment in find_comments(before) {
        if let Some(count @ 1..) = remaining.get_mut(&comment) {
            *count -= 1;
            continue;
        }
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text += &comment;
        text.push('\n');
    }
    text
}

//! Quotes text for the shell commands that messages suggest.

/// Returns `text` as one word of a shell command.
pub fn shell_quote(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:@".contains(c)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_that_a_shell_would_change_is_quoted() {
        assert_eq!(["/srv/shop-1", "my shop", "it's"].map(shell_quote), ["/srv/shop-1", "'my shop'", r"'it'\''s'"]);
    }
}

//! Quotes text for the shell commands that messages suggest.

use guichet_os::system::HAS_DRIVES;

/// PowerShell takes each of these for an apostrophe.
const APOSTROPHES: [char; 5] = ['\'', '‘', '’', '‚', '‛'];

/// Returns `text` as one word of a command in this system's shell.
pub fn shell_quote(text: &str) -> String {
    if HAS_DRIVES { quote_for_windows(text) } else { quote_for_unix(text) }
}

fn quote_for_unix(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:@".contains(c)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// An ordinary path is written so that both cmd and PowerShell take it. Anything else is written for PowerShell.
fn quote_for_windows(text: &str) -> String {
    let has_only = |punctuation: &str| text.chars().all(|c| c.is_alphanumeric() || punctuation.contains(c));
    if has_only(r"_-./:\") {
        text.to_owned()
    } else if has_only(r"_-./:\ @(),+&'") && !text.ends_with('\\') {
        format!("\"{text}\"")
    } else {
        let doubled = text.chars().flat_map(|c| std::iter::repeat_n(c, if APOSTROPHES.contains(&c) { 2 } else { 1 }));
        format!("'{}'", String::from_iter(doubled))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_that_a_shell_would_change_is_quoted() {
        assert_eq!(["/srv/shop-1", "my shop", "it's"].map(quote_for_unix), ["/srv/shop-1", "'my shop'", r"'it'\''s'"]);
    }

    #[test]
    fn a_path_of_windows_is_quoted_so_that_nothing_in_it_is_expanded() {
        let quoted = [r"C:\shop", r"C:\my shop", r"C:\$(it's)"].map(quote_for_windows);
        assert_eq!(quoted, [r"C:\shop", r#""C:\my shop""#, r"'C:\$(it''s)'"]);
    }
}

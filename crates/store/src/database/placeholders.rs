//! Finds the placeholders of a statement, and spells the statement for SQLite. Literals and comments stay as they are.

/// Each pair opens and closes a literal, a quoted name or a comment. A doubled quote reads as two literals in a row.
const DELIMITERS: [(&str, &str); 4] = [("'", "'"), ("\"", "\""), ("--", "\n"), ("/*", "*/")];

/// Cuts `text` into pairs: some code, and the literal or comment that follows it.
fn segments(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let opening = text.match_indices(['\'', '"', '-', '/']).find_map(|(start, _)| {
            let (open, close) = DELIMITERS.iter().find(|(open, _)| text[start..].starts_with(open))?;
            Some((start, start + open.len(), close))
        });
        let Some((start, inside, close)) = opening else { return Some((std::mem::take(&mut text), "")) };
        let end = text[inside..].find(close).map_or(text.len(), |length| inside + length + close.len());
        let segment = (&text[..start], &text[start..end]);
        text = &text[end..];
        Some(segment)
    })
}

/// To SQLite, `$2` is a name and `?2` is the second value. Its indexes hold whole names, so it has no `brief`.
pub(super) fn for_sqlite(text: &str) -> String {
    let mut spelled = String::with_capacity(text.len());
    for (code, quoted) in segments(text) {
        spelled += &code.replace("brief(", "(").replace('$', "?");
        spelled += quoted;
    }
    spelled
}

/// Returns the number of the highest `$N`.
pub(super) fn count(text: &str) -> usize {
    let after_signs = segments(text).flat_map(|(code, _)| code.split('$').skip(1));
    let numbers = after_signs.filter_map(|after| after.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
    numbers.max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_is_respelled_and_counted() {
        let pieces = [
            ("$1 ", "?1 ", 1),
            ("$12,", "?12,", 12),
            ("brief($2)", "(?2)", 2),
            ("a - b / é ", "a - b / é ", 0),
            ("'$99 brief(x) -- \"'", "'$99 brief(x) -- \"'", 0),
            ("'it''s $99'", "'it''s $99'", 0),
            ("\"$99 '\"", "\"$99 '\"", 0),
            ("-- it's $99\n", "-- it's $99\n", 0),
            ("/* it's $99 */", "/* it's $99 */", 0),
        ];
        for seed in 0..2000_u32 {
            let choices = blake3::hash(&seed.to_le_bytes());
            let chosen = choices.as_bytes()[..seed as usize % 8].iter().map(|at| pieces[*at as usize % pieces.len()]);
            let text = String::from_iter(chosen.clone().map(|piece| piece.0));
            assert_eq!(for_sqlite(&text), String::from_iter(chosen.clone().map(|piece| piece.1)));
            assert_eq!(count(&text), chosen.map(|piece| piece.2).max().unwrap_or(0), "{text}");
        }
    }
}

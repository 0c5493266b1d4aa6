//! Searches and updates each database's index of words. A query's words hold no quote, so none of them is syntax.

use guichet_core::text::words::Query;

use crate::{
    database::{Database, MAX_QUICK_BYTES, Statement, sql},
    error::StoreResult,
    quota::{self, Growth},
};

/// PostgreSQL's index holds each word, and also this many characters of its start.
const INDEXED_PREFIX_CHARS: usize = 3;

/// Spells one way to search for a query. It takes `$1` of a statement.
pub(crate) struct TextSearch {
    /// This is an FTS5 expression for SQLite, and a list of lexemes for PostgreSQL.
    index_query: String,
    /// PostgreSQL looks for each phrase in the terms as this text: its words, between spaces.
    needles: Vec<String>,
    /// Whether a statement's text is the same for every query, as it is in SQLite.
    is_cacheable: bool,
}

/// Says how the last word of each phrase must match.
#[derive(Clone, Copy, PartialEq)]
enum LastWord {
    Whole,
    Prefix,
}

impl TextSearch {
    /// Returns the searches to try in turn until one finds something: by whole words, and then by prefixes.
    pub(crate) fn attempts(database: &Database, query: &Query) -> Vec<Self> {
        if query.phrases.is_empty() {
            return Vec::new();
        }
        vec![Self::new(database, query, LastWord::Whole), Self::new(database, query, LastWord::Prefix)]
    }

    fn new(database: &Database, query: &Query, last_word: LastWord) -> Self {
        let star = if last_word == LastWord::Prefix { "*" } else { "" };
        let space = if last_word == LastWord::Whole { " " } else { "" };
        let mut index_terms = Vec::new();
        let mut needles = Vec::new();
        for words in &query.phrases {
            let phrase = words.join(" ");
            if database.is_postgres() {
                index_terms.extend(lexemes(words, last_word));
            } else {
                index_terms.push(format!("\"{phrase}\"{star}"));
            }
            needles.push(format!(" {phrase}{space}"));
        }
        Self { index_query: index_terms.join(" "), needles, is_cacheable: !database.is_postgres() }
    }

    pub(crate) fn statement(&self, text: String) -> Statement {
        sql(text).bind(&self.index_query).cached_if(self.is_cacheable)
    }

    /// Returns the condition that each phrase is in one of `columns`. The index must be on those, in that order.
    pub(crate) fn postgres_condition(&self, columns: &[&str]) -> String {
        let mut condition = format!("lexemes({}) @> string_to_array($1, ' ')", columns.join(" || ' ' || "));
        for needle in &self.needles {
            let in_columns = columns.iter().map(|column| format!("strpos(' ' || {column}, '{needle}') > 0"));
            condition += &format!(" AND ({})", Vec::from_iter(in_columns).join(" OR "));
        }
        condition
    }

    /// Returns an expression for BM25 over two weighted columns. It takes every phrase to be as rare as the others.
    pub(crate) fn postgres_score(&self, weights: [(&str, u8); 2]) -> String {
        let length = format!("(octet_length({}) + octet_length({}))::FLOAT8", weights[0].0, weights[1].0);
        let score_phrase = |needle: &String| {
            let counts = weights.map(|(column, weight)| {
                format!("{weight} * (cardinality(string_to_array(' ' || {column}, '{needle}')) - 1)")
            });
            let count = counts.join(" + ");
            format!("2.2 * ({count}) / ({count} + 0.3 + 0.9 * {length} / avg({length}) OVER ())")
        };
        Vec::from_iter(self.needles.iter().map(score_phrase)).join(" + ")
    }
}

/// Returns what PostgreSQL's index is sure to have for a text that holds the phrase.
fn lexemes(phrase: &[String], last_word: LastWord) -> Vec<String> {
    let mut words = phrase.to_vec();
    if last_word == LastWord::Prefix
        && let Some(prefix) = words.pop()
        && prefix.chars().count() >= INDEXED_PREFIX_CHARS
    {
        words.push(prefix.chars().take(INDEXED_PREFIX_CHARS).collect());
    }
    words
}

/// Writes one row whose words are indexed. That is quick unless it replaces a row with many words, which must all leave
/// the index. `upsert` receives the condition of its update, and `old_bytes` is the SQL that measures the old words.
pub(crate) async fn upsert_indexed_row(
    database: &Database,
    growth: Growth<'_>,
    old_bytes: &str,
    upsert: impl Fn(&str) -> Statement,
) -> StoreResult<()> {
    let mut writer = database.writer().await?;
    quota::check_growth(database, (&mut writer).into(), growth).await?;
    if !database.is_postgres() {
        let quick_upsert = upsert(&format!("WHERE {old_bytes} <= {MAX_QUICK_BYTES}")).quick();
        if quick_upsert.run(&mut writer).await? > 0 {
            return Ok(());
        }
    }
    upsert("").run(&mut writer).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_words_are_their_own_lexemes() {
        assert_eq!(lexemes(&["green".into(), "teapot".into()], LastWord::Whole), ["green", "teapot"]);
    }

    #[test]
    fn a_prefix_is_looked_up_by_its_first_three_characters() {
        assert_eq!(lexemes(&["green".into(), "teapot".into()], LastWord::Prefix), ["green", "tea"]);
    }

    #[test]
    fn a_prefix_that_is_too_short_for_the_index_is_left_out() {
        assert_eq!(lexemes(&["green".into(), "te".into()], LastWord::Prefix), ["green"]);
    }
}

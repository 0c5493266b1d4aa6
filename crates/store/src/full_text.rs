//! Spells a query for each database's index of words. A query's words hold no quote, so none of them is syntax.

use guichet_core::text::words::Query;

use crate::{
    database::{Database, MAX_QUICK_BYTES, Statement, sql},
    error::StoreResult,
    quota::{self, Growth},
};

/// One way to read a query. It takes `$1` of a statement.
pub(crate) struct Match {
    sought: String,
    /// What PostgreSQL finds in the terms, for each phrase: the words, between spaces.
    needles: Vec<String>,
    /// Whether a statement's text is the same for every query, as it is in SQLite.
    is_cached: bool,
}

/// The readings to try, until one finds something: whole words, then phrases whose last word begins so.
pub(crate) fn matches(database: &Database, query: &Query) -> Vec<Match> {
    let read = |is_whole: bool| {
        let (star, space) = if is_whole { ("", " ") } else { ("*", "") };
        let phrases = query.phrases.iter().map(|phrase| phrase.join(" "));
        let expression = Vec::from_iter(phrases.clone().map(|phrase| format!("\"{phrase}\"{star}")));
        let lexemes = query.phrases.iter().flat_map(|phrase| lexemes(phrase, is_whole));
        let sought = database.by_dialect(expression, lexemes.collect()).join(" ");
        Match {
            sought,
            needles: phrases.map(|phrase| format!(" {phrase}{space}")).collect(),
            is_cached: !database.is_postgres(),
        }
    };
    if query.phrases.is_empty() { Vec::new() } else { vec![read(true), read(false)] }
}

/// What PostgreSQL's index has of a text with that phrase.
fn lexemes(phrase: &[String], is_whole: bool) -> Vec<String> {
    let mut words = phrase.to_vec();
    if !is_whole && let Some(last) = words.pop().filter(|last| last.chars().count() >= 3) {
        words.push(last.chars().take(3).collect());
    }
    words
}

impl Match {
    pub(crate) fn statement(&self, text: String) -> Statement {
        sql(text).bind(&self.sought).cached_if(self.is_cached)
    }

    /// For PostgreSQL: that one of `columns` has each phrase. The index must be on the columns, joined so.
    pub(crate) fn condition(&self, columns: &[&str]) -> String {
        let has = |needle: &String| {
            let within = columns.iter().map(|column| format!("strpos(' ' || {column}, '{needle}') > 0"));
            format!(" AND ({})", Vec::from_iter(within).join(" OR "))
        };
        let indexed = format!("lexemes({}) @> string_to_array($1, ' ')", columns.join(" || ' ' || "));
        indexed + &String::from_iter(self.needles.iter().map(has))
    }

    /// For PostgreSQL: BM25 over the matches, with every phrase taken to be as rare as the others.
    pub(crate) fn score(&self, weights: [(&str, u8); 2]) -> String {
        let length = format!("(octet_length({}) + octet_length({}))::FLOAT8", weights[0].0, weights[1].0);
        let of_phrase = |needle: &String| {
            let counts = weights.map(|(column, weight)| {
                format!("{weight} * (cardinality(string_to_array(' ' || {column}, '{needle}')) - 1)")
            });
            let count = counts.join(" + ");
            format!("2.2 * ({count}) / ({count} + 0.3 + 0.9 * {length} / avg({length}) OVER ())")
        };
        Vec::from_iter(self.needles.iter().map(of_phrase)).join(" + ")
    }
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

//! Reads the log, for the operator. Every call writes to it, so it has no index to keep up for readers: they go by
//! ranges of ids.

use std::{
    ops::Range,
    pin::pin,
    time::{Duration, Instant},
};

use futures::{Stream, TryStreamExt};
use guichet_core::{conversation::ConversationKey, names::ProjectName};
use jiff::{SignedDuration, Timestamp};

use super::{AuditLog, AuditRow, entry::format_time};
use crate::{database::sql, error::StoreResult};

const MAX_IDS_PER_QUERY: i64 = 50_000;
/// After this long, a page is given as far as the search has come.
const PAGE_SEARCH_TIMEOUT: Duration = Duration::from_millis(1500);
/// A row has the time of its call's arrival, and a call may wait long for approval before it is written.
const MAX_WRITE_DELAY: SignedDuration = SignedDuration::from_hours(1);

/// The list of calls says "failed" of a call with an error, so that word finds it.
const SEARCHED_TEXT: &str = "concat_ws('\n', agent, end_user, conversation, tool, arguments, result, error, decision, \
    details, CASE WHEN error IS NOT NULL THEN 'failed' END)";
const FIRST_TERM_PARAMETER: usize = 14;
/// The rest of a longer search is one phrase.
const MAX_SEARCH_TERMS: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct CallFilter {
    /// Requests that were refused before their project was known belong to every project.
    pub project: Option<ProjectName>,
    pub only_errors: bool,
    /// A call must have each word of this, and each phrase in double quotes.
    pub search: Option<String>,
    pub limit: Option<u32>,
    pub agent: Option<String>,
    /// The name of the tool must contain this.
    pub tool: Option<String>,
    pub conversation: Option<ConversationKey>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub nesting: Nesting,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Nesting {
    #[default]
    Any,
    /// Selects the calls that no other call made.
    Top,
    /// Selects the calls that the call with this id made. They come oldest first.
    Under(i64),
}

pub struct CallPage {
    pub calls: Vec<AuditRow>,
    /// The next page begins at this id, if there may be one.
    pub next: Option<i64>,
}

impl AuditLog {
    /// Gives one row for each call, newest first: its refusal or outcome, or its intent if it has not ended. The id is
    /// that of the call's first row, which the calls that it made name as their parent.
    pub fn calls(&self, filter: CallFilter) -> impl Stream<Item = StoreResult<AuditRow>> {
        self.calls_within(filter, 0..i64::MAX)
    }

    pub async fn call(&self, id: i64) -> StoreResult<Option<AuditRow>> {
        pin!(self.calls_within(CallFilter::default(), id..id.saturating_add(1))).try_next().await
    }

    /// Returns up to `size` calls, beginning at `from`, which an earlier page gave. They come without details.
    pub async fn page(&self, filter: &CallFilter, from: Option<i64>, size: usize) -> StoreResult<CallPage> {
        let mut ids = self.id_range(filter).await?;
        let is_oldest_first = matches!(filter.nesting, Nesting::Under(_));
        match from {
            Some(from) if is_oldest_first => ids.start = ids.start.max(from),
            Some(from) => ids.end = ids.end.min(from.saturating_add(1)),
            None => {}
        }
        let mut calls = Vec::<AuditRow>::new();
        let started_at = Instant::now();
        // One call more than the page holds tells where the next page begins.
        while !ids.is_empty() && calls.len() <= size && started_at.elapsed() < PAGE_SEARCH_TIMEOUT {
            let filter = CallFilter { limit: (size + 1 - calls.len()).try_into().ok(), ..filter.clone() };
            let mut rows = pin!(self.calls_within(filter, take_next_ids(&mut ids, is_oldest_first)));
            while let Some(mut row) = rows.try_next().await? {
                // A page of rows with their details could be very large.
                row.entry.details = None;
                calls.push(row);
            }
        }
        let next = match calls.get(size) {
            Some(call) => Some(call.id),
            None if ids.is_empty() => None,
            None if is_oldest_first => Some(ids.start),
            None => Some(ids.end - 1),
        };
        calls.truncate(size);
        Ok(CallPage { calls, next })
    }

    fn calls_within(&self, filter: CallFilter, ids: Range<i64>) -> impl Stream<Item = StoreResult<AuditRow>> {
        let parent = match filter.nesting {
            Nesting::Under(parent) => Some(parent),
            Nesting::Any | Nesting::Top => None,
        };
        let direction = if parent.is_some() { "ASC" } else { "DESC" };
        let like = self.database.by_dialect("LIKE", "ILIKE");
        let mut patterns = Vec::new();
        let mut has_every_term = String::new();
        for spellings in search_terms(filter.search.as_deref().unwrap_or_default()) {
            let mut alternatives = Vec::new();
            for spelling in spellings {
                let number = FIRST_TERM_PARAMETER + patterns.len();
                alternatives.push(format!("{SEARCHED_TEXT} {like} ${number} ESCAPE '\\'"));
                patterns.push(substring_pattern(&spelling));
            }
            has_every_term += &format!("AND ({}) ", alternatives.join(" OR "));
        }
        let text = format!(
            "SELECT call.* FROM (\
               SELECT id AS first FROM entries WHERE id >= $1 AND id < $2 AND intent_id IS NULL \
                 AND ($3 IS NULL OR project IS NULL OR project = $3) \
                 AND ($4 IS NULL OR agent = $4) AND ($5 IS NULL OR tool {like} $5 ESCAPE '\\') \
                 AND ($6 IS NULL OR conversation = $6 AND end_user IS NOT DISTINCT FROM $7) \
                 AND ($8 IS NULL OR time >= $8) AND ($9 IS NULL OR time < $9) \
                 AND ($10 IS NULL OR parent_id = $10) AND (NOT $11 OR parent_id IS NULL)) AS firsts \
             CROSS JOIN entries AS call \
             WHERE id = COALESCE((SELECT MAX(id) FROM entries WHERE intent_id = first), first) \
               AND (NOT $12 OR error IS NOT NULL) \
               {has_every_term}\
             ORDER BY first {direction} LIMIT $13"
        );
        let conversation = filter.conversation.as_ref();
        sql(text)
            .bind(ids.start)
            .bind(ids.end)
            .bind(filter.project.map(|name| name.to_string()))
            .bind(conversation.map(|key| key.agent.to_string()).or(filter.agent))
            .bind(filter.tool.as_deref().map(substring_pattern))
            .bind(conversation.map(|key| key.id.to_string()))
            .bind(conversation.and_then(|key| key.user.as_ref().map(ToString::to_string)))
            .bind(filter.since.map(format_time))
            .bind(filter.until.map(format_time))
            .bind(parent)
            .bind(filter.nesting == Nesting::Top)
            .bind(filter.only_errors)
            .bind(filter.limit.map_or(i64::MAX, i64::from))
            .bind_all(patterns)
            .stream(&self.database)
            .map_ok(|row: AuditRow| AuditRow { id: row.entry.intent_id.unwrap_or(row.id), ..row })
    }

    /// Returns a range of ids outside which no call fits `filter`.
    pub async fn id_range(&self, filter: &CallFilter) -> StoreResult<Range<i64>> {
        let query =
            sql("SELECT COALESCE((SELECT MIN(id) FROM entries), 1), COALESCE((SELECT MAX(id) FROM entries), 0)");
        let (first, last): (i64, i64) = query.fetch_one(&self.database).await?;
        let mut ids = first..last + 1;
        if let Nesting::Under(parent) = filter.nesting {
            ids.start = parent.max(first);
        }
        if let Some(time) = filter.since.and_then(|since| since.checked_sub(MAX_WRITE_DELAY).ok()) {
            ids.start = self.first_id_after(time, ids.clone()).await?;
        }
        if let Some(time) = filter.until.and_then(|until| until.checked_add(MAX_WRITE_DELAY).ok()) {
            ids.end = self.first_id_after(time, ids.clone()).await?;
        }
        Ok(ids)
    }

    /// Finds the first call from `time` on by bisection, since ids follow time.
    async fn first_id_after(&self, time: Timestamp, mut ids: Range<i64>) -> StoreResult<i64> {
        while !ids.is_empty() {
            let middle = ids.start.midpoint(ids.end);
            let query = sql("SELECT time FROM entries WHERE id >= $1 AND intent_id IS NULL ORDER BY id LIMIT 1");
            let time_at_middle: Option<String> = query.bind(middle).fetch_optional(&self.database).await?;
            if time_at_middle.is_some_and(|stored| stored < format_time(time)) {
                ids.start = middle + 1;
            } else {
                ids.end = middle;
            }
        }
        Ok(ids.start)
    }

    /// Gives every row, oldest first.
    pub fn rows(&self) -> impl Stream<Item = StoreResult<AuditRow>> {
        sql("SELECT * FROM entries ORDER BY id").stream(&self.database)
    }
}

/// Removes up to [`MAX_IDS_PER_QUERY`] ids from the end of `ids` at which the search goes on, and returns them.
fn take_next_ids(ids: &mut Range<i64>, is_oldest_first: bool) -> Range<i64> {
    let length = MAX_IDS_PER_QUERY.min(ids.end - ids.start);
    if is_oldest_first {
        ids.start += length;
        ids.start - length..ids.start
    } else {
        ids.end -= length;
        ids.end..ids.end + length
    }
}

/// Splits a search into its words and phrases. Each comes as it was typed, and as JSON spells it in the arguments.
fn search_terms(search: &str) -> Vec<Vec<String>> {
    let mut terms = Vec::new();
    let mut rest = search.trim();
    while !rest.is_empty() {
        let (term, after) = match rest.strip_prefix('"').and_then(|quoted| quoted.split_once('"')) {
            _ if terms.len() + 1 == MAX_SEARCH_TERMS => (rest, ""),
            Some(phrase) => phrase,
            None => {
                let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
                // The list shows arguments as `name: value, name: value`.
                (word.strip_suffix([':', ',']).filter(|word| !word.is_empty()).unwrap_or(word), after)
            }
        };
        let as_json = serde_json::Value::from(term).to_string();
        let mut spellings = vec![term.to_owned(), as_json[1..as_json.len() - 1].to_owned()];
        spellings.dedup();
        terms.push(spellings);
        rest = after.trim_start();
    }
    terms
}

/// Returns a pattern for `LIKE` that finds `text` anywhere, with none of its characters as a wildcard.
fn substring_pattern(text: &str) -> String {
    format!("%{}%", text.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_ids_are_searched_first() {
        let mut ids = 1..60_001;
        assert_eq!(take_next_ids(&mut ids, false), 10_001..60_001);
        assert_eq!(take_next_ids(&mut ids, false), 1..10_001);
        assert!(ids.is_empty());
    }

    #[test]
    fn the_oldest_ids_are_searched_first_for_nested_calls() {
        let mut ids = 1..60_001;
        assert_eq!(take_next_ids(&mut ids, true), 1..50_001);
        assert_eq!(ids, 50_001..60_001);
    }

    #[test]
    fn a_search_has_words_and_phrases_in_both_spellings() {
        let expected = [vec!["path"], vec![r"C:\a", r"C:\\a"], vec!["two words"], vec!["\"open", "\\\"open"]];
        assert_eq!(search_terms(r#" path: C:\a  "two words" "open"#), expected);
    }

    #[test]
    fn wildcards_in_a_search_are_escaped() {
        assert_eq!(substring_pattern(r"5%_\x"), r"%5\%\_\\x%");
    }
}

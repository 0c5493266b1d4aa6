//! Reads the log, for the operator. Every call writes to it, so it has no index to keep up for readers: they go by
//! ranges of ids.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use futures::{Stream, TryStreamExt};
use guichet_core::{conversation::ConversationKey, names::ProjectName};
use jiff::{SignedDuration, Timestamp};

use super::{AuditLog, Entry, Row};
use crate::{database::sql, error::StoreResult};

/// How many rows one query of a page looks through.
const STRIDE: i64 = 50_000;
/// How long a page is searched for before it is given as far as it has come.
const PAGE_SEARCH_TIMEOUT: Duration = Duration::from_millis(1500);
/// A row has the time of its call's arrival, and a call may wait long for approval before it is written.
const DISORDER: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Requests that were refused before their project was known belong to every project.
    pub project: Option<ProjectName>,
    pub only_errors: bool,
    pub search: Option<String>,
    pub limit: Option<u32>,
    pub agent: Option<String>,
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
    /// The calls that no other made.
    Top,
    /// The calls that the one with this id made. They come oldest first.
    Under(i64),
}

pub struct Page {
    pub calls: Vec<Row>,
    /// Where the next page begins, if there may be one.
    pub next: Option<i64>,
}

impl AuditLog {
    /// One row for each call, newest first: its refusal or outcome, or its intent if it has not ended. Its id is
    /// that of its first row, which the calls that it made name as their parent.
    pub fn calls(&self, filter: Filter) -> impl Stream<Item = StoreResult<Row>> {
        self.calls_within(filter, 0..i64::MAX)
    }

    pub async fn call(&self, id: i64) -> StoreResult<Option<Row>> {
        std::pin::pin!(self.calls_within(Filter::default(), id..id.saturating_add(1))).try_next().await
    }

    /// Up to `size` calls, beginning at `from`, which an earlier page gave. They come without details.
    pub async fn page(&self, filter: &Filter, from: Option<i64>, size: usize) -> StoreResult<Page> {
        let mut ids = self.ids_of(filter).await?;
        let mut calls = Vec::<Row>::new();
        let began = Instant::now();
        let is_forward = matches!(filter.nesting, Nesting::Under(_));
        match from {
            Some(from) if is_forward => ids.start = ids.start.max(from),
            Some(from) => ids.end = ids.end.min(from.saturating_add(1)),
            None => {}
        }
        while !ids.is_empty() && calls.len() <= size && began.elapsed() < PAGE_SEARCH_TIMEOUT {
            let stride = STRIDE.min(ids.end - ids.start);
            let (near, far) = if is_forward {
                (ids.start..ids.start + stride, ids.start + stride..ids.end)
            } else {
                (ids.end - stride..ids.end, ids.start..ids.end - stride)
            };
            let filter = Filter { limit: (size + 1 - calls.len()).try_into().ok(), ..filter.clone() };
            // A page of rows with their details could be very large.
            let brief = self
                .calls_within(filter, near)
                .map_ok(|row| Row { entry: Entry { details: None, ..row.entry }, ..row });
            calls.extend(brief.try_collect::<Vec<_>>().await?);
            ids = far;
        }
        let unsearched = (!ids.is_empty()).then_some(if is_forward { ids.start } else { ids.end - 1 });
        let next = calls.get(size).map(|call| call.id).or(unsearched);
        calls.truncate(size);
        Ok(Page { calls, next })
    }

    fn calls_within(&self, filter: Filter, ids: Range<i64>) -> impl Stream<Item = StoreResult<Row>> {
        let (parent, way) = match filter.nesting {
            Nesting::Under(parent) => (Some(parent), "ASC"),
            Nesting::Any | Nesting::Top => (None, "DESC"),
        };
        let like = self.database.by_dialect("LIKE", "ILIKE");
        let text = format!(
            "SELECT call.* FROM (\
               SELECT id AS first FROM entries WHERE id >= $1 AND id < $2 AND intent_id IS NULL \
                 AND ($3 IS NULL OR project IS NULL OR project = $3) \
                 AND ($4 IS NULL OR agent = $4) AND ($5 IS NULL OR tool = $5) \
                 AND ($6 IS NULL OR conversation = $6 AND end_user IS NOT DISTINCT FROM $7) \
                 AND ($8 IS NULL OR time >= $8) AND ($9 IS NULL OR time < $9) \
                 AND ($10 IS NULL OR parent_id = $10) AND (NOT $11 OR parent_id IS NULL)) AS firsts \
             CROSS JOIN entries AS call WHERE id = COALESCE((SELECT MAX(id) FROM entries WHERE intent_id = first), first) \
               AND (NOT $12 OR error IS NOT NULL) \
               AND ($13 IS NULL OR concat_ws('\n', agent, end_user, conversation, tool, arguments, result, error, \
                                             decision, details) {like} $13 ESCAPE '\\') \
             ORDER BY first {way} LIMIT $14"
        );
        let conversation = filter.conversation.as_ref();
        let pattern =
            |text: String| format!("%{}%", text.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_"));
        sql(text)
            .bind(ids.start)
            .bind(ids.end)
            .bind(filter.project.map(|name| name.to_string()))
            .bind(conversation.map(|key| key.agent.to_string()).or(filter.agent))
            .bind(filter.tool)
            .bind(conversation.map(|key| key.id.to_string()))
            .bind(conversation.and_then(|key| key.user.as_ref().map(ToString::to_string)))
            .bind(filter.since.map(as_written))
            .bind(filter.until.map(as_written))
            .bind(parent)
            .bind(filter.nesting == Nesting::Top)
            .bind(filter.only_errors)
            .bind(filter.search.map(pattern))
            .bind(filter.limit.map_or(i64::MAX, i64::from))
            .stream(&self.database)
            .map_ok(|row: Row| Row { id: row.entry.intent_id.unwrap_or(row.id), ..row })
    }

    /// Outside these, no call fits `filter`.
    pub async fn ids_of(&self, filter: &Filter) -> StoreResult<Range<i64>> {
        let ends = sql("SELECT COALESCE((SELECT MIN(id) FROM entries), 1), COALESCE((SELECT MAX(id) FROM entries), 0)");
        let (first, last): (i64, i64) = ends.fetch_one(&self.database).await?;
        let mut ids = if let Nesting::Under(parent) = filter.nesting { parent.max(first) } else { first }..last + 1;
        if let Some(time) = filter.since.and_then(|since| since.checked_sub(DISORDER).ok()) {
            ids.start = self.first_after(time, ids.clone()).await?;
        }
        if let Some(time) = filter.until.and_then(|until| until.checked_add(DISORDER).ok()) {
            ids.end = self.first_after(time, ids.clone()).await?;
        }
        Ok(ids)
    }

    async fn first_after(&self, time: Timestamp, mut ids: Range<i64>) -> StoreResult<i64> {
        while !ids.is_empty() {
            let middle = ids.start.midpoint(ids.end);
            let query = sql("SELECT time FROM entries WHERE id >= $1 AND intent_id IS NULL ORDER BY id LIMIT 1");
            let found: Option<String> = query.bind(middle).fetch_optional(&self.database).await?;
            ids = if found.is_some_and(|found| found < as_written(time)) {
                middle + 1..ids.end
            } else {
                ids.start..middle
            };
        }
        Ok(ids.start)
    }

    /// Every row, oldest first.
    pub fn rows(&self) -> impl Stream<Item = StoreResult<Row>> {
        sql("SELECT * FROM entries ORDER BY id").stream(&self.database)
    }
}

pub(super) fn as_written(time: Timestamp) -> String {
    format!("{time:.3}")
}

//! A list that is given a page at a time.

use guichet_core::tool::{call::Call, output::Reply};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scrolling_through::SCROLL_ADVICE;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Paging {
    /// How many to pass over. Default: 0.
    offset: Option<u32>,
    /// The most to give. Default: 100.
    #[schemars(range(min = 1, max = 5000))]
    limit: Option<u32>,
}

pub(super) trait Item: Serialize + JsonSchema + Send {
    /// What one and several are called.
    const NOUN: [&'static str; 2];

    fn line(&self) -> String;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Listing<T> {
    /// How many there are, given or not.
    pub(super) total: usize,
    #[serde(default)]
    pub(super) offset: usize,
    pub(super) items: Vec<T>,
    /// For a log, how many of its oldest entries it no longer holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) dropped: Option<usize>,
    /// Present if the page has more than was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) partial: Option<String>,
    #[serde(skip)]
    pub(super) was_scrolled: bool,
}

impl Paging {
    pub(super) fn offset(&self) -> usize {
        self.offset.unwrap_or(0) as usize
    }

    pub(super) fn limit(&self) -> usize {
        self.limit.unwrap_or(100) as usize
    }

    /// A request to our script, for this page of its list. A script would not notice that it was given only a part.
    pub(super) fn ask(&self, call: &Call, mut request: Value) -> Value {
        let limit = if self.limit.is_none() && call.is_nested() { u32::MAX as usize } else { self.limit() };
        (request["offset"], request["limit"]) = (self.offset().into(), limit.into());
        request
    }

    /// Completes what our script gave.
    pub(super) fn given<T>(&self, listing: Listing<T>) -> Listing<T> {
        Listing { offset: self.offset(), ..listing }
    }

    /// A page of a log, newest first.
    pub(super) fn latest<'a, T: Clone + 'a>(
        &self,
        all: impl DoubleEndedIterator<Item = &'a T>,
        dropped: usize,
    ) -> Listing<T> {
        let all = Vec::from_iter(all.rev());
        let items = all.iter().skip(self.offset()).take(self.limit()).map(|item| (*item).clone()).collect();
        Listing { total: all.len(), offset: self.offset(), items, dropped: Some(dropped), ..Listing::default() }
    }
}

impl<T> Default for Listing<T> {
    fn default() -> Self {
        Self { total: 0, offset: 0, items: Vec::new(), dropped: None, partial: None, was_scrolled: false }
    }
}

impl<T: Item> Reply for Listing<T> {
    fn text(&self) -> String {
        let dropped = self.dropped.filter(|dropped| *dropped > 0);
        let dropped = dropped.map(|dropped| format!(" The log no longer holds its oldest {dropped}."));
        let partial = self.partial.as_ref().map(|partial| format!(" ({partial})")).unwrap_or_default();
        let noun = T::NOUN[usize::from(self.total != 1)];
        let head = format!("{} {noun}{partial}.{}", self.total, dropped.unwrap_or_default());
        self.items.iter().fold(head, |text, item| text + "\n" + &item.line())
    }

    fn advice(&self) -> Option<String> {
        let mut advice = Vec::from_iter(more(self.offset + self.items.len(), self.total));
        if self.partial.is_some() && !self.was_scrolled {
            advice.push(SCROLL_ADVICE.to_owned());
        }
        advice.into_iter().reduce(|first, second| format!("{first} {second}"))
    }
}

pub(super) fn more(next: usize, total: usize) -> Option<String> {
    (next < total).then(|| format!("There are more: call again with offset {next}."))
}

//! A list that is given a page at a time.

use guichet_core::tool::{call::Call, output::Reply};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{join_advice, scroll_argument::SCROLL_ADVICE};

const DEFAULT_LIMIT: u32 = 100;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Paging {
    /// How many to pass over. Default: 0.
    offset: Option<u32>,
    /// The most to give. Default: 100.
    #[schemars(range(min = 1, max = 5000))]
    limit: Option<u32>,
}

pub(super) trait ListItem: Serialize + JsonSchema + Send {
    /// These follow the number of items in the reply's first line.
    const SINGULAR: &'static str;
    const PLURAL: &'static str;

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
        self.limit.unwrap_or(DEFAULT_LIMIT) as usize
    }

    /// An agent's script would not notice a cut, so by default it gets all.
    pub(super) fn limit_for(&self, call: &Call) -> usize {
        if self.limit.is_none() && call.is_nested() { u32::MAX as usize } else { self.limit() }
    }

    /// Asks our script for this page of its list.
    pub(super) fn script_request(&self, call: &Call, mut request: Value) -> Value {
        request["offset"] = self.offset().into();
        request["limit"] = self.limit_for(call).into();
        request
    }

    /// Completes what our script gave.
    pub(super) fn complete<T>(&self, listing: Listing<T>) -> Listing<T> {
        Listing { offset: self.offset(), ..listing }
    }

    /// Returns this page of a log.
    pub(super) fn newest_first<'a, T: Clone + 'a>(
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

impl<T: ListItem> Reply for Listing<T> {
    fn text(&self) -> String {
        let mut text = format!("{} {}", self.total, if self.total == 1 { T::SINGULAR } else { T::PLURAL });
        if let Some(partial) = &self.partial {
            text += &format!(" ({partial})");
        }
        text += ".";
        if let Some(dropped @ 1..) = self.dropped {
            text += &format!(" The log no longer holds its oldest {dropped}.");
        }
        for item in &self.items {
            text += "\n";
            text += &item.line();
        }
        text
    }

    fn advice(&self) -> Option<String> {
        let mut advice = Vec::from_iter(advise_next_offset(self.offset + self.items.len(), self.total));
        if self.partial.is_some() && !self.was_scrolled {
            advice.push(SCROLL_ADVICE.to_owned());
        }
        join_advice(advice)
    }
}

pub(super) fn advise_next_offset(next: usize, total: usize) -> Option<String> {
    if next < total { Some(format!("There are more: call again with offset {next}.")) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl ListItem for u8 {
        const SINGULAR: &str = "number";
        const PLURAL: &str = "numbers";

        fn line(&self) -> String {
            self.to_string()
        }
    }

    #[test]
    fn a_page_of_a_log_has_the_newest_first_and_says_how_to_go_on() {
        let listing = Paging { offset: Some(1), limit: Some(2) }.newest_first([1_u8, 2, 3, 4].iter(), 7);
        assert_eq!(listing.text(), "4 numbers. The log no longer holds its oldest 7.\n3\n2");
        assert_eq!(listing.advice().unwrap(), "There are more: call again with offset 3.");
    }
}

//! Counts the last day's calls. Only the audit rows that are new since the last look are read.

use std::collections::{BTreeMap, HashMap};

use guichet_admin::{
    HomeAdmin, StoreResult,
    audit_log::{self, CallCounts, CallFilter},
};
use guichet_core::{conversation::ConversationKey, names::ProjectName};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Mutex, MutexGuard};

const MAX_AGE: SignedDuration = SignedDuration::from_hours(24);
const MAX_ROWS_PER_QUERY: i64 = 50_000;
const MAX_CONVERSATIONS: usize = 2000;

#[derive(Default)]
pub(crate) struct CallStatsCache(Mutex<CallStats>);

#[derive(Default)]
pub(crate) struct CallStats {
    /// The audit rows before this one have been counted.
    next_id: i64,
    minutes: HashMap<ProjectName, BTreeMap<Timestamp, CallTotals>>,
    pub(crate) conversations: HashMap<ConversationKey, ConversationStats>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ConversationStats {
    /// The time is cut to the minute.
    pub(crate) last_call: Timestamp,
    pub(crate) calls: u64,
}

#[derive(Clone, Default)]
pub(crate) struct CallTotals {
    pub(crate) calls: u64,
    pub(crate) errors: u64,
    /// Maps each duration, in milliseconds, to how many calls took that long.
    durations: BTreeMap<i64, u64>,
}

pub(crate) struct Period {
    pub(crate) start: Timestamp,
    pub(crate) counts: CallTotals,
}

impl CallTotals {
    pub(crate) fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.errors += other.errors;
        for (ms, calls) in &other.durations {
            *self.durations.entry(*ms).or_default() += calls;
        }
    }

    /// Returns the milliseconds within which that share of the calls ended.
    pub(crate) fn latency(&self, percent: u64) -> Option<i64> {
        let wanted = (self.durations.values().sum::<u64>() * percent).div_ceil(100);
        let mut ended = 0;
        for (ms, calls) in &self.durations {
            ended += calls;
            if ended >= wanted {
                return Some(*ms);
            }
        }
        None
    }
}

impl CallStatsCache {
    /// Counts the new rows, and returns the figures as they then stand.
    pub(crate) async fn refresh(&self, admin: &HomeAdmin) -> StoreResult<MutexGuard<'_, CallStats>> {
        let mut stats = self.0.lock().await;
        let since = Timestamp::now() - MAX_AGE;
        let ids = audit_log::id_range(admin, &CallFilter { since: Some(since), ..CallFilter::default() }).await?;
        stats.next_id = stats.next_id.max(ids.start);
        while stats.next_id < ids.end {
            let end = ids.end.min(stats.next_id + MAX_ROWS_PER_QUERY);
            for tally in audit_log::count_calls(admin, stats.next_id..end).await? {
                stats.add(tally);
            }
            stats.next_id = end;
            stats.forget_before(since);
        }
        Ok(stats)
    }
}

impl CallStats {
    fn add(&mut self, CallCounts { conversation, minute, duration_ms, calls, errors }: CallCounts) {
        let durations = BTreeMap::from_iter(duration_ms.map(|ms| (ms, calls)));
        let minutes = self.minutes.entry(conversation.project.clone()).or_default();
        minutes.entry(minute).or_default().add(&CallTotals { calls, errors, durations });
        let stats = self.conversations.entry(conversation).or_default();
        stats.last_call = stats.last_call.max(minute);
        stats.calls += calls;
    }

    fn forget_before(&mut self, since: Timestamp) {
        for minutes in self.minutes.values_mut() {
            *minutes = minutes.split_off(&since);
        }
        let mut times = Vec::from_iter(self.conversations.values().map(|stats| stats.last_call));
        times.sort_unstable_by(|a, b| b.cmp(a));
        let oldest = times.get(MAX_CONVERSATIONS).map_or(since, |time| since.max(*time));
        self.conversations.retain(|_, stats| stats.last_call >= oldest);
    }

    /// Returns `count` periods of `minutes` each, of which the last holds this moment.
    pub(crate) fn periods(&self, project: &ProjectName, count: i64, minutes: i64) -> Vec<Period> {
        let seconds = minutes * 60;
        let current = Timestamp::now().as_second() / seconds;
        let starts = (0..count).rev().filter_map(|back| Timestamp::from_second((current - back) * seconds).ok());
        let period = |start: Timestamp| {
            let mut counts = CallTotals::default();
            if let Some(by_minute) = self.minutes.get(project) {
                for (_, minute) in by_minute.range(start..start + SignedDuration::from_secs(seconds)) {
                    counts.add(minute);
                }
            }
            Period { start, counts }
        };
        starts.map(period).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_latency_is_the_time_within_which_that_share_ended() {
        let counts = CallTotals { calls: 20, errors: 0, durations: [(1, 10), (5, 9), (900, 1)].into() };
        assert_eq!([50, 51, 95, 96].map(|percent| counts.latency(percent)), [1, 5, 5, 900].map(Some));
        assert_eq!(CallTotals::default().latency(50), None);
    }

    #[test]
    fn the_conversations_that_were_active_longest_ago_are_forgotten() {
        let mut stats = CallStats::default();
        for minute in 0..2002 {
            let key = from_value(json!({"project": "shop", "agent": "local", "id": minute.to_string()})).unwrap();
            let last_call = Timestamp::from_second(minute * 60).unwrap();
            stats.conversations.insert(key, ConversationStats { last_call, calls: 1 });
        }
        stats.forget_before(Timestamp::UNIX_EPOCH);
        assert_eq!(stats.conversations.values().map(|stats| stats.last_call.as_second()).min(), Some(60));
    }
}

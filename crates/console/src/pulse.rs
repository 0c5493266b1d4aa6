//! The last day's calls in figures. Only the rows that are new since the last look are read.

use std::collections::{BTreeMap, HashMap};

use guichet_core::{conversation::ConversationKey, names::ProjectName};
use guichet_store::{
    StoreResult,
    audit::{AuditLog, Filter},
};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Mutex, MutexGuard};

const KEPT: SignedDuration = SignedDuration::from_hours(24);
const STRIDE: i64 = 50_000;
const MAX_CONVERSATIONS: usize = 2000;

#[derive(Default)]
pub(crate) struct Pulse(Mutex<Figures>);

#[derive(Default)]
pub(crate) struct Figures {
    next_id: i64,
    minutes: HashMap<ProjectName, BTreeMap<Timestamp, Period>>,
    pub(crate) conversations: HashMap<ConversationKey, Activity>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Activity {
    /// To the minute.
    pub(crate) last_call: Timestamp,
    pub(crate) calls: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Period {
    pub(crate) calls: u64,
    pub(crate) errors: u64,
    /// How many calls took each time, in milliseconds.
    durations: BTreeMap<i64, u64>,
}

impl Period {
    pub(crate) fn add(&mut self, other: &Self) {
        (self.calls, self.errors) = (self.calls + other.calls, self.errors + other.errors);
        other.durations.iter().for_each(|(ms, calls)| *self.durations.entry(*ms).or_default() += calls);
    }

    /// The time within which that share of the calls ended.
    pub(crate) fn latency(&self, percent: u64) -> Option<i64> {
        let mut left = (self.durations.values().sum::<u64>() * percent).div_ceil(100);
        let is_reached = |(_, calls): &(&i64, &u64)| {
            left = left.saturating_sub(**calls);
            left == 0
        };
        self.durations.iter().find(is_reached).map(|(ms, _)| *ms)
    }
}

impl Pulse {
    pub(crate) async fn now(&self, audit: &AuditLog) -> StoreResult<MutexGuard<'_, Figures>> {
        let mut figures = self.0.lock().await;
        let since = Timestamp::now() - KEPT;
        let ids = audit.ids_of(&Filter { since: Some(since), ..Filter::default() }).await?;
        figures.next_id = figures.next_id.max(ids.start);
        while figures.next_id < ids.end {
            let end = ids.end.min(figures.next_id + STRIDE);
            for tally in audit.tallies(figures.next_id..end).await? {
                let durations = tally.duration_ms.map(|ms| (ms, tally.calls)).into_iter().collect();
                let minutes = figures.minutes.entry(tally.conversation.project.clone()).or_default();
                minutes.entry(tally.minute).or_default().add(&Period {
                    calls: tally.calls,
                    errors: tally.errors,
                    durations,
                });
                let activity = figures.conversations.entry(tally.conversation).or_default();
                *activity =
                    Activity { last_call: activity.last_call.max(tally.minute), calls: activity.calls + tally.calls };
            }
            figures.next_id = end;
            figures.forget_before(since);
        }
        Ok(figures)
    }
}

impl Figures {
    fn forget_before(&mut self, since: Timestamp) {
        self.minutes.values_mut().for_each(|minutes| *minutes = minutes.split_off(&since));
        let mut times = Vec::from_iter(self.conversations.values().map(|activity| activity.last_call));
        times.sort_unstable_by(|a, b| b.cmp(a));
        let oldest = times.get(MAX_CONVERSATIONS).map_or(since, |time| since.max(*time));
        self.conversations.retain(|_, activity| activity.last_call >= oldest);
    }

    /// `count` periods of `minutes` each, of which the last holds this moment. Each comes with its beginning.
    pub(crate) fn periods(&self, project: &ProjectName, count: i64, minutes: i64) -> Vec<(Timestamp, Period)> {
        let length = minutes * 60;
        let beginning =
            |back: i64| Timestamp::from_second((Timestamp::now().as_second() / length - back) * length).ok();
        let period = |start: Timestamp| {
            let mut period = Period::default();
            let within = start..start + SignedDuration::from_secs(length);
            self.minutes
                .get(project)
                .into_iter()
                .flat_map(|all| all.range(within.clone()))
                .for_each(|(_, minute)| period.add(minute));
            (start, period)
        };
        (0..count).rev().filter_map(beginning).map(period).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_latency_is_the_time_within_which_that_share_ended() {
        let period = Period { calls: 20, errors: 0, durations: [(1, 10), (5, 9), (900, 1)].into() };
        assert_eq!([50, 51, 95, 96].map(|percent| period.latency(percent)), [1, 5, 5, 900].map(Some));
        assert_eq!(Period::default().latency(50), None);
    }

    #[test]
    fn the_conversations_that_were_active_longest_ago_are_forgotten() {
        let mut figures = Figures::default();
        for minute in 0..2002 {
            let key = from_value(json!({"project": "shop", "agent": "local", "id": minute.to_string()})).unwrap();
            let last_call = Timestamp::from_second(minute * 60).unwrap();
            figures.conversations.insert(key, Activity { last_call, calls: 1 });
        }
        figures.forget_before(Timestamp::UNIX_EPOCH);
        assert_eq!(figures.conversations.values().map(|activity| activity.last_call.as_second()).min(), Some(60));
    }
}

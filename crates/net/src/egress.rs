//! One conversation's way out: its policy, the hosts that it has reached, and why connections failed.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use guichet_core::{
    conversation::Conversation,
    network::{address::is_public, domain::Destination},
    policy::network::{Blocked, NetworkPolicy, Purpose},
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    BrowserNetwork,
    dialer::{DialError, Dialer, Link},
};

const FAILURES_KEPT: usize = 200;
const MAX_HOSTS: usize = 10_000;
/// A request that goes with its page may never be said to have ended, so the oldest are forgotten.
const MAX_OPEN_REQUESTS: usize = 1000;
/// A document can still send while it unloads, and a beacon outlives it.
const UNLOAD_GRACE: Duration = Duration::from_secs(30);
/// How long a connection waits for the browser to say which document wants it.
const VOUCH_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Egress {
    pub network: Arc<BrowserNetwork>,
    dialer: Dialer,
    state: Mutex<State>,
    vouched: Notify,
    narrowed: Notify,
}

#[derive(Clone, Debug)]
pub struct Failure {
    /// Counts up from 1.
    pub number: u64,
    pub destination: Destination,
    pub error: DialError,
}

#[derive(Default)]
struct State {
    reached: HashSet<Destination>,
    private: HashSet<Destination>,
    taint: Taint,
    failures: VecDeque<Failure>,
    /// What the browser has asked for and not yet got, by its id for the request.
    open_requests: HashMap<String, (Instant, Destination)>,
}

/// Whether a document that `evaluate` has touched could be the one that is asking.
#[derive(Clone, Copy, Default, PartialEq)]
enum Taint {
    #[default]
    Clean,
    Alive,
    GoneSince(Instant),
}

impl Taint {
    fn lingers(self) -> bool {
        matches!(self, Self::GoneSince(moment) if moment.elapsed() < UNLOAD_GRACE)
    }
}

impl State {
    fn note_reached(&mut self, destination: &Destination) {
        if self.reached.len() < MAX_HOSTS {
            self.reached.insert(destination.clone());
        }
    }
}

impl Egress {
    pub fn new(network: Arc<BrowserNetwork>, dialer: Dialer) -> Self {
        Self { network, dialer, state: Mutex::default(), vouched: Notify::new(), narrowed: Notify::new() }
    }

    pub fn conversation(&self) -> &Arc<Conversation> {
        &self.network.conversation
    }

    pub(crate) fn dialer(&self) -> &Dialer {
        &self.dialer
    }

    pub(crate) async fn connect(&self, destination: &Destination, purpose: Purpose) -> Result<Link, DialError> {
        let policy = self.network.policy();
        let link = async {
            policy.check_name(destination, purpose)?;
            self.check_taint(&policy, destination, purpose).await?;
            self.dialer.connect(&policy, destination, purpose).await
        };
        let link = link.await;
        if link.as_ref().is_ok_and(|link| !is_public(link.address)) {
            self.note_private(destination);
        }
        match &link {
            // Where the operator went is no place that a script may reach later.
            Ok(_) if policy.visited.is_some() => {}
            Ok(_) => self.state.lock().note_reached(destination),
            Err(error) => self.record(destination, error.clone()),
        }
        link
    }

    fn note_private(&self, destination: &Destination) {
        let private = &mut self.state.lock().private;
        if private.len() < MAX_HOSTS {
            private.insert(destination.clone());
        }
    }

    /// Whether `destination` has been reached at an address that is not on the internet.
    pub fn is_private(&self, destination: &Destination) -> bool {
        let private = &self.state.lock().private;
        private.len() == MAX_HOSTS || private.contains(destination)
    }

    /// Whether a document that `evaluate` has touched is alive, or could still send.
    pub fn may_be_tainted(&self) -> bool {
        let taint = self.state.lock().taint;
        taint == Taint::Alive || taint.lingers()
    }

    /// Whether a connection that is already open may be used for `purpose` now.
    pub(crate) fn still_allows(&self, destination: &Destination, address: IpAddr, purpose: Purpose) -> bool {
        let verdict = self.network.policy().check_address(destination, address, purpose);
        verdict.map_err(|blocked| self.record(destination, blocked.into())).is_ok()
    }

    /// Returns when a change to the project's files or to the session forbids an open connection.
    pub(crate) async fn revoked(&self, destination: &Destination, address: IpAddr) {
        let mut changes = self.network.conversation.project_changes();
        loop {
            let narrowed = self.narrowed.notified();
            if !self.still_allows(destination, address, Purpose::Asset) {
                return;
            }
            tokio::select! {
                () = narrowed => {}
                changed = changes.changed() => if changed.is_err() { return },
            }
        }
    }

    /// Closes the connections that the session no longer allows.
    pub fn narrow(&self) {
        self.narrowed.notify_waiters();
    }

    /// Says that the browser awaits an answer from `destination`, which the proxy cannot see in a tunnel.
    pub fn request_started(&self, id: &str, destination: Destination) {
        let requests = &mut self.state.lock().open_requests;
        if requests.len() >= MAX_OPEN_REQUESTS {
            let mut starts = Vec::from_iter(requests.values().map(|(start, _)| *start));
            let median = *starts.select_nth_unstable(MAX_OPEN_REQUESTS / 2).1;
            requests.retain(|_, (start, _)| *start > median);
        }
        requests.insert(id.to_owned(), (Instant::now(), destination));
    }

    pub fn request_ended(&self, id: &str) {
        self.state.lock().open_requests.remove(id);
    }

    pub(crate) fn is_awaited(&self, destination: &Destination) -> bool {
        self.state.lock().open_requests.values().any(|(_, awaited)| awaited == destination)
    }

    /// Says whether a document that `evaluate` has touched is alive.
    pub fn set_tainted(&self, is_tainted: bool) {
        let taint = &mut self.state.lock().taint;
        match (is_tainted, *taint) {
            (true, _) => *taint = Taint::Alive,
            (false, Taint::Alive) => *taint = Taint::GoneSince(Instant::now()),
            (false, Taint::Clean | Taint::GoneSince(_)) => {}
        }
    }

    /// Says that an untouched document wants `destination`, which a touched one's last requests cannot claim.
    pub fn vouch(&self, destination: &Destination) {
        let mut state = self.state.lock();
        if state.taint.lingers() {
            state.note_reached(destination);
            self.vouched.notify_waiters();
        }
    }

    async fn check_taint(
        &self,
        policy: &NetworkPolicy,
        destination: &Destination,
        purpose: Purpose,
    ) -> Result<(), Blocked> {
        let deadline = tokio::time::Instant::now() + VOUCH_TIMEOUT;
        loop {
            let vouched = self.vouched.notified();
            let (taint, is_known) = {
                let state = self.state.lock();
                (state.taint, state.reached.contains(destination))
            };
            if is_known
                || policy.visited.is_some()
                || taint != Taint::Alive && !taint.lingers()
                || policy.lists(destination, purpose)
            {
                return Ok(());
            }
            // A new page's first connection can come before the news that it has replaced the touched one.
            if tokio::time::timeout_at(deadline, vouched).await.is_err() {
                return Err(Blocked::AfterEvaluate(destination.clone()));
            }
        }
    }

    pub(crate) fn record(&self, destination: &Destination, error: DialError) {
        let failures = &mut self.state.lock().failures;
        let number = failures.back().map_or(1, |last| last.number + 1);
        if failures.len() == FAILURES_KEPT {
            failures.pop_front();
        }
        failures.push_back(Failure { number, destination: destination.clone(), error });
    }

    /// The number of the latest failure, to pass to [`Self::failures_after`] later.
    pub fn last_failure(&self) -> u64 {
        self.state.lock().failures.back().map_or(0, |last| last.number)
    }

    pub fn failures_after(&self, number: u64) -> Vec<Failure> {
        self.state.lock().failures.iter().filter(|failure| failure.number > number).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_past_the_ten_thousandth_stays_new() {
        let host = |at: usize| Destination::of(&format!("https://h{at}.example").parse().unwrap()).unwrap();
        let mut state = State::default();
        (1..=10_001).for_each(|at| state.note_reached(&host(at)));
        assert_eq!([10_000, 10_001].map(|at| state.reached.contains(&host(at))), [true, false]);
    }
}

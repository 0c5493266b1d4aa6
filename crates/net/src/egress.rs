//! Makes the connections of one conversation's browser, and remembers the hosts that it reached and why others failed.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use guichet_core::{
    conversation::Conversation,
    network::domain::Destination,
    policy::network::{Blocked, NetworkPolicy, Purpose},
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    browser_network::BrowserNetwork,
    dialer::{CheckedAddress, CheckedStream, DialError, Dialer},
    outbound_proxy::Traffic,
};

const MAX_FAILURES: usize = 200;
const MAX_HOSTS: usize = 10_000;
/// A request that goes with its page may never be said to have ended, so the oldest are forgotten.
const MAX_OPEN_REQUESTS: usize = 1000;
/// A document can still send while it unloads, and a beacon outlives it.
const UNLOAD_GRACE: Duration = Duration::from_secs(30);
/// Limits how long a connection waits for the browser to say which document wants it.
const VOUCH_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Egress {
    pub network: Arc<BrowserNetwork>,
    dialer: Dialer,
    state: Mutex<State>,
    vouched: Notify,
    narrowed: Notify,
}

/// A connection that was refused or could not be made.
#[derive(Clone, Debug)]
pub struct DialFailure {
    /// The failures of one `Egress` are numbered from 1.
    pub number: u64,
    pub destination: Destination,
    pub error: DialError,
}

#[derive(Default)]
struct State {
    reached: HashSet<Destination>,
    private: HashSet<Destination>,
    taint: Taint,
    failures: VecDeque<DialFailure>,
    /// Holds what the browser has asked for and not yet got, by its id for the request.
    open_requests: HashMap<String, OpenRequest>,
}

struct OpenRequest {
    started: Instant,
    destination: Destination,
}

/// Says whether a document that `evaluate` has touched could be the one that is asking.
#[derive(Clone, Copy, Default, PartialEq)]
enum Taint {
    #[default]
    Clean,
    Alive,
    GoneSince(Instant),
}

impl Taint {
    fn is_unloading(self) -> bool {
        matches!(self, Self::GoneSince(moment) if moment.elapsed() < UNLOAD_GRACE)
    }

    fn may_send(self) -> bool {
        self == Self::Alive || self.is_unloading()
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

    /// Keeps the reason of a failure, for [`Self::failures_after`].
    pub(crate) async fn connect(
        &self,
        destination: &Destination,
        purpose: Purpose,
        traffic: Traffic,
    ) -> Option<CheckedStream> {
        let policy = self.network.policy();
        let checked = match self.check_and_dial(&policy, destination, purpose, traffic).await {
            Ok(checked) => checked,
            Err(error) => {
                self.record_failure(destination, error);
                return None;
            }
        };
        if !checked.address.is_public(destination) {
            self.note_private(destination);
        }
        // Where the operator went is no place that a script may reach later.
        if policy.visited.is_none() {
            self.state.lock().note_reached(destination);
        }
        Some(checked)
    }

    async fn check_and_dial(
        &self,
        policy: &NetworkPolicy,
        destination: &Destination,
        purpose: Purpose,
        traffic: Traffic,
    ) -> Result<CheckedStream, DialError> {
        policy.check_name(destination, purpose)?;
        self.check_taint(policy, destination, purpose).await?;
        self.dialer.connect(policy, destination, purpose, traffic).await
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
        self.state.lock().taint.may_send()
    }

    /// Whether a connection that is already open may be used for `purpose` now.
    pub(crate) fn still_allows(&self, destination: &Destination, address: CheckedAddress, purpose: Purpose) -> bool {
        match address.check(&self.network.policy(), destination, purpose) {
            Ok(()) => true,
            Err(blocked) => {
                self.record_failure(destination, blocked.into());
                false
            }
        }
    }

    /// Returns when a change to the project's files or to the session forbids an open connection.
    pub(crate) async fn until_forbidden(&self, destination: &Destination, address: CheckedAddress) {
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
    pub fn close_forbidden_connections(&self) {
        self.narrowed.notify_waiters();
    }

    /// Says that the browser awaits an answer from `destination`, which the proxy cannot see in a tunnel.
    pub fn request_started(&self, id: &str, destination: Destination) {
        let requests = &mut self.state.lock().open_requests;
        if requests.len() >= MAX_OPEN_REQUESTS {
            let mut starts = Vec::from_iter(requests.values().map(|request| request.started));
            let (_, median, _) = starts.select_nth_unstable(MAX_OPEN_REQUESTS / 2);
            requests.retain(|_, request| request.started > *median);
        }
        requests.insert(id.to_owned(), OpenRequest { started: Instant::now(), destination });
    }

    pub fn request_ended(&self, id: &str) {
        self.state.lock().open_requests.remove(id);
    }

    pub(crate) fn is_awaited(&self, destination: &Destination) -> bool {
        self.state.lock().open_requests.values().any(|request| request.destination == *destination)
    }

    /// Says whether a document that `evaluate` has touched is alive.
    pub fn set_tainted(&self, is_tainted: bool) {
        let taint = &mut self.state.lock().taint;
        if is_tainted {
            *taint = Taint::Alive;
        } else if *taint == Taint::Alive {
            *taint = Taint::GoneSince(Instant::now());
        }
    }

    /// Says that an untouched document wants `destination`, which a touched one's last requests cannot claim.
    pub fn vouch(&self, destination: &Destination) {
        let mut state = self.state.lock();
        if state.taint.is_unloading() {
            state.note_reached(destination);
            self.vouched.notify_waiters();
        }
    }

    /// Keeps a document that `evaluate` has touched from reaching a new host that is not listed.
    async fn check_taint(
        &self,
        policy: &NetworkPolicy,
        destination: &Destination,
        purpose: Purpose,
    ) -> Result<(), Blocked> {
        let deadline = tokio::time::Instant::now() + VOUCH_TIMEOUT;
        loop {
            let vouched = self.vouched.notified();
            let is_harmless = {
                let state = self.state.lock();
                !state.taint.may_send() || state.reached.contains(destination)
            };
            if is_harmless || policy.visited.is_some() || policy.lists(destination, purpose) {
                return Ok(());
            }
            // A new page's first connection can come before the news that it has replaced the touched one.
            if tokio::time::timeout_at(deadline, vouched).await.is_err() {
                return Err(Blocked::AfterEvaluate(destination.clone()));
            }
        }
    }

    pub(crate) fn record_failure(&self, destination: &Destination, error: DialError) {
        let failures = &mut self.state.lock().failures;
        let number = failures.back().map_or(1, |last| last.number + 1);
        if failures.len() == MAX_FAILURES {
            failures.pop_front();
        }
        failures.push_back(DialFailure { number, destination: destination.clone(), error });
    }

    /// Returns the number of the latest failure, to pass to [`Self::failures_after`] later.
    pub fn last_failure_number(&self) -> u64 {
        self.state.lock().failures.back().map_or(0, |last| last.number)
    }

    pub fn failures_after(&self, number: u64) -> Vec<DialFailure> {
        self.state.lock().failures.iter().filter(|failure| failure.number > number).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_past_the_ten_thousandth_stays_new() {
        let host = |number: usize| Destination::of(&format!("https://h{number}.example").parse().unwrap()).unwrap();
        let mut state = State::default();
        for number in 1..=10_001 {
            state.note_reached(&host(number));
        }
        assert!(state.reached.contains(&host(10_000)));
        assert!(!state.reached.contains(&host(10_001)));
    }

    #[test]
    fn a_touched_document_may_still_send_just_after_it_has_gone() {
        assert!(Taint::GoneSince(Instant::now()).may_send());
        assert!(!Taint::Clean.may_send());
    }
}

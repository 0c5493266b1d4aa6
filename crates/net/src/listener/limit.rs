//! Bounds how many connections are open. When one must wait, an idle one is closed to make room for it.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep_until, timeout},
};

const EVICTION_INTERVAL: Duration = Duration::from_millis(50);
const RECHECK_INTERVAL: Duration = Duration::from_millis(500);
/// After waiting this long, a listener takes a connection that is in use from the listener that has the most.
const MAX_WAIT_FOR_FAIR_SHARE: Duration = Duration::from_secs(10);

/// Limits the connections that several listeners have between them.
pub(crate) struct ConnectionLimit {
    permits: Arc<Semaphore>,
    connections: Mutex<Vec<Weak<ConnectionSlot>>>,
}

/// One listener's part of a limit. Listeners that wait are served in turn, since each asks for one permit at a time.
pub(crate) struct ListenerShare {
    limit: Arc<ConnectionLimit>,
    permits: Arc<Semaphore>,
}

/// An open connection's place under a limit. It counts until the last reference to it is dropped.
pub(crate) struct ConnectionSlot {
    share_permit: OwnedSemaphorePermit,
    _limit_permit: OwnedSemaphorePermit,
    state: Mutex<State>,
    eviction_asked: Notify,
}

struct State {
    busy_guards: usize,
    last_active: Instant,
    /// The connection is still taken to be in use for this long after `last_active`.
    grace: Duration,
    eviction: Option<Eviction>,
}

#[derive(Clone, Copy)]
enum Eviction {
    IfStillIdle,
    Forced,
}

/// Keeps a connection from counting as idle.
pub(crate) struct BusyGuard(Arc<ConnectionSlot>);

impl ConnectionLimit {
    pub(crate) fn new(max_connections: usize) -> Arc<Self> {
        Arc::new(Self { permits: Arc::new(Semaphore::new(max_connections)), connections: Mutex::default() })
    }

    pub(crate) fn share(self: &Arc<Self>, max_connections: usize) -> ListenerShare {
        ListenerShare { limit: self.clone(), permits: Arc::new(Semaphore::new(max_connections)) }
    }

    /// Lists the connections that have not been asked to close.
    fn eviction_candidates(&self) -> Vec<Arc<ConnectionSlot>> {
        let connections = self.connections.lock();
        let open = connections.iter().filter_map(Weak::upgrade);
        open.filter(|connection| connection.state.lock().eviction.is_none()).collect()
    }

    fn add(&self, connection: &Arc<ConnectionSlot>) {
        let mut connections = self.connections.lock();
        // Closed connections are swept only when the list would have to grow, so adding one is cheap on average.
        if connections.len() == connections.capacity() {
            connections.retain(|connection| connection.strong_count() > 0);
            let open = connections.len();
            connections.reserve(open);
        }
        connections.push(Arc::downgrade(connection));
    }
}

impl ListenerShare {
    /// Waits for room. The new connection counts as idle once `grace` has passed.
    pub(crate) async fn admit(&self, grace: Duration) -> Arc<ConnectionSlot> {
        let make_room_in_share = || {
            let candidates = self.limit.eviction_candidates().into_iter();
            evict_idle(candidates.filter(|connection| self.owns(connection)));
        };
        let share_permit = acquire(&self.permits, make_room_in_share).await;
        let began = Instant::now();
        let make_room_in_limit = || {
            let has_evicted = evict_idle(self.limit.eviction_candidates());
            if !has_evicted && began.elapsed() >= MAX_WAIT_FOR_FAIR_SHARE {
                self.evict_from_largest_share();
            }
        };
        let _limit_permit = acquire(&self.limit.permits, make_room_in_limit).await;
        let state = Mutex::new(State { busy_guards: 0, last_active: Instant::now(), grace, eviction: None });
        let connection = Arc::new(ConnectionSlot { share_permit, _limit_permit, state, eviction_asked: Notify::new() });
        self.limit.add(&connection);
        connection
    }

    fn owns(&self, connection: &ConnectionSlot) -> bool {
        Arc::ptr_eq(&self.permits, connection.share_permit.semaphore())
    }

    fn evict_from_largest_share(&self) {
        let mut by_share = HashMap::<_, Vec<_>>::new();
        for connection in self.limit.eviction_candidates() {
            by_share.entry(Arc::as_ptr(connection.share_permit.semaphore())).or_default().push(connection);
        }
        let own_count = by_share.get(&Arc::as_ptr(&self.permits)).map_or(0, Vec::len);
        let largest = by_share.into_values().max_by_key(Vec::len).unwrap_or_default();
        if largest.len() > own_count + 1
            && let Some(quietest) = largest.iter().min_by_key(|connection| connection.state.lock().last_active)
        {
            quietest.evict(Eviction::Forced);
        }
    }
}

async fn acquire(permits: &Arc<Semaphore>, make_room: impl Fn()) -> OwnedSemaphorePermit {
    if let Ok(permit) = permits.clone().try_acquire_owned() {
        return permit;
    }
    let mut permit = std::pin::pin!(permits.clone().acquire_owned());
    loop {
        make_room();
        if let Ok(permit) = timeout(EVICTION_INTERVAL, &mut permit).await {
            return permit.expect("the semaphore is never closed");
        }
    }
}

/// Asks the connection that has been idle longest to close, and returns whether there is one.
fn evict_idle(connections: impl IntoIterator<Item = Arc<ConnectionSlot>>) -> bool {
    let idle = connections.into_iter().filter(|connection| connection.state.lock().is_idle());
    let Some(stalest) = idle.min_by_key(|connection| connection.state.lock().last_active) else { return false };
    stalest.evict(Eviction::IfStillIdle);
    true
}

impl State {
    fn is_idle(&self) -> bool {
        self.busy_guards == 0 && self.last_active.elapsed() >= self.grace
    }
}

impl ConnectionSlot {
    pub(crate) fn mark_busy(self: &Arc<Self>) -> BusyGuard {
        self.state.lock().busy_guards += 1;
        BusyGuard(self.clone())
    }

    /// Notes that the connection was used just now. It counts as idle once `grace` has passed.
    pub(crate) fn touch(&self, grace: Duration) {
        let mut state = self.state.lock();
        state.last_active = Instant::now();
        state.grace = grace;
    }

    /// Returns once the connection has not been used for `time`.
    pub(crate) async fn unused_for(&self, time: Duration) {
        let deadline = || self.state.lock().last_active + time;
        while Instant::now() < deadline() {
            sleep_until(deadline()).await;
        }
    }

    /// Returns when the connection is to be closed. Poll this after the connection's own work, which may have become
    /// busy again. `is_in_use` is told how long the connection has been quiet, and can keep an idle one open.
    pub(crate) async fn evicted(&self, is_in_use: impl Fn(Duration) -> bool) {
        loop {
            self.eviction_asked.notified().await;
            let mut state = self.state.lock();
            let quiet = state.last_active.elapsed();
            match state.eviction {
                Some(Eviction::Forced) => return,
                Some(Eviction::IfStillIdle) if !state.is_idle() => {}
                Some(Eviction::IfStillIdle) if is_in_use(quiet) => state.grace = quiet + RECHECK_INTERVAL,
                Some(Eviction::IfStillIdle) => return,
                None => {}
            }
            state.eviction = None;
        }
    }

    fn evict(&self, eviction: Eviction) {
        self.state.lock().eviction = Some(eviction);
        self.eviction_asked.notify_one();
    }
}

impl Drop for BusyGuard {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.busy_guards -= 1;
        state.last_active = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::JoinHandle;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    /// Starts a task that holds a connection until that is evicted.
    async fn open_idle(share: &ListenerShare) -> JoinHandle<()> {
        let connection = share.admit(Duration::ZERO).await;
        tokio::spawn(async move { connection.evicted(|_| false).await })
    }

    async fn open_busy(share: &ListenerShare) -> JoinHandle<()> {
        let connection = share.admit(Duration::ZERO).await;
        let busy = connection.mark_busy();
        tokio::spawn(async move {
            connection.evicted(|_| false).await;
            drop(busy);
        })
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_connection_makes_room_and_a_busy_one_does_not() {
        let share = ConnectionLimit::new(2).share(2);
        let busy = open_busy(&share).await;
        let idle = open_idle(&share).await;
        let _third = open_busy(&share).await;
        assert!(timeout(MINUTE, share.admit(Duration::ZERO)).await.is_err());
        assert_eq!([busy.is_finished(), idle.is_finished()], [false, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_listener_that_has_waited_takes_from_the_largest_until_both_have_as_many() {
        let limit = ConnectionLimit::new(4);
        let greedy = limit.share(4);
        let late = limit.share(4);
        let mut held = Vec::new();
        for share in [&greedy, &greedy, &greedy, &greedy, &late, &late] {
            held.push(open_busy(share).await);
        }
        assert!(timeout(MINUTE, late.admit(Duration::ZERO)).await.is_err());
        assert_eq!(held[..4].iter().filter(|task| task.is_finished()).count(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_share_leaves_the_rest_to_others() {
        let limit = ConnectionLimit::new(2);
        let full = limit.share(1);
        let _held = open_busy(&full).await;
        assert!(timeout(MINUTE, full.admit(Duration::ZERO)).await.is_err());
        assert!(timeout(Duration::ZERO, limit.share(1).admit(Duration::ZERO)).await.is_ok());
    }
}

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

/// The connections that several listeners may have between them.
pub(crate) struct ConnectionLimit {
    slots: Arc<Semaphore>,
    connections: Mutex<Vec<Weak<Connection>>>,
}

/// One listener's part of a limit. Listeners that wait are served in turn, since each asks for one slot at a time.
pub(crate) struct Share {
    limit: Arc<ConnectionLimit>,
    slots: Arc<Semaphore>,
}

/// An open connection, which counts until the last reference to it is dropped.
pub(crate) struct Connection {
    share_slot: OwnedSemaphorePermit,
    _limit_slot: OwnedSemaphorePermit,
    state: Mutex<State>,
    eviction_asked: Notify,
}

struct State {
    /// How many `Busy` guards it has.
    busy: usize,
    last_active: Instant,
    /// How long after `last_active` it is still taken to be in use.
    grace: Duration,
    eviction: Option<Eviction>,
}

#[derive(Clone, Copy)]
enum Eviction {
    IfStillIdle,
    Forced,
}

/// Keeps a connection from counting as idle.
pub(crate) struct Busy(Arc<Connection>);

impl ConnectionLimit {
    pub(crate) fn new(max_connections: usize) -> Arc<Self> {
        Arc::new(Self { slots: Arc::new(Semaphore::new(max_connections)), connections: Mutex::default() })
    }

    pub(crate) fn share(self: &Arc<Self>, max_connections: usize) -> Share {
        Share { limit: self.clone(), slots: Arc::new(Semaphore::new(max_connections)) }
    }

    /// Those that have not been asked to close.
    fn staying(&self) -> Vec<Arc<Connection>> {
        let connections = self.connections.lock();
        connections.iter().filter_map(Weak::upgrade).filter(|it| it.state.lock().eviction.is_none()).collect()
    }

    fn add(&self, connection: &Arc<Connection>) {
        let mut connections = self.connections.lock();
        if connections.len() == connections.capacity() {
            connections.retain(|connection| connection.strong_count() > 0);
            let open = connections.len();
            connections.reserve(open);
        }
        connections.push(Arc::downgrade(connection));
    }
}

impl Share {
    /// Waits for room. The new connection counts as idle once `grace` has passed.
    pub(crate) async fn admit(&self, grace: Duration) -> Arc<Connection> {
        let own = || self.limit.staying().into_iter().filter(|connection| self.owns(connection));
        let share_slot = acquire(&self.slots, || _ = evict_idle(own())).await;
        let began = Instant::now();
        let make_room = || {
            if !evict_idle(self.limit.staying()) && began.elapsed() >= MAX_WAIT_FOR_FAIR_SHARE {
                self.evict_from_largest_share();
            }
        };
        let _limit_slot = acquire(&self.limit.slots, make_room).await;
        let state = Mutex::new(State { busy: 0, last_active: Instant::now(), grace, eviction: None });
        let connection = Arc::new(Connection { share_slot, _limit_slot, state, eviction_asked: Notify::new() });
        self.limit.add(&connection);
        connection
    }

    fn owns(&self, connection: &Connection) -> bool {
        Arc::ptr_eq(&self.slots, connection.share_slot.semaphore())
    }

    fn evict_from_largest_share(&self) {
        let mut by_share = HashMap::<_, Vec<_>>::new();
        for connection in self.limit.staying() {
            by_share.entry(Arc::as_ptr(connection.share_slot.semaphore())).or_default().push(connection);
        }
        let own = by_share.get(&Arc::as_ptr(&self.slots)).map_or(0, Vec::len);
        let largest = by_share.into_values().max_by_key(Vec::len).unwrap_or_default();
        if largest.len() > own + 1
            && let Some(quietest) = largest.iter().min_by_key(|connection| connection.state.lock().last_active)
        {
            quietest.evict(Eviction::Forced);
        }
    }
}

async fn acquire(slots: &Arc<Semaphore>, make_room: impl Fn()) -> OwnedSemaphorePermit {
    if let Ok(slot) = slots.clone().try_acquire_owned() {
        return slot;
    }
    let mut slot = std::pin::pin!(slots.clone().acquire_owned());
    loop {
        make_room();
        if let Ok(slot) = timeout(EVICTION_INTERVAL, &mut slot).await {
            return slot.expect("the semaphore is never closed");
        }
    }
}

/// Asks the one that has been idle longest to close, and returns whether there is one.
fn evict_idle(connections: impl IntoIterator<Item = Arc<Connection>>) -> bool {
    let idle = connections.into_iter().filter(|connection| connection.state.lock().is_idle());
    let Some(stalest) = idle.min_by_key(|connection| connection.state.lock().last_active) else { return false };
    stalest.evict(Eviction::IfStillIdle);
    true
}

impl State {
    fn is_idle(&self) -> bool {
        self.busy == 0 && self.last_active.elapsed() >= self.grace
    }
}

impl Connection {
    pub(crate) fn busy(self: &Arc<Self>) -> Busy {
        self.state.lock().busy += 1;
        Busy(self.clone())
    }

    /// Notes that it was used just now, and counts as idle once `grace` has passed.
    pub(crate) fn touch(&self, grace: Duration) {
        let mut state = self.state.lock();
        state.last_active = Instant::now();
        state.grace = grace;
    }

    /// Returns once it has not been used for `time`.
    pub(crate) async fn unused_for(&self, time: Duration) {
        let deadline = || self.state.lock().last_active + time;
        while Instant::now() < deadline() {
            sleep_until(deadline()).await;
        }
    }

    /// Returns when it is to be closed. Poll it after the connection's own work, which may have become busy again.
    /// `is_in_use` is told how long it has been quiet, and may know better than that it is idle.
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

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.busy -= 1;
        state.last_active = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::JoinHandle;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    /// A task that holds a connection until that is evicted.
    async fn open(share: &Share, is_busy: bool) -> JoinHandle<()> {
        let connection = share.admit(Duration::ZERO).await;
        let busy = is_busy.then(|| connection.busy());
        tokio::spawn(async move {
            connection.evicted(|_| false).await;
            drop(busy);
        })
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_connection_makes_room_and_a_busy_one_does_not() {
        let share = ConnectionLimit::new(2).share(2);
        let busy = open(&share, true).await;
        let idle = open(&share, false).await;
        let _third = open(&share, true).await;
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
            held.push(open(share, true).await);
        }
        assert!(timeout(MINUTE, late.admit(Duration::ZERO)).await.is_err());
        assert_eq!(held[..4].iter().filter(|task| task.is_finished()).count(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_share_leaves_the_rest_to_others() {
        let limit = ConnectionLimit::new(2);
        let full = limit.share(1);
        let _held = open(&full, true).await;
        assert!(timeout(MINUTE, full.admit(Duration::ZERO)).await.is_err());
        assert!(timeout(Duration::ZERO, limit.share(1).admit(Duration::ZERO)).await.is_ok());
    }
}

//! Paces the pages that are fetched from each host, for all conversations together.

use std::{collections::HashMap, sync::Arc, time::Duration};

use guichet_core::{error::ToolResult, tool::call::Call};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep_until},
};

/// A browser opens as many connections to a host.
const MAX_REQUESTS_PER_HOST: usize = 6;
/// Limits both the delay that a call asks for and the pause that a host asks for.
pub(super) const MAX_DELAY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct HostThrottle {
    hosts: Mutex<HashMap<String, Arc<HostPace>>>,
}

pub(super) struct HostPace {
    slots: Arc<Semaphore>,
    last_start: Mutex<Option<Instant>>,
    paused_until: Mutex<Instant>,
}

impl HostThrottle {
    pub(super) fn of_host(&self, host: &str) -> Arc<HostPace> {
        let mut hosts = self.hosts.lock();
        if let Some(pace) = hosts.get(host) {
            return pace.clone();
        }
        hosts.retain(|_, pace| Arc::strong_count(pace) > 1 || pace.is_recent());
        let pace = Arc::new(HostPace {
            slots: Arc::new(Semaphore::new(MAX_REQUESTS_PER_HOST)),
            last_start: Mutex::new(None),
            paused_until: Mutex::new(Instant::now()),
        });
        hosts.insert(host.to_owned(), pace.clone());
        pace
    }
}

impl HostPace {
    /// Waits for a free slot, for the end of the host's pause, and until the last request is `delay` old.
    pub(super) async fn await_turn(&self, call: &Call, delay: Duration) -> ToolResult<OwnedSemaphorePermit> {
        loop {
            let slot = call.acquire(self.slots.clone()).await?;
            let Err(earliest) = self.try_start(delay) else { return Ok(slot) };
            // A call that asks for a long delay must not hold up those that do not.
            drop(slot);
            sleep_until(earliest).await;
            call.recheck().await?;
        }
    }

    /// Fails with the time at which it is worth trying again.
    fn try_start(&self, delay: Duration) -> Result<(), Instant> {
        let mut last_start = self.last_start.lock();
        let now = Instant::now();
        let earliest = last_start.map_or(now, |start| start + delay).max(*self.paused_until.lock());
        if earliest > now {
            return Err(earliest);
        }
        *last_start = Some(now);
        Ok(())
    }

    pub(super) fn pause(&self, duration: Duration) {
        let mut paused_until = self.paused_until.lock();
        *paused_until = (Instant::now() + duration).max(*paused_until);
    }

    fn is_recent(&self) -> bool {
        self.last_start.lock().is_some_and(|start| start.elapsed() < MAX_DELAY)
            || *self.paused_until.lock() > Instant::now()
    }
}

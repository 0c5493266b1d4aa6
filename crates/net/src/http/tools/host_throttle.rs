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
    last_delayed_start: tokio::sync::Mutex<Option<Instant>>,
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
            last_delayed_start: tokio::sync::Mutex::default(),
            paused_until: Mutex::new(Instant::now()),
        });
        hosts.insert(host.to_owned(), pace.clone());
        pace
    }
}

impl HostPace {
    /// Requests that have a delay start in the order of their coming, each that long after the one before.
    pub(super) async fn await_turn(&self, call: &Call, delay: Duration) -> ToolResult<OwnedSemaphorePermit> {
        if delay.is_zero() {
            return self.await_slot(call).await;
        }
        let mut last_start = self.last_delayed_start.lock().await;
        if let Some(last_start) = *last_start {
            sleep_until(last_start + delay).await;
            call.recheck().await?;
        }
        let slot = self.await_slot(call).await?;
        *last_start = Some(Instant::now());
        Ok(slot)
    }

    async fn await_slot(&self, call: &Call) -> ToolResult<OwnedSemaphorePermit> {
        let slot = call.acquire(self.slots.clone()).await?;
        while let Some(end) = self.end_of_pause() {
            sleep_until(end).await;
            call.recheck().await?;
        }
        Ok(slot)
    }

    pub(super) fn pause(&self, duration: Duration) {
        let mut paused_until = self.paused_until.lock();
        *paused_until = (Instant::now() + duration).max(*paused_until);
    }

    fn end_of_pause(&self) -> Option<Instant> {
        let end = *self.paused_until.lock();
        if end > Instant::now() { Some(end) } else { None }
    }

    /// Whether a later request could still have to wait.
    fn is_recent(&self) -> bool {
        let Ok(last_start) = self.last_delayed_start.try_lock() else { return true };
        last_start.is_some_and(|start| start.elapsed() < MAX_DELAY) || self.end_of_pause().is_some()
    }
}

//! Keeps workers warm between calls, each for the one conversation that it has served.

use std::{
    num::NonZeroU32,
    sync::{Arc, Weak},
    time::Duration,
};

use guichet_core::{
    conversation::Conversation,
    error::ToolResult,
    names::ProjectName,
    settings::{
        powershell::{Mode, SERVER},
        project::Project,
    },
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    USUALLY_AT_ONCE,
    worker::{Setup, Worker},
};
use crate::{
    Runner,
    supervision::{Lent, cancelled},
};

const DEFAULT_IDLE_SECONDS: u32 = 120;
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Pool {
    /// The one that has rested longest is first.
    resting: Arc<Mutex<Vec<Resting>>>,
}

struct Resting {
    worker: Worker,
    project: ProjectName,
    /// None for one that any conversation may have.
    served: Option<Arc<Conversation>>,
    /// It tells this rest from any other.
    until: Instant,
}

impl Pool {
    /// For a worker whose script has ended.
    pub(super) async fn keep(&self, mut worker: Worker, conversation: &Arc<Conversation>, lent: Option<Lent>) {
        let started = worker.process.id.descendants().len();
        match worker.setup.mode {
            // The two are bubblewrap's own process and the worker.
            Mode::Sandbox if started > 2 => worker.process.kill().await,
            Mode::Host if started > 0 => worker.process.abandon(),
            Mode::Sandbox | Mode::Host => self.rest(worker, &conversation.project(), Some(conversation), lent).await,
        }
    }

    async fn rest(&self, worker: Worker, project: &Project, served: Option<&Arc<Conversation>>, lent: Option<Lent>) {
        let seconds = project.settings.server(SERVER).idle_seconds.map_or(DEFAULT_IDLE_SECONDS, NonZeroU32::get);
        let until = Instant::now() + Duration::from_secs(seconds.into());
        let surplus = {
            let mut resting = self.resting.lock();
            resting.push(Resting { worker, project: project.name.clone(), served: served.cloned(), until });
            let own = Vec::from_iter((0..resting.len()).filter(|place| resting[*place].project == project.name));
            (own.len() > project.powershell.most_at_once.unwrap_or(USUALLY_AT_ONCE) as usize)
                .then(|| resting.remove(own[0]))
        };
        tokio::spawn(end_when_due(Arc::downgrade(&self.resting), until, lent));
        if let Some(mut surplus) = surplus {
            surplus.worker.process.kill().await;
        }
    }

    /// Also says whether it is the only one, and not ready yet.
    fn take(&self, conversation: &Arc<Conversation>, setup: &Setup) -> Option<(Worker, bool)> {
        let mut resting = self.resting.lock();
        let fits = |it: &Resting| {
            it.worker.setup == *setup && it.served.as_ref().is_none_or(|served| Arc::ptr_eq(served, conversation))
        };
        let places = Vec::from_iter((0..resting.len()).filter(|place| fits(&resting[*place])));
        // The latest, so that the others come to their end once a burst is over.
        let ready = places.iter().rev().find(|place| resting[**place].worker.has_spoken());
        let soonest = places.iter().min_by_key(|place| resting[**place].worker.is_starting);
        let worker = resting.remove(*ready.or(soonest)?).worker;
        let is_behind = ready.is_none() && places.len() == 1 && !worker.is_starting;
        Some((worker, is_behind))
    }

    pub(crate) async fn close(&self) {
        let resting = std::mem::take(&mut *self.resting.lock());
        for mut one in resting {
            one.worker.process.kill().await;
        }
    }
}

/// A script may have left a thread behind, so the limits are still kept.
async fn end_when_due(pool: Weak<Mutex<Vec<Resting>>>, until: Instant, lent: Option<Lent>) -> Option<()> {
    let is_it = |one: &Resting| one.until == until;
    loop {
        sleep(POLL_INTERVAL).await;
        let (tree, has_ended) = pool.upgrade()?.lock().iter().find(|one| is_it(one)).map(|one| {
            (one.worker.process.id, one.served.as_ref().is_some_and(|served| served.ended.is_cancelled()))
        })?;
        let is_over = if let Some(lent) = &lent { lent.look(tree).await.is_some() } else { false };
        if is_over || has_ended || Instant::now() >= until {
            let mut one = pool.upgrade()?.lock().extract_if(.., |one| is_it(one)).next()?;
            one.worker.process.kill().await;
            return lent.filter(|_| is_over)?.end().await.ok().map(drop);
        }
    }
}

impl Runner {
    pub(super) async fn warm(&self, setup: Setup, project: &Project) -> ToolResult<()> {
        let mut worker = Worker::start(setup, &self.sandbox, None)?;
        worker.ready().await?;
        self.workers.rest(worker, project, None, None).await;
        Ok(())
    }

    /// One that is ready for a script.
    pub(super) async fn worker(
        &self,
        conversation: &Arc<Conversation>,
        setup: Setup,
        lent: Option<&Lent>,
        cancel: &CancellationToken,
    ) -> ToolResult<Worker> {
        let project = conversation.project();
        loop {
            let taken = self.workers.take(conversation, &setup);
            // Calls that come back to back then take turns, so that one runspace opens while the other is in use.
            if matches!(taken, Some((_, true))) && project.powershell.most_at_once != Some(1) {
                let second = Worker::start(setup.clone(), &self.sandbox, lent)?;
                self.workers.rest(second, &project, Some(conversation), lent.cloned()).await;
            }
            let is_new = taken.is_none();
            let mut worker =
                taken.map_or_else(|| Worker::start(setup.clone(), &self.sandbox, lent), |(it, _)| Ok(it))?;
            match cancel.run_until_cancelled(worker.ready()).await {
                Some(Ok(())) => return Ok(worker),
                Some(Err(error)) if is_new => return Err(error),
                Some(Err(_)) => {}
                None => {
                    worker.process.kill().await;
                    return Err(cancelled());
                }
            }
        }
    }
}

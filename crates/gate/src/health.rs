//! Each server's last good contact, and the breaker that spares callers the wait for a dead one.

use std::{collections::HashMap, time::Duration};

use guichet_core::{
    error::{Blame, Refusal, ToolError, ToolResult},
    names::ProjectName,
    settings::{
        project::Project,
        upstream::{Address, Transport},
    },
    text::cut,
};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

const FAILURES_TO_OPEN: u32 = 3;
const INITIAL_BACKOFF: Duration = Duration::from_secs(60);
const MAX_BACKOFF: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Health {
    servers: Mutex<HashMap<ProjectName, HashMap<String, Record>>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub last_good_contact: Option<Timestamp>,
    /// In a row.
    pub failures: u32,
    /// Since the last good contact. It holds text from outside.
    pub last_error: Option<String>,
    /// How long the breaker stays open, if it is.
    pub open_seconds: Option<u64>,
}

struct Record {
    /// What is known of one address says nothing of the next.
    place: (Option<Address>, Transport),
    standing: Standing,
    last_tried: Instant,
    /// Until when, and for how long in all.
    open: Option<(Instant, Duration)>,
}

/// Leave to try a server.
#[must_use]
pub struct Turn {
    /// Whether it is the one call that finds out if an open breaker may close.
    is_trial: bool,
}

impl Turn {
    /// The operator may try a server whatever its breaker says.
    pub const OPERATORS: Self = Self { is_trial: false };
}

impl Record {
    fn wait(&self) -> Option<Duration> {
        self.open?.0.checked_duration_since(Instant::now()).filter(|wait| !wait.is_zero())
    }

    fn check(&self, server: &str) -> ToolResult<()> {
        let Some(wait) = self.wait() else { return Ok(()) };
        let failures = self.standing.failures;
        let seconds = wait.as_secs_f32().ceil();
        let message = format!(
            "The server {server} is unavailable: it failed {failures} times in a row, so its breaker is open and the \
             call did not run. Try again in {seconds} s."
        );
        Err(ToolError::refused(Refusal::Unavailable, message))
    }
}

impl Health {
    pub fn standing(&self, project: &Project, server: &str) -> Standing {
        let open_seconds = |record: &Record| record.wait().map(|wait| wait.as_secs_f32().ceil() as u64);
        self.with(project, server, |record| Standing { open_seconds: open_seconds(record), ..record.standing.clone() })
    }

    /// Whether the server has gone untried for its `health_interval_seconds`.
    pub fn is_due(&self, project: &Project, server: &str) -> bool {
        let interval = Duration::from_secs(project.settings.server(server).health_interval_seconds.into());
        !interval.is_zero() && self.with(project, server, |record| record.last_tried.elapsed() >= interval)
    }

    pub(crate) fn check(&self, project: &Project, server: &str) -> ToolResult<()> {
        self.with(project, server, |record| record.check(server))
    }

    pub fn take_turn(&self, project: &Project, server: &str) -> ToolResult<Turn> {
        self.with(project, server, |record| {
            record.check(server)?;
            record.last_tried = Instant::now();
            // The others wait for what the trial finds.
            if let Some((until, _)) = &mut record.open {
                *until = record.last_tried + project.settings.server(server).call_timeout();
            }
            Ok(Turn { is_trial: record.open.is_some() })
        })
    }

    pub fn note(&self, project: &Project, server: &str, turn: Turn, error: Option<&ToolError>) {
        self.with(project, server, |Record { standing, open, .. }| {
            let Some(error) = error.filter(|error| error.blame != Blame::Call || error.refusal.is_some()) else {
                (*standing, *open) =
                    (Standing { last_good_contact: Some(Timestamp::now()), ..Standing::default() }, None);
                return;
            };
            if error.blame != Blame::Call {
                standing.last_error = Some(cut(&error.to_string(), 500).to_owned());
            }
            standing.failures = standing.failures.saturating_add((error.blame == Blame::Server).into());
            let pause = match (error.blame, *open) {
                (Blame::Server, None) if standing.failures >= FAILURES_TO_OPEN => INITIAL_BACKOFF,
                (Blame::Server, Some((_, pause))) if turn.is_trial => MAX_BACKOFF.min(2 * pause),
                // A trial that found out nothing leaves its turn to the next call.
                (_, Some((_, pause))) if turn.is_trial => return *open = Some((Instant::now(), pause)),
                _ => return,
            };
            tracing::warn!("The server {server} keeps failing, and is left alone for {} s.", pause.as_secs());
            *open = Some((Instant::now() + pause, pause));
        });
    }

    pub(crate) fn open_breakers(&self) -> usize {
        self.servers.lock().values().flat_map(HashMap::values).filter(|record| record.wait().is_some()).count()
    }

    /// Closes the breaker without a contact.
    pub fn forget(&self, project: &Project, server: &str) {
        self.with(project, server, |record| (record.standing.failures, record.open) = (0, None));
    }

    fn with<T>(&self, project: &Project, server: &str, work: impl FnOnce(&mut Record) -> T) -> T {
        let settings = project.settings.server(server);
        let mut servers = self.servers.lock();
        let servers = servers.entry(project.name.clone()).or_default();
        let is_current = |record: &&mut Record| record.place.0 == settings.url && record.place.1 == settings.transport;
        if let Some(record) = servers.get_mut(server).filter(is_current) {
            return work(record);
        }
        let place = (settings.url.clone(), settings.transport);
        let record = Record { place, standing: Standing::default(), last_tried: Instant::now(), open: None };
        work(servers.entry(server.to_owned()).insert_entry(record).into_mut())
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_breaker_opens_at_three_failures_in_a_row_and_its_pause_grows_to_ten_minutes() {
        let health = Health::default();
        let project = Project::named("shop".parse().unwrap());
        let own = ToolError::failed("no such page");
        let down = ToolError::failed("down").blaming(Blame::Server);
        let turn = || health.take_turn(&project, "a");
        let open_seconds = || health.standing(&project, "a").open_seconds;
        for error in [&down, &down, &own, &down, &down, &own, &own, &own] {
            health.note(&project, "a", turn().unwrap(), Some(error));
        }
        assert_eq!(open_seconds(), None);

        // Calls that fail together are one outage.
        for turn in Vec::from_iter((0..30).map(|_| turn().unwrap())) {
            health.note(&project, "a", turn, Some(&down));
        }
        for pause in [60, 120, 240, 480, 600, 600] {
            assert_eq!(open_seconds(), Some(pause));
            assert!(turn().is_err() && health.take_turn(&project, "b").is_ok());
            advance(Duration::from_secs(pause)).await;
            health.note(&project, "a", turn().unwrap(), Some(&ToolError::refused(Refusal::Cancelled, "")));
            let trial = turn().unwrap();
            assert!(turn().is_err());
            health.note(&project, "a", trial, Some(&down));
        }
        advance(MAX_BACKOFF).await;
        health.note(&project, "a", turn().unwrap(), None);
        assert!(turn().is_ok() && health.standing(&project, "a").last_good_contact.is_some());
    }
}

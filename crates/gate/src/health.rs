//! Each server's last good contact, and the circuit breaker that spares callers the wait for a dead one.

use std::{collections::HashMap, sync::Arc, time::Duration};

use guichet_core::{
    error::{ErrorCause, Refusal, ToolError, ToolResult},
    names::ProjectName,
    settings::{
        local::LocalServer,
        project::Project,
        upstream::{Transport, UpstreamUrl},
    },
    text::{cut, for_operator},
};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

const FAILURES_TO_OPEN: u32 = 3;
const INITIAL_BACKOFF: Duration = Duration::from_secs(60);
const MAX_BACKOFF: Duration = Duration::from_secs(600);
const MAX_ERROR_CHARS: usize = 500;

#[derive(Default)]
pub struct Health {
    breakers: Mutex<HashMap<ProjectName, HashMap<String, Breaker>>>,
}

/// The health of one server, as the operator sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerHealth {
    pub last_good_contact: Option<Timestamp>,
    /// Counts the failures in a row.
    pub failures: u32,
    /// The last error since the last good contact. It holds text from outside.
    pub last_error: Option<String>,
    /// How long the breaker stays open, if it is.
    pub open_seconds: Option<u64>,
}

/// Permission to try a server.
#[must_use]
pub struct BreakerPermit {
    /// Whether this is the one call that finds out if an open breaker may close.
    is_trial: bool,
}

impl BreakerPermit {
    /// The operator may try a server whatever its breaker says.
    pub const FOR_OPERATOR: Self = Self { is_trial: false };
}

struct Breaker {
    url: Option<UpstreamUrl>,
    local: Option<Arc<LocalServer>>,
    transport: Transport,
    standing: ServerHealth,
    last_tried: Instant,
    open: Option<OpenPeriod>,
}

#[derive(Clone, Copy)]
struct OpenPeriod {
    until: Instant,
    backoff: Duration,
}

impl Health {
    pub fn server_health(&self, project: &Project, server: &str) -> ServerHealth {
        self.with_breaker(project, server, |breaker| ServerHealth {
            open_seconds: breaker.open_seconds(),
            ..breaker.standing.clone()
        })
    }

    /// Whether the server has gone untried for its `health_interval_seconds`.
    pub fn is_probe_due(&self, project: &Project, server: &str) -> bool {
        let interval = Duration::from_secs(project.settings.server(server).health_interval_seconds.into());
        !interval.is_zero() && self.with_breaker(project, server, |breaker| breaker.last_tried.elapsed() >= interval)
    }

    /// Fails if the server's breaker is open.
    pub(crate) fn check_breaker(&self, project: &Project, server: &str) -> ToolResult<()> {
        self.with_breaker(project, server, |breaker| breaker.check(server))
    }

    /// Gets permission to try the server. [`Self::note`] must be told what came of it.
    pub fn acquire_permit(&self, project: &Project, server: &str) -> ToolResult<BreakerPermit> {
        self.with_breaker(project, server, |breaker| {
            breaker.check(server)?;
            breaker.last_tried = Instant::now();
            // Other calls are refused until the trial has found out.
            if let Some(open) = &mut breaker.open {
                open.until = breaker.last_tried + project.settings.server(server).call_timeout();
            }
            Ok(BreakerPermit { is_trial: breaker.open.is_some() })
        })
    }

    /// Records what came of trying the server.
    pub fn record_result(&self, project: &Project, server: &str, turn: BreakerPermit, error: Option<&ToolError>) {
        self.with_breaker(project, server, |breaker| match error {
            Some(error) if error.cause != ErrorCause::Call || error.refusal.is_some() => {
                breaker.record_error(server, &turn, error);
            }
            // A server that finds fault with the call has answered it.
            Some(_) | None => breaker.record_good_contact(),
        });
    }

    /// Closes the breaker and forgets the last error, without a contact.
    pub fn reset_breaker(&self, project: &Project, server: &str) {
        self.with_breaker(project, server, |breaker| {
            breaker.standing.failures = 0;
            breaker.standing.last_error = None;
            breaker.open = None;
        });
    }

    pub(crate) fn count_open_breakers(&self) -> usize {
        let breakers = self.breakers.lock();
        breakers.values().flat_map(HashMap::values).filter(|breaker| breaker.open_seconds().is_some()).count()
    }

    fn with_breaker<T>(&self, project: &Project, server: &str, work: impl FnOnce(&mut Breaker) -> T) -> T {
        let settings = project.settings.server(server);
        let mut breakers = self.breakers.lock();
        let breakers = breakers.entry(project.name.clone()).or_default();
        // A server that has moved, or has other rights, gets a new breaker, since its failures say nothing of it now.
        if let Some(breaker) = breakers.get_mut(server)
            && breaker.url == settings.url
            && breaker.local.as_ref() == project.local_server(server)
            && breaker.transport == settings.transport
        {
            return work(breaker);
        }
        let breaker = Breaker {
            url: settings.url.clone(),
            local: project.local_server(server).cloned(),
            transport: settings.transport,
            standing: ServerHealth::default(),
            last_tried: Instant::now(),
            open: None,
        };
        work(breakers.entry(server.to_owned()).insert_entry(breaker).into_mut())
    }
}

impl Breaker {
    /// Says how long it is until the server may be tried again, rounded up.
    fn open_seconds(&self) -> Option<u64> {
        let time_left = self.open?.until.saturating_duration_since(Instant::now());
        if time_left.is_zero() { None } else { Some(time_left.as_secs_f32().ceil() as u64) }
    }

    fn check(&self, server: &str) -> ToolResult<()> {
        let Some(seconds) = self.open_seconds() else { return Ok(()) };
        let failures = self.standing.failures;
        let message = format!(
            "The server {server} is unavailable: it failed {failures} times in a row, so its breaker is open and the \
             call did not run. Try again in {seconds} s."
        );
        Err(ToolError::refused(Refusal::Unavailable, message))
    }

    fn record_good_contact(&mut self) {
        self.standing = ServerHealth { last_good_contact: Some(Timestamp::now()), ..ServerHealth::default() };
        self.open = None;
    }

    fn record_error(&mut self, server: &str, turn: &BreakerPermit, error: &ToolError) {
        if error.cause != ErrorCause::Call {
            self.standing.last_error = Some(cut(&for_operator(&error.to_string()), MAX_ERROR_CHARS).to_owned());
        }
        let has_server_failed = error.cause == ErrorCause::Server;
        if has_server_failed {
            self.standing.failures = self.standing.failures.saturating_add(1);
        }
        match self.open {
            None if has_server_failed && self.standing.failures >= FAILURES_TO_OPEN => {
                self.open_for(server, INITIAL_BACKOFF);
            }
            Some(open) if turn.is_trial && has_server_failed => {
                self.open_for(server, MAX_BACKOFF.min(2 * open.backoff))
            }
            // A trial that found out nothing leaves its turn to the next call.
            Some(open) if turn.is_trial => self.open = Some(OpenPeriod { until: Instant::now(), ..open }),
            _ => {}
        }
    }

    fn open_for(&mut self, server: &str, backoff: Duration) {
        tracing::warn!("The server {server} keeps failing, and is left alone for {} s.", backoff.as_secs());
        self.open = Some(OpenPeriod { until: Instant::now() + backoff, backoff });
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const SERVER: &str = "a";

    struct Fixture {
        health: Health,
        project: Project,
    }

    impl Fixture {
        fn closed() -> Self {
            Self { health: Health::default(), project: Project::named("shop".parse().unwrap()) }
        }

        fn open() -> Self {
            let fixture = Self::closed();
            for _ in 0..FAILURES_TO_OPEN {
                fixture.try_server(Some(&outage()));
            }
            fixture
        }

        fn take_turn(&self) -> ToolResult<BreakerPermit> {
            self.health.acquire_permit(&self.project, SERVER)
        }

        fn try_server(&self, error: Option<&ToolError>) {
            self.health.record_result(&self.project, SERVER, self.take_turn().unwrap(), error);
        }

        fn standing(&self) -> ServerHealth {
            self.health.server_health(&self.project, SERVER)
        }
    }

    fn outage() -> ToolError {
        ToolError::failed("down").caused_by(ErrorCause::Server)
    }

    #[tokio::test(start_paused = true)]
    async fn only_three_failures_in_a_row_open_the_breaker() {
        let fixture = Fixture::closed();
        for error in [outage(), outage(), ToolError::failed("no such page"), outage(), outage()] {
            fixture.try_server(Some(&error));
        }
        assert_eq!(fixture.standing().open_seconds, None);
        fixture.try_server(Some(&outage()));
        assert_eq!(fixture.standing().open_seconds, Some(60));
    }

    #[tokio::test(start_paused = true)]
    async fn calls_that_fail_together_are_one_outage() {
        let fixture = Fixture::closed();
        let turns = Vec::from_iter((0..30).map(|_| fixture.take_turn().unwrap()));
        for turn in turns {
            fixture.health.record_result(&fixture.project, SERVER, turn, Some(&outage()));
        }
        assert_eq!(fixture.standing().open_seconds, Some(60));
    }

    #[tokio::test(start_paused = true)]
    async fn an_open_breaker_refuses_only_its_own_server() {
        let fixture = Fixture::open();
        assert!(fixture.take_turn().is_err());
        assert!(fixture.health.acquire_permit(&fixture.project, "b").is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn the_backoff_doubles_up_to_ten_minutes() {
        let fixture = Fixture::open();
        for seconds in [60, 120, 240, 480, 600, 600] {
            assert_eq!(fixture.standing().open_seconds, Some(seconds));
            advance(Duration::from_secs(seconds)).await;
            fixture.try_server(Some(&outage()));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_cancelled_trial_leaves_its_turn_to_one_other_call() {
        let fixture = Fixture::open();
        advance(INITIAL_BACKOFF).await;
        fixture.try_server(Some(&ToolError::refused(Refusal::Cancelled, "")));
        assert!(fixture.take_turn().unwrap().is_trial);
        assert!(fixture.take_turn().is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_good_trial_closes_the_breaker() {
        let fixture = Fixture::open();
        advance(INITIAL_BACKOFF).await;
        fixture.try_server(None);
        assert!(!fixture.take_turn().unwrap().is_trial);
        assert!(fixture.standing().last_good_contact.is_some());
    }
}

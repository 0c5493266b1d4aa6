//! A server whose clock a test can move, through libfaketime.

use std::{
    cell::Cell,
    fs,
    pin::pin,
    time::{Duration, Instant},
};

use guichet_testkit::require;
use tokio::time::{sleep, timeout};

use super::{chromium::Build, server::Server, setup::Setup};

/// The file from which libfaketime reads how far ahead the clock is.
const OFFSET_FILE: &str = "clock";
/// The clock stops this many seconds short of a limit, to see that the work still goes on.
const EARLY_MARGIN_SECONDS: u64 = 5;
/// How long the work is watched there. A slow machine can only miss an early end, and never fails for it.
const EARLY_WATCH: Duration = Duration::from_secs(1);
/// How long the work may take to end once its limit has passed.
const END_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Clock {
    pub(crate) server: Server,
    skipped_seconds: Cell<u64>,
}

impl Clock {
    pub(crate) async fn serve(setup: Setup) -> Self {
        Self::of(setup.with_movable_clock().serve().await)
    }

    /// Takes a server that was started from [`Setup::with_movable_clock`].
    pub(crate) fn of(server: Server) -> Self {
        Self { server, skipped_seconds: Cell::new(0) }
    }

    pub(crate) fn skip(&self, seconds: u64) {
        self.skipped_seconds.update(|skipped| skipped + seconds);
        let root = self.server.root.path();
        // The server must never read half of the file.
        fs::write(root.join("next"), format!("+{}", self.skipped_seconds.get())).unwrap();
        fs::rename(root.join("next"), root.join(OFFSET_FILE)).unwrap();
    }

    /// Makes the server look at its clock, which it does only when something wakes it.
    pub(crate) async fn wake_server(&self) {
        self.server.client().send("GET", "/healthz", "").await;
    }

    /// Asserts that `work` ends when `seconds` have passed, neither sooner nor later, and returns its result.
    ///
    /// The clock is moved once `begun` says that the server's timer runs.
    pub(crate) async fn after<T>(&self, seconds: u64, begun: impl Future, work: impl Future<Output = T>) -> T {
        self.stopwatch().after(seconds, begun, work).await
    }

    /// Starts to count now, for work whose timer starts before the test can wait for its end.
    pub(crate) fn stopwatch(&self) -> Stopwatch<'_> {
        Stopwatch { clock: self, started: Instant::now(), skipped_before: self.skipped_seconds.get() }
    }
}

pub(crate) struct Stopwatch<'a> {
    clock: &'a Clock,
    started: Instant,
    skipped_before: u64,
}

impl Stopwatch<'_> {
    /// Does what [`Clock::after`] does, and counts from the start of the stopwatch.
    pub(crate) async fn after<T>(self, seconds: u64, begun: impl Future, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let reach_the_limit = async {
            begun.await;
            // The server sets its timer just after the sign that `begun` waits for, and so before it answers this.
            self.clock.wake_server().await;
            self.skip_to(seconds - EARLY_MARGIN_SECONDS).await;
            sleep(EARLY_WATCH).await;
            self.skip_to(seconds).await;
        };
        let result = tokio::select! {
            result = &mut work => result,
            () = reach_the_limit => {
                timeout(END_TIMEOUT, work).await.unwrap_or_else(|_| panic!("the work goes on after {seconds} s"))
            }
        };
        let elapsed = self.started.elapsed() + Duration::from_secs(self.skipped_seconds());
        assert!(elapsed >= Duration::from_secs(seconds), "the work ended after {elapsed:?}, before {seconds} s");
        result
    }

    fn skipped_seconds(&self) -> u64 {
        self.clock.skipped_seconds.get() - self.skipped_before
    }

    async fn skip_to(&self, seconds: u64) {
        self.clock.skip(seconds - self.skipped_seconds());
        self.clock.wake_server().await;
    }
}

impl Setup {
    pub(crate) fn with_movable_clock(mut self) -> Self {
        if self.variables.iter().all(|(name, _)| *name != "GUICHET_CHROMIUM") {
            self = self.with_chromium_script(&format!("exec {} \"$@\"", Build::Headless.program()));
        }
        let file = self.root.path().join(OFFSET_FILE);
        fs::write(&file, "+0").unwrap();
        self.load_faketime();
        self.set_variable("FAKETIME_TIMESTAMP_FILE", file.to_str().unwrap());
        self.set_variable("FAKETIME_NO_CACHE", "1");
        self
    }

    pub(crate) fn load_faketime(&mut self) {
        require("faketime");
        self.set_variable("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1");
    }
}

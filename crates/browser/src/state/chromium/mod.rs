//! One running Chromium. It closes when the last context that holds it is dropped.

mod blobs;
pub(super) mod interception;
pub(crate) mod memory;
pub(super) mod router;
pub(crate) mod target_setup;

use std::{collections::VecDeque, path::PathBuf, sync::Arc, time::Duration};

use guichet_core::{
    error::{ToolError, ToolResult},
    text::{cut, visible},
};
use guichet_os::process::piped::{PipedChild, Pipes};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    sync::oneshot,
    time::timeout,
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use self::router::Router;
use crate::{
    cdp::{
        CdpResult, Command, Session,
        browser::{Close, GetVersion, Version},
        target::{SetAutoAttach, TargetFilter},
        transport,
    },
    launch::{self, BrowserOptions, LaunchError, NetworkRoute, find_chromium},
    profile::OpenProfile,
};

const START_TIMEOUT: Duration = Duration::from_secs(40);
/// Bounds a command to the browser itself, as opposed to one of its pages.
const BROWSER_COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const PROFILE_SAVE_TIMEOUT: Duration = Duration::from_secs(5);
const ERROR_OUTPUT_TIMEOUT: Duration = Duration::from_secs(5);
const READ_BUFFER_BYTES: usize = 1 << 16;
const MAX_ERROR_LINES: usize = 8;
const MAX_ERROR_LINE_CHARS: usize = 400;

pub(crate) struct Chromium {
    pub(crate) session: Session,
    pub(super) router: Arc<Router>,
    pub(super) version: String,
    /// This folder is removed when Chromium ends, even if Guichet is killed.
    pub(super) scratch: PathBuf,
    pub(super) ended: CancellationToken,
    _stop_on_drop: DropGuard,
}

impl Chromium {
    /// Without a `profile` it keeps nothing. `tasks` is empty again once its processes and its folder are gone.
    pub(crate) async fn start(
        options: &BrowserOptions,
        profile: Option<Arc<OpenProfile>>,
        route: NetworkRoute,
        tasks: &TaskTracker,
        stop: CancellationToken,
    ) -> Result<Self, LaunchError> {
        let program = find_chromium(options)?;
        std::fs::create_dir_all(options.scratch_folder())?;
        let folder = tempfile::Builder::new().prefix("chromium-").tempdir_in(options.scratch_folder())?;
        let scratch = folder.path().to_owned();
        let data = profile.as_deref().map_or_else(|| scratch.join("data"), OpenProfile::data_folder);
        launch::write_preferences(&data)?;
        let command = launch::command(&program, &launch::flags(options, &data, &route), &scratch)?;
        let (process, pipes) = PipedChild::spawn(command, profile.as_deref().map(OpenProfile::lock))?;
        let Pipes { input, output, errors } = pipes;

        let (session, writing) = transport::connect(input);
        let router = Arc::new(Router::new(session.clone()));
        let ended = CancellationToken::new();
        let error_output = tokio::spawn(read_last_lines(errors));
        let (ready_sender, ready) = oneshot::channel();
        let stop_on_drop = stop.clone().drop_guard();
        let supervisor = Supervisor { router: router.clone(), profile, route, stop, ended: ended.clone() };
        tasks.spawn(async move {
            supervisor.run(process, output, writing, ready_sender).await;
            drop(folder);
            drop(supervisor);
        });

        if let Ok(Ok(Version { product: version })) = timeout(START_TIMEOUT, ready).await {
            launch::check_version(&program, &version)?;
            return Ok(Self { session, router, version, scratch, ended, _stop_on_drop: stop_on_drop });
        }
        drop(stop_on_drop);
        let last_words = match timeout(ERROR_OUTPUT_TIMEOUT, error_output).await {
            Ok(Ok(lines)) => lines,
            Ok(Err(_)) | Err(_) => String::new(),
        };
        Err(LaunchError::Failed { program, last_words })
    }

    /// Calls a command of the browser's own, with a time limit.
    pub(crate) async fn call<C: Command>(&self, command: C) -> ToolResult<C::Reply> {
        let reply = timeout(BROWSER_COMMAND_TIMEOUT, self.session.call(command)).await;
        Ok(reply.map_err(|_| ToolError::failed("Chromium does not answer. Try again."))??)
    }
}

/// Runs beside a Chromium from its start to its end. It holds the profile's lock and the proxy until it is dropped.
struct Supervisor {
    router: Arc<Router>,
    profile: Option<Arc<OpenProfile>>,
    route: NetworkRoute,
    stop: CancellationToken,
    ended: CancellationToken,
}

impl Supervisor {
    async fn run(
        &self,
        process: PipedChild,
        output: impl AsyncRead + Unpin,
        writing: impl Future<Output = ()>,
        ready: oneshot::Sender<Version>,
    ) {
        let router = &self.router;
        let output = BufReader::with_capacity(READ_BUFFER_BYTES, output);
        tokio::select! {
            () = transport::read_messages(&router.browser, output, |session, event| router.route(session, event)) => {}
            () = writing => {}
            () = memory::limit_pages(process.id, router), if self.route.is_guarded() => {}
            () = blobs::limit_blobs(process.id, router), if self.route.is_guarded() => {}
            () = self.serve_until_stopped(ready) => {}
        }
        self.ended.cancel();
        router.browser.close();
        router.close_all_tabs();
        process.wait_or_kill().await;
        if let Some(profile) = &self.profile {
            profile.close().await;
        }
    }

    /// Sets the guards up, then keeps the profile saved until it is told to stop.
    async fn serve_until_stopped(&self, ready: oneshot::Sender<Version>) {
        let session = &self.router.browser;
        let version = match self.stop.run_until_cancelled(self.set_up()).await {
            Some(Ok(version)) => version,
            Some(Err(error)) => return tracing::debug!(?error, "Chromium could not be set up."),
            None => return,
        };
        // Whoever started Chromium may have stopped waiting, which also cancels `stop`.
        let _ = ready.send(version);
        let Some(profile) = &self.profile else { return self.stop.cancelled().await };
        self.stop.run_until_cancelled(profile.keep_saving(session)).await;
        let close = async {
            profile.save_cookies(session).await;
            // Chromium writes the sites' storage as it closes, and then ends the pipe, which ends this wait.
            session.send(Close {});
            std::future::pending::<()>().await;
        };
        if timeout(PROFILE_SAVE_TIMEOUT, close).await.is_err() {
            tracing::debug!("A profile's Chromium did not close in time.");
        }
    }

    async fn set_up(&self) -> CdpResult<Version> {
        let session = &self.router.browser;
        if self.route.is_guarded() {
            let attach = session.call(SetAutoAttach::pausing(&[TargetFilter::Page]));
            let intercept = session.call(interception::DOCUMENTS_ONLY);
            futures::try_join!(attach, intercept)?;
        }
        if let Some(profile) = &self.profile {
            profile.restore_cookies(session).await?;
        }
        session.call(GetVersion {}).await
    }
}

/// Chromium blocks if nobody reads what it writes to standard error. That holds pages' console messages, so it is
/// shown only if Chromium does not start.
async fn read_last_lines(errors: impl AsyncRead + Unpin) -> String {
    let mut lines = BufReader::new(errors).split(b'\n');
    let mut last_lines = VecDeque::new();
    while let Ok(Some(line)) = lines.next_segment().await {
        if last_lines.len() == MAX_ERROR_LINES {
            last_lines.pop_front();
        }
        last_lines.push_back(visible(cut(&String::from_utf8_lossy(&line), MAX_ERROR_LINE_CHARS)).into_owned());
    }
    Vec::from(last_lines).join("\n")
}

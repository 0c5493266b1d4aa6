//! One running Chromium. It closes when the last context that holds it is dropped.

pub(crate) mod authentication;
mod blobs;
pub(crate) mod cdp;
mod certificates;
mod documents;
pub(crate) mod interception;
pub(crate) mod launch;
pub(crate) mod memory;
pub(crate) mod requests;
pub(crate) mod router;

use std::{collections::VecDeque, path::PathBuf, sync::Arc, time::Duration};

use guichet_core::text::{cut, visible};
use guichet_os::process::piped::PipedChild;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    sync::oneshot,
    time::timeout,
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use self::{
    cdp::{CdpResult, Session, text},
    launch::{LaunchError, Options, WayOut, find_chromium},
    router::Router,
};
use crate::profile::Profile;

const START_TIMEOUT: Duration = Duration::from_secs(40);
const PROFILE_SAVE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Chromium {
    pub(crate) session: Session,
    pub(crate) router: Arc<Router>,
    pub(crate) version: String,
    pub(crate) user_agent: String,
    /// Goes when it ends, even if Guichet is killed.
    pub(crate) scratch: PathBuf,
    pub(crate) ended: CancellationToken,
    _stopping: DropGuard,
}

impl Chromium {
    /// Without a `profile` it keeps nothing. `tasks` is empty again once its processes and its folder are gone.
    pub(crate) async fn start(
        options: &Options,
        profile: Option<Arc<Profile>>,
        way_out: WayOut,
        tasks: &TaskTracker,
        stop: CancellationToken,
    ) -> Result<Self, LaunchError> {
        let program = find_chromium(options)?;
        std::fs::create_dir_all(options.scratch())?;
        let folder = tempfile::Builder::new().prefix("chromium-").tempdir_in(options.scratch())?;
        let scratch = folder.path().to_owned();
        let data = profile.as_deref().map_or_else(|| scratch.join("data"), Profile::data_folder);
        launch::prepare_profile(&data)?;
        let arguments = launch::arguments(options, &data, &way_out);
        let (process, pipes) =
            PipedChild::spawn(launch::command(&program, &arguments, &scratch)?, profile.as_deref().map(Profile::lock))?;

        let (session, writing) = Session::over(pipes.input);
        let router = Arc::new(Router::new(session.clone()));
        let ended = CancellationToken::new();
        let last_words = tokio::spawn(last_lines(pipes.errors));
        let (ready, is_ready) = oneshot::channel();
        let _stopping = stop.clone().drop_guard();
        tasks.spawn({
let session = session.clone();
let router = router.clone();
let ended = ended.clone();
            async move {
                tokio::select! {
                    () = session.read(BufReader::with_capacity(1 << 16, pipes.output), |event| router.route(&event)) => {}
                    () = writing => {}
                    () = memory::limit_pages(process.id, &router), if !matches!(way_out, WayOut::Direct) => {}
                    () = blobs::limit_blobs(process.id, &router), if !matches!(way_out, WayOut::Direct) => {}
                    () = supervise_browser(&session, profile.as_ref(), &way_out, ready, stop) => {}
                }
                ended.cancel();
                session.close();
                router.close_all();
                process.wait_or_kill().await;
                if let Some(profile) = &profile {
                    profile.close().await;
                }
                drop((folder, profile, way_out));
            }
        });
        if let Ok(Ok(about)) = timeout(START_TIMEOUT, is_ready).await {
            let [version, user_agent] = ["product", "userAgent"].map(|field| text(&about[field]).to_owned());
            launch::check_version(&program, &version)?;
            return Ok(Self { session, router, version, user_agent, scratch, ended, _stopping });
        }
        drop(_stopping);
        let last_words = timeout(Duration::from_secs(5), last_words).await;
        Err(LaunchError::Failed { program, last_words: last_words.ok().and_then(Result::ok).unwrap_or_default() })
    }
}

/// Sets the guards up, then keeps the profile until it is told to stop.
async fn supervise_browser(
    session: &Session,
    profile: Option<&Arc<Profile>>,
    way_out: &WayOut,
    ready: oneshot::Sender<Value>,
    stop: CancellationToken,
) {
    let Some(Ok(about)) = stop.run_until_cancelled(set_up(session, profile, way_out)).await else { return };
    let _ = ready.send(about);
    let Some(profile) = profile else { return stop.cancelled().await };
    stop.run_until_cancelled(profile.keep_saving(session)).await;
    let close = async {
        profile.save_cookies(session).await;
        // Chromium writes the sites' storage as it closes, and then ends the pipe.
        session.send("Browser.close", json!({}));
        std::future::pending::<()>().await;
    };
    let _ = timeout(PROFILE_SAVE_TIMEOUT, close).await;
}

async fn set_up(session: &Session, profile: Option<&Arc<Profile>>, way_out: &WayOut) -> CdpResult {
    if !matches!(way_out, WayOut::Direct) {
        let pages =
            json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": [{"type": "page"}]});
        // On the browser's session this sees popups and nested frames too, which a page's session does not.
        let documents = interception::documents_only();
        futures::try_join!(session.call("Target.setAutoAttach", pages), session.call("Fetch.enable", documents))?;
    }
    if let Some(profile) = profile {
        profile.restore_cookies(session).await?;
    }
    session.call("Browser.getVersion", json!({})).await
}

/// Chromium blocks if nobody reads what it writes to standard error. That holds pages' console messages, so it is
/// shown only if Chromium does not start.
async fn last_lines(errors: impl AsyncRead + Unpin) -> String {
    let mut lines = BufReader::new(errors).split(b'\n');
    let mut last = VecDeque::new();
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = visible(cut(&String::from_utf8_lossy(&line), 400)).into_owned();
        last.push_back(line);
        last.drain(..last.len().saturating_sub(8));
    }
    Vec::from(last).join("\n")
}
